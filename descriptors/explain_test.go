package descriptors

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const explained = `descriptors:
  - key: route
    descriptors:
      - {key: user, rate_limit: {unit: hour, requests_per_unit: 5, name: usual}, resource: api}
  - {key: route, value: /health, rate_limit: {unlimited: true, replaces: [{name: usual}]}}
  - {key: plan, value: premium, flow: [{limit: 9}]}
  - {key: host, value: "*.example.com"}
resources: {api: {flow: [{concurrency: 2}]}}
system: {flow: [{limit: 100}]}`

func TestExplainAMatch(t *testing.T) {
	want := `route=/a,user=ann
  matches route,user (r.yaml:5:9)
  each distinct descriptor is its own resource
    usual: 5 per hour, replaced in this request (r.yaml:5:21)
  enters resource api (r.yaml:9:13)
    api:concurrency: 2 in flight (r.yaml:9:26)
route=/health
  matches route=/health (r.yaml:6:5)
  its rate_limit is unlimited
every request enters system (r.yaml:10:1)
    system:window/1s: 100 per 1s (r.yaml:10:17)
`
	if got := load(t, explained).Explain(noon(), "d", [][]Entry{entries(t, "route=/a,user=ann"), entries(t, "route=/health")}).String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestExplainNearMisses(t *testing.T) {
	set := load(t, explained)
	for descriptor, want := range map[string]string{
		"Plan=premium":           `did you mean the key "plan" (r.yaml:7:5)? Letter case matters.`,
		"route=/a,usr=ann":       `stopped at level 2, with no entry for usr=ann under route (r.yaml:3:5)` + "\n" + `  did you mean the key "user"`,
		"plan=premiums":          `did you mean the value "premium"`,
		`plan="premium "`:        "Spaces matter.",
		"plan=free":              "the entries at that level are\n    plan=premium (r.yaml:7:5)\nevery",
		"host=a.EXAMPLE.com":     `"a.example.com" would match host=*.example.com`,
		"user=ann,route=/a":      "in another order it would match route,user",
		"user=ann":               "at another depth there is route,user",
		"route=/a":               "may be too short",
		"plan=premium,user=ann":  "too deep",
		"route=/health,user=ann": "route,user (r.yaml:5:9) would match, but a more specific entry",
		"limiter.origin=x":       "describes the whole call",
		`plan="\x1b[2J\xff"`:     `no entry for plan="\x1b[2J\xff"`,
	} {
		if got := set.Explain(noon(), "d", [][]Entry{entries(t, descriptor)}).String(); !strings.Contains(got, want) {
			t.Errorf("got\n%swant %s", got, want)
		}
	}
	if got := set.Explain(noon(), "D", nil).String(); !strings.Contains(got, `did you mean "d"? Letter case matters.`) {
		t.Errorf("got %s", got)
	}
}

func TestParseDescriptor(t *testing.T) {
	if got, want := entries(t, `a=1, b=x=y,c=,"d,"="e,f",g="h`), []Entry{{"a", "1"}, {"b", "x=y"}, {"c", ""}, {"d,", "e,f"}, {"g", `"h`}}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for _, text := range []string{"", "a", "a=1,", "=1", "a=1,b,c=2", `a=1,b,c="2"`} {
		if got, err := ParseDescriptor(text); err == nil {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func FuzzDescriptorText(f *testing.F) {
	f.Add("k", "v")
	f.Add(`a=b, "`, "\xff, \n")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, key, value string) {
		want := []Entry{{key, value}, {value, key}}
		if got := entries(t, FormatDescriptor(want)); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestExplainShowsOverridesAndWhoseCountItIs(t *testing.T) {
	set := load(t, `descriptors:
  - key: plan
    descriptors:
      - {key: ip, mask: {ipv6: 64}, count_by: [ip], flow: [{name: monthly, limit: 5, per: month}, {name: web, limit: 1, origin: web}]}
overrides:
  - {match: plan=pro, rule: monthly, limit: 7}
  - {match: key=bad, limit: 0, until: 2027-03-01}`)
	set = set.withLiveOverrides(newOverrideTable([]Override{{Domain: "d", Match: entries(t, "plan=pro"), Rule: "monthly", Limit: 9}}, nil))
	e := set.Explain(noon(), "d", [][]Entry{entries(t, "plan=pro,ip=2001:db8::1"), entries(t, "key=bad")})
	for _, want := range []string{
		"\n  counted as ip=2001:db8::/64, with every entry that has the same count_by\n",
		"\n    monthly: 5 per month (r.yaml:5:60)\n      override for plan=pro: limit 9 (admin API)\n    web:",
		"not for this request's origin or entrance",
		"no match",
		"\nthe request is refused by an override for key=bad: blocked until 2027-03-01T00:00:00Z (r.yaml:8:5)\n",
	} {
		if !strings.Contains(e.String(), want) {
			t.Errorf("%s\nlacks %s", e, want)
		}
	}
}

func TestOnlyARuleThatCanRefuseIsAsExpected(t *testing.T) {
	set := load(t, `descriptors:
  - {key: user, flow: [{name: daily, limit: 5}, {name: web, limit: 1, origin: web}, {name: trial, limit: 1, shadow: true}]}
  - {key: ip, shadow_mode: true, rate_limit: {name: daily, unit: day, requests_per_unit: 1}}
overrides: [{match: user=bad, limit: 0}]`)
	for _, c := range []struct{ descriptors, label, want string }{
		{"user=ann", "daily", "<nil>"},
		{"ip=1 user=ann", "daily", "<nil>"},
		{"user=bad", BlockedLabel, "<nil>"},
		{"user=ann", "web", `the request does not meet the rule "web"`},
		{"user=ann", BlockedLabel, `the request does not meet the rule "(blocked)"`},
		{"user=ann", "trial", `the request meets the rule "trial" only as a shadow rule, which refuses nothing (r.yaml:3:85)`},
		{"ip=1", "daily", `the request meets the rule "daily" only as a shadow rule, which refuses nothing (r.yaml:4:34)`},
		{"user=bad", "daily", `the request does not meet the rule "daily": an override for user=bad blocks it first (r.yaml:5:13)`},
	} {
		if got := set.explain(noon(), request(t, c.descriptors)).Expect(c.label); fmt.Sprint(got) != c.want {
			t.Errorf("%s, expecting %s: got %v, want %s", c.descriptors, c.label, got, c.want)
		}
	}
}
