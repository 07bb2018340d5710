package activity

import (
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/quota"
)

// RecordTraffic is [Recorder.Record] for the requests that a proxy with a quota has decided on its own.
// The lists of unmatched descriptors and unknown domains count each report as one sighting.
func (r *Recorder) RecordTraffic(now time.Time, traffic *quota.Traffic) {
	match := traffic.Match
	if match.Domain == nil {
		r.recordUnknownDomain(now, traffic.Domain)
		return
	}
	r.recordMisses(now, match)
	for i := range traffic.Rules {
		r.recordRuleTraffic(now, match, &traffic.Rules[i], uint64(traffic.Allowed))
	}
}

func (r *Recorder) recordRuleTraffic(now time.Time, match *descriptors.Match, traffic *quota.RuleTraffic, allowed uint64) {
	check := &traffic.Check
	refusals := traffic.Refused + traffic.WouldRefuse
	s := r.seriesOf(match.Domain.Name, check.Rule, refusals > 0)
	s.counters[passes].Add(allowed)
	s.counters[refusalCounter(check.Rule)].Add(uint64(traffic.Refused))
	s.counters[shadowRefusals].Add(uint64(traffic.WouldRefuse))
	r.countDetails(match, check, passes, allowed)
	r.countDetails(match, check, refusalCounter(check.Rule), uint64(traffic.Refused))
	r.recordUser(now, match, check)
	if refusals == 0 {
		return
	}
	refused := item{hash: hashOf(check), weight: refusals, further: refusals - 1, ruleRef: ruleRef{series: s, rule: check.Rule, key: check.Key}}
	r.refusedKeys.add(now, refused, func(text *snippet) { describeSubject(text, match, check) })
}

func refusalCounter(rule *engine.Rule) counter {
	if rule.IsBreaker() {
		return degradeRefusals
	}
	return flowRefusals
}
