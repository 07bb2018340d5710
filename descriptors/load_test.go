package descriptors

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/engine"
)

// everyKey uses each key of the format.
const everyKey = `
descriptors:
  - key: user
    rate_limit: {unit: year, requests_per_unit: 7, name: yearly, share: local, replaces: [{name: old}]}
    shadow_mode: true
    quota_mode: true
    detailed_metric: true
    metadata: {tier: gold}
    flow: [{limit: 20, per: 7d, buckets: 7, borrow: 1h, reserve: 0.25}]
    degrade: [{error_count: 3}]
  - {key: ip, cidr: 10.0.0.0/8, rate_limit: {unlimited: true}}
  - key: path
    regex: '/v\d+'
    share_threshold: true
    value_to_metric: true
    descriptors: [{key: method, value: POST, resource: orders}]
resources:
  idle:
  orders:
    flow:
      - {limit: 200, warm_up: 10s, cold_factor: 2.5, queue: 500ms}
      - {limit: 6, per: 1m, burst: 3, origin: other, entrance: web}
      - {limit: 9, relate: idle, name: yield, shadow: true, share: mirror}
      - {concurrency: 4, max_hold: 5s}
      - {latency_target: 50ms, min_concurrency: 2}
    degrade:
      - {error_ratio: 0.5, errors: [5xx, 429, 401-403], window: 1m, buckets: 6, min_requests: 4, open_for: 2s, probes: 0}
      - {slow_ratio: 0.1, slow_after: 1.5s, name: slow, shadow: true, share: local}
      - {avg_latency: 200ms}
system:
  flow: [{limit: 5000}]
response: {headers: ietf, body: json}
overrides:
  - {match: user=ann, rule: yearly, limit: 9, until: 2027-03-01T00:00:00Z}
  - {resource: orders, breaker: open}
---
domain: e
descriptors:
  - key: ip
    mask: {ipv4: 24, ipv6: 64}
    count_by: [ip]
    flow:
      - {limit: 3, per: day, count_if: [401, 5xx], lockout: 15m}
      - {limit: 4, per: week, burst: 2}
authz:
  hosts: [shop.example.com]
  trusted_hops: 1
  descriptors:
    - [path, {key: ip, from: remote_address, trusted_hops: 2}]
    - [{key: user, from: jwt.sub, default: nobody}, {key: limiter.entrance, value: web}]
`

func allRules(set *Set) []Rule {
	var rules []Rule
	for _, d := range set.Domains() {
		for _, r := range d.Resources {
			rules = append(rules, r.Rules...)
		}
	}
	return rules
}

func listRules(set *Set) string {
	var text strings.Builder
	for _, r := range allRules(set) {
		fmt.Fprintf(&text, "%s: %s\n", r.Label, r)
	}
	return text.String()
}

