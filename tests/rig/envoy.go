package rig

import (
	"cmp"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
)

// Envoy is a running Envoy.
type Envoy struct {
	*proctest.Process
	Addr, Admin string // host:port

	t testing.TB
}

// StartEnvoy starts an Envoy and waits until it is ready.
func StartEnvoy(t testing.TB, c EnvoyConfig) *Envoy {
	t.Helper()
	e := &Envoy{Addr: proctest.FreeAddr(t).String(), Admin: proctest.FreeAddr(t).String(), t: t}
	path := filepath.Join(t.TempDir(), "envoy.json")
	WriteFile(t, path, c.render(t, e))
	e.Process = proctest.Start(t, exec.Command(EnvoyBinary(), "--config-path", path,
		"--concurrency", strconv.Itoa(max(c.Workers, 1)), "--disable-hot-restart", "--log-level", "warn"))
	e.Await("Envoy to be ready", func() bool {
		res, err := fetch("http://" + e.Admin + "/ready")
		return err == nil && res.Status == http.StatusOK && e.Stat("listener_manager.workers_started") == 1
	})
	return e
}

// TenantRules returns a rule file that puts rules on each tenant, a descriptor that the shipped Envoy config sends.
func TenantRules(rules string) string {
	return "domain: shop\ndescriptors:\n  - key: tenant\n    " + rules + "\n"
}

// BehindEnvoy puts replicas behind the shipped config for the rate limit filter.
// Envoy admits a request whose check failed, so any such check fails the test.
func BehindEnvoy(t testing.TB, replicas ...*Limiter) (*Envoy, *Upstream) {
	t.Helper()
	upstream := StartUpstream(t)
	envoy := StartEnvoy(t, EnvoyConfig{File: "envoy/ratelimit.yaml", Limiters: replicas, Upstream: upstream.Addr})
	t.Cleanup(func() {
		if n := envoy.Stat(`\.ratelimit\.error$`); n > 0 {
			t.Errorf("%d of Envoy's checks failed", n)
		}
	})
	return envoy, upstream
}

// EnvoyBinary returns $ENVOY, else envoy on PATH, else the one that `make test` installs.
func EnvoyBinary() string {
	onPath, _ := exec.LookPath("envoy") // empty if there is none
	return cmp.Or(os.Getenv("ENVOY"), onPath, Path(".tools/envoy/envoy/_bin/envoy"))
}

// Get sends a request through Envoy, with the given header names and values,
// in turn. It may be called from any goroutine.
func (e *Envoy) Get(path string, headers ...string) Response {
	e.t.Helper()
	return Get(e.t, "http://"+e.Addr+path, headers...)
}

// Capacity sends requests together, and returns how many of them the upstream
// held at once while the rest were refused. It lets them finish before it returns.
func (e *Envoy) Capacity(u *Upstream, requests int, path string, headers ...string) int {
	e.t.Helper()
	headers = append([]string{HoldHeader, "yes"}, headers...)
	var answered atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	defer u.Release()
	for range requests {
		wg.Go(func() {
			e.Get(path, headers...)
			answered.Add(1)
		})
	}
	e.Await("every request to be held or refused", func() bool { return u.InFlight()+int(answered.Load()) == requests })
	return u.InFlight()
}

// Stat sums the counters and gauges whose names match a regular expression.
func (e *Envoy) Stat(pattern string) int {
	e.t.Helper()
	sum := 0
	for line := range strings.Lines(Get(e.t, "http://"+e.Admin+"/stats?filter="+url.QueryEscape(pattern)).Body) {
		_, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
		n, _ := strconv.Atoi(value) // a histogram counts for nothing
		sum += n
	}
	return sum
}
