package sentinel_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/descriptors/sentinel"
)

func file(name, text string) []descriptors.File {
	return []descriptors.File{{Name: name, Text: []byte(text)}}
}

func flow(text string) sentinel.Rules {
	return sentinel.Rules{From: sentinel.V18, Flow: file("flow.json", text)}
}

func degrade(from sentinel.Version, text string) sentinel.Rules {
	return sentinel.Rules{From: from, Degrade: file("degrade.json", text)}
}

func system(text string) sentinel.Rules {
	return sentinel.Rules{From: sentinel.V18, System: file("system.json", text)}
}

// api returns a list of rules for the resource "api".
func api(fields ...string) string {
	return `[{"resource": "api", ` + strings.Join(fields, `}, {"resource": "api", `) + `}]`
}

func mustImport(t *testing.T, rules sentinel.Rules) string {
	t.Helper()
	result, err := sentinel.Import("sentinel", rules)
	if err != nil {
		t.Fatal(err)
	}
	return string(result.RuleFile)
}

// rulesIn returns the rules in an imported file, without their braces.
func rulesIn(text string) string {
	var rules []string
	for line := range strings.Lines(text) {
		if rule, ok := strings.CutPrefix(strings.TrimSpace(line), "- {"); ok && !strings.HasPrefix(rule, "key:") {
			rules = append(rules, strings.TrimSuffix(rule, "}"))
		}
	}
	return strings.Join(rules, "; ")
}

type conversion struct {
	name    string
	in      sentinel.Rules
	want    string
	comment string // part of one, or "" if the rule needs none
}

