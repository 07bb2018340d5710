//go:build e2e

package e2e_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// testGateway tells one story: each step starts from the counts that those before it left.
func (n *node) testGateway(t *testing.T) {
	g := n.startGateway(t)

	t.Run("runs the image confined", func(t *testing.T) { g.ratelimit.wantConfined(t, "65534") })

	t.Run("limits hold", func(t *testing.T) {
		wantStatuses(t, "200 200 200 429 429", "/headers", "x-user", "alice")
		wantStatuses(t, "200", "/headers", "x-user", "bob")
		wantStatuses(t, "200 200 429", "/headers", "x-plan", "free")
		wantStatuses(t, "200 200 200", "/headers", "x-plan", "paid")
		wantStatuses(t, "200 429", "/headers", "x-team", "red")
		const route = "httproute/default/headers/rule/0/match/0/*"
		g.awaitMetric(t, `ratelimit_service_rate_limit_over_limit{domain="default/eg/http",key1="`+route+"_"+route+`",key2="rule-0-match-0"} 2`)
	})

	t.Run("an edit applies within 2 s and keeps counts", func(t *testing.T) {
		start := time.Now()
		setLimit(t, "headers", 0, 5)
		g.awaitAdmitted(t, "/headers", "x-user", "alice")
		took := time.Since(start).Round(time.Millisecond)
		t.Logf("the new limit held %v after kubectl started", took)
		if took > 2*time.Second {
			t.Error("that is more than 2 s")
		}
		wantStatuses(t, "200 429", "/headers", "x-user", "alice")
		wantStatuses(t, "429", "/headers", "x-plan", "free")
	})

	t.Run("both limits of a repeated entry hold", func(t *testing.T) {
		wantStatuses(t, "200 200 429", "/addresses") // two for each address
		setLimit(t, "addresses", 1, 50)
		g.awaitAdmitted(t, "/addresses")
		wantStatuses(t, "200 429", "/addresses") // four for all
		g.awaitMetric(t, "ratelimit_service_config_load_error 0")
	})

	// The new containers belong to the whole story, so the restarts are outside the steps.
	g.controller.remove(t)
	t.Run("limits hold while Envoy Gateway is down", func(t *testing.T) {
		g.awaitMetric(t, "ext_limiter_xds_connected 0")
		wantStatuses(t, "429", "/headers", "x-user", "alice")
		wantStatuses(t, "200 200 200 200 429", "/headers", "x-user", "bob")
		if !answersOK(g.ratelimit.readyURL) {
			t.Error("the rate limit service is not healthy")
		}
	})

	stop := rig.Steadily(t, 50*time.Millisecond, func(int) error {
		status := rig.Get(t, envoyURL+"/headers", "x-user", "alice").Status
		if status != http.StatusTooManyRequests {
			return fmt.Errorf("a user with nothing left got %d", status)
		}
		return nil
	})
	g.controller.start(t)
	t.Run("limits hold while Envoy Gateway starts again, and edits apply", func(t *testing.T) {
		defer func() { stop().WantNoFailure(t) }()
		g.awaitMetric(t, "ext_limiter_xds_connected 1")
		setLimit(t, "headers", 1, 3)
		g.awaitAdmitted(t, "/headers", "x-plan", "free")
		wantStatuses(t, "429", "/headers", "x-plan", "free")
	})

	g.ratelimit.stop(t)
	g.ratelimit.start(t)
	t.Run("a new rate limit pod has the rules and the counts", func(t *testing.T) {
		g.awaitAdmitted(t, "/headers", "x-user", "dave") // Envoy has connected to it
		wantStatuses(t, "429", "/headers", "x-user", "alice")
		wantStatuses(t, "200 200 200 200 200 429", "/headers", "x-user", "carol")
	})

	g.controller.remove(t)
	g.ratelimit.stop(t)
	g.ratelimit.start(t)
	t.Run("a pod that has never had rules fails calls, and does not admit them", func(t *testing.T) {
		wantStatuses(t, "500 500", "/headers", "x-user", "alice")
	})
	g.controller.start(t)
	t.Run("that pod gets its rules when Envoy Gateway is back", func(t *testing.T) {
		g.awaitAdmitted(t, "/headers", "x-user", "erin")
		wantStatuses(t, "429", "/headers", "x-user", "alice")
	})

	t.Run("the example", g.testExample)
}

// setLimit edits one rule of a BackendTrafficPolicy.
func setLimit(t *testing.T, policy string, rule, requests int) {
	t.Helper()
	patch := fmt.Sprintf(`[{"op": "replace", "path": "/spec/rateLimit/global/rules/%d/limit/requests", "value": %d}]`, rule, requests)
	run(t, "kubectl", "patch", "backendtrafficpolicy", policy, "--type", "json", "--patch", patch)
}

// awaitAdmitted repeats a request until it is admitted. Refusals spend nothing.
func (g *gateway) awaitAdmitted(t *testing.T, path string, headers ...string) {
	t.Helper()
	await(t, g.envoy.Process, path+" to be admitted", func() bool { return rig.Get(t, envoyURL+path, headers...).Status == http.StatusOK })
}
