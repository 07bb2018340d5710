package metrics

import (
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// listing is what the rule files say of a series. That of an override or the overflow is zero.
type listing struct {
	rule descriptors.Rule
	key  engine.Key // the one subject, if it has no others
}

// followLocked brings the series in line with the rules in force. Rules that
// stay keep their counters, removed ones lose their series, and in a set that
// is within the cap every rule gets one.
func (m *Metrics) followLocked() {
	// In this order, no series in known can be of a newer set than the one read.
	grown, known := m.rules.grown.Swap(false), m.rules.all()
	set := m.config.Rules.Current()
	if set == m.set && !grown {
		return
	}
	m.set, m.listed = set, list(set, known)

	removed := func(s *series) bool {
		n := name{domain: s.domain, rule: s.rule}
		_, listed := m.listed[n]
		return known[n] != nil && !listed && (s.rule != descriptors.OverrideLabel || set.Domain(s.domain) == nil)
	}
	m.dropRulesLocked(removed)
	m.details.drop(removed)
	domainRemoved := func(s *series) bool { return set.Domain(s.domain) == nil }
	m.domains.drop(domainRemoved)
	m.sources.drop(domainRemoved)

	byID := make(map[engine.RuleID]*series, len(m.listed))
	m.rules.edit(func(all map[name]*series) {
		for n, l := range m.listed {
			byID[l.rule.ID()] = m.rules.ensure(all, n)
		}
	})
	m.byID.Store(&byID)
	if domains := set.Domains(); len(domains) <= maxSeries {
		m.domains.edit(func(all map[name]*series) {
			for _, d := range domains {
				m.domains.ensure(all, name{domain: d.Name})
			}
		})
	}
}

// list returns every rule of a set that is within the cap, and the known ones of a larger set.
func list(set *descriptors.Set, known map[name]*series) map[name]listing {
	listed := map[name]listing{}
	small := set.Len() <= maxSeries
	for _, domain := range set.Domains() {
		for _, resource := range domain.Resources {
			for _, rule := range resource.Rules {
				n := name{domain: domain.Name, rule: rule.Label}
				if !small && known[n] == nil {
					continue
				}
				l := listing{rule: rule}
				if rule.Origin != engine.OtherOrigins && rule.Relate == "" {
					l.key = resource.Key
				}
				listed[n] = l
			}
		}
	}
	return listed
}

// dropRulesLocked removes series of rules, and all that hangs on them.
func (m *Metrics) dropRulesLocked(gone func(*series) bool) {
	dropped := map[*series]bool{}
	m.rules.drop(func(s *series) bool {
		if gone(s) {
			dropped[s] = true
		}
		return dropped[s]
	})
	for s := range dropped {
		m.waits.DeleteLabelValues(s.domain, s.rule)
	}
	orphaned := func(p *place) bool { return dropped[p.series] }
	m.refused.drop(orphaned)
	m.watched.drop(orphaned)
}

// tick is the housekeeping of one [Step].
func (m *Metrics) tick(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	idle := func(s *series) bool { return s.idle(now) }
	if m.set.Len() > maxSeries {
		before := len(m.rules.all())
		if m.dropRulesLocked(idle); len(m.rules.all()) != before {
			m.set = nil // list again, so that byID forgets them too
		}
	}
	m.followLocked()
	m.details.drop(idle)
	m.sources.drop(idle)
	for _, t := range []tally{m.refused, m.watched, m.unmatched, m.strangers} {
		t.drop(func(p *place) bool { return p.last < now.Add(-Span).UnixNano() })
	}
	m.sampleLocked()
}
