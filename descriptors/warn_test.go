package descriptors

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func warningsOf(set *Set) string {
	var lines []string
	for _, w := range set.Warnings(noon()) {
		lines = append(lines, fmt.Sprintf("%s: %s", w.At, w.Message))
	}
	return strings.Join(lines, "\n")
}

func siblings(selectors ...string) string {
	return "descriptors: [{key: a, " + strings.Join(selectors, "}, {key: a, ") + "}]"
}

func TestEachWarningIsOneLineWithItsFix(t *testing.T) {
	for _, row := range []badRules{
		{siblings("value: /api/*", "value: /api/v1/*"), "2:40: a=/api/v1/* never matches, because a=/api/* at r.yaml:2:15 comes first"},
		{siblings("cidr: 10.0.0.0/8", "cidr: 10.1.0.0/16"), "a in 10.1.0.0/16 never matches"},
		{siblings("regex: /api/.*", "value: /api/v1/*"), "a=/api/v1/* never matches"},
		{siblings("value: /api/*", `regex: '/api/v\d+'`), `a~/api/v\d+ never matches`},
		{siblings("value: '*'", "value: ''"), "a never matches, because a=* at r.yaml:2:15 takes every value"},
		{"descriptors: [{key: 'user '}]", `2:15: key "user " matches only requests that send its spaces too`},
		{"---\ndomain: ' shop'", `3:1: domain " shop" matches only`},
		{inEntry("value: /api/.*"), "write regex in place of value"},
		{"descriptors: [{key: remote_address, value: 10.0.0.0/8}]", "write cidr in place of value"},
		{"descriptors: [{key: path, cidr: 10.0.0.0/8}]", "path never holds an address"},
		{inEntry("mask: {ipv6: 64}") + "\n" + inSource("{key: a, from: method}"), "a never holds an address"},
		{inEntry("value: post") + "\n" + inSource("{key: a, from: method}"), `never gives the value "post"; write "POST"`},
		{inEntry("value: '/a//b?x'") + "\n" + inSource("{key: a, from: path}"), `write "/a/b"`},
		{inEntry("") + "\n" + inSource("{key: a, from: host}, path"), "no entry has the keys a, path in that order"},
		{inLimit("unit: day"), "has no requests_per_unit"},
		{inLimit("unlimited: true, replaces: [{name: gone}]"), `replaces has "gone"`},
		{inEntry("count_by: [a], descriptors: [{key: b, flow: [{limit: 1}]}]"), "count_by applies only to the entry's own rules"},
		{inEntry("shadow_mode: true, descriptors: [{key: b, flow: [{limit: 1}]}]"), "shadow_mode does not reach the entries below"},
		{"resources: {r: {flow: [{limit: 1}]}}", `no entry leads to resource "r"`},
		{inFlow("limit: 1, relate: r") + "\nresources: {r: }", `no entry leads to resource "r"`},
		{inFlow("limit: 100}, {limit: 50, per: 1h"), "2:17: 100 per 1s is never reached, because 50 per 1h at r.yaml:2:31 refuses first"},
		{inFlow("limit: 1, burst: 5}, {limit: 100000, per: day"), "100000 per 1d is never reached"},
		{inEntry("resource: r, flow: [{concurrency: 9}]") + "\nresources: {r: {flow: [{concurrency: 5}]}}", "9 in flight is never reached"},
		{inFlow("limit: 1, queue: 30s"), "shorten the queue of 30s"},
		{inEntry("flow: [{limit: 5, per: 1m}], degrade: [{error_ratio: 0.5}]"), "needs 10 requests in 10s, which 5 per 1m"},
		{inEntry("flow: [{limit: 1}], degrade: [{error_count: 50}]"), "lower error_count"},
		{inEntry("flow: [{limit: 5}]") + "\n" + inFlow("concurrency: 9"), "one slow caller can take all of these slots"},
		{inEntry("count_by: [a], flow: [{limit: 1}], descriptors: [{key: b, count_by: [a], flow: [{limit: 1, share: local}]}]"), "only one is local"},
		{inOverride("match: a=1, limit: 0, until: 2027-02-15"), "2:13: the override ended at 2027-02-15T00:00:00Z"},
		{inOverride("match: a=c1*, limit: 0"), "no wildcard, so the value of a matches only that exact text"},
		{inOverride("match: b=1, rule: monthly, limit: 5"), `no descriptor with this match meets rule "monthly"`},
		{"overrides: [{match: a=1, rule: x, limit: 1}, {match: a=2, rule: x, limit: 1}]", `2:13: domain "d" has overrides but no rules`},
	} {
		got := warningsOf(load(t, row.rules))
		if !strings.Contains(got, row.want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got: %s\nwant: %s", row.rules, got, row.want)
		}
	}
}

func TestRulesThatMayBeMeantGetNoWarning(t *testing.T) {
	for _, rules := range []string{
		siblings("value: /api/v1/*", "value: /api/*", "value: '*.png'", "value: '/*/x/*'", `regex: '/v\d+/.*'`, "value: ''"),
		siblings("cidr: 10.0.0.0/16", "cidr: 10.0.0.0/8", "cidr: '::/0'", "value: '10.*'"),
		siblings("value: '10.0.*'", "cidr: 10.0.0.0/8"),
		siblings(`regex: '/api/\w*'`, "value: /api/*", `regex: '\d*'`, "value: ''"),
		"descriptors: [{key: masked_remote_address, value: 10.0.0.0/8}, {key: host, value: 'www.*'}]",
		inLimit("unit: day, requests_per_unit: 0"),
		inFlow("limit: 10}, {limit: 600, per: 1m"),
		inFlow("limit: 0}, {limit: 5, per: 1m"),
		inFlow("limit: 5, shadow: true}, {limit: 10"),
		inFlow("limit: 5, origin: web}, {limit: 10"),
		inFlow("limit: 5, share: local}, {limit: 10"),
		inFlow("limit: 5, count_if: [401]}, {limit: 10"),
		inFlow("limit: 100, queue: 1s}, {limit: 50, per: 1h"),
		inFlow("concurrency: 5}, {latency_target: 1s"),
		inEntry("flow: [{name: usual, limit: 5}, {limit: 10}]") + "\noverrides: [{match: a=1, rule: usual, limit: 20}]",
		inEntry("flow: [{concurrency: 2}]") + "\n" + inFlow("concurrency: 9"),
	} {
		if got := warningsOf(load(t, rules)); got != "" {
			t.Errorf("%s\n%s", rules, got)
		}
	}
}

func TestShippedRulesGetNoWarning(t *testing.T) {
	for _, path := range glob(t, "../envoy/rules/*", "../envoy/*/rules/*") {
		set, err := Parse(File{path, []byte(readFile(t, path))})
		if err != nil {
			t.Fatal(err)
		}
		if got := warningsOf(set); got != "" {
			t.Error(got)
		}
	}
}

func TestEachLoadLogsItsWarningsOnce(t *testing.T) {
	var log strings.Builder
	live := NewLive(slog.New(slog.NewTextHandler(&log, nil)))
	for loads := 1; loads <= 2; loads++ {
		mustApply(t, live, "files", File{"r.yaml", []byte("domain: d\n" + inFlow("limit: 1, queue: 1m"))})
		live.SetOverrides(nil)
		if got := strings.Count(log.String(), "at=r.yaml:2:17"); got != loads {
			t.Errorf("after %d loads the log is\n%s", loads, &log)
		}
	}
}
