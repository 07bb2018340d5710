//go:build e2e

package e2e_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// testExample runs the files in envoy/gateway as they are, beside the chart.
func (g *gateway) testExample(t *testing.T) {
	installChart(t, limiterNamespace, "--set-file", "rules="+rig.Path("envoy/gateway/rules.yaml"))
	g.startRedisPod(t, limiterNamespace, "deployment/ext-limiter-redis")
	limiter := g.startPod(t, podConfig{namespace: limiterNamespace, workload: "deployment/ext-limiter"})
	limiter.awaitMetric(t, "9090", "ext_limiter_redis_up 1")
	apply(t, rig.ReadFile(t, "testdata/shop.yaml"))
	apply(t, rig.ReadFile(t, rig.Path("envoy/gateway/ratelimit.yaml")))
	apply(t, rig.ReadFile(t, rig.Path("envoy/gateway/ext-proc.yaml")))
	await(t, g.envoy.Process, "the policies to reach Envoy", func() bool {
		response := rig.Get(t, envoyURL+"/", "x-tenant", "first")
		return response.Header.Get("X-RateLimit-Limit") != "" && envoyHas(t, `ext_proc.*stream_msgs_received`)
	})

	t.Run("limits a tenant's rate", func(t *testing.T) {
		left := time.Until(time.Now().Truncate(time.Minute).Add(time.Minute))
		if left < 15*time.Second {
			time.Sleep(left)
		}
		wantStatuses(t, strings.Repeat("200 ", 100)+"429", "/", "x-tenant", "fast")
	})

	t.Run("opens and closes a breaker", func(t *testing.T) {
		wantStatuses(t, strings.Repeat("500 ", 9)+"500", "/checkout", rig.StatusHeader, "500")
		time.Sleep(time.Second) // the last outcome reaches Redis
		arrived := len(g.upstream.Arrivals())
		wantStatuses(t, "503 503", "/checkout")
		if len(g.upstream.Arrivals()) != arrived {
			t.Error("a request passed the open breaker")
		}
		wantStatuses(t, "200", "/")
		g.awaitAdmitted(t, "/checkout")
		time.Sleep(time.Second) // and so does the probe's
		wantStatuses(t, "200 200 200", "/checkout")
	})

	t.Run("limits concurrency, and frees the slots", func(t *testing.T) {
		for range 2 {
			g.wantCapacity(t, 20, "/", "busy")
			g.wantCapacity(t, 50, "/checkout", "a", "b", "c")
		}
	})

	t.Run("finds no fault in how Envoy calls it", func(t *testing.T) {
		log := limiter.Log()
		if strings.Contains(log, `"level":"WARN"`) || strings.Contains(log, `"level":"ERROR"`) {
			t.Errorf("the limiter complains:\n%s", log)
		}
	})

	t.Run("admits requests while the limiter is down", func(t *testing.T) {
		limiter.remove(t)
		wantStatuses(t, "200 200", "/checkout", "x-tenant", "patient")
	})
}

// wantCapacity sends 25 requests for each tenant, and checks how many of them the upstream holds at once.
// Each is held or refused before the next is sent, so that no call to the limiter is late.
func (g *gateway) wantCapacity(t *testing.T, want int, path string, tenants ...string) {
	t.Helper()
	var refused atomic.Int64
	var requests sync.WaitGroup
	sent := 0
	for range 25 {
		for _, tenant := range tenants {
			requests.Go(func() {
				if rig.Get(t, envoyURL+path, "x-tenant", tenant, rig.HoldHeader, "yes").Status != http.StatusOK {
					refused.Add(1)
				}
			})
			sent++
			g.envoy.Await("the request to be held or refused", func() bool { return g.upstream.InFlight()+int(refused.Load()) == sent })
		}
	}
	got := g.upstream.InFlight()
	if got != want {
		t.Errorf("%s: the upstream holds %d requests of %v, want %d", path, got, tenants, want)
	}
	g.upstream.Release()
	requests.Wait()
}
