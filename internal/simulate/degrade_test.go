package simulate_test

import (
	"testing"
	"time"
)

func TestTriggers(t *testing.T) {
	play(t, []timeline{
		{name: "old errors are forgotten on recovery", api: "degrade: [{error_count: 5, window: 60s, open_for: 5s, probes: 0}]", steps: []step{
			{calls: 6, fails: true, want: "5 pass, degrade"},
			{at: 5*sec - ms, want: "degrade"},
			{at: 5 * sec, calls: 60, every: sec, want: "60 pass"},
		}},
		{name: "latency has no ceiling", api: "degrade: [{avg_latency: 5s, min_requests: 1}]", steps: []step{
			{takes: 8 * sec, want: "pass"},
			{at: 8 * sec, calls: 6, takes: 8 * sec, want: "4 pass, 2 degrade"},
		}},
		{name: "hits do not dilute the mean latency", api: "degrade: [{avg_latency: 100ms, min_requests: 1}]", steps: []step{
			{hits: 10, takes: 200 * ms, want: "pass"},
			{at: 200 * ms, calls: 6, hits: 10, takes: 200 * ms, want: "4 pass, 2 degrade"},
		}},
		{name: "time in our queue is not latency", api: "flow: [{limit: 10, queue: 500ms}], degrade: [{avg_latency: 100ms, min_requests: 1}]", steps: []step{
			{calls: 200, every: 50 * ms, takes: ms, passes: [2]int{105, 105}},
		}},
		{name: "a ratio of one opens when every call fails", api: "degrade: [{error_ratio: 1}]", steps: []step{
			{calls: 250, every: 10 * ms, fails: true, want: "10 pass, 240 degrade"},
		}},
		{name: "errors count across the edge of a second", api: "degrade: [{error_count: 6, window: 1s}]", steps: []step{
			{at: 995 * ms, calls: 10, every: ms, fails: true, want: "6 pass, 4 degrade"},
		}},
		{name: "the share of slow calls opens it", api: "degrade: [{slow_ratio: 0.5, slow_after: 200ms, min_requests: 4}]", steps: []step{
			{calls: 2, takes: 200 * ms, want: "2 pass"},
			{calls: 2, takes: 201 * ms, want: "2 pass"},
			{at: sec, want: "degrade"},
		}},
	})
}

func TestProbes(t *testing.T) {
	const breaker = "degrade: [{error_count: 1, open_for: 5s}]"
	play(t, []timeline{
		{name: "a probe that never ends is replaced", api: breaker, steps: []step{
			{calls: 2, fails: true, want: "pass, degrade"},
			{at: 5 * sec, calls: 2, takes: time.Hour, want: "pass, degrade"},
			{at: 10*sec - ms, want: "degrade"},
			{at: 10 * sec, calls: 3, want: "3 pass"},
		}},
		{name: "a call from before the trip is no probe", api: breaker, steps: []step{
			{takes: 5500 * ms, want: "pass"},
			{calls: 2, fails: true, want: "pass, degrade"},
			{at: 5 * sec, takes: sec, fails: true, want: "pass"},
			{at: 5600 * ms, calls: 5, every: sec, want: "5 degrade"},
		}},
		{name: "two open breakers both close", api: "degrade: [{error_count: 1, open_for: 2s, name: short}, {error_count: 1, open_for: 5s, name: long}]", steps: []step{
			{calls: 2, fails: true, want: "pass, degrade"},
			{at: 3 * sec, want: "degrade"},
			{at: 6 * sec, takes: ms, want: "pass"},
			{at: 7 * sec, calls: 5, takes: sec, want: "5 pass"},
		}},
		{name: "every probe must be good", api: "degrade: [{error_count: 1, open_for: 5s, probes: 3}]", steps: []step{
			{calls: 2, fails: true, want: "pass, degrade"},
			{at: 5 * sec, calls: 2, want: "2 pass"},
			{at: 5 * sec, calls: 2, takes: sec, want: "pass, degrade"},
			{at: 6 * sec, calls: 5, takes: sec, want: "5 pass"},
		}},
	})
}
