package recipes

import (
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	loginRecipe page = "recipes/login.md"
	lockout          = 3 * time.Second // in place of the recipe's
)

func loginRules(t *testing.T) string {
	return replace(t, loginRecipe.file(t, "rules.yaml"), "lockout: 15m", "lockout: "+lockout.String())
}

func TestLoginLockout(t *testing.T) {
	t.Parallel()
	eachFilter(t, func(t *testing.T, filter string) {
		testLockout(t, filter, rig.StartLimiter(t, loginRules(t)))
	})
	t.Run("two replicas on Redis", func(t *testing.T) {
		t.Parallel()
		redis := redistest.Start(t).URL()
		testLockout(t, "ratelimit", rig.StartLimiter(t, loginRules(t), "--redis", redis), rig.StartLimiter(t, loginRules(t), "--redis", redis))
	})
}

// loginConfig returns the config that the recipe gives for a filter.
func loginConfig(t *testing.T, filter string) rig.EnvoyConfig {
	config := rig.EnvoyConfig{File: shipped(filter), Edits: []rig.Edit{patientChecks()}}
	if filter == "ext_proc" {
		config.File = filepath.Join(loginRecipe.save(t, "envoy.yaml"), "envoy.yaml")
		return config
	}
	const filters = "http_filters:\n"
	lua := regexp.MustCompile(`(?s)` + filters + `.*end\n`).FindString(loginRecipe.file(t, "envoy.yaml"))
	config.Edits = append(config.Edits, rig.Edit{Old: filters, New: lua})
	if filter == "ratelimit" {
		const next = "- actions: [{request_headers: {descriptor_key: tenant"
		action := strings.ReplaceAll(loginRecipe.file(t, "rate-limit.yaml"), "\n", "\n"+strings.Repeat(" ", 24))
		config.Edits = append(config.Edits, rig.Edit{Old: next, New: action + next})
	}
	return config
}

func testLockout(t *testing.T, filter string, replicas ...*rig.Limiter) {
	config := loginConfig(t, filter)
	config.Limiters = replicas
	config.Upstream = proctest.FreeAddr(t).String()
	envoy := rig.StartEnvoy(t, config)
	visitor := newClient(t, envoy.Addr, 2)

	// An attempt counts until its outcome arrives, so each waits for that.
	attempts := 0.0
	logIn := func(times, status int) {
		t.Helper()
		for range times {
			visitor.want(status, "/login", "X-Account: ann", rig.StatusHeader+": "+strconv.Itoa(status))
			attempts++
			rig.Eventually(t, "the attempt's outcome", func() bool { return sumMetric(replicas, outcomesMetric) == attempts })
		}
	}
	logIn(4, http.StatusServiceUnavailable) // nothing listens yet
	upstream := rig.StartUpstream(t)
	serveAt(t, config.Upstream, upstream)
	logIn(4, http.StatusInternalServerError)
	logIn(4, http.StatusOK)

	guessed := time.Now()
	if got := envoy.Capacity(upstream, 20, "/login", "x-account", "ann", rig.StatusHeader, "401"); got != 3 {
		t.Errorf("%d of 20 guesses got through, want 3", got)
	}
	visitor.want(http.StatusOK, "/login", "X-Account: bob")

	// The window is an hour long, so only the lockout's end lets the right password in.
	rig.Eventually(t, "the lockout to end", func() bool { return visitor.get("/login", "X-Account: ann").Status == http.StatusOK })
	if locked := time.Since(guessed); locked < lockout {
		t.Errorf("the account was locked for %v, want %v", locked, lockout)
	}
}

func TestALockedAccountHasNoOtherSpelling(t *testing.T) {
	t.Parallel()
	eachFilter(t, func(t *testing.T, filter string) {
		s := startSite(t, loginRecipe.file(t, "rules.yaml"))
		config := loginConfig(t, filter)
		config.Limiters = []*rig.Limiter{s.limiter}
		config.Upstream = proctest.FreeAddr(t).String()
		serveAt(t, config.Upstream, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("X_Account") != "" {
				t.Error("X_Account reached the upstream, where CGI would take it for X-Account")
			}
			s.upstream.ServeHTTP(w, r)
		}))
		visitor := newClient(t, rig.StartEnvoy(t, config).Addr, 2)

		const wrongPassword = rig.StatusHeader + ": 401"
		for range 3 {
			visitor.want(http.StatusUnauthorized, "/login", "X-Account: alice", wrongPassword)
		}
		s.limiter.AwaitMetric(3, outcomesMetric)
		for _, path := range []string{"/login", "/Login", "/login/", "/login;a", "/login.json", "/a/..%2Flogin"} {
			visitor.want(http.StatusTooManyRequests, path, "X-Account: alice")
		}
		visitor.want(http.StatusTooManyRequests, "/login", "X-Account: ALICE")
		for _, name := range []string{"", "ａlice", "%61lice", "bob\r\nX-Account: alice", "\r\nX-Account: alice", "(none)"} {
			visitor.want(http.StatusBadRequest, "/login", "X-Account: "+name)
		}
		visitor.want(http.StatusOK, "/login", "X_Account: alice")
		for range 4 {
			visitor.want(http.StatusUnauthorized, "/orders", wrongPassword)
		}

		wantPrinted(t, loginRecipe.runCommands(t, s.limiter), `wrong-passwords +3 +3 +0 .* locked out`)
		visitor.want(http.StatusOK, "/login", "X-Account: alice")
	})
}

func sumMetric(replicas []*rig.Limiter, name string) (sum float64) {
	for _, replica := range replicas {
		sum += replica.Metric(name)
	}
	return sum
}

func serveAt(t *testing.T, addr string, handler http.Handler) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
}