func TestEveryKeyReachesTheEngine(t *testing.T) {
	want := `yearly: 7 per year, share local, shadow
user:window/7d: 20 per 7d, 25% reserved, shadow
user:error_count: opens for 10s at 3 failed in 10s, shadow
orders:pacer/1s: 200 per 1s, paced, queue 500ms, warm up 10s
orders:pacer/1m origin=other entrance=web: 6 per 1m, paced, burst 3, origin other, entrance web
yield: 9 per 1s, share mirror, shadow, relate idle
orders:concurrency: 4 in flight
orders:latency_target: latency target 50ms
orders:error_ratio: opens for 2s at 50% failed in 1m
slow: opens for 10s at 10% slower than 1.5s in 10s, share local, shadow
orders:avg_latency: opens for 10s at a mean of 200ms in 10s
system:window/1s: 5000 per 1s
ip:window/day: 3 per day that end with 401 or 500-599, lockout 15m
ip:pacer/week: 4 per week, paced, burst 2
`
	set := load(t, everyKey)
	if got := listRules(set); got != want || set.Len() != 14 {
		t.Fatalf("%d rules:\n%swant:\n%s", set.Len(), got, want)
	}
	rules := allRules(set)
	yearly, weekly, plain := rules[0].Control.(*engine.Window), rules[1].Control.(*engine.Window), rules[11].Control.(*engine.Window)
	fixed, adaptive := rules[6].Control.(*engine.Concurrency), rules[7].Control.(*engine.Concurrency)
	tuned, usual := rules[8].Control.(*engine.Breaker), rules[10].Control.(*engine.Breaker)
	for i, pair := range [][2]any{
		{[]any{yearly.Per, yearly.Buckets, yearly.Postpaid, yearly.Borrow}, []any{engine.Period{Months: 12}, 1, true, time.Duration(engine.None)}},
		{[]any{weekly.Buckets, weekly.Borrow, weekly.Postpaid}, []any{7, time.Hour, false}},
		{[]any{plain.Buckets, plain.Borrow}, []any{10, 500 * time.Millisecond}},
		{rules[3].Control.(*engine.Pacer).WarmUp.ColdFactor, 2.5},
		{fixed.MaxHold, 5 * time.Second},
		{[]int64{adaptive.Limit, adaptive.Min}, []int64{engine.MaxLimit, 2}},
		{tuned.Errors, []engine.StatusRange{{Min: 500, Max: 599}, {Min: 429, Max: 429}, {Min: 401, Max: 403}}},
		{[]int64{int64(tuned.Buckets), tuned.MinRequests, tuned.Probes}, []int64{6, 4, engine.None}},
		{[]int64{int64(usual.Buckets), usual.MinRequests, usual.Probes}, []int64{10, 10, 1}},
		{rules[3].At, Position{File: "r.yaml", Line: 22, Column: 9}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("check %d: got %v, want %v", i, pair[0], pair[1])
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "domain: d\ndescriptors:\n  - key: 用户\n    shadow_mode: true\n    rate_limit: {unit: hour, requests_per_unit: 1000}\n    flow:\n      - {limit: 5, per: 36h}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	with := func(old, text string) string { return strings.ReplaceAll(plain, old, text) }
	for _, text := range []string{
		plain, "\ufeff" + plain, string(wide), with("\n", "\r\n"), with("\n", "\r"), with("\n", "  \n"), with("\n", "\t\n"), with("\n", " # note\n\n"),
		strings.TrimSpace(plain), "---\n" + plain + "...\n", "---\n# nothing\n---\n" + plain + "---\n", with(": hour", ":\thour"),
		with("1000", `"1000"`), with("1000", `' 1000 '`), with("1000", "1_000"), with("1000", "0x3E8"), with("1000", "01750"),
		with("1000", "+1000"), with("1000", "1e+03"), with("1000", "1000.0"), with("1000", "1000\u00a0"),
		with("hour", "HOUR"), with("true", "Yes"), with("true", `"on"`),
		with("36h", "1.5d"), with("36h", "1d12h"), with("36h", "36 H"), with("36h", "2160m"),
		with("{unit: hour,", "{<<: [{unit: hour}, {unit: day, requests_per_unit: 1}],"),
		"{\n\t\"domain\": \"d\",\n\t\"descriptors\": [{\"key\": \"\\u7528户\", \"shadow_mode\": true, \"value\": null,\n" +
			"\t\t\"rate_limit\":{\"unit\":\"hour\",\"requests_per_unit\":1000}, \"flow\": [{\"limit\": 5, \"per\": \"36h\"}]}]\n}",
	} {
		set, err := parse(text)
		if err != nil {
			t.Errorf("%q: %v", text, err)
		} else if got := listRules(set); got != "用户: 1000 per hour, shadow\n用户:window/36h: 5 per 36h, shadow\n" {
			t.Errorf("%q gave\n%s", text, got)
		}
	}
}

func TestSeveralDocumentsAddToOneDomain(t *testing.T) {
	set, err := Parse(
		File{"a", []byte("domain: d\ndescriptors: [{key: a, resource: r}]\nsystem: {flow: [{limit: 1}]}\n---\ndomain: e")},
		File{"b", []byte("# only a comment")},
		File{"c", []byte("domain: d\nresources: {r: {flow: [{limit: 2}]}}\nsystem: {flow: [{concurrency: 3}]}")},
	)
	if err != nil {
		t.Fatal(err)
	}
	if got := listRules(set); got != "r:window/1s: 2 per 1s\nsystem:window/1s: 1 per 1s\nsystem:concurrency: 3 in flight\n" || set.Domain("e") == nil {
		t.Errorf("got %d domains and\n%s", len(set.Domains()), got)
	}
}

func TestLabelsAreNamesOrElseUnique(t *testing.T) {
	const limit = "rate_limit: {unit: day, requests_per_unit: 1"
	set := load(t, `descriptors:
  - {key: a, `+limit+`, name: small}}
  - {key: b, `+limit+`, name: small}}
  - {key: override, `+limit+`}}
  - {key: h, value: a.b.test, descriptors: [{key: n, cidr: 192.0.2.7/24, descriptors: [{key: p, value: /pkg.Svc/Get, `+limit+`}}]}]}
  - {key: h, value: "x,y", `+limit+`}}
  - {key: r, flow: [{limit: 1, shadow: true}, {limit: 2}]}
resources: {r: {flow: [{limit: 3}]}}`)
	var got []string
	for _, r := range allRules(set) {
		got = append(got, r.Label)
	}
	want := []string{
		"small", "small", "override #2", "h=a.b.test,n in 192.0.2.0/24,p=/pkg.Svc/Get", `h="x,y"`,
		"r:window/1s #2", "r:window/1s", "r:window/1s #3",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("domain: d\n" + everyKey)
	for _, row := range slices.Concat(shapeProblems(), meaningProblems()) {
		f.Add("domain: d\n" + row.rules)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parse(text)
		if err != nil {
			for line := range strings.Lines(err.Error()) {
				if !strings.HasPrefix(line, "r.yaml:") && line != ErrNoDomain.Error() && !strings.HasPrefix(line, "there are more") {
					t.Fatalf("a fault has no place: %q", line)
				}
			}
			return
		}
		set.Warnings(noon())
		// What loads must be fit for the engine, which checks nothing.
		e := engine.New(engine.Config{MaxKeys: 100})
		for _, d := range set.Domains() {
			set.Explain(noon(), d.Name, [][]Entry{{{"user", "a"}}, {{"path", "/v1"}, {"method", "POST"}}})
			for _, r := range d.Resources {
				call := engine.Call{Entries: []engine.Entry{{Resource: r.engine, Hits: 1}}, Origin: "o", Entrance: "web", Priority: true}
				e.Decide(time.Unix(1e9, 0), &call, new(engine.Decision))
			}
		}
		listRules(set)
	})
}

// The schema's descriptions quote the engine's defaults. Writing one out must change nothing.
func TestDescribedDefaultsAreTheEngines(t *testing.T) {
	examples := map[string][]string{
		"a flow rule":    {inFlow("limit: 1, warm_up: 1s%s"), inFlow("latency_target: 1s%s")},
		"a degrade rule": {inDegrade("error_ratio: 0.5%s")},
	}
	control := func(set *Set) engine.Control { return allRules(set)[0].Control }
	checked := 0
	for _, section := range model.NewGrammar() {
		for _, key := range section.Keys {
			_, value, hasDefault := strings.Cut(strings.TrimSuffix(key.Doc, "."), "Default: ")
			for _, example := range examples[section.Name] {
				set, err := parse("domain: d\n" + fmt.Sprintf(example, ", "+key.Name+": "+value))
				if !hasDefault || err != nil { // the key is not for this kind of rule
					continue
				}
				checked++
				if got, want := control(set), control(load(t, fmt.Sprintf(example, ""))); !reflect.DeepEqual(got, want) {
					t.Errorf("%s: %s gives %#v, but the default is %#v", key.Name, value, got, want)
				}
			}
		}
	}
	if checked < 14 {
		t.Errorf("only %d defaults were checked", checked)
	}
}

func TestNamesThatOnlyLookAlikeAreToldApart(t *testing.T) {
	_, err := parse("domain: d\ndescriptors: [{key: a, resource: caf\u00e9}]\nresources: {cafe\u0301: }")
	want := "r.yaml:2:24: unknown resource \"caf\u00e9\"; " + `did you mean "cafe\u0301"?`
	if fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
