package descriptors

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
)

// badRules is rules of the domain d, from line 2 on, with exactly one problem.
type badRules struct{ rules, want string }

func inEntry(keys string) string   { return "descriptors: [{key: a, " + keys + "}]" }
func inLimit(keys string) string   { return inEntry("rate_limit: {" + keys + "}") }
func inFlow(keys string) string    { return "system: {flow: [{" + keys + "}]}" }
func inDegrade(keys string) string { return "system: {degrade: [{" + keys + "}]}" }
func inOverride(keys string) string {
	return "overrides: [{" + keys + "}]\n" + inEntry("flow: [{name: monthly, limit: 1}], degrade: [{name: errors, error_count: 1}]") + "\nresources: {orders: }"
}
func inSource(item string) string { return "authz: {descriptors: [[" + item + "]]}" }

// shapeProblems are those that the JSON Schema finds too.
func shapeProblems() []badRules {
	return []badRules{
		{"descriptor: []", `2:1: unknown key "descriptor" in a file's top level; did you mean descriptors?`},
		{"zebra: 1", "use domain, descriptors, resources, system, authz"},
		{inEntry("rateLimit: {unit: day}"), "did you mean rate_limit?"},
		{inEntry("Value: x"), "did you mean value?"},
		{inFlow("limt: 1"), "did you mean limit?"},
		{inFlow("limit: 1, shadow_mode: true"), "write shadow, or move it to a descriptors entry"},
		{inLimit("unit: day, shadow_mode: true"), "2:48: shadow_mode does not belong in rate_limit; move it to a descriptors entry"},
		{"descriptors: {key: a}", "descriptors has a map here; write a list"},
		{"descriptors: [a]", `a descriptors entry must be a map, not the text "a"`},
		{"descriptors: [null]", "descriptors has an empty item"},
		{"descriptors: [{value: a}]", "a descriptors entry has no key"},
		{"resources: [a]", "resources has a list here; write a map from names"},
		{inEntry("value: [x]"), "value has a list here; write one value"},
		{inEntry("cidr: , rate_limit: {unlimited: true}"), "2:24: cidr has no value"},
		{inFlow("limit: 1, per: null"), "per has no value"},
		{inEntry("metadata: x"), "write a map"},
		{inEntry("shadow_mode: maybe"), "write true or false"},
		{inEntry("value: a, regex: a"), "regex cannot go with value"},
		{inEntry("cidr: 10.0.0.0/8, regex: a"), "cidr cannot go with regex"},
		{inLimit("requests_per_unit: 1"), "rate_limit has no unit"},
		{inLimit("unit: hours"), "did you mean hour?"},
		{inLimit("unit: 10s"), "or a flow rule for any other span"},
		{inLimit("unit: day, requests_per_unit: 4294967296"), "a whole number from 0 to 4294967295"},
		{inLimit("unit: day, requests_per_unit: -1"), "a whole number"},
		{inLimit(`unit: day, requests_per_unit: "1,000"`), "a whole number"},
		{inLimit("unit: day, replaces: [x]"), "write it as {name: ...}"},
		{inFlow("name: x"), "a flow rule has no limit, concurrency or latency_target"},
		{inFlow("limit: 2.5"), "a whole number"},
		{inFlow("limit: 1, per: 10"), `2:33: per is "10"; write a duration with its unit`},
		{inFlow("limit: 1, per: -1s"), "a duration from 1ms to 3660d"},
		{inFlow("limit: 1, concurrency: 1"), "limit cannot go with concurrency"},
		{inFlow("concurrency: 1, queue: 1s"), "queue goes only with limit"},
		{inFlow("limit: 1, queue: 1s, buckets: 2"), "buckets cannot go with queue"},
		{inFlow("limit: 1, burst: 2, borrow: 1s"), "borrow cannot go with burst"},
		{inFlow("limit: 1, buckets: 1001"), "from 1 to 1000"},
		{inFlow("limit: 1, cold_factor: 2"), "cold_factor goes only with warm_up"},
		{inFlow("limit: 1, warm_up: 1s, cold_factor: 1"), "a number above 1"},
		{inFlow("limit: 1, max_hold: 1s"), "max_hold goes only with concurrency or latency_target"},
		{inFlow("concurrency: 1, min_concurrency: 1"), "min_concurrency goes only with latency_target"},
		{inFlow("limit: 1, reserve: 10%"), "a number from 0 to 1"},
		{inFlow("limit: 1, reserve: NaN"), "a number from 0 to 1"},
		{inFlow("limit: 1, share: global"), "write exact, mirror or local"},
		{inFlow("limit: 1, queue: 1s, relate: r") + "\nresources: {r: }", "relate cannot go with queue"},
		{inDegrade("open_for: 1s"), "a degrade rule has no error_ratio, error_count, slow_ratio or avg_latency"},
		{inDegrade("error_ratio: 50"), "a number above 0 and at most 1, such as 0.5"},
		{inDegrade("error_ratio: 0.5, avg_latency: 1s"), "avg_latency cannot go with error_ratio"},
		{inDegrade("slow_ratio: 0.5"), "slow_ratio goes only with slow_after"},
		{inDegrade("error_ratio: 0.5, slow_after: 1s"), "slow_after goes only with slow_ratio"},
		{inDegrade("error_count: 5, min_requests: 1"), "min_requests cannot go with error_count"},
		{inDegrade("error_count: 5, errors: [6xx]"), "HTTP statuses such as 429, 5xx or 502-504"},
		{"authz: {descriptors: [path]}", `descriptors has the text "path" here; write a list`},
		{inSource("{key: a, value: b, from: path}"), "value cannot go with from"},
		{inEntry("mask: {ipv6: 129}"), `2:37: ipv6 is "129"; write a whole number from 0 to 128`},
		{inEntry("mask: {ipv4: 33}"), "from 0 to 32"},
		{inEntry("mask: 64"), "write it as {ipv4: ...}"},
		{inEntry("count_by: a"), "write a list"},
		{inFlow("limit: 1, per: months"), "or a unit from second to year"},
		{inFlow("limit: 1, queue: 1s, lockout: 1m"), "2:39: lockout cannot go with queue"},
		{inFlow("limit: 1, burst: 2, count_if: [401]"), "count_if cannot go with burst"},
		{inFlow("concurrency: 1, lockout: 1m"), "lockout goes only with limit"},
		{inFlow("limit: 1, count_if: [denied]"), "HTTP statuses such as"},
		{"response: {headers: draft}", "write x-ratelimit, ietf or none"},
		{inOverride("rule: monthly, limit: 1"), "an override has no match or resource"},
		{inOverride("match: a=1"), "match goes only with limit or breaker"},
		{inOverride("match: a=1,b=2, limit: 0"), `ends the match before "b"; put the whole match in quotes`},
		{inOverride("match: a=1, resource: orders, limit: 0"), "resource cannot go with match"},
		{inOverride("match: a=1, breaker: shut"), "write open or closed"},
		{inOverride("match: a=1, limit: 0, until: "), "until has no value"},
		{inOverride("match: a=1, limit: 0, until: '2027-03-01T09:00:00'"), "write a time with its zone"},
	}
}

