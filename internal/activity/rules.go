package activity

import (
	"weak"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// A listedRule is what the rule files say of a series. That of a built-in label or the overflow is zero.
type listedRule struct {
	rule    descriptors.Rule         // the first with the label
	members map[engine.RuleID]member // all with the label, since rules may share a name
}

type member struct {
	rule    *engine.Rule
	onlyKey engine.Key // zero if the rule's keys are known only from traffic
}

func (l *listedRule) add(rule descriptors.Rule, resource *descriptors.Resource) {
	if l.members == nil {
		l.rule = rule
		l.members = map[engine.RuleID]member{}
	}
	m := member{rule: rule.Rule}
	hasOneCount := rule.Origin != engine.OtherOrigins && rule.Relate == ""
	if hasOneCount && len(l.members) < maxSeries { // each only key is read at every scrape
		m.onlyKey = resource.Key
	}
	l.members[rule.ID()] = m
}

// syncRulesLocked brings the series in line with the rules in force. Rules that
// stay keep their counters, removed ones lose their series, and in a set that
// is within the cap every rule gets one.
func (r *Recorder) syncRulesLocked() {
	// Read in this order, no series in known can be of a newer set than set.
	grown := r.rules.grown.Swap(false)
	known := r.rules.all()
	set := r.config.Rules()
	if set == r.listedSet.Value() && !grown {
		return
	}
	r.listedSet = weak.Make(set)
	r.listed = listRules(set, known)
	r.dropRemovedLocked(set, known)
	r.addListedLocked(set)
}

// listRules returns every rule of a set that is within the cap, and the known ones of a larger set.
func listRules(set *descriptors.Set, known map[labels]*series) map[labels]listedRule {
	listed := map[labels]listedRule{}
	withinCap := set.Len() <= maxSeries
	for _, domain := range set.Domains() {
		for _, resource := range domain.Resources {
			for _, rule := range resource.Rules {
				name := labels{domain: domain.Name, rule: rule.Label}
				if !withinCap && known[name] == nil {
					continue
				}
				entry := listed[name]
				entry.add(rule, resource)
				listed[name] = entry
			}
		}
	}
	return listed
}

// dropRemovedLocked drops the series of domains, and of known rules, that are no longer in force.
func (r *Recorder) dropRemovedLocked(set *descriptors.Set, known map[labels]*series) {
	domainRemoved := func(s *series) bool { return set.Domain(s.domain) == nil }
	ruleRemoved := func(s *series) bool {
		name := labels{domain: s.domain, rule: s.rule}
		_, listed := r.listed[name]
		switch {
		case listed || known[name] == nil:
			return false
		case descriptors.IsBuiltInLabel(s.rule): // which no file lists
			return domainRemoved(s)
		}
		return true
	}
	r.dropRulesLocked(ruleRemoved)
	r.details.drop(ruleRemoved)
	r.domains.drop(domainRemoved)
	r.sources.drop(domainRemoved)
}

// addListedLocked gives a series to every listed rule, and to every domain if they are within the cap.
func (r *Recorder) addListedLocked(set *descriptors.Set) {
	byID := make(map[engine.RuleID]*series, len(r.listed))
	r.rules.edit(func(all map[labels]*series) {
		for name, listed := range r.listed {
			s := r.rules.ensure(all, name)
			for id := range listed.members {
				byID[id] = s
			}
		}
	})
	r.byID.Store(&byID)

	domains := set.Domains()
	if len(domains) <= maxSeries {
		r.domains.edit(func(all map[labels]*series) {
			for _, domain := range domains {
				r.domains.ensure(all, labels{domain: domain.Name})
			}
		})
	}
}

// dropRulesLocked removes series of rules, with their keys, and returns how many.
func (r *Recorder) dropRulesLocked(gone func(*series) bool) int {
	dropped := map[*series]bool{}
	r.rules.drop(func(s *series) bool {
		if gone(s) {
			dropped[s] = true
		}
		return dropped[s]
	})
	orphaned := func(s *slot) bool { return dropped[s.series] }
	r.refusedKeys.drop(orphaned)
	r.gaugedKeys.drop(orphaned)
	return len(dropped)
}
