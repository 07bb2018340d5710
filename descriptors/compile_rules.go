package descriptors

import (
	"cmp"
	"errors"
	"reflect"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/engine"
)

// This file turns written rules into the engine's. The engine fills in the
// defaults and says what makes no sense; here its problems get their positions.

func newRateLimit(limit int64, per engine.Period) *engine.Rule {
	return &engine.Rule{Control: &engine.Window{Limit: limit, Per: per, Buckets: 1, Borrow: engine.None, Postpaid: true}}
}

func (d *domainCompiler) rules(flow model.List[model.Flow], degrade model.List[model.Degrade]) []Rule {
	var rules []Rule
	for i := range flow.Value {
		written := &flow.Value[i]
		d.refer(written.Value.Relate)
		rule := checked(d.compiler, flowRule(&written.Value), written)
		rule.unit = written.Value.Per.Value.Unit
		rules = append(rules, rule)
	}
	for i := range degrade.Value {
		written := &degrade.Value[i]
		rules = append(rules, checked(d.compiler, degradeRule(&written.Value), written))
	}
	return rules
}

// checked reports each problem that the engine finds in a rule, at the key that it is about.
func checked[T any](c *compiler, rule *engine.Rule, written *model.Field[T]) Rule {
	if invalid, ok := errors.AsType[*engine.RuleError](rule.Validate()); ok {
		section := c.grammar.Section(reflect.TypeFor[T]())
		for _, p := range invalid.Problems {
			// With no position, it follows from a missing or unreadable key, which has been reported.
			at := section.PositionOf(&written.Value, p.Field, p.OtherField)
			if !at.IsZero() && !c.problems.Has(at) {
				c.problems.Add(at, "%s", p.Message)
			}
		}
	}
	return Rule{Rule: rule, At: written.At}
}

// noneIfZero keeps a zero that was written apart from an absent key, which the engine reads as the default.
func noneIfZero[T int64 | time.Duration](field model.Field[T]) T {
	if field.Valid() && field.Value == 0 {
		return engine.None
	}
	return field.Value
}

func flowRule(flow *model.Flow) *engine.Rule {
	return &engine.Rule{
		Control:  flowControl(flow),
		Name:     flow.Name.Value,
		Shadow:   flow.Shadow.Value,
		Share:    flow.Share.Value,
		Origin:   flow.Origin.Value,
		Entrance: flow.Entrance.Value,
		Relate:   flow.Relate.Value,
		Reserve:  flow.Reserve.Value,
	}
}

func flowControl(flow *model.Flow) engine.Control {
	switch {
	case !flow.Limit.Present():
		return &engine.Concurrency{
			Limit:         flow.Concurrency.Or(engine.MaxLimit),
			MaxHold:       flow.MaxHold.Value,
			LatencyTarget: flow.LatencyTarget.Value,
			Min:           flow.MinConcurrency.Value,
		}
	case flow.IsPacer():
		return &engine.Pacer{Limit: flow.Limit.Value, Per: lengthOf(flow), Queue: flow.Queue.Value, Burst: flow.Burst.Value, WarmUp: warmUpOf(flow)}
	}
	return windowOf(flow)
}

func windowOf(flow *model.Flow) *engine.Window {
	window := &engine.Window{
		Limit:   flow.Limit.Value,
		Per:     engine.Period{Duration: lengthOf(flow)},
		Buckets: int(flow.Buckets.Value),
		Borrow:  noneIfZero(flow.Borrow),
		WarmUp:  warmUpOf(flow),
		CountIf: statusesOf(flow.CountIf),
		Lockout: flow.Lockout.Value,
	}
	if unit := flow.Per.Value.Unit; unit != NoUnit { // the window of a rate_limit, so that the two have one count
		window.Per = unit.Times(1)
		window.Buckets = 1
		window.Borrow = cmp.Or(window.Borrow, engine.None)
	}
	return window
}

// lengthOf fills in the default, since the rule's label has it.
func lengthOf(flow *model.Flow) time.Duration {
	return cmp.Or(flow.Per.Value.Length(), engine.DefaultPer)
}

func warmUpOf(flow *model.Flow) engine.WarmUp {
	return engine.WarmUp{Over: flow.WarmUp.Value, ColdFactor: flow.ColdFactor.Value}
}

// statusesOf returns nil only for a list that is absent, which the engine reads as the default.
func statusesOf(written model.List[engine.StatusRange]) []engine.StatusRange {
	if !written.Present() {
		return nil
	}
	statuses := []engine.StatusRange{}
	for _, item := range written.Value {
		statuses = append(statuses, item.Value)
	}
	return statuses
}

func degradeRule(degrade *model.Degrade) *engine.Rule {
	breaker := &engine.Breaker{
		Window:      degrade.Window.Value,
		Buckets:     int(degrade.Buckets.Value),
		MinRequests: noneIfZero(degrade.MinRequests),
		OpenFor:     degrade.OpenFor.Value,
		Probes:      noneIfZero(degrade.Probes),
		Errors:      statusesOf(degrade.Errors),
	}
	switch {
	case degrade.ErrorCount.Present():
		breaker.Trigger = engine.ErrorCount
		breaker.Count = degrade.ErrorCount.Value
	case degrade.SlowRatio.Present():
		breaker.Trigger = engine.SlowRatio
		breaker.Ratio = degrade.SlowRatio.Value
		breaker.Latency = degrade.SlowAfter.Value
	case degrade.AvgLatency.Present():
		breaker.Trigger = engine.AvgLatency
		breaker.Latency = degrade.AvgLatency.Value
	default:
		breaker.Trigger = engine.ErrorRatio
		breaker.Ratio = degrade.ErrorRatio.Value
	}
	return &engine.Rule{Control: breaker, Name: degrade.Name.Value, Shadow: degrade.Shadow.Value, Share: degrade.Share.Value}
}