// meaningProblems are those that only the loader finds.
func meaningProblems() []badRules {
	return []badRules{
		{"descriptors:\n\t- key: a", "3:1: not valid YAML: found character that cannot start any token; indent with spaces, not tabs"},
		{inEntry("value: *.example.com"), "quote a value that starts with *"},
		{inEntry(`regex: "\d"`), "single quotes"},
		{"# caf\xe9 noir", "2:7: not valid YAML: invalid trailing UTF-8 octet (value: 32); save the file as UTF-8 text"},
		{"system:\u00a0{}\ndescriptors: []", "no-break space"},
		{"```", "remove the ``` lines"},
		{"// note\nsystem: {}", "start comments with #"},
		{"system: {flow: [\n\n{limit: 1}}", "4:11: not valid YAML: did not find expected ',' or ']' while parsing a flow sequence from line 2"},
		{"domain: e", `2:1: "domain" is repeated from line 1`},
		{"---\ndescriptors: []", "3:1: a file's top level has no domain"},
		{"---\ndomain: ''", `"" is not a name`},
		{"---\ndomain: [e]", "domain has a list here"},
		{inEntry("<<: x"), "<< can only merge maps"},
		{inEntry("metadata: {{x}: y}"), "a key must be text"},
		{"descriptors: [{key: ''}]", "key is empty"},
		{"descriptors: [{key: limiter.origin}]", "describes the whole call"},
		{"descriptors: [{key: a}, {key: a, value: ''}]", `2:25: entry "a" is already at r.yaml:2:15`},
		{inEntry("value: x*") + "\n---\ndomain: d\n" + inEntry("value: x*"), `5:15: entry "a=x*" is already at r.yaml:2:15`},
		{inEntry("regex: 'a)|(b'"), "regex is not valid"},
		{inEntry("cidr: 10.0.0.0/33"), "write a network such as 10.0.0.0/8"},
		{inEntry("value: x, share_threshold: true"), "share_threshold needs a pattern"},
		{inEntry("resource: chekout") + "\nresources: {checkout: }", `unknown resource "chekout"; did you mean "checkout"?`},
		{inEntry("resource: r, shadow_mode: true") + "\nresources: {r: }", "set shadow on that resource's rules"},
		{inEntry("resource: r, quota_mode: true") + "\nresources: {r: }", "quota_mode does not reach"},
		{"resources: {r: }\n---\ndomain: d\nresources: {r: }", "already defined at r.yaml:2:13"},
		{inLimit("unit: day, unlimited: true"), "unit cannot go with unlimited"},
		{inLimit("unlimited: false"), "rate_limit has no unit"},
		{inLimit("unit: day, name: me, replaces: [{name: me}]"), "replaces itself"},
		{inLimit("unit: day, requests_per_unit: 1.000"), "a whole number"},
		{inFlow("limit: 1, relate: nobody"), "define it under resources"},
		{inFlow("limit: 1, per: 1M"), "a duration with its unit"},
		{inFlow("limit: 1, per: 1e300d"), "a duration from 1ms to 3660d"},
		{inFlow("limit: 1, per: 5ms"), "set buckets to 5 or fewer"},
		{inFlow("limit: 1, per: 1m, warm_up: 1s"), "warm_up goes only with per: 1s"},
		{inFlow("concurrency: 1, share: mirror"), "cannot be mirrored"},
		{inFlow("concurrency: 5, latency_target: 1s, min_concurrency: 6"), "lower it to 5 or less"},
		{inDegrade("error_count: 1, window: 100ms, buckets: 200"), "set buckets to 100 or fewer"},
		{inFlow("limit: 1, per: 30d, burst: 1000"), "2:38: a burst of 1000 takes over 20 years to fill at this rate; lower burst to 244 or less"},
		{inFlow("limit: 1e10, burst: 100"), "2:31: hits 0.1 ns apart are too close to pace accurately; raise burst to"},
		{inFlow("limit: 1e10, queue: 1us"), "2:31: hits 0.1 ns apart are too close to pace accurately; raise queue to 1ms"},
		{inSource("headers.x-id"), "did you mean header.x-id?"},
		{inSource("{key: user}"), `unknown source "user"; take it from path,`},
		{inSource("header."), "unknown source"},
		{inSource("{from: path, trusted_hops: 1}"), "trusted_hops goes only with remote_address"},
		{inSource(""), "a descriptor has no sources"},
		{"authz: {hosts: ['a.test:80']}", "no scheme or port"},
		{"authz: {hosts: ['a.*.test']}", "is not a host"},
		{"authz: {}\n---\ndomain: e\nauthz: {hosts: ['*']}", `domain "d" already takes all hosts at r.yaml:2:1`},
		{"authz: {hosts: [a.test]}\n---\ndomain: e\nauthz: {hosts: [A.test.]}", `domain "d" already takes this host`},
		{"descriptors: &self [{key: a, descriptors: *self}]", "an alias contains itself"},
		{inEntry("metadata: {a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}"), "nested more than 128 levels"},
		{inEntry("value: " + strings.Repeat("x", maxNameBytes)), "longer than 8192 bytes"},
		{inEntry("count_by: [user]"), `2:35: count_by has "user", which is not the key of this entry or of one above it; write a, or move`},
		{"descriptors: [{key: api_key, count_by: [apikey]}]", `did you mean "api_key"?`},
		{inEntry("count_by: []"), "count_by is empty"},
		{inEntry("count_by: [a], rate_limit: {unit: day}, flow: [{limit: 1, per: day, share: mirror}]"), "give both the same share"},
		{inEntry("value: 10.0.0.1, mask: {ipv4: 8}"), "write the network as cidr"},
		{inEntry("cidr: 10.0.0.0/8, share_threshold: true, mask: {}"), "mask cannot go with share_threshold"},
		{inFlow("limit: 1, per: month, burst: 2"), "write it in days"},
		{inFlow("limit: 1, per: hour, buckets: 2"), "per: hour is a fixed window"},
		{inFlow("limit: 1, count_if: []"), "count_if is empty"},
		{inFlow("limit: 1, lockout: 1m, warm_up: 1s"), "lockout cannot go with warm_up"},
		{"response: {}\n---\ndomain: d\nresponse: {}", "already has a response at r.yaml:2:1"},
		{inOverride("match: ann, limit: 0"), `2:14: match is not a descriptor`},
		{inOverride("match: a=1, rule: '', limit: 0"), `"" is not a name`},
		{inOverride("match: a=1, limit: 5"), "2:13: a limit above 0 needs a rule"},
		{inOverride("match: a=1, rule: montly, limit: 5"), `unknown rule "montly"; did you mean "monthly"?`},
		{inOverride("resource: order, limit: 0"), `unknown resource "order"; did you mean "orders"?`},
		{inOverride("match: a=1, rule: errors, limit: 5"), "is a breaker and has no limit"},
		{inOverride("match: 'a=1,b=2', rule: monthly, limit: 5}, {match: 'b=2,a=1', rule: monthly, limit: 6"), "already has an override with the same match or resource at r.yaml:2:13"},
	}
}

