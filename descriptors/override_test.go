package descriptors

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const plans = `descriptors:
  - key: plan
    descriptors:
      - key: api_key
        flow: [{name: monthly, limit: 2, per: 30d}, {name: hourly, limit: 6, per: 1h}]
  - {key: ip, flow: [{name: address, limit: 1, per: 1h}]}
  - {key: route, resource: orders}
  - {key: free, rate_limit: {unlimited: true}}
resources:
  orders:
    flow: [{name: shared, limit: 3, per: 1h}]
    degrade: [{name: errors, error_count: 5}]
system: {flow: [{name: all, limit: 1000, per: 1h}]}
`

func plansWith(t testing.TB, overrides ...string) *Set {
	return load(t, plans+"overrides:\n  - {"+strings.Join(overrides, "}\n  - {")+"}")
}

func TestAnOverrideChangesOneRuleAndKeepsItsCount(t *testing.T) {
	l := newLimiter(t, load(t, plans))
	l.send("plan=pro,api_key=c17", "++-")
	l.set = plansWith(t, "match: api_key=c17, rule: monthly, limit: 3", "match: api_key=c18, rule: monthly, limit: 100")
	l.send("plan=pro,api_key=c17", "+-")
	if label := l.decision.Refusal().Rule.Label; label != "monthly" {
		t.Errorf("the refusal is under %q", label)
	}
	l.send("plan=pro,api_key=c18", "++++++-") // hourly still applies
	l.send("plan=pro,api_key=c19", "++-")
}

func TestAnOverrideEndsOnTime(t *testing.T) {
	l := newLimiter(t, plansWith(t,
		"match: api_key=a, rule: monthly, limit: 0, until: 2027-02-15T14:01:00+02:00",
		"match: api_key=a, rule: monthly, limit: 3"))
	l.now = noon().Add(time.Minute - 1)
	l.send("plan=pro,api_key=a", "-")
	before := len(l.set.Overrides(l.now))
	l.now = l.now.Add(1)
	l.send("plan=pro,api_key=a", "+++-")
	if after := len(l.set.Overrides(l.now)); before != 2 || after != 1 {
		t.Errorf("%d and then %d overrides are listed", before, after)
	}
}

func TestUntilAsPeopleWriteIt(t *testing.T) {
	for _, until := range []string{"2027-03-01", "'2027-03-01t00:00:00.000z'", "2027-03-01 01:00:00+01:00", "2027-02-28T19:00:00-0500"} {
		got := plansWith(t, "match: ip=a, limit: 0, until: "+until).Overrides(noon())[0].Effect()
		if got != "blocked until 2027-03-01T00:00:00Z" {
			t.Errorf("%s: %s", until, got)
		}
	}
}

func TestTheMoreSpecificMatchWins(t *testing.T) {
	l := newLimiter(t, plansWith(t,
		"match: 'api_key=a,plan=pro', rule: monthly, limit: 5",
		"match: api_key=a, rule: monthly, limit: 4",
		"match: plan=pro, rule: monthly, limit: 3",
		"match: api_key=b, rule: monthly, limit: 1",
		"match: ip=10.1.0.0/16, rule: address, limit: 3",
		"match: ip=10.0.0.0/8, rule: address, limit: 2"))
	l.send("plan=pro,api_key=a", "+++++-")
	l.send("plan=free,api_key=a", "++++-")
	l.send("plan=pro,api_key=b", "+-")
	l.send("plan=pro,api_key=c", "+++-")
	l.send("ip=10.1.2.3", "+++-")
	l.send("ip=10.2.2.3", "++-")
	l.send("ip=11.2.2.3", "+-")
}

func TestABlock(t *testing.T) {
	l := newLimiter(t, plansWith(t, "match: api_key=bad, limit: 0", "match: free=bad, limit: 0", "match: 'ip=2001:DB8::1', limit: 0",
		"match: limiter.origin=bad, limit: 0", "match: 'plan=pro,api_key=bad', rule: monthly, limit: 9"))
	for _, blocked := range []string{"plan=pro,api_key=bad", "api_key=bad", "x=1,api_key=bad,api_key=good", "free=bad", "ip=[2001:db8:0::1]:80", "limiter.origin=bad"} {
		l.send("free=good "+blocked, "-")
		m := match(l.set, request(t, "free=good "+blocked))
		refusal := l.decision.Refusal()
		if refusal.Rule.Label != BlockedLabel || m.Results[0].Owns(refusal.Entry) || !m.Results[1].Owns(refusal.Entry) || m.Results[1].Unlimited {
			t.Errorf("%s: refused by %q, with %+v", blocked, refusal.Rule.Label, m.Results)
		}
	}
	l.send("api_key=good", "+")

	read := request(t, "api_key=bad")
	read.Descriptors[0].HasHits = true
	l.expect(read, "-")
	l.send("plan=pro,api_key=bad limiter.report=true", "+") // what was spent before the block is still charged
	l.remaining(8, 5)
}

