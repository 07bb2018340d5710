package doors

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// hourly gives each tenant a limit. The window slides, so no test meets its edge.
func hourly(limit int) string {
	return rig.TenantRules(fmt.Sprintf("flow: [{limit: %d, per: 1h}]", limit))
}

// wantTenantStatuses sends a tenant's requests one after another.
func wantTenantStatuses(t *testing.T, envoy *rig.Envoy, tenant string, want ...int) {
	t.Helper()
	for i, status := range want {
		if got := envoy.Get("/", "x-tenant", tenant).Status; got != status {
			t.Errorf("request %d of tenant %.20q: status %d, want %d", i+1, tenant, got, status)
		}
	}
}

func TestExampleRulesLimitLogins(t *testing.T) {
	t.Parallel()
	envoy, upstream := rig.BehindEnvoy(t, rig.Serve(t, rig.Path("envoy/rules")))
	rig.Eventually(t, "time enough in the current minute", func() bool { return time.Now().Second() < 55 })

	const limit = 5
	for i := 1; i <= limit+1; i++ {
		res := envoy.Get(fmt.Sprint("/login?attempt=", i))
		header := res.Header.Get
		want := http.StatusOK
		if i > limit {
			want = http.StatusTooManyRequests
		}
		if res.Status != want {
			t.Errorf("request %d: status %d, want %d", i, res.Status, want)
		}
		if got := header("X-RateLimit-Limit"); !strings.HasPrefix(got, "5, 5;w=60") {
			t.Errorf("request %d: X-RateLimit-Limit is %q", i, got)
		}
		if got, want := header("X-RateLimit-Remaining"), strconv.Itoa(max(limit-i, 0)); got != want {
			t.Errorf("request %d: X-RateLimit-Remaining is %q, want %s", i, got, want)
		}
		reset, _ := strconv.Atoi(header("X-RateLimit-Reset"))
		if left := 60 - time.Now().Second(); reset < left || reset > 60 {
			t.Errorf("request %d: X-RateLimit-Reset is %d with %d s of the minute left", i, reset, left)
		}
		wantRetry := ""
		if i > limit {
			wantRetry = strconv.Itoa(reset)
		}
		if got := strings.Join(res.Header.Values("Retry-After"), ","); got != wantRetry {
			t.Errorf("request %d: Retry-After is %q, want %q", i, got, wantRetry)
		}
	}
	if n := len(upstream.Arrivals()); n != limit {
		t.Errorf("%d requests reached the upstream, want %d", n, limit)
	}
}

func TestEditedLimitAppliesAndKeepsTheCount(t *testing.T) {
	t.Parallel()
	l := rig.StartLimiter(t, hourly(2))
	envoy, _ := rig.BehindEnvoy(t, l)
	wantTenantStatuses(t, envoy, "acme", 200, 200, 429)
	l.SetRules(hourly(5))
	wantTenantStatuses(t, envoy, "acme", 200, 200, 200, 429)
}

func TestOddHeadersDoNotDodgeALimit(t *testing.T) {
	t.Parallel()
	envoy, _ := rig.BehindEnvoy(t, rig.StartLimiter(t, hourly(2)))
	long := strings.Repeat("x", 60_000)
	// Tenants that differ only in their last byte have a count each.
	for _, tenant := range []string{"caf\xe9", "caf\xe8", "café", long + "a", long + "b", strings.Repeat("\xff", 60_000)} {
		wantTenantStatuses(t, envoy, tenant, 200, 200, 429)
	}
}

func TestConcurrentCallersGetExactlyTheLimit(t *testing.T) {
	t.Parallel()
	l := rig.StartLimiter(t, hourly(1000))
	if got := rig.Offer(t, []*rig.Limiter{l}, 3000, "tenant=acme"); got != 1000 {
		t.Errorf("admitted %d, want 1000", got)
	}
}

func TestStopUnderLoadFailsNoCall(t *testing.T) {
	t.Parallel()
	// The breaker makes Envoy open access log streams, which must not hold up the stop.
	rules := rig.TenantRules("degrade: [{error_ratio: 0.5}]")
	leaving, staying := rig.StartLimiter(t, rules), rig.StartLimiter(t, rules)
	envoy, _ := rig.BehindEnvoy(t, leaving, staying)
	stop := rig.Steadily(t, 5*time.Millisecond, func(int) error {
		if status := envoy.Get("/").Status; status != http.StatusOK {
			return fmt.Errorf("status %d", status)
		}
		return nil
	})
	const calls, outcomes = "ext_limiter_calls_total", "ext_limiter_outcomes_total"
	rig.Eventually(t, "traffic on both replicas", func() bool {
		return leaving.Metric(calls) > 0 && staying.Metric(calls) > 0 && leaving.Metric(outcomes)+staying.Metric(outcomes) > 0
	})
	if staying.Metric(outcomes) > 0 {
		leaving, staying = staying, leaving
	}

	c := rig.Dial(t, leaving)
	leaving.Signal(syscall.SIGTERM)
	leaving.Await("readiness to fail", func() bool {
		return rig.Get(t, "http://"+leaving.HTTP+"/healthcheck").Status != http.StatusOK
	})
	if !c.Admits("tenant=acme") {
		t.Error("a draining replica refused a call")
	}
	if code := leaving.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	rig.Eventually(t, "outcomes to move to the other replica", func() bool { return staying.Metric(outcomes) > 0 })
	stop().WantNoFailure(t)
}
