package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ext-limiter/ext-limiter/engine"
)

// scrape collects the metrics that come and go with the rules, or that others keep.
type scrape struct{ m *Metrics }

// Describe sends nothing, since which metrics there are depends on the rules.
func (scrape) Describe(chan<- *prometheus.Desc) {}

func (s scrape) Collect(ch chan<- prometheus.Metric) {
	m, out := s.m, output(ch)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.followLocked()
	m.collectCountsLocked(out)
	m.collectGaugesLocked(out, time.Now())
	m.collectMisses(out)
	m.collectServiceLocked(out)
}

type output chan<- prometheus.Metric

// metric sends one sample, with its label values.
type metric func(value float64, labels ...string)

func (o output) counter(name, help string, labels ...string) metric {
	return o.metric(prometheus.CounterValue, name, help, labels)
}

func (o output) gauge(name, help string, labels ...string) metric {
	return o.metric(prometheus.GaugeValue, name, help, labels)
}

func (o output) metric(kind prometheus.ValueType, name, help string, labels []string) metric {
	desc := prometheus.NewDesc(prefix+name, help, labels, nil)
	return func(value float64, labels ...string) {
		o <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (m *Metrics) collectCountsLocked(out output) {
	decisions := out.counter("decisions_total", "Calls that a rule passed or refused.", "domain", "rule", "verdict")
	shadow := out.counter("shadow_refusals_total", "Calls that a rule in shadow would have refused.", "domain", "rule")
	near := out.counter("near_limit_total", "Calls admitted with less than a fifth of the limit left.", "domain", "rule")
	transitions := out.counter("breaker_transitions_total", "Breakers opened, probed and closed.", "domain", "rule", "to")
	for s := range m.rules.each {
		// What a rule can count starts at zero, so that rate() sees its first step.
		r := m.listed[s.name].rule.Rule
		known := r != nil
		breaker := known && is[*engine.Breaker](r)
		send := func(to metric, c count, possible bool, label ...string) {
			if n := s.get(c); n > 0 || possible {
				to(float64(n), append([]string{s.domain, s.rule}, label...)...)
			}
		}
		send(decisions, passes, known, "pass")
		send(decisions, flowRefusals, known && !breaker, "flow")
		send(decisions, degradeRefusals, breaker, "degrade")
		send(shadow, shadowRefusals, known && (r.Shadow || m.config.Shadow))
		send(near, nearLimit, known && capacity(r, 1) > 0)
		send(transitions, openings, breaker, "open")
		send(transitions, probes, breaker, "half_open")
		send(transitions, closings, breaker, "closed")
	}

	details := out.counter("detailed_decisions_total", "Decisions by descriptor, where a rule file asks for values in metrics.",
		"domain", "rule", "descriptor", "verdict")
	for s := range m.details.each {
		for verdict, c := range [...]count{engine.Pass: passes, engine.Flow: flowRefusals, engine.Degrade: degradeRefusals} {
			if n := s.get(c); n > 0 {
				details(float64(n), s.domain, s.rule, s.value, engine.Verdict(verdict).String())
			}
		}
	}
}

func (m *Metrics) collectGaugesLocked(out output, now time.Time) {
	inFlight := out.gauge("in_flight", "Slots taken of a concurrency rule.", "domain", "rule")
	warmth := out.gauge("warm_up_level", "How warm a rule is, from 0 for cold to 1.", "domain", "rule")
	breakers := out.gauge("breakers", "Keys whose breaker is in a state.", "domain", "rule", "state")
	gauges := m.gaugesLocked(now)
	for n, l := range m.listed {
		switch r, g := l.rule.Rule, gauges[n]; {
		case is[*engine.Concurrency](r):
			inFlight(float64(g.InFlight), n.domain, n.rule)
		case is[*engine.Breaker](r):
			breakers(float64(g.Closed), n.domain, n.rule, "closed")
			breakers(float64(g.Open), n.domain, n.rule, "open")
			breakers(float64(g.HalfOpen), n.domain, n.rule, "half_open")
		case WarmsUp(r):
			warmth(g.Warmth, n.domain, n.rule)
		}
	}
}

func (m *Metrics) collectMisses(out output) {
	unmatched := out.counter("unmatched_descriptors_total", "Descriptors that matched no entry.", "domain")
	for s := range m.domains.each {
		if n := s.get(misses); n > 0 || s != m.domains.overflow {
			unmatched(float64(n), s.domain)
		}
	}
	missing := out.counter("missing_sources_total", "Descriptors dropped because an authz source was missing.", "domain", "source")
	for s := range m.sources.each {
		if n := s.get(misses); n > 0 {
			missing(float64(n), s.domain, s.value)
		}
	}
}

func (m *Metrics) collectServiceLocked(out output) {
	status := m.config.Rules.Status()
	reloads := out.counter("reloads_total", "Attempts to reload the rules.", "result")
	reloads(float64(status.Reloads), "ok")
	reloads(float64(status.Failures), "failed")
	out.gauge("last_reload_ok", "Whether the last attempt to load the rules succeeded.")(bit(status.Err == nil))
	out.gauge("rules", "Rules in force.")(float64(m.set.Len()))

	stats := m.config.Engine.Stats()
	out.gauge("keys", "Keys in memory.")(float64(stats.Keys))
	out.counter("evictions_total", "Live keys forgotten to make room.")(float64(stats.Evictions))
	if !stats.Shared {
		return // a zero would say that Redis is down
	}
	out.gauge("redis_up", "Whether Redis answers.")(bit(stats.StoreUp))
	out.gauge("redis_replicas", "Replicas last seen through Redis.")(float64(stats.Replicas))
	out.counter("redis_exchanges_total", "Exchanges with Redis.")(float64(stats.Exchanges))
	out.counter("redis_exchange_failures_total", "Exchanges with Redis that failed.")(float64(stats.FailedExchanges))
	out.counter("redis_exchange_seconds_total", "Time spent on exchanges with Redis.")(stats.ExchangeTime.Seconds())
}

func bit(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