func TestOverridesReachResourcesAndSuppliedLimits(t *testing.T) {
	l := newLimiter(t, plansWith(t, "resource: orders, rule: shared, limit: 1", "match: route=vip, rule: shared, limit: 2",
		"match: route=sick, breaker: open", "match: z=1, rule: override, limit: 2", "match: z=2, rule: all, limit: 0"))
	l.send("route=sick", "-")
	l.send("route=a", "+-")
	l.send("route=a route=vip", "+-")
	l.send("z=2", "-")

	supplied := request(t, "z=1")
	supplied.Descriptors[0].Limit = SuppliedLimit{Requests: 1, Unit: Hour}
	l.expect(supplied, "++-")

	for resource, want := range map[string]int64{"orders": 1, "system": 1000} {
		call, err := l.set.ResourceCall(l.now, "d", resource)
		if err != nil {
			t.Fatal(err)
		}
		if usages, _ := l.engine.Usage(l.now, call); usages[0].Limit != want || usages[0].Used == 0 {
			t.Errorf("%s has %+v", resource, usages[0])
		}
	}

	l = newLimiter(t, plansWith(t, "resource: orders, limit: 0", "resource: system, rule: all, limit: 2"))
	l.send("route=a", "-")
	l.send("free=1", "++-")
}

func TestLiveOverridesWinAndOutlastReloads(t *testing.T) {
	var log strings.Builder
	live := NewLive(slog.New(slog.NewTextHandler(&log, nil)))
	rules := "domain: d\n" + plans
	overrides := File{"o.yaml", []byte("domain: d\noverrides: [{match: 'plan=pro,api_key=a', rule: monthly, limit: 5}]")}
	mustApply(t, live, "files", overrides, File{"r.yaml", []byte(rules)})
	compiled := live.Current().Rules()

	first := Override{Domain: "d", Match: entries(t, "api_key=a"), Rule: "monthly", Limit: 4, ID: "first"}
	second := first
	second.Limit = 1
	live.SetOverrides([]Override{first, second})
	l := newLimiter(t, live.Current())
	l.send("plan=pro,api_key=a", "+-")
	if l.set.Rules() != compiled {
		t.Error("the rules were compiled again")
	}

	mustApply(t, live, "files", overrides, File{"r.yaml", []byte(rules)})
	l.set = live.Current()
	l.send("plan=pro,api_key=a", "-")

	live.SetOverrides(nil)
	l.set = live.Current()
	l.send("plan=pro,api_key=a", "++++-")

	live.SetOverrides([]Override{first})
	mustApply(t, live, "files", File{"r.yaml", []byte(strings.Replace(rules, "monthly", "month", 1))})
	if strings.Count(log.String(), "no effect under the new rules") != 1 || !strings.Contains(log.String(), "id=first") {
		t.Errorf("the log is\n%s", &log)
	}
}

