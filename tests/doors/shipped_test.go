package doors

import (
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// Envoy drops a descriptor that it cannot build, and the rule with it.
func TestTheRateLimitConfigAlwaysSendsAPathAndATenant(t *testing.T) {
	t.Parallel()
	limiter := rig.StartLimiter(t, `domain: shop
descriptors:
  - {key: path, value: /shut*, rate_limit: {unit: day, requests_per_unit: 0}}
  - {key: tenant, value: ann}
  - {key: tenant, rate_limit: {unit: day, requests_per_unit: 0}}
`)
	envoy, _ := rig.BehindEnvoy(t, limiter)
	// Over HTTP/1, Envoy itself refuses a path that is not ASCII.
	client := &http.Transport{Protocols: new(http.Protocols)}
	client.Protocols.SetUnencryptedHTTP2(true)
	defer client.CloseIdleConnections()
	for _, c := range []struct {
		target string
		tenant []string
		want   int
	}{
		{"/", []string{"ann"}, http.StatusOK},
		{"/", nil, http.StatusTooManyRequests},
		{"/", []string{""}, http.StatusTooManyRequests},
		{"/shut\xff", []string{"ann"}, http.StatusTooManyRequests},
		{"/shut?\xff", []string{"ann"}, http.StatusTooManyRequests},
	} {
		response, err := client.RoundTrip(&http.Request{
			URL: &url.URL{Scheme: "http", Host: envoy.Addr, Opaque: c.target}, Header: http.Header{"X-Tenant": c.tenant},
		})
		if err != nil {
			t.Fatalf("%q: %v", c.target, err)
		}
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%q of %q: got %d, want %d", c.target, c.tenant, response.StatusCode, c.want)
		}
	}
}

func TestOneTenantsStalledUploadsLeaveCheckoutToTheOthers(t *testing.T) {
	t.Parallel()
	each(t, allDoors(), func(t *testing.T, door string) {
		upstream := new(actor)
		limiter := rig.Serve(t, rig.Path("envoy/rules"))
		envoy := startEnvoy(t, door, []*rig.Limiter{limiter}, serveHTTP1(t, upstream))
		staller, other := newTenant(t, "staller", envoy, upstream), newTenant(t, "other", envoy, upstream)
		wantCheckout := func(when string) {
			if got := other.get("/checkout/answer").Status; got != http.StatusOK {
				t.Errorf("%s, another tenant got %d", when, got)
			}
		}

		var uploads []net.Conn
		for range 55 {
			uploads = append(uploads, staller.halfUpload("/checkout/dawdle?status=408"))
			time.Sleep(15 * time.Millisecond) // the pace of a cold checkout
		}
		wantCheckout("during the uploads")
		for _, conn := range uploads {
			staller.head(conn)
		}
		rig.Eventually(t, "the uploads' outcomes", func() bool { return limiter.Metric(outcomes) > 20 })
		wantCheckout("after them")
	})
}

func TestExtProcNamesASettingThatItCannotWorkWith(t *testing.T) {
	t.Parallel()
	const mode = "processing_mode: {response_trailer_mode: SEND"
	edits := map[string]rig.Edit{
		"observability_mode":     before(22, mode, "observability_mode: true"),
		"request_header_mode":    {Old: mode, New: mode + ", request_header_mode: SKIP"},
		"forward_rules":          before(22, mode, "forward_rules: {allowed_headers: {patterns: [{prefix: x-}]}}"),
		"response_body_mode":     {Old: mode, New: mode + ", response_body_mode: FULL_DUPLEX_STREAMED"},
		"suppress_envoy_headers": {Old: "router.v3.Router", New: "router.v3.Router\n                      suppress_envoy_headers: true"},
	}
	each(t, slices.Collect(maps.Keys(edits)), func(t *testing.T, setting string) {
		s := start(t, extProc, slots("1"), edits[setting])
		s.get("/")
		s.limiter.AwaitMetric(1, wiringFaults, `fault="unsupported_setting"`)
		s.limiter.Await("a warning that names it", func() bool { return strings.Contains(s.limiter.Log(), "setting="+setting) })
	})
}
