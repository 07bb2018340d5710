package activity

import (
	"hash/maphash"
	"strings"
	"time"
	"unsafe"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// openedWeight keeps a key whose breaker has opened among the gauged through a flood of other keys.
const openedWeight = 1 << 16

// Record counts what the rules made of a call, as [decision.Count] says.
func (r *Recorder) Record(call *decision.Question, result *decision.Result) {
	match := &result.Match
	if match.Domain == nil {
		r.recordUnknownDomain(call.Now, call.Request.Domain)
		return
	}
	if result.Decision.WithoutStore {
		r.callsWithoutStore.Add(1)
	}
	if r.config.Hits != nil {
		r.config.Hits.record(result)
	}
	detailed := r.recordMisses(call.Now, match)
	for i := range result.Decision.Checks {
		check := &result.Decision.Checks[i]
		r.recordUser(call.Now, match, check)
		r.recordCheck(call.Now, result, check, detailed)
	}
}

// recordMisses counts the descriptors that no rule applies to. It reports whether any descriptor wants its values in metrics.
func (r *Recorder) recordMisses(now time.Time, match *descriptors.Match) (detailed bool) {
	for i := range match.Results {
		descriptor := &match.Results[i]
		if !descriptor.Matched {
			r.domains.find(labels{domain: match.Domain.Name}, maxSeries).add(misses)
			r.recordMiss(now, r.unmatched, match.Domain.Name, descriptor.Entries)
		} else if descriptor.IsTooShort() {
			r.recordMiss(now, r.tooShort, match.Domain.Name, descriptor.Entries)
		}
		if len(descriptor.Detail) > 0 {
			detailed = true
		}
	}
	return detailed
}

// hashOf tells apart the pairs of a rule and a subject.
func hashOf(check *engine.Check) uint64 { return check.Key.Lo ^ uint64(check.Rule.ID()) }

// recordCheck counts what one rule made of a call. detailed says that some descriptor wants its values in metrics.
func (r *Recorder) recordCheck(now time.Time, result *decision.Result, check *engine.Check, detailed bool) {
	count, counts := result.CountOf(check)
	if !counts {
		return
	}
	match := &result.Match
	wouldRefuse := count.Refusal || count.ShadowRefusal
	s := r.seriesOf(match.Domain.Name, check.Rule, wouldRefuse)
	if verdict, ok := verdictCounter(check.Rule, count); ok {
		s.add(verdict)
		if detailed {
			r.countDetails(match, check, verdict, 1)
		}
	}
	r.countEffects(s, check, count)

	hash := hashOf(check)
	ref := ruleRef{series: s, rule: check.Rule, key: check.Key}
	describe := func(text *snippet) { describeSubject(text, match, check) }
	if wouldRefuse {
		r.refusedKeys.add(now, item{hash: hash, weight: 1, ruleRef: ref}, describe)
	}
	if hasGauge(check.Rule) {
		r.gaugedKeys.add(now, item{hash: hash, weight: gaugeWeight(check), ruleRef: ref}, describe)
	}
}

// RecordMissingSource counts a request that lacked a source of the domain's authz block.
func (r *Recorder) RecordMissingSource(domain, source string) {
	r.sources.find(labels{domain: domain, value: source}, maxSeries).add(misses)
}

// seriesOf returns the series of a rule. Only overrides, rules past the cap and
// rules that are new since the last tick have to be found by their labels.
func (r *Recorder) seriesOf(domain string, rule *engine.Rule, wouldRefuse bool) *series {
	if s := (*r.byID.Load())[rule.ID()]; s != nil && s.rule == rule.Label {
		return s
	}
	limit := maxSeries
	if wouldRefuse {
		limit = maxRefusing
	}
	return r.rules.find(labels{domain: domain, rule: rule.Label}, limit)
}

// verdictCounter returns the counter of a check that had a part in its call's verdict.
func verdictCounter(rule *engine.Rule, count decision.Count) (_ counter, ok bool) {
	switch {
	case count.Pass:
		return passes, true
	case !count.Refusal:
		return 0, false
	}
	return refusalCounter(rule), true
}

// countEffects counts all that a check tells besides its verdict.
func (r *Recorder) countEffects(s *series, check *engine.Check, count decision.Count) {
	if count.ShadowRefusal {
		s.add(shadowRefusals)
	}
	if count.NearLimit {
		s.add(nearLimit)
	}
	if count.Wait > 0 && r.enforces(check.Rule) {
		s.add(waits)
		s.waitTimes.add(count.Wait)
	}
	switch check.Event {
	case engine.Opened:
		s.add(openings)
	case engine.Probed:
		s.add(probes)
	case engine.Closed:
		s.add(closings)
	}
}

func (r *Recorder) enforces(rule *engine.Rule) bool { return !rule.Shadow && !r.config.Shadow }

func (r *Recorder) countDetails(match *descriptors.Match, check *engine.Check, verdict counter, calls uint64) {
	for i := range match.Results {
		descriptor := &match.Results[i]
		if len(descriptor.Detail) == 0 || !descriptor.Owns(check.Entry) {
			continue
		}
		detail := unsafe.String(&descriptor.Detail[0], len(descriptor.Detail)) // find copies what it keeps
		name := labels{domain: match.Domain.Name, rule: check.Rule.Label, value: labelValue(detail)}
		r.details.find(name, maxSeries).counters[verdict].Add(calls)
	}
}

// gaugeWeight returns how firmly a check's key keeps its slot among the gauged keys.
func gaugeWeight(check *engine.Check) int64 {
	switch {
	case check.Event == engine.Opened:
		return openedWeight
	case check.Reason != engine.Admitted:
		return 1
	}
	return 0
}

// describeSubject writes whose count a check is about: a descriptor's, an origin's, both, or everyone's.
func describeSubject(text *snippet, match *descriptors.Match, check *engine.Check) {
	text.add(match.Domain.Name)
	// A concurrency check has the key of the count that it reads, which relate and entrance widen to other callers.
	rule := check.Rule
	if rule.HoldsSlots() && rule.Relate != "" {
		return
	}
	if rule.Origin != "" && (!rule.HoldsSlots() || rule.Entrance == "") {
		text.addEntry(descriptors.Entry{Key: descriptors.OriginKey, Value: match.Call.Origin})
	}
	if match.Call.Entries[check.Entry].Key == (engine.Key{}) {
		return
	}
	describeOwner(text, match, check)
}

// describeOwner writes the entries of the first descriptor that led to a check, if any did.
func describeOwner(text *snippet, match *descriptors.Match, check *engine.Check) {
	for i := range match.Results {
		if !match.Results[i].Owns(check.Entry) {
			continue
		}
		for _, entry := range match.Results[i].Entries {
			if !strings.HasPrefix(entry.Key, "limiter.") {
				text.addEntry(entry)
			}
		}
		return
	}
}

func (r *Recorder) recordUnknownDomain(now time.Time, domain string) {
	r.unknownDomainCalls.Add(1)
	hash := maphash.String(r.seed, clip(domain, maxText))
	r.unknownDomains.add(now, item{hash: hash, weight: 1}, func(text *snippet) { text.add(domain) })
}

// recordMiss counts a descriptor that no rule applies to. Those with the same keys
// are one group, so that many values of one key cannot hide another.
func (r *Recorder) recordMiss(now time.Time, groups topK, domain string, entries []descriptors.Entry) {
	hash := maphash.String(r.seed, domain)
	for _, entry := range entries {
		hash = hash*31 + maphash.String(r.seed, clip(entry.Key, maxText))
	}
	groups.add(now, item{hash: hash, weight: 1, isGroup: true}, func(text *snippet) {
		text.add(domain)
		for _, entry := range entries {
			text.addEntry(entry)
		}
	})
}
