package engine_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// workload makes decisions, and reports their outcomes, a microsecond apart.
func workload(keys int, controls ...engine.Control) func() {
	rules := make([]*engine.Rule, len(controls))
	for i, control := range controls {
		rules[i] = rule(control)
	}
	subjects := make([]engine.Key, keys)
	for i := range subjects {
		subjects[i] = engine.KeyOf([]byte(strconv.Itoa(i)))
	}
	e, now, next := engine.New(engine.Config{}), time.Now(), 0
	call := &engine.Call{Entries: []engine.Entry{{Resource: engine.NewRuleSet().Add("shop", "api", rules), Hits: 1}}}
	var d engine.Decision
	step := func() {
		if next++; next == keys {
			next = 0
		}
		now, call.Entries[0].Key = now.Add(time.Microsecond), subjects[next]
		e.Decide(now, call, &d)
		e.Finish(now, &d.Ticket, good())
	}
	for range keys {
		step()
	}
	return step
}

func workloads() map[string]func() {
	const plenty = 1 << 40
	return map[string]func(){
		"window":             workload(1, &engine.Window{Limit: plenty}),
		"window+breaker":     workload(1, &engine.Window{Limit: plenty}, &engine.Breaker{Ratio: 0.5}),
		"window,refused":     workload(1, &engine.Window{Limit: 1, Per: per(time.Hour)}),
		"window,100000 keys": workload(100_000, &engine.Window{Limit: plenty, Per: engine.Period{Weeks: 1}}),
		"warm-up":            workload(1, &engine.Window{Limit: plenty, WarmUp: engine.WarmUp{Over: time.Minute}}),
		"token bucket":       workload(1, &engine.Pacer{Limit: 10_000_000, Burst: 100}),
		"concurrency":        workload(1, &engine.Concurrency{Limit: 100}),
	}
}

func BenchmarkDecisionAndOutcome(b *testing.B) {
	for name, step := range workloads() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}

func TestAKnownKeyCostsNoAllocation(t *testing.T) {
	for name, step := range workloads() {
		equal(t, "allocations of "+name, testing.AllocsPerRun(1000, step), 0)
	}
}
