package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
)

// collector sends the metrics that others keep. It works from copies, so it holds no lock while it sends.
type collector struct{ config Config }

// Describe sends nothing, since which metrics there are depends on the rules.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	out := output(ch)
	totals := c.config.Activity.Totals(time.Now())
	out.ruleCounters(&totals)
	out.ruleGauges(totals.Rules)
	out.waits(totals.Rules)
	out.details(totals.Details)
	out.misses(&totals)
	out.reloads(c.config.Rules)
	out.counter("decisions_without_redis_total", "Calls whose shared rules were decided without Redis.")(float64(totals.CallsWithoutStore))
	out.engine(c.config.Engine.Stats())
}

func (o output) ruleCounters(totals *activity.Totals) {
	decisions := o.counter("decisions_total", "Calls that a rule passed or refused.", "domain", "rule", "verdict")
	shadowRefusals := o.counter("shadow_refusals_total", "Calls that a rule in shadow would have refused.", "domain", "rule")
	nearLimit := o.counter("near_limit_total", "Calls admitted with less than a fifth of the limit left.", "domain", "rule")
	transitions := o.counter("breaker_transitions_total", "Breakers opened, probed and closed.", "domain", "rule", "to")
	for _, r := range totals.Rules {
		known := r.Rule != nil
		isBreaker := known && r.Rule.IsBreaker()
		decisions.count(r.Pass, known, r.Domain, r.Label, "pass")
		decisions.count(r.Flow, known && !isBreaker, r.Domain, r.Label, "flow")
		decisions.count(r.Degrade, isBreaker, r.Domain, r.Label, "degrade")
		shadowRefusals.count(r.ShadowRefusals, known && (r.Rule.Shadow || totals.Shadow), r.Domain, r.Label)
		nearLimit.count(r.NearLimit, known && r.Rule.Capacity(1) > 0, r.Domain, r.Label)
		transitions.count(r.Openings, isBreaker, r.Domain, r.Label, "open")
		transitions.count(r.Probes, isBreaker, r.Domain, r.Label, "half_open")
		transitions.count(r.Closings, isBreaker, r.Domain, r.Label, "closed")
	}
}

func (o output) ruleGauges(rules []activity.RuleTotals) {
	inFlight := o.gauge("in_flight", "Slots taken of a concurrency rule.", "domain", "rule")
	warmth := o.gauge("warm_up_level", "How warm a rule is, from 0 for cold to 1.", "domain", "rule")
	breakers := o.gauge("breakers", "Keys whose breaker is in a state.", "domain", "rule", "state")
	for _, r := range rules {
		switch {
		case r.Rule == nil:
		case r.Rule.HoldsSlots():
			inFlight(float64(r.InFlight), r.Domain, r.Label)
		case r.Rule.IsBreaker():
			breakers(float64(r.Closed), r.Domain, r.Label, "closed")
			breakers(float64(r.Open), r.Domain, r.Label, "open")
			breakers(float64(r.HalfOpen), r.Domain, r.Label, "half_open")
		case r.Rule.WarmsUp():
			warmth(r.Warmth, r.Domain, r.Label)
		}
	}
}

func (o output) waits(rules []activity.RuleTotals) {
	desc := prometheus.NewDesc(prefix+"wait_seconds", "Waits that a rule asked of admitted calls.", []string{"domain", "rule"}, nil)
	for _, r := range rules {
		if r.Waits.Count > 0 {
			o <- prometheus.MustNewConstHistogram(desc, r.Waits.Count, r.Waits.Seconds, r.Waits.AtMost, r.Domain, r.Label)
		}
	}
}

func (o output) details(details []activity.DetailTotals) {
	decisions := o.counter("detailed_decisions_total", "Decisions by descriptor, where a rule file asks for values in metrics.",
		"domain", "rule", "descriptor", "verdict")
	for _, d := range details {
		decisions.count(d.Pass, false, d.Domain, d.Label, d.Descriptor, "pass")
		decisions.count(d.Flow, false, d.Domain, d.Label, d.Descriptor, "flow")
		decisions.count(d.Degrade, false, d.Domain, d.Label, d.Descriptor, "degrade")
	}
}

func (o output) misses(totals *activity.Totals) {
	o.counter("unknown_domain_total", "Calls for a domain that has no rules.")(float64(totals.UnknownDomainCalls))
	unmatched := o.counter("unmatched_descriptors_total", "Descriptors that matched no entry.", "domain")
	for _, miss := range totals.Unmatched {
		unmatched(float64(miss.Count), miss.Domain)
	}
	missingSources := o.counter("missing_sources_total", "Descriptors dropped because an authz source was missing.", "domain", "source")
	for _, miss := range totals.MissingSources {
		missingSources(float64(miss.Count), miss.Domain, miss.Source)
	}
}

func (o output) reloads(rules *descriptors.Live) {
	status := rules.Status()
	reloads := o.counter("reloads_total", "Attempts to reload the rules.", "result")
	reloads(float64(status.Reloads), "ok")
	reloads(float64(status.Failures), "failed")
	o.gauge("last_reload_ok", "Whether the last attempt to load the rules succeeded.")(oneIf(status.Err == nil))
	o.gauge("rules", "Rules in force.")(float64(rules.Current().Len()))
}

func (o output) engine(stats engine.Stats) {
	o.gauge("keys", "Keys in memory.")(float64(stats.Keys))
	o.gauge("key_memory_bytes", "Memory that the counts take.")(float64(stats.Bytes))
	o.counter("evictions_total", "Live keys forgotten to make room.")(float64(stats.Evictions))
	if !stats.Shared {
		return // a zero would say that Redis is down
	}
	o.gauge("redis_up", "Whether Redis answers.")(oneIf(stats.StoreUp))
	o.gauge("redis_replicas", "Replicas last seen through Redis.")(float64(stats.Replicas))
	o.counter("redis_exchanges_total", "Exchanges with Redis.")(float64(stats.Exchanges))
	o.counter("redis_exchange_failures_total", "Exchanges with Redis that failed.")(float64(stats.FailedExchanges))
	o.counter("redis_exchange_seconds_total", "Time spent on exchanges with Redis.")(stats.ExchangeTime.Seconds())
	o.gauge("redis_unreported_keys", "Keys with spending that Redis has not been told yet.")(float64(stats.Unreported))
	o.counter("redis_dropped_reports_total", "Keys whose spending could not be kept until Redis was told.")(float64(stats.DroppedReports))
	o.counter("redis_data_losses_total", "Times that Redis or a shard came back without its data.")(float64(stats.StoreLosses))
	o.counter("redis_vanished_keys_total", "Keys at their limit that Redis no longer had, as after an eviction.")(float64(stats.Vanished))
	o.counter("redis_restored_keys_total", "Keys put back into Redis after it lost its data.")(float64(stats.Restored))
}
