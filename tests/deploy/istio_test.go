package deploy_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestRateLimitFilter(t *testing.T) {
	g := newGateway(t)
	g.apply(t, "ext-limiter-ratelimit")
	g.enforcesTheRules(t)
}

func TestExtAuthzFilter(t *testing.T) { newAuthzGateway(t).enforcesTheRules(t) }

func TestARepeatedHeaderGetsNoFreshCount(t *testing.T) {
	t.Parallel()
	g := newAuthzGateway(t)
	g.apply(t, "ext-limiter-cluster")
	envoy := g.start(t, []*rig.Limiter{rig.StartLimiter(t, `
domain: gateway
descriptors: [{key: tenant, flow: [{limit: 1, per: 1h}]}]
authz: {descriptors: [[{key: tenant, from: header.x-tenant}]]}
`)})
	for i, want := range []int{200, 429, 429} {
		if got := envoy.Get("/", "x-tenant", "ann", "x-tenant", fmt.Sprint(i)).Status; got != want {
			t.Errorf("request %d: got %d, want %d", i+1, got, want)
		}
	}
}

// istio-system is Istio's root namespace, whose EnvoyFilters apply in every other.
func TestPatchesLeaveOtherGatewaysAlone(t *testing.T) {
	t.Parallel()
	for name, object := range readManifests(t) {
		filter, _ := object.(*networking.EnvoyFilter)
		for i, patch := range filter.GetConfigPatches() {
			if patch.Match.GetProxy().GetMetadata()["NAMESPACE"] != "istio-system" {
				t.Errorf("patch %d of %s applies in every namespace", i+1, name)
			}
		}
	}
}

func TestExtAuthzBesideTheGatewaysOwn(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	g.apply(t, "ext-limiter-cluster")
	// The filter that istiod makes of a CUSTOM policy. A second limiter stands in for its provider.
	g.insertBefore(t, "envoy.filters.http.router", toJSON(t, fmt.Sprintf(`
name: envoy.filters.http.ext_authz
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
  grpc_service: {google_grpc: {target_uri: %q, stat_prefix: provider}, timeout: 10s}
`, rig.StartLimiter(t, `
domain: provider
descriptors: [{key: path, value: /secret, flow: [{limit: 0}]}]
authz: {descriptors: [[path]]}`).GRPC)))
	g.apply(t, "ext-limiter-ext-authz")
	envoy := g.start(t, []*rig.Limiter{rig.StartLimiter(t, `
domain: gateway
descriptors: [{key: method, flow: [{limit: 1, per: 1h}]}]
authz: {descriptors: [[method]]}`)})

	// What the provider refuses spends nothing.
	got := []int{envoy.Get("/secret").Status, envoy.Get("/").Status, envoy.Get("/").Status}
	if want := []int{429, 200, 429}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func newAuthzGateway(t *testing.T) gateway {
	t.Helper()
	g := newGateway(t)
	g.apply(t, "ext-limiter-ext-authz")
	return g
}

// enforcesTheRules adds what both filters need, and sends traffic against the ConfigMap's rules.
func (g gateway) enforcesTheRules(t *testing.T) {
	g.apply(t, "ext-limiter-access-log")
	g.apply(t, "ext-limiter-cluster")
	replicas := g.manifests.startPods(t)
	envoy := g.start(t, replicas)

	// The replicas share five exports a minute, and a query does not dodge the rule.
	for i, want := range []int{200, 200, 200, 200, 200, 429, 429} {
		if got := envoy.Get(fmt.Sprint("/export?n=", i)).Status; got != want {
			t.Fatalf("export %d: got %d, want %d", i+1, got, want)
		}
	}
	var perClient float64
	for _, replica := range replicas {
		perClient += replica.Metric("ext_limiter_decisions_total", `rule="per-client"`, `verdict="pass"`)
	}
	if perClient != 5 {
		t.Errorf("the rule per client passed %v requests, want 5", perClient)
	}

	rig.Eventually(t, "failures in the access log to open the breaker", func() bool {
		return envoy.Get("/checkout", rig.StatusHeader, "500").Status == http.StatusServiceUnavailable
	})

	for _, replica := range replicas {
		replica.Kill()
	}
	if got := envoy.Get("/export").Status; got != http.StatusOK {
		t.Errorf("with no replica: got %d, want the request admitted", got)
	}
}
