package descriptors

import (
	"fmt"
	"iter"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
	"github.com/ext-limiter/ext-limiter/engine"
)

// This file tells which rules lose their counts in a reload.

// warnOfLostCounts logs each domain in which new counts take the place of old ones.
// A reload that only adds rules, or only removes them, holds no surprise.
func (l *Live) warnOfLostCounts(before, after *Set, pace *throttle.Throttle) {
	logged := 0
	for _, old := range before.domains {
		domain := after.byName[old.Name]
		if domain == nil || logged == maxLoggedWarnings {
			continue
		}
		dropped := old.rulesNotCountedIn(domain, pace)
		if len(dropped) == 0 {
			continue
		}
		fresh := domain.rulesNotCountedIn(old, pace)
		if len(fresh) == 0 {
			continue
		}
		l.log.Warn("these rules are new or count in another way, so they start from zero, and the counts of the dropped rules no longer apply",
			"domain", domain.Name, "rules", shortList(fresh), "dropped", shortList(dropped))
		logged++
	}
}

func shortList(labels []string) []string {
	more := len(labels) - maxLoggedWarnings
	if more <= 0 {
		return labels
	}
	return append(labels[:maxLoggedWarnings], fmt.Sprintf("and %d more", more))
}

// rulesNotCountedIn returns the labels of the rules whose counts other does not have.
// Where other has the same entry, only that entry can have them. If not, its
// descriptors may reach any entry that counts by the same keys.
func (d *Domain) rulesNotCountedIn(other *Domain, pace *throttle.Throttle) (labels []string) {
	has := map[engine.Key]bool{}
	for c := range other.countings(pace) {
		has[c.place] = true
		for _, rule := range c.rules {
			has[c.place.With(rule.CountID())] = true
			has[c.subjects.With(rule.CountID())] = true
		}
	}
	for c := range d.countings(pace) {
		where := c.subjects
		if has[c.place] {
			where = c.place
		}
		for _, rule := range c.rules {
			if !has[where.With(rule.CountID())] {
				labels = append(labels, rule.Label)
			}
		}
	}
	return labels
}

// counting says whom the rules of one resource count.
type counting struct {
	rules    []Rule
	subjects engine.Key // the same for resources that give a descriptor the same key
	place    engine.Key // also tells entries apart, unless count_by joins them
}

func (d *Domain) countings(pace *throttle.Throttle) iter.Seq[counting] {
	return func(yield func(counting) bool) {
		for n := range throttle.Each(pace, d.entries) {
			if len(n.Rules) > 0 && !yield(n.counting()) {
				return
			}
		}
		for resource := range throttle.Each(pace, d.Resources) {
			isEntry := resource != d.named[resource.Name] && resource != &d.system
			if !isEntry && !yield(counting{resource.Rules, resource.Key, resource.Key}) {
				return
			}
		}
	}
}

// counting takes all that [Match.key] does, but for the descriptor's values.
func (n *node) counting() counting {
	path := n.path()
	if n.countBy != nil {
		text := []byte{countByMark}
		for _, level := range n.countBy {
			text = path[level].appendCounting(text)
		}
		key := engine.KeyOf(text)
		return counting{n.Rules, key, key}
	}
	var text []byte
	for _, level := range path {
		text = level.appendCounting(text)
	}
	return counting{n.Rules, engine.KeyOf(text), engine.KeyOf(appendField(text, n.Name))}
}

func (n *node) appendCounting(text []byte) []byte {
	switch {
	case n.sharedAs != "":
		return appendSharedLevel(text, n.sharedAs)
	case n.mask != nil:
		return appendValueLevel(text, n.key, fmt.Sprint(*n.mask))
	}
	return appendValueLevel(text, n.key, "")
}