func TestEachProblemIsOneLineWithItsFix(t *testing.T) {
	for _, row := range slices.Concat(shapeProblems(), meaningProblems()) {
		_, err := parse("domain: d\n" + row.rules)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "r.yaml:") || !strings.Contains(got, row.want) || strings.Contains(got, "\n") {
			t.Errorf("%.200s\n got: %s\nwant: %s", row.rules, got, row.want)
		}
	}
}

func TestAllProblemsComeAtOnceInFileOrder(t *testing.T) {
	_, err := Parse(
		File{"a", []byte("domain: d\ndescriptors:\n- {key: a, resource: x}\n- {key: b, flow: &f [{limit: z}]}\n- {key: c, flow: *f}\n- {key: a}")},
		File{"b", []byte("domain: [")},
		File{"c", []byte("domain: d\nbogus: 1")},
	)
	var places []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		place, _, _ := strings.Cut(line, ": ")
		places = append(places, place)
	}
	if want := []string{"a:3:12", "a:4:30", "a:6:3", "b:2:1", "c:2:1"}; !slices.Equal(places, want) {
		t.Errorf("got %v, want %v:\n%v", places, want, err)
	}
}

func TestProblemsAreCapped(t *testing.T) {
	_, err := parse("domain: d\ndescriptors:\n" + strings.Repeat("- x\n", 2*problem.MaxProblems))
	if lines := strings.Split(fmt.Sprint(err), "\n"); len(lines) != problem.MaxProblems+1 || !strings.Contains(lines[problem.MaxProblems], "more problems") {
		t.Errorf("%d lines, the last %q", len(lines), lines[len(lines)-1])
	}
}

func TestAliasesCannotExplode(t *testing.T) {
	text := "domain: d\ndescriptors:\n- key: a\n  metadata:\n    a0: &a0 [x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("    a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	if _, err := parse(text); !strings.Contains(fmt.Sprint(err), "aliases expand to more than 2000000 values") {
		t.Errorf("got %v", err)
	}
}

func TestAFileOfTinyValuesIsRefusedUnparsed(t *testing.T) {
	if _, err := parse("[" + strings.Repeat("a,", 3_000_000) + "a]"); !strings.Contains(fmt.Sprint(err), "in one file; split it") {
		t.Errorf("got %v", err)
	}
}
