package deploy_test

import (
	"cmp"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// example returns the YAML block of a page that begins with the given text.
func example(t *testing.T, page, beginning string) string {
	t.Helper()
	_, rest, found := strings.Cut(rig.ReadFile(t, rig.Path(page)), "```yaml\n"+beginning)
	if !found {
		t.Fatalf("%s has no example that begins with %q", page, beginning)
	}
	rest, _, _ = strings.Cut(rest, "```")
	return beginning + rest
}

// insert puts text before a line of a shipped config, which is indented by so many spaces.
func insert(text string, spaces int, line string) rig.Edit {
	indent := "\n" + strings.Repeat(" ", spaces)
	return rig.Edit{Old: indent + line, New: strings.ReplaceAll("\n"+text+line, "\n", indent)}
}

// startWithExamples starts a filter's shipped config, with all the examples of docs/envoy.md that fit it.
func startWithExamples(t *testing.T, filter string) *rig.Envoy {
	t.Helper()
	block := func(comment string) string { return example(t, "docs/envoy.md", "# "+comment) }
	const lastRoute = "- match: {prefix: /}"
	routes := strings.ReplaceAll(block("The second pass"), "ratelimit", filter) + block("A fixed answer") + `
- {match: {path: /old}, route: {cluster: upstream, internal_redirect_policy: {}}}
`
	edits := []rig.Edit{
		insert(routes, 24, lastRoute),
		insert(block("In http_filters"), 18, "- name: envoy.filters.http.router"),
		insert(block("First in http_filters"), 18, "- name: envoy.filters.http."+filter),
		insert(block("In route_config"), 18, "virtual_hosts:"),
	}
	if filter == "ratelimit" {
		edits = append(edits, insert(block("An export costs"), 24, lastRoute), insert(block("In the rate limit filter"), 22, "domain: shop"))
	} else {
		edits = append(edits, insert(block("In the connection manager"), 16, "http_filters:"))
	}

	limiter := rig.StartLimiter(t, `
domain: shop
descriptors:
  - {key: tenant, flow: [{limit: 2, per: 1h}]}
  - {key: tenant, value: exporter, flow: [{limit: 25, per: 1h}]}
authz: {descriptors: [[{key: tenant, from: header.x-tenant}]]}`)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "http://"+r.Host+"/new", http.StatusFound)
		}
	}))
	t.Cleanup(upstream.Close)
	return rig.StartEnvoy(t, rig.EnvoyConfig{
		File: "envoy/" + filter + ".yaml", Edits: edits, Limiters: []*rig.Limiter{limiter}, Upstream: upstream.Listener.Addr().String(),
	})
}

// thrice sends a request three times, and returns each gRPC status, or else each HTTP status. It follows no redirect.
func thrice(t *testing.T, url, method string, header http.Header) string {
	t.Helper()
	var statuses []string
	for range 3 {
		request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header = header
		response, err := http.DefaultTransport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		status := strconv.Itoa(response.StatusCode)
		if response.StatusCode == http.StatusOK {
			status = cmp.Or(response.Header.Get("grpc-status"), status)
		}
		statuses = append(statuses, status)
	}
	return strings.Join(statuses, " ")
}

func TestEnvoyExamplesInTheDocs(t *testing.T) {
	t.Parallel()
	preflight := http.Header{"Origin": {"https://shop.example.com"}, "Access-Control-Request-Method": {"POST"}}
	cases := []struct {
		tenant, method, path string
		header               http.Header
		want                 string
		only                 string // a filter
	}{
		{"redirected", "GET", "/old", http.Header{}, "200 200 429", ""},
		{"not-redirected", "GET", "/new", http.Header{"X-Envoy-Original-Url": {"http://shop/old"}}, "200 200 429", ""},
		{"answered-by-envoy", "GET", "/gone", http.Header{}, "410 410 429", ""},
		{"browser", "OPTIONS", "/", preflight, "200 200 200", ""},
		{"grpc", "POST", "/shop.Shop/Buy", http.Header{"Content-Type": {"application/grpc"}}, "200 200 8", ""},
		{"exporter", "GET", "/export", http.Header{}, "200 200 429", "ratelimit"},
	}
	for _, filter := range []string{"ratelimit", "ext_authz", "ext_proc"} {
		envoy := startWithExamples(t, filter)
		for _, c := range cases {
			if c.only != "" && c.only != filter {
				continue
			}
			c.header.Set("x-tenant", c.tenant)
			got := thrice(t, "http://"+envoy.Addr+c.path, c.method, c.header)
			if got != c.want {
				t.Errorf("%s, %s: got %s, want %s", filter, c.tenant, got, c.want)
			}
		}
	}
}