func javaConversions() []conversion {
	const old, current = sentinel.V16, sentinel.V18
	return []conversion{
		{"reject", flow(api(`"count": 10`)), "limit: 10, buckets: 2", ""},
		{"warm-up", flow(api(`"count": 10, "controlBehavior": 1`)), "limit: 10, buckets: 2, warm_up: 10s, borrow: 0s", ""},
		{"pacing", flow(api(`"count": 10, "controlBehavior": 2`)), "limit: 10, queue: 500ms", ""},
		{"warm-up and pacing", flow(api(`"count": 10, "controlBehavior": 3, "warmUpPeriodSec": 4, "maxQueueingTimeMs": 2000`)), "limit: 10, queue: 2s, warm_up: 4s", ""},
		{"concurrency", flow(api(`"count": 4.5, "grade": 0, "controlBehavior": 2`)), "concurrency: 4", "controlBehavior is left out"},
		{"no concurrency", flow(api(`"count": 0.5, "grade": 0`)), "concurrency: 0", "one slot"},
		{"a pace of nothing", flow(api(`"count": 0, "controlBehavior": 3`)), "limit: 0, buckets: 2", ""},
		{"an unknown field", flow(api(`"count": 10, "owner": "ann"`)), "limit: 10, buckets: 2", `"owner" is left out`},
		{"spaces around a caller", flow(api(`"count": 1, "limitApp": "default "`)), `limit: 1, buckets: 2, origin: "default "`, "spaces around it"},
		{"default in capitals", flow(api(`"count": 1, "limitApp": "DEFAULT"`)), "limit: 1, buckets: 2, origin: DEFAULT", "the name of one caller"},
		{"spaces around a resource", flow(`[{"resource": " api", "count": 1}]`), "limit: 1, buckets: 2", "spaces around it"},
		{"spaces around a relation", flow(api(`"count": 1, "strategy": 1, "refResource": "b "`)), `limit: 1, buckets: 2, relate: "b "`, "spaces around it"},
		{"a fraction", flow(api(`"count": 2.5`)), "limit: 5, per: 2s, buckets: 2", "2.5 per second"},
		{"a fraction below a half", flow(api(`"count": 0.2, "controlBehavior": 2`)), "limit: 1, per: 5s, queue: 500ms", "0.2 per second"},
		{"an awkward fraction", flow(api(`"count": 0.333`)), "limit: 1, per: 3.004s, buckets: 2", "0.333 per second"},
		{"a fraction that warms up", flow(api(`"count": 2.9, "controlBehavior": 1`)), "limit: 3, buckets: 2, warm_up: 10s, borrow: 0s", "rounded"},
		{"the largest double", flow(api(`"count": 1.7976931348623157E308`)), "limit: 999999999999999, buckets: 2", "lowered"},
		{"origin and chain", flow(api(`"count": 1, "limitApp": "web", "strategy": 2, "refResource": "shop"`)), "limit: 1, buckets: 2, origin: web, entrance: shop", ""},
		{"relate", flow(api(`"count": 1, "strategy": 1, "refResource": "write"`)), "limit: 1, buckets: 2, relate: write", ""},
		{"relate to itself", flow(api(`"count": 1, "strategy": 1, "refResource": "api"`)), "limit: 1, buckets: 2", "own resource"},
		{"relate with pacing", flow(api(`"count": 1, "strategy": 1, "refResource": "write", "controlBehavior": 2`)), "limit: 1, queue: 500ms", `"write" is left out`},
		{"cluster mode", flow(api(`"count": 1, "clusterMode": true, "clusterConfig": {"thresholdType": 0}`)), "limit: 1, buckets: 2", "number of connected clients"},
		{"equal rules", flow(api(`"count": 1`, `"count": 1.0`)), "limit: 1, buckets: 2", "A second"},
		{"like rules", flow(api(`"count": 1`, `"count": 2`)), "limit: 1, buckets: 2; limit: 2, buckets: 2, name: api/flow-2", ""},

		{"old response time", degrade(old, api(`"count": 20.5, "timeWindow": 10, "passCount": 0`)), "avg_latency: 20.5ms, min_requests: 1, window: 1s, buckets: 2, probes: 0, open_for: 10s", ""},
		{"old ratio", degrade(old, api(`"grade": 1, "count": 0.5, "timeWindow": 3`)), "error_ratio: 0.5, min_requests: 5, window: 1s, buckets: 2, probes: 0, open_for: 3s", "finished calls"},
		{"old count", degrade(old, api(`"grade": 2, "count": 7.5, "timeWindow": 65`)), "error_count: 8, window: 1m, buckets: 60, probes: 0, open_for: 65s", ""},
		{"slow ratio", degrade(current, api(`"count": 200, "slowRatioThreshold": 0.6, "timeWindow": 5, "minRequestAmount": 20, "statIntervalMs": 30000`)), "slow_ratio: 0.6, slow_after: 200ms, min_requests: 20, window: 30s, buckets: 2, open_for: 5s", "only above it"},
		{"any error", degrade(current, api(`"grade": 1, "count": 0, "timeWindow": 5`)), "error_ratio: 0.000001, min_requests: 5, window: 1s, buckets: 2, open_for: 5s", "any bad call"},
		{"error count", degrade(current, api(`"grade": 2, "count": 2, "timeWindow": 5, "statIntervalMs": 333`)), "error_count: 3, window: 333ms, buckets: 1, open_for: 5s", "waits for 5"},
		{"an old rule read as new", degrade(current, api(`"count": 20, "timeWindow": 10, "passCount": 0`)), "slow_ratio: 1, slow_after: 20ms, min_requests: 5, window: 1s, buckets: 2, open_for: 10s", "--from 1.6"},

		{"maxThread", system(`[{"maxThread": 5, "qps": -1, "highestCpuUsage": -1.0}]`), "concurrency: 6", "one call more"},
		{"the smallest holds", system(`[{"qps": 30}, {"qps": 25}, {"qps": 40}]`), "limit: 25, buckets: 2, borrow: 0s", "smallest"},
		{"an empty system rule turns nothing off", system(`[{"qps": 25}, {}]`), "limit: 25, buckets: 2, borrow: 0s", ""},
		{"avgRt", system(`[{"maxThread": 5, "avgRt": 200}]`), "concurrency: 6; latency_target: 200ms, name: system/flow-2", "lowers concurrency"},
	}
}

func TestConversions(t *testing.T) {
	for _, c := range slices.Concat(javaConversions(), golangConversions()) {
		t.Run(c.name, func(t *testing.T) {
			_, text, _ := strings.Cut(mustImport(t, c.in), "domain:")
			if got := rulesIn(text); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			if !strings.Contains(text, c.comment) || strings.Contains(text, "  # ") != (c.comment != "") {
				t.Errorf("want the comment %q in%s", c.comment, text)
			}
		})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	plain := api(`"count": 10`)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"BOM and CRLF":   "\ufeff\r\n" + plain + "\r\n",
		"UTF-16":         utf16,
		"no list":        `{"resource": "api", "count": 10}`,
		"quoted":         api(`"count": " 10.0", "grade": "1", "clusterMode": "false", "strategy": ""`),
		"nulls":          api(`"count": 10, "limitApp": null, "refResource": null, "grade": null, "clusterConfig": null`),
		"other spelling": api(`"Count": 10, "limit_app": "default", "control-behavior": 0`),
		"dashboard":      api(`"count": 10, "id": 3, "app": "shop", "ip": "192.0.2.1", "port": 8719, "gmtCreate": 1, "gmtModified": 2, "maxQueueingTimeMs": 0`),
		"comments":       "// \"limits\n[{\"resource\": \"api\", /* a\n\"second */ \"count\": 10, // calls\n},\n]",
	} {
		if got, want := mustImport(t, flow(text)), mustImport(t, flow(plain)); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
		}
	}
	for _, empty := range []string{"", " \n", "[]", "null"} {
		result, err := sentinel.Import("sentinel", flow(empty))
		if err != nil || rulesIn(string(result.RuleFile)) != "" || !slices.Equal(result.EmptyFiles, []string{"flow.json"}) {
			t.Errorf("%q gave %v, the empty files %q and\n%s", empty, err, result.EmptyFiles, result.RuleFile)
		}
	}
}