func TestCheckOverride(t *testing.T) {
	set := load(t, plans)
	key := entries(t, "api_key=a")
	for want, overrides := range map[string][]Override{
		"<nil>": {
			{Match: key, Rule: "monthly", Limit: 1}, {Match: key}, {Match: entries(t, "elsewhere=1")}, {Match: key, Rule: "all"},
			{Match: key, Rule: "override"}, {Match: entries(t, "route=a"), Breaker: engine.ForcedOpen},
			{Resource: "system", Rule: "all"}, {Resource: "orders"}, {Resource: "orders", Rule: "errors", Breaker: engine.ForcedClosed},
		},
		`unknown domain "D"; did you mean "d"?`:                    {{Domain: "D", Match: key}},
		`unknown rule "montly"; did you mean "monthly"?`:           {{Match: key, Rule: "montly"}},
		`unknown resource "x"; use "orders" or "system"`:           {{Resource: "x"}},
		`in resource orders: unknown rule "monthly"; use "errors"`: {{Resource: "orders", Rule: "monthly"}},
		`no entry has the key "apikey"; did you mean "api_key"?`:   {{Match: entries(t, "apikey=a")}, {Match: entries(t, "apikey=a"), Rule: "monthly"}},
		`meets rule "address"; match on the entries of ip`:         {{Match: key, Rule: "address"}},
		"no descriptor with this match meets a breaker":            {{Match: key, Breaker: engine.ForcedOpen}},
		"resource system has no breaker":                           {{Resource: "system", Breaker: engine.ForcedOpen}},
		"is not a breaker":                                         {{Match: key, Rule: "monthly", Breaker: engine.ForcedOpen}},
		"has no match or resource":                                 {{Rule: "monthly"}},
		"limit is -1":                                              {{Match: key, Rule: "monthly", Limit: -1}},
	} {
		for _, o := range overrides {
			if o.Domain == "" {
				o.Domain = "d"
			}
			if got := fmt.Sprint(set.CheckOverride(o)); !strings.Contains(got, want) {
				t.Errorf("%+v\n got: %s\nwant: %s", o, got, want)
			}
		}
	}
}

func TestANamedRuleKeepsValuesOutOfItsLabel(t *testing.T) {
	set := load(t, `descriptors:
  - {key: plan, rate_limit: {unit: day}}
  - {key: api_key, flow: [{name: plan, limit: 1}]}
  - {key: api_key, value: secret, flow: [{name: plan, limit: 1, shadow: true}, {name: plan, limit: 2}]}`)
	var labels []string
	for _, rule := range allRules(set) {
		labels = append(labels, rule.Label)
	}
	if got := strings.Join(labels, ", "); got != "plan #3, plan, plan #2, plan" {
		t.Errorf("the labels are %s", got)
	}
}

// negotiated returns a file of n overrides.
func negotiated(n int) File {
	text := []byte("domain: d\noverrides:\n")
	for i := range n {
		text = fmt.Appendf(text, "  - {match: api_key=customer-%06d, rule: monthly, limit: %d}\n", i, 5_000_000+i)
	}
	return File{"negotiated.yaml", text}
}

func TestFiveThousandOverridesInASmallFile(t *testing.T) {
	file := negotiated(5000)
	set, err := Parse(file, File{"r.yaml", []byte("domain: d\n" + plans)})
	if err != nil || len(file.Text) >= 400_000 {
		t.Fatalf("%d bytes: %v", len(file.Text), err)
	}
	req := request(t, "plan=pro,api_key=customer-004999 route=a")
	m := match(set, req)
	if len(m.Overrides) != 1 || m.Overrides[0].Limit != 5_004_999 {
		t.Errorf("got %+v", m.Overrides)
	}
	if n := testing.AllocsPerRun(10, func() { set.Match(noon(), req, m) }); n != 0 {
		t.Errorf("a call with an override allocates %v times", n)
	}
}

func TestALoadLogsNoValueOfAMatch(t *testing.T) {
	for _, override := range []string{
		"match: api_key=hunter2*, limit: 0",
		"match: route=hunter2, rule: monthly, limit: 5",
		"match: hunter2, limit: 0",
		"match: plan=pro,api_key=hunter2, limit: 0",
		"match: api_key=hunter2, rule: monthly, limit: 5}, {match: api_key=hunter2, rule: monthly, limit: 6",
	} {
		var log strings.Builder
		live := NewLive(slog.New(slog.NewTextHandler(&log, nil)))
		err := live.Apply("files", ruleFile(plans), File{"o.yaml", []byte("domain: d\noverrides: [{" + override + "}]")})
		if err != nil {
			live.Fail("files", err)
		}
		if !strings.Contains(log.String(), "o.yaml:2:") || strings.Contains(log.String(), "hunter2") {
			t.Errorf("%s: the log is\n%s", override, &log)
		}
	}

	var log strings.Builder
	live := NewLive(slog.New(slog.NewTextHandler(&log, nil)))
	live.SetOverrides([]Override{{Domain: "d", Match: entries(t, "route=hunter2"), Rule: "monthly", ID: "lost"}})
	mustApply(t, live, "files", ruleFile(plans))
	if !strings.Contains(log.String(), "id=lost") || strings.Contains(log.String(), "hunter2") {
		t.Errorf("the log is\n%s", &log)
	}
}
