package quota

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestShippedConfigEnforcesTheShippedRules(t *testing.T) {
	t.Parallel()
	limiter := rig.Serve(t, rig.Path("envoy/rules"))
	proxy := startProxy(t, rig.StartUpstream(t), limiter)

	// A tenant has 100 in 10 s. A header that is no valid id counts as anonymous.
	sent, passed := 0, 0
	for _, tenant := range []string{"ann", "\xff\xfe"} {
		proxy.Await("a refusal", func() bool {
			sent += 10
			some := admitted(proxy, tenant, 10)
			passed += some
			return some < 10
		})
	}
	limiter.AwaitMetric(float64(passed), "ext_limiter_calls_total", `door="quota"`, `verdict="pass"`)
	limiter.AwaitMetric(float64(sent-passed), "ext_limiter_calls_total", `door="quota"`, `verdict="flow"`)

	page := rig.Get(t, "http://"+limiter.Admin+"/").Body
	for _, want := range []string{"anonymous", "quota_rule_unsupported", "cannot enforce a rule with concurrency"} {
		if !strings.Contains(page, want) {
			t.Errorf("the status page lacks %q", want)
		}
	}

	// The limit outlasts the service, whose stop the open stream does not hold up.
	if code := limiter.Stop(); code != 0 {
		t.Errorf("the service ended with %d", code)
	}
	began := time.Now()
	got := admitted(proxy, "ann", 100)
	if most := 12 + int(10*time.Since(began).Seconds()); got > most {
		t.Errorf("%d requests passed without the service, want at most %d", got, most)
	}
}

func TestEnvoySpendsExactlyItsLease(t *testing.T) {
	t.Parallel()
	const rules = "domain: shop\ndescriptors:\n  - {key: tenant, flow: [{name: yearly, limit: 50, per: year}]}\n"
	limiter := rig.StartLimiter(t, rules)
	proxy := startProxy(t, rig.StartUpstream(t), limiter)

	passed := admitted(proxy, "ann", 1)
	limiter.AwaitMetric(1, "ext_limiter_calls_total", `door="quota"`, `verdict="pass"`)
	proxy.Await("the quota to be spent", func() bool {
		passed += admitted(proxy, "ann", 1)
		time.Sleep(20 * time.Millisecond)
		return passed >= 50
	})
	// A request can slip in between a report and its answer.
	if extra := admitted(proxy, "ann", 30); extra > 2 {
		t.Errorf("%d requests passed beyond the quota", extra)
	}

	limiter.SetRules(rules + "overrides: [{match: tenant=ann, rule: yearly, limit: 1000}]\n")
	proxy.Await("the override", func() bool { return proxy.Get("/", "x-tenant", "ann").Status == http.StatusOK })
}

func TestExampleInTheDocs(t *testing.T) {
	t.Parallel()
	_, example, _ := strings.Cut(rig.ReadFile(t, rig.Path("docs/quotas.md")), "```yaml\n")
	rules, _, _ := strings.Cut(example, "```")
	limiter := rig.StartLimiter(t, rules)
	proxy := startProxy(t, rig.StartUpstream(t), limiter)

	if passed := admitted(proxy, "ann", 10); passed != 10 {
		t.Errorf("%d of the first 10 requests passed", passed)
	}
	proxy.Await("a refusal", func() bool { return admitted(proxy, "ann", 40) < 40 })
}
