package fleet

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// pairBehindEnvoy starts two replicas with rules on each tenant. Envoy asks
// them in turn and reports all outcomes to one, so half reach the other replica.
func pairBehindEnvoy(t testing.TB, rules string) (*fleet, *rig.Envoy, *rig.Upstream) {
	t.Helper()
	f := startFleet(t, 2, rig.TenantRules(rules), redistest.Start(t).URL())
	envoy, upstream := rig.BehindEnvoy(t, f.replicas...)
	return f, envoy, upstream
}

func TestBreakerOpensOnBothReplicas(t *testing.T) {
	t.Parallel()
	f, envoy, upstream := pairBehindEnvoy(t, "degrade: [{error_count: 6, window: 1h, open_for: 1h}]")
	for range 6 {
		if got := envoy.Get("/", "x-tenant", "acme", rig.StatusHeader, "500").Status; got != 500 {
			t.Fatalf("status %d before the sixth failure", got)
		}
	}
	for _, c := range f.callers {
		rig.Eventually(t, "the breaker to open", func() bool { return !c.Admits("tenant=acme") })
	}
	for range 2 { // once for each replica
		broken := envoy.Get("/", "x-tenant", "acme").Status
		if broken != http.StatusServiceUnavailable {
			t.Errorf("status %d with the breaker open", broken)
		}
	}
	for range 2 {
		healthy := envoy.Get("/", "x-tenant", "other").Status
		if healthy != http.StatusOK {
			t.Errorf("status %d for another tenant", healthy)
		}
	}
	if n := len(upstream.Arrivals()); n != 8 {
		t.Errorf("%d requests reached the upstream, want 8", n)
	}
}

func TestBreakerClosesOnBothReplicas(t *testing.T) {
	t.Parallel()
	_, envoy, _ := pairBehindEnvoy(t, "degrade: [{error_count: 4, open_for: 1s, probes: 2}]")
	rig.Eventually(t, "the breaker to open", func() bool { return envoy.Get("/", rig.StatusHeader, "500").Status == 503 })
	inARow := 0
	rig.Eventually(t, "both replicas to admit again", func() bool {
		if inARow++; envoy.Get("/").Status != http.StatusOK {
			inARow = 0
		}
		return inARow == 10
	})
}

func TestConcurrencyHoldsForTheFleet(t *testing.T) {
	t.Parallel()
	f, envoy, upstream := pairBehindEnvoy(t, "flow: [{concurrency: 5, max_hold: 1h}]")
	inFlight := func(tenant string) int { return envoy.Capacity(upstream, 20, "/", "x-tenant", tenant) }
	var first, most int
	f.whileShared(func(tenant string) {
		first, most = inFlight(tenant), 0
		rig.Eventually(t, "every slot to come back", func() bool {
			most = max(most, inFlight(tenant))
			return most >= 5
		})
	})
	if first != 5 || most != 5 {
		t.Errorf("%d in flight, and %d once those had finished; want 5", first, most)
	}
}

func TestConcurrencyHoldsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	f := startFleet(t, 2, rig.TenantRules("flow: [{concurrency: 6}]"), server.URL())
	envoy, upstream := rig.BehindEnvoy(t, f.replicas...)
	server.Kill()
	f.awaitRedisUp(0)
	if got := envoy.Capacity(upstream, 20, "/"); got != 6 {
		t.Errorf("%d in flight, want 6", got)
	}

	// One of the replicas never hears that its requests have ended.
	inARow := 0
	rig.Eventually(t, "both replicas to admit again", func() bool {
		inARow++
		if envoy.Get("/").Status != http.StatusOK {
			inARow = 0
		}
		return inARow == 10
	})
}

func TestPaceHoldsForTheFleet(t *testing.T) {
	t.Parallel()
	f, envoy, upstream := pairBehindEnvoy(t, "flow: [{limit: 4, queue: 600ms}]")
	var admitted int
	var elapsed time.Duration
	f.whileShared(func(tenant string) {
		before, start := len(upstream.Arrivals()), time.Now()
		var wg sync.WaitGroup
		for range 6 {
			wg.Go(func() {
				for tick := time.Tick(50 * time.Millisecond); time.Since(start) < 5*time.Second; <-tick {
					envoy.Get("/", "x-tenant", tenant)
				}
			})
		}
		wg.Wait()
		admitted, elapsed = len(upstream.Arrivals())-before, time.Since(start)
	})
	// The ceiling grows with the time taken, so a busy machine cannot break it.
	if most := 1 + int(4*elapsed.Seconds()); admitted < 18 || admitted > most {
		t.Errorf("%d requests reached the upstream in %v at 4 a second", admitted, elapsed)
	}
}
