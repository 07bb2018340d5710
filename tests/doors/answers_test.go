package doors

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestShippedRulesWorkAtEveryDoor(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		s := connect(t, door, []*rig.Limiter{rig.Serve(t, rig.Path("envoy/rules"))})
		s.want(t, http.StatusOK, "/checkout/cart")
		rig.Eventually(t, "the limit on /login", func() bool { return s.get("/login").Status == http.StatusTooManyRequests })
		rig.Eventually(t, "a tenant's breaker", func() bool { return broken(s.get("/", "x-tenant", "a", rig.StatusHeader, "500")) })
		s.want(t, http.StatusOK, "/", "x-tenant", "b")
		if faults := s.limiter.Metric(wiringFaults) + s.limiter.Metric("ext_limiter_missing_sources_total"); faults != 0 {
			t.Errorf("the shipped files do not fit each other:\n%s", s.limiter.Log())
		}
	})
}

// explainRefusals makes Envoy copy the limiter's metadata into the response header x-why.
func explainRefusals(door string) rig.Edit {
	field := func(key string) string {
		return "%DYNAMIC_METADATA(envoy.filters.http." + door + ":limiter_" + key + ")%"
	}
	return before(18, "virtual_hosts:",
		`response_headers_to_add: [{header: {key: x-why, value: "`+field("refused")+" "+field("rule")+" "+field("reason")+`"}}]`)
}

func TestWhatARefusalSays(t *testing.T) {
	t.Parallel()
	const rules = shop + `
descriptors:
  - {key: path, value: /rate, flow: [{name: hourly, limit: 2, per: 1h}]}
  - {key: path, value: /soon, flow: [{limit: 1, per: 900ms}]}
  - {key: path, value: /slot, flow: [{name: single, concurrency: 1}]}
  - {key: path, value: /broken, degrade: [{name: fuse, error_count: 1, open_for: 10m}]}
`
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, rules, explainRefusals(door))
		// want checks a header's first number, or with -1 for both bounds that it is absent.
		want := func(res rig.Response, header string, least, most int) {
			t.Helper()
			first, _, _ := strings.Cut(res.Header.Get(header), ",")
			n, err := strconv.Atoi(first)
			if err != nil {
				n = -1
			}
			if n < least || n > most || len(res.Header.Values(header)) > 1 {
				t.Errorf("%d with %s: %q, want %d to %d", res.Status, header, res.Header.Values(header), least, most)
			}
		}

		for left := 1; left >= 0; left-- {
			res := s.want(t, http.StatusOK, "/rate")
			want(res, "X-RateLimit-Limit", 2, 2)
			want(res, "X-RateLimit-Remaining", left, left)
			want(res, "Retry-After", -1, -1)
		}
		res := s.want(t, http.StatusTooManyRequests, "/rate")
		want(res, "X-RateLimit-Limit", 2, 2)
		want(res, "X-RateLimit-Remaining", 0, 0)
		want(res, "X-RateLimit-Reset", 3000, 3600)
		want(res, "Retry-After", 3000, 3600)

		rig.Eventually(t, "a refusal", func() bool { res = s.get("/soon"); return res.Status == http.StatusTooManyRequests })
		want(res, "X-RateLimit-Reset", 1, 1)
		want(res, "Retry-After", 1, 1)

		s.hold("/slot")
		res = s.want(t, http.StatusTooManyRequests, "/slot")
		want(res, "X-RateLimit-Limit", -1, -1)
		want(res, "Retry-After", 1, 30)

		rig.Eventually(t, "an open breaker", func() bool { res = s.get("/broken", rig.StatusHeader, "500"); return broken(res) })
		want(res, "X-RateLimit-Limit", -1, -1)
		want(res, "Retry-After", 540, 600)
		if res = s.get("/broken", "content-type", "application/grpc"); res.Header.Get("grpc-status") != "14" {
			t.Errorf("a gRPC caller got %v, want UNAVAILABLE", res.Header)
		}

		for path, why := range map[string]string{
			"/rate": "flow hourly over_limit", "/slot": "flow single concurrency", "/broken": "degrade fuse breaker_open",
		} {
			if got := s.get(path).Header.Get("x-why"); got != why {
				t.Errorf("%s: the metadata says %q, want %q", path, got, why)
			}
		}
	})
}

func TestNoSpellingOfARequestDodgesItsRule(t *testing.T) {
	t.Parallel()
	const rules = shop + `
descriptors:
  - {key: path, value: /login, flow: [{limit: 1, per: 1h}]}
  - {key: path, value: "/caf%C3%A9:open", flow: [{limit: 0}]}
  - {key: tenant, value: t*, flow: [{limit: 1, per: 1h}]}
`
	each(t, allDoors(), func(t *testing.T, door string) {
		s := start(t, door, rules)
		s.want(t, http.StatusOK, "/login")
		for _, path := range []string{"/login?x=1", "//login", "/a/../login", "/%6cogin", "/caf%c3%a9:open", "/caf%C3%A9%3Aopen"} {
			s.want(t, http.StatusTooManyRequests, path)
		}
		s.want(t, http.StatusTooManyRequests, "/login", "user-agent", "\xff\xfe")

		s.want(t, http.StatusOK, "/", "x-tenant", "t\xff")
		s.want(t, http.StatusTooManyRequests, "/", "x-tenant", "t\xff")
		s.want(t, http.StatusTooManyRequests, "/", "x-tenant", "t\xff", "x-tenant", "decoy")
	})
}

func TestAStreamDoneCallOnlyCharges(t *testing.T) {
	t.Parallel()
	const rules = shop + `
descriptors: [{key: tokens, flow: [{limit: 100, per: 1h}]}]
system: {flow: [{concurrency: 1, max_hold: 10m}]}
`
	// The request reads the budget, and its end spends what it cost.
	s := start(t, rateLimit, rules, before(22, "routes:", `
typed_per_filter_config:
  envoy.filters.http.ratelimit:
    "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
    rate_limits:
      - actions: [{generic_key: {descriptor_key: tokens, descriptor_value: all}}]
        hits_addend: {number: 0}
      - actions: [{generic_key: {descriptor_key: tokens, descriptor_value: all}}, {generic_key: {descriptor_key: limiter.report, descriptor_value: "true"}}]
        hits_addend: {number: 60}
        apply_on_stream_done: true`))
	for i, left := range []string{"100", "40"} {
		if got := s.want(t, http.StatusOK, "/").Header.Get("X-RateLimit-Remaining"); got != left {
			t.Errorf("%s tokens are left, want %s", got, left)
		}
		s.limiter.AwaitMetric(float64(2*(i+1)), "ext_limiter_calls_total")
		s.limiter.AwaitMetric(0, inFlight)
	}
	s.want(t, http.StatusTooManyRequests, "/")
}
