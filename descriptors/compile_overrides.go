package descriptors

import (
	"slices"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
)

func (d *domainCompiler) addOverride(field *model.Field[model.Override]) {
	d.throttle.Step()
	written := &field.Value
	o := Override{
		Domain:   d.domain.Name,
		Resource: written.Resource.Value,
		Rule:     written.Rule.Value,
		Limit:    written.Limit.Value,
		Breaker:  written.Breaker.Value,
		Until:    written.Until.Value,
		At:       field.At,
	}
	if written.Match.Valid() {
		var err error
		o.Match, err = ParseDescriptor(strings.TrimSpace(written.Match.Value))
		if err != nil { // it quotes the match, which must not reach the log
			d.problems.Add(written.Match.At, "match is not a descriptor; %s", descriptorAdvice)
		}
	}
	d.overrides = append(d.overrides, o)
}

// overrideID is the same for two overrides of which neither would win.
type overrideID struct {
	domain, target, rule string
	forcesBreaker        bool
	until                time.Time
}

// finishOverrides checks the overrides against the finished domains, and adds them to the set.
func (c *compiler) finishOverrides() {
	const maxProblems = 20 // each may read every name for a suggestion
	problems := 0
	seen := make(map[overrideID]Position, len(c.overrides))
	for _, o := range c.overrides {
		c.throttle.Step()
		o.Match = sortedEntries(o.Match)
		id := overrideID{o.Domain, o.Target(), o.Rule, o.forcesBreaker(), o.Until.UTC()}
		if twin, isRepeated := seen[id]; isRepeated && !o.Blocks() {
			c.problems.Add(o.At, "this rule already has an override with the same match or resource at %s; keep one", twin)
		}
		seen[id] = o.At

		err := o.checkForm()
		domain := c.set.byName[o.Domain]
		if err == nil && !domain.isEmpty() && problems < maxProblems { // an empty one may get its rules from another origin
			err = domain.checkNames(&o)
		}
		if err != nil {
			problems++
			c.problems.Add(o.At, "%v", err)
		}
	}
	slices.SortStableFunc(c.overrides, lastToEndFirst)
	c.set.fileOverrides = newOverrideTable(c.overrides, c.throttle)
	c.set.indexOverrides()
}

// lastToEndFirst orders overrides so that a temporary one wins over a lasting one, wherever it is written.
func lastToEndFirst(a, b Override) int {
	switch {
	case a.Until.IsZero() == b.Until.IsZero():
		return b.Until.Compare(a.Until)
	case a.Until.IsZero():
		return -1
	}
	return 1
}
