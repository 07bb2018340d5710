package descriptors

import (
	"cmp"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/ext-limiter/ext-limiter/engine"
)

// The defaults for which the engine cannot read zero as "not set", and those that loading checks.
const (
	defaultBorrow         = 500 * time.Millisecond
	defaultMinConcurrency = 10
	defaultMinRequests    = 10
	defaultProbes         = 1
	defaultBuckets        = 10
	defaultBreakerWindow  = 10 * time.Second
)

func rateLimit(limit int64, per engine.Period) *engine.Rule {
	both := &struct { // side by side in memory, as every call reads them together
		rule   engine.Rule
		window engine.Window
	}{window: engine.Window{Limit: limit, Per: per, Buckets: 1, Postpaid: true}}
	both.rule.Control = &both.window
	return &both.rule
}

func (d *draft) rules(flow list[flowText], degrade list[degradeText]) []Rule {
	var rules []Rule
	for i := range flow.Value {
		rules = append(rules, Rule{d.flowRule(&flow.Value[i].Value), d.position(flow.Value[i].At)})
	}
	for i := range degrade.Value {
		rules = append(rules, Rule{d.degradeRule(&degrade.Value[i].Value), d.position(degrade.Value[i].At)})
	}
	return rules
}

func (d *draft) flowRule(text *flowText) *engine.Rule {
	d.mention(text.Relate)
	rule := &engine.Rule{
		Name: text.Name.Value, Shadow: text.Shadow.Value, Share: text.Share.Value,
		Origin: d.name(text.Origin), Entrance: d.name(text.Entrance), Relate: text.Relate.Value,
		Reserve: text.Reserve.Value,
	}
	if text.Limit.present() {
		rule.Control = d.rate(text)
	} else {
		rule.Control = d.concurrency(text)
	}
	return rule
}

func (d *draft) rate(text *flowText) engine.Control {
	per := cmp.Or(text.Per.Value, time.Second)
	warmUp := engine.WarmUp{Over: text.WarmUp.Value, ColdFactor: text.ColdFactor.Value}
	if text.WarmUp.present() && per != time.Second {
		d.fault(text.WarmUp.At, "warm_up goes only with per: 1s; give the limit for one second")
	}
	if text.Queue.present() || text.Burst.present() {
		return &engine.Pacer{Limit: text.Limit.Value, Per: per, Queue: text.Queue.Value, Burst: text.Burst.Value, WarmUp: warmUp}
	}
	return &engine.Window{
		Limit: text.Limit.Value, Per: engine.Period{Duration: per}, Buckets: d.buckets(per, text.Per.At, text.Buckets),
		Borrow: text.Borrow.or(defaultBorrow), WarmUp: warmUp,
	}
}

func (d *draft) buckets(span time.Duration, spanAt *yaml.Node, text given[int64]) int {
	n := cmp.Or(text.Value, defaultBuckets)
	if n > span.Milliseconds() {
		d.fault(cmp.Or(text.At, spanAt), "%d buckets in %s are each under 1ms; set buckets to %d or fewer", n, formatDuration(span), span.Milliseconds())
	}
	return int(n)
}

func (d *draft) concurrency(text *flowText) engine.Control {
	c := &engine.Concurrency{Limit: text.Concurrency.or(engine.MaxLimit), MaxHold: text.MaxHold.Value, LatencyTarget: text.LatencyTarget.Value}
	if text.LatencyTarget.present() {
		c.Min = text.MinConcurrency.or(min(defaultMinConcurrency, c.Limit))
	}
	if c.Min > c.Limit {
		d.fault(text.MinConcurrency.At, "min_concurrency is above concurrency; lower it to %d or less", c.Limit)
	}
	if text.Share.Value == engine.Mirror {
		d.fault(text.Share.At, "requests in flight cannot be mirrored; write exact or local")
	}
	return c
}

func (d *draft) degradeRule(text *degradeText) *engine.Rule {
	b := &engine.Breaker{
		Window: cmp.Or(text.Window.Value, defaultBreakerWindow), OpenFor: text.OpenFor.Value,
		MinRequests: text.MinRequests.or(defaultMinRequests), Probes: text.Probes.or(defaultProbes),
	}
	b.Buckets = d.buckets(b.Window, text.Window.At, text.Buckets)
	switch {
	case text.ErrorCount.present():
		b.Trigger, b.Count = engine.ErrorCount, text.ErrorCount.Value
	case text.SlowRatio.present():
		b.Trigger, b.Ratio, b.Latency = engine.SlowRatio, text.SlowRatio.Value, text.SlowAfter.Value
	case text.AvgLatency.present():
		b.Trigger, b.Latency = engine.AvgLatency, text.AvgLatency.Value
	default:
		b.Trigger, b.Ratio = engine.ErrorRatio, text.ErrorRatio.Value
	}
	if text.Errors.present() {
		b.Errors = []engine.StatusRange{} // not nil, which means 5xx
	}
	for _, statuses := range text.Errors.Value {
		b.Errors = append(b.Errors, statuses.Value)
	}
	return &engine.Rule{Control: b, Name: text.Name.Value, Shadow: text.Shadow.Value, Share: text.Share.Value}
}