type refusal struct {
	in   sentinel.Rules
	want string
}

func badValues() []refusal {
	return []refusal{
		{flow("[\n{\"resource\": api}]"), "flow.json:2: this is not JSON"},
		{flow(`"api"`), "flow.json: expected a list of rules"},
		{flow("[{\"resource\": \"\xb6\xa9\"}]"), "flow.json: this is not UTF-8"},
		{flow("[\nnull]"), "flow.json:2: rule 1: expected an object"},
		{flow(`[{"count": 1}]`), "rule 1: there is no resource"},
		{flow(api(`"count": -1`)), `flow.json:1: rule 1 ("api"): count is -1`},
		{flow(api(`"count": "NaN"`)), `count is "NaN"; write a number`},
		{flow(api(`"count": 1, "Count": 2`)), "one field with two values"},
		{flow(api(`"count": [1]`)), "count must be a single value"},
		{flow(api(`"count": 1, "clusterMode": "maybe"`)), "write true or false"},
		{flow(api(`"count": 1, "grade": 2`)), "grade is 2; write one of 0 (concurrency), 1 (QPS)"},
		{flow(api(`"count": 1, "limitApp": "web\t"`)), "remove the control character"},
		{flow(api(`"count": 1, "strategy": 2`)), "needs a refResource"},
		{flow(api(`"count": 1, "controlBehavior": 2, "maxQueueingTimeMs": 0`)), "maxQueueingTimeMs is 0; write a whole number of 1 or more"},
		{degrade(sentinel.V18, api(`"count": 50, "grade": 1, "timeWindow": 1`)), "write 0.5 for 50%"},
		{degrade(sentinel.V18, api(`"count": 50, "slowRatioThreshold": 2, "timeWindow": 1`)), "slowRatioThreshold is 2"},
		{degrade(sentinel.V16, api(`"count": 0, "timeWindow": 1`)), "trips on healthy calls"},
	}
}

func allRefusals() []refusal {
	return slices.Concat(badValues(), badGolangValues(), missingNumbers(), otherShapes(), unsupportedRules())
}

func TestErrorsNameTheRuleAndTheFix(t *testing.T) {
	for _, f := range allRefusals() {
		result, err := sentinel.Import("sentinel", f.in)
		if err == nil || !strings.Contains(err.Error(), f.want) || result.RuleFile != nil {
			t.Errorf("got %v and %d bytes; want %q and none", err, len(result.RuleFile), f.want)
		}
	}
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	rules := flow("[{\"resource\": \"a\",\n\"count\": -1},\n/*\n*/{\"resource\": \"b\", \"count\": 1},\n{\"resource\": \"a\",\n\"count\": -1}]")
	rules.System = file("system.json", `[{"qps": "many"}]`)
	const want = `flow.json:1: rule 1 ("a"): count is -1; write 0 or more
flow.json:5: rule 3 ("a"): count is -1; write 0 or more
system.json:1: rule 1: qps is "many"; write a number`
	if _, err := sentinel.Import("sentinel", rules); fmt.Sprint(err) != want {
		t.Errorf("got\n%v\nwant\n%s", err, want)
	}
}

// verdicts returns what becomes of calls to the resources, all at one instant.
func verdicts(t *testing.T, rules sentinel.Rules, calls ...event) string {
	t.Helper()
	_, answers := replay(t, rules, trace{StartMS: 1_800_000_000_000, Events: calls})
	var words []string
	for _, a := range answers {
		words = append(words, a.Verdict)
	}
	return strings.Join(words, " ")
}

func TestRegexRulesCountEachResourceApart(t *testing.T) {
	rules := flow(`[{"resource": "/a/.+|/b", "regex": true, "count": 1}, {"resource": "/a/named", "count": 5}]`)
	for name, want := range map[string]string{"/a/1": "pass pass flow", "/a/named": "pass pass flow", "/bb": "pass pass pass"} {
		if got := verdicts(t, rules, event{Resource: "/b"}, event{Resource: name}, event{Resource: name}); got != want {
			t.Errorf("%s: got %s; want %s", name, got, want)
		}
	}
}

