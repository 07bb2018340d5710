package doors

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestAnOutageOfTheLimiterAdmits(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, slots("1"))
		response, _ := s.hold("/")
		s.want(t, http.StatusTooManyRequests, "/")

		s.limiter.Signal(syscall.SIGSTOP)
		rig.Eventually(t, "a request to pass the frozen limiter", func() bool { return s.get("/").Status == http.StatusOK })
		s.limiter.Kill()
		s.want(t, http.StatusOK, "/")
		s.upstream.Release()
		if res := <-response; res.Status != http.StatusOK {
			t.Errorf("the request under way got %d", res.Status)
		}
	})
}

func TestATicketFromBeforeAReload(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, slots("1"))

		// The rule lives on with another limit, and gets its slot back.
		s.hold("/")
		s.limiter.SetRules(slots("2"))
		s.limiter.AwaitMetric(1, inFlight)
		s.upstream.Release()
		s.limiter.AwaitMetric(0, inFlight)

		// The rule is gone, and the one in its place hears nothing.
		response, _ := s.hold("/", rig.StatusHeader, "500")
		s.limiter.SetRules(fragile)
		s.upstream.Release()
		<-response
		rig.Eventually(t, "the outcome", func() bool { return s.limiter.Metric(outcomes)+s.limiter.Metric(ignoredTickets) == 2 })
		s.want(t, http.StatusOK, "/")
	})
}

func TestATicketFromBeforeARestart(t *testing.T) {
	t.Parallel()
	const rules = shop + "system: {flow: [{concurrency: 1, max_hold: 10m}], degrade: [{error_count: 1, open_for: 10m}]}"
	each(t, ticketDoors(), func(t *testing.T, door string) {
		s := start(t, door, rules)
		s.hold("/", rig.StatusHeader, "500")
		s.limiter.Restart()
		rig.Eventually(t, "Envoy to find the new process", func() bool {
			return s.get("/").Status == http.StatusOK && s.limiter.Metric(outcomes) > 0
		})
		s.upstream.Release()
		s.limiter.AwaitMetric(1, ignoredTickets, `cause="stale"`)
		s.limiter.AwaitMetric(0, inFlight)
		s.want(t, http.StatusOK, "/")
	})
}

func TestAGracefulStopFailsNoRequest(t *testing.T) {
	t.Parallel()
	// Failing closed makes any error of the limiter's visible.
	failClosed := map[string]rig.Edit{
		rateLimit: {Old: "failure_mode_deny: false", New: "failure_mode_deny: true"},
		extAuthz:  {Old: "failure_mode_allow: true", New: "failure_mode_allow: false"},
		extProc:   {Old: "failure_mode_allow: true", New: "failure_mode_allow: false"},
	}
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, slots("2"), failClosed[door], rig.Edit{Old: "timeout: 15s", New: "timeout: 0s"})
		s.want(t, http.StatusOK, "/")
		s.limiter.AwaitMetric(1, outcomes)

		// An access log stream is open, or that of a request that outlasts the stop.
		response, _ := s.hold("/")
		if code := s.limiter.Stop(); code != 0 {
			t.Errorf("exit code %d", code)
		}
		s.upstream.Release()
		if res := <-response; res.Status != http.StatusOK {
			t.Errorf("the request under way got %d", res.Status)
		}
		if cut := s.envoy.Stat(`^cluster\.limiter.*\.upstream_cx_destroy_with_active_rq$`); cut != 0 {
			t.Errorf("the stop cut %d connections with open streams", cut)
		}
	})
}

func TestWrongWiringIsNamedOnce(t *testing.T) {
	t.Parallel()
	// wantFault repeats request until the fault has been counted twice.
	wantFault := func(t *testing.T, s *stack, fault, advice string, request func()) {
		t.Helper()
		rig.Eventually(t, fault, func() bool {
			request()
			return s.limiter.Metric(wiringFaults, `fault="`+fault+`"`) >= 2
		})
		if log := s.limiter.Log(); strings.Count(log, "fault="+fault) != 1 || !strings.Contains(log, advice) {
			t.Errorf("want one line with fault=%s and %q:\n%s", fault, advice, log)
		}
	}
	each(t, []string{"missing", "late", rateLimit, extAuthz, extProc}, func(t *testing.T, name string) {
		switch name {
		case "missing":
			s := start(t, extAuthz, shop+"system: {flow: [{concurrency: 1, max_hold: 500ms}]}", rig.Edit{Old: "key: limiter_ticket", New: "key: never_set"})
			wantFault(t, s, "outcomes_missing", "access log", func() { s.get("/") })
			atOnce(3, func() { s.want(t, http.StatusOK, "/") })
		case "late":
			s := start(t, extAuthz, slots("1"), rig.Edit{Old: "buffer_flush_interval: 0.01s", New: ""})
			wantFault(t, s, "outcomes_late", "buffer_flush_interval", func() { s.get("/") })
		default:
			// The queue has room for a wait that would outlast Envoy's patience, and so pass unpaced.
			s := start(t, name, shop+"system: {flow: [{limit: 1, per: 1m, queue: 5m}]}")
			s.want(t, http.StatusOK, "/")
			advice := map[string]string{rateLimit: "rate limit filter's timeout", extAuthz: "grpc_service.timeout", extProc: "message_timeout"}
			wantFault(t, s, "queue_past_timeout", advice[name], func() { s.want(t, http.StatusTooManyRequests, "/") })
		}
	})
}
