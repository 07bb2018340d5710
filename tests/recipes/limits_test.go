package recipes

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	outcomesMetric = "ext_limiter_outcomes_total"
	callsMetric    = "ext_limiter_calls_total"
)

// startRecipe starts a page's rules and its Envoy, and returns a client of that.
func startRecipe(t *testing.T, p page) (site, *rig.Envoy, client) {
	t.Helper()
	s := startSite(t, p.file(t, "rules.yaml"))
	envoy := s.envoyOf(p)
	return s, envoy, newClient(t, envoy.Addr, 2)
}

func TestPlans(t *testing.T) {
	t.Parallel()
	const recipe page = "recipes/plans.md"
	s := site{t: t, limiter: rig.Serve(t, recipe.save(t, "rules.yaml", "customers.yaml")), upstream: rig.StartUpstream(t)}
	visitor := newClient(t, s.envoyOf(recipe).Addr, 2)

	for _, step := range []struct{ customer, plan, left string }{
		{"ann", "free", `"free-month";r=999;`},
		{"ann", "free", `"free-month";r=998;`},
		{"ann", "pro", `"pro-month";r=999997;`},
		{"ann", "unheard-of", `"free-month";r=996;`},
		{"bob", "pro", `"pro-month";r=999999;`},
		{"c17", "pro", `"pro-second";r=49;.*"pro-month";r=4999999;`},
	} {
		response := visitor.want(http.StatusOK, "/", "X-Customer: "+step.customer, "X-Plan: "+step.plan)
		wantHeader(t, response, "RateLimit", ".*"+step.left+".*")
	}
	blocked := visitor.want(http.StatusTooManyRequests, "/", "X-Customer: c99", "X-Plan: pro")
	wantHeader(t, blocked, "Content-Type", `application/problem\+json`)

	wantPrinted(t, recipe.runCommands(t, s.limiter), `pro-month +5000000 +1 +4999999`)
	afterReset := visitor.want(http.StatusOK, "/", "X-Customer: c17", "X-Plan: pro")
	wantHeader(t, afterReset, "RateLimit", `.*"pro-month";r=4999999;.*`)
}

func TestAddresses(t *testing.T) {
	t.Parallel()
	_, _, balancer := startRecipe(t, "recipes/addresses.md")
	for addresses, want := range map[string]map[int]int{
		"2001:db8::%x":           {200: 60, 429: 2},
		"2001:db8:0:1::%x":       {200: 60, 429: 2},
		"10.0.0.%d, 192.0.2.7":   {200: 60, 429: 2}, // the client claims to be exempt
		"192.0.2.%d, 10.1.2.3":   {200: 62},
		"192.0.2.%d, fd12::1234": {200: 62},
	} {
		got := together(62, func(i int) rig.Response { return balancer.get("/", "X-Forwarded-For: "+fmt.Sprintf(addresses, i)) })
		if !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", addresses, got, want)
		}
	}
}

func TestAddressesBehindAProxyOnLoopback(t *testing.T) {
	t.Parallel()
	const recipe page = "recipes/addresses.md"
	s := startSite(t, replace(t, recipe.file(t, "rules.yaml"), "trusted_hops: 1", "trusted_hops: 2"))
	balancer := newClient(t, s.envoyOf(recipe).Addr, 1)
	for _, address := range []string{"198.51.100.1", "198.51.100.2"} {
		wantHeader(t, balancer.want(http.StatusOK, "/", "X-Forwarded-For: "+address), "X-RateLimit-Remaining", "59")
	}
}

func TestLLMTokens(t *testing.T) {
	t.Parallel()
	const recipe page = "recipes/llm.md"
	s := startSite(t, recipe.file(t, "rules.yaml"))
	// The model streams its start, is held if the request says so, and ends with its usage in two chunks.
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		send := func(text string) {
			_, _ = io.WriteString(w, text)
			_ = http.NewResponseController(w).Flush()
		}
		send(`data: {"text": "\"total_tokens\": 1"}` + "\n\n")
		s.upstream.ServeHTTP(httptest.NewRecorder(), r)
		send(`data: {"usage": {"total_tokens": 60`)
		time.Sleep(10 * time.Millisecond)
		send("000}}\n\n")
	}))
	t.Cleanup(model.Close)
	s.upstream.Addr = model.Listener.Addr().String()
	envoy := s.envoyOf(recipe)
	visitor := newClient(t, envoy.Addr, 2)

	for i, left := range []string{"100000", "40000"} {
		wantHeader(t, visitor.want(http.StatusOK, "/", "X-Customer: ann"), "X-RateLimit-Remaining", left)
		s.limiter.AwaitMetric(float64(2*(i+1)), callsMetric)
		s.limiter.AwaitMetric(float64(i+1), outcomesMetric)
	}
	wantHeader(t, visitor.want(http.StatusTooManyRequests, "/", "X-Customer: ann"), "X-RateLimit-Limit", "100000.*")

	if got := envoy.Capacity(s.upstream, 5, "/", "x-customer", "bob"); got != 2 {
		t.Errorf("%d streams at once, want 2", got)
	}
}

func TestFragileUpstream(t *testing.T) {
	t.Parallel()
	s, envoy, visitor := startRecipe(t, "recipes/fragile-upstream.md")
	start := time.Now()
	if got := envoy.Capacity(s.upstream, 8, "/invoices/1"); got != 5 {
		t.Errorf("%d requests in flight, want 5", got)
	}
	if fifth := s.upstream.Arrivals()[4].Sub(start); fifth < 4*20*time.Millisecond {
		t.Errorf("the fifth request arrived after %v, unpaced", fifth)
	}

	rig.Eventually(t, "the breaker to open", func() bool {
		return visitor.get("/invoices/1", rig.StatusHeader+": 500").Status == http.StatusServiceUnavailable
	})
	visitor.want(http.StatusServiceUnavailable, "/refunds")
	visitor.want(http.StatusOK, "/")
}

func TestShadowRollout(t *testing.T) {
	t.Parallel()
	const recipe page = "recipes/shadow.md"
	rules, line := recipe.file(t, "rules.yaml"), recipe.file(t, "output")
	enforced := replace(t, replace(t, rules, ", shadow: true", ""), "      - {name: current, limit: 100, per: 1h}\n", "")
	for name, start := range map[string]func(t *testing.T) site{
		"a shadow rule": func(t *testing.T) site { return startSite(t, rules) },
		"--shadow":      func(t *testing.T) site { return startSite(t, enforced, "--shadow") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			envoy := start(t).envoyOf(recipe)
			visitor := newClient(t, envoy.Addr, 2)
			for range 22 {
				visitor.want(http.StatusOK, "/", "X-Tenant: acme")
			}
			visitor.want(http.StatusOK, "/", "X-Tenant: other")
			flushLogs(envoy)
			if got := envoy.Log(); strings.Count(got, line) != 2 || strings.Count(got, "would_refuse") != 2 {
				t.Errorf("Envoy logged\n%swant two of\n%s", got, line)
			}
		})
	}
}