func TestFractionalRatesAreHonoured(t *testing.T) {
	var calls []event
	for ms := int64(0); ms < 20_000; ms += 100 {
		calls = append(calls, event{T: ms, Resource: "api"})
	}
	for rule, want := range map[string]int{
		`"count": 2.5`: 50,
		`"count": 0.5`: 10,
		`"count": 0.2, "controlBehavior": 2, "maxQueueingTimeMs": 1`: 4,
	} {
		if got := strings.Count(verdicts(t, flow(api(rule)), calls...), "pass"); got != want {
			t.Errorf("%s: %d passed in 20 s; want %d", rule, got, want)
		}
	}
}

// Whatever a name holds, it matches itself and no neighbour.
func FuzzNames(f *testing.F) {
	for _, name := range []string{
		"GET:/a/*", "GET:/a/{id}", "/a/:id/(b)\n", "*", "a*b\n", `"it's"`, "订单:查询", "com.shop.Api:get(java.lang.String,int[])", "a: b #c", "{x}", " a ", "\\", "%s",
		"null", "~", "true", "No", "1e3", "0x10", "2027-01-02", "<<", "- a", "system", "resource=a", "\x00\x7f\u0085\u2028\ufeff😀", "http://a/*b*/,]",
		strings.Repeat("long", 300),
	} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if strings.TrimSpace(name) == "" || !utf8.ValidString(name) {
			return
		}
		quoted, _ := json.Marshal(name)
		rules := flow(fmt.Sprintf(`[{"resource": %s, "count": 1}, {"resource": %[1]s, "count": 9},
			{"resource": "reader of %s, "count": 1, "strategy": 1, "refResource": %[1]s}]`, quoted, quoted[1:]))
		rules.System = file("system.json", `[{"qps": 99, "maxThread": 99, "avgRt": 99}]`)
		own := event{Resource: name}
		neighbour := event{Resource: strings.ReplaceAll(name, "*", "x") + "x"}
		if strings.Contains(name, "/:") || strings.Contains(name, "/") && strings.Contains(name, "{") {
			neighbour.Resource = "x" + name // a route's last placeholder matches a longer path too
		}
		if got := verdicts(t, rules, own, own, neighbour, event{Resource: "reader of " + name}); got != "pass flow pass flow" {
			t.Errorf("got %s from\n%s", got, mustImport(t, rules))
		}
	})
}

// Any input, as any kind of rules, gives a file that loads or errors that name the input.
func FuzzImport(f *testing.F) {
	seed := func(r sentinel.Rules) { f.Add(string(slices.Concat(r.Flow, r.Degrade, r.System)[0].Text)) }
	for _, c := range slices.Concat(javaConversions(), golangConversions()) {
		seed(c.in)
	}
	for _, c := range allRefusals() {
		seed(c.in)
	}
	f.Fuzz(func(t *testing.T, in string) {
		for _, rules := range []sentinel.Rules{flow(in), degrade(sentinel.V16, in), degrade(sentinel.V18, in), system(in)} {
			result, err := sentinel.Import("sentinel", rules)
			if err == nil {
				if _, err := descriptors.Parse(file("out", string(result.RuleFile))...); err != nil {
					t.Fatalf("%v in\n%s", err, result.RuleFile)
				}
				continue
			}
			for line := range strings.Lines(err.Error()) {
				if name, _, _ := strings.Cut(line, ":"); !strings.HasSuffix(name, ".json") {
					t.Fatal(err)
				}
			}
		}
	})
}

// Every mix of extreme numbers imports, since Sentinel would run it.
func TestExtremeNumbersImport(t *testing.T) {
	for _, count := range []string{"1e-300", "0.0001", "0.4", "1", "999.5", "1000000000.5", "2147483647", "1e14", "1e300"} {
		for _, n := range []string{"1", "2147483647"} {
			var flows, degrades []string
			for i := range 4 {
				flows = append(flows, fmt.Sprintf(`"count": %s, "controlBehavior": %d, "warmUpPeriodSec": %s, "maxQueueingTimeMs": %[3]s`, count, i, n))
				degrades = append(degrades, fmt.Sprintf(`"count": %s, "grade": %d, "timeWindow": %s, "statIntervalMs": %[3]s, "minRequestAmount": %[3]s`, count, i/2*2, n))
			}
			flows = append(flows, `"grade": 0, "count": `+count)
			mustImport(t, flow(api(flows...)))
			mustImport(t, degrade(sentinel.V16, api(degrades...)))
			mustImport(t, degrade(sentinel.V18, api(degrades...)))
			mustImport(t, flow(api(
				fmt.Sprintf(`"threshold": %s, "statIntervalInMs": %s`, count, n),
				fmt.Sprintf(`"threshold": %s, "statIntervalInMs": %s, "controlBehavior": 1, "maxQueueingTimeMs": %[2]s`, count, n),
			)))
			mustImport(t, system(fmt.Sprintf(`{"qps": %s, "maxThread": %[1]s, "avgRt": %s}`, count, n)))
		}
	}
}
