package descriptors

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/canonical"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/pattern"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/suggest"
	"github.com/ext-limiter/ext-limiter/engine"
)

// CheckOverride returns an error if an override could have no effect under these
// rules. The error names the cause, and the nearest domain, resource, rule or key.
// It may be logged, so it has no value of the match.
func (s *Set) CheckOverride(o Override) error {
	domain, err := s.FindDomain(o.Domain)
	if err != nil {
		return err
	}
	if err := o.checkForm(); err != nil {
		return err
	}
	if err := domain.checkNames(&o); err != nil {
		return err
	}
	return domain.checkMatch(&o)
}

// CheckWildcards returns an error if the match has a *, which was probably meant
// as a pattern. That is only worth a warning, since a caller can send a *.
func (o *Override) CheckWildcards() error {
	for _, e := range o.Match {
		if strings.Contains(e.Key+e.Value, "*") {
			return fmt.Errorf("a * in a match is no wildcard, so the value of %s matches only that exact text; write an override for each value, or give the pattern an entry in the rules",
				formatKey(e.Key))
		}
	}
	return nil
}

// checkForm finds what is wrong with an override under any rules.
func (o *Override) checkForm() error {
	switch {
	case len(o.Match) == 0 && o.Resource == "":
		return errors.New("the override has no match or resource; add one")
	case len(o.Match) > 0 && o.Resource != "":
		return errors.New("match cannot go with resource; remove one of them")
	case len(o.Match) > MaxEntries:
		return fmt.Errorf("match has more entries than a descriptor can; keep to %d", MaxEntries)
	case o.Breaker > engine.ForcedClosed:
		return errors.New("breaker is neither open nor closed; write one of them")
	case o.Limit < 0 || o.Limit > engine.MaxLimit:
		return fmt.Errorf("limit is %d; write a whole number from 0 to %d", o.Limit, engine.MaxLimit)
	case o.Limit > 0 && o.forcesBreaker():
		return errors.New("limit cannot go with breaker; remove one of them")
	case o.Limit > 0 && o.Rule == "":
		return errors.New("a limit above 0 needs a rule; add the rule's name, or write limit: 0 to block")
	}
	return nil
}

// checkNames checks that the resource and the rule exist, and that the rule is of the right kind.
func (d *Domain) checkNames(o *Override) error {
	var rules []Rule
	switch {
	case o.Resource != "":
		resource, err := d.FindResource(o.Resource)
		if err != nil || o.Blocks() {
			return err
		}
		rules = resource.Rules
	case o.Rule == "" || o.changesSuppliedLimits():
		return nil
	default:
		resources := d.resourcesByRule()[o.Rule]
		if slices.ContainsFunc(resources, o.changesAnyOf) {
			return nil
		}
		var err error
		rules, err = d.FindRules(o.Rule)
		if err != nil {
			return err
		}
	}
	return o.checkAmong(rules)
}

func (o *Override) changesSuppliedLimits() bool {
	return o.Rule == SuppliedLimitLabel && !o.forcesBreaker()
}

func (o *Override) changesAnyOf(resource *Resource) bool {
	return slices.ContainsFunc(resource.Rules, o.changes)
}

// checkAmong returns an error unless the override changes one of these rules.
func (o *Override) checkAmong(rules []Rule) error {
	var labels []string
	for _, rule := range rules {
		if o.changes(rule) {
			return nil
		}
		labels = append(labels, rule.Label)
	}
	switch {
	case o.Rule == "":
		return fmt.Errorf("%s has no breaker; give it a degrade rule, or write limit: 0 to block it", o.Target())
	case !slices.Contains(labels, o.Rule):
		return fmt.Errorf("in %s: %w", o.Target(), Unknown("rule", o.Rule, slices.Values(labels)))
	case o.forcesBreaker():
		return fmt.Errorf("rule %s is not a breaker; give it a limit", problem.Quote(o.Rule))
	}
	return fmt.Errorf("rule %s is a breaker and has no limit; write breaker: open or closed", problem.Quote(o.Rule))
}

// checkMatch checks that some descriptor can both contain the match and meet what the override changes.
func (d *Domain) checkMatch(o *Override) error {
	if o.Resource != "" {
		return nil
	}
	if o.Blocks() || o.changesSuppliedLimits() || o.Rule != "" && o.changesAnyOf(&d.system) {
		return d.checkSpelling(o.Match) // these need no entry
	}
	const maxTried = 1000 // past this, many overrides of a name that many rules have would take quadratic time
	targets := d.nodesByRule()[o.Rule]
	if len(targets) > maxTried || slices.ContainsFunc(targets, func(n *node) bool { return n.isReachedWith(o.Match) }) {
		return nil
	}
	if err := d.checkSpelling(o.Match); err != nil {
		return err
	}
	what := "rule " + problem.Quote(o.Rule)
	if o.Rule == "" {
		what = "a breaker"
	}
	fix := "no entry leads to it"
	if len(targets) > 0 {
		fix = "match on the entries of " + targets[0].Name
	}
	return fmt.Errorf("no descriptor with this match meets %s; %s", what, fix)
}

// checkSpelling reports a key that no entry has, if it is close to one that some entry has.
func (d *Domain) checkSpelling(match []Entry) error {
	for _, e := range match {
		if d.keys[e.Key] {
			continue
		}
		if meant, found := suggest.Closest(e.Key, maps.Keys(d.keys)); found {
			return &MisspeltError{meant, fmt.Errorf("no entry has the key %s; did you mean %s?", problem.Quote(e.Key), problem.Quote(meant))}
		}
	}
	return nil
}

// indexNodesByRule maps each label to the entries that lead to such a rule, and "" to those that lead to a breaker.
func (d *Domain) indexNodesByRule() map[string][]*node {
	index := map[string][]*node{}
	for _, n := range d.entries {
		for _, rule := range n.allRules() {
			index[rule.Label] = append(index[rule.Label], n)
			if rule.IsBreaker() {
				index[""] = append(index[""], n)
			}
		}
	}
	return index
}

// isReachedWith reports whether a descriptor that matches n can contain all these entries.
func (n *node) isReachedWith(entries []Entry) bool {
	for _, e := range entries {
		takesEntry := func(level *node) bool { return level.takes(e) }
		if !e.describesCall() && !slices.ContainsFunc(n.path(), takesEntry) {
			return false
		}
	}
	return true
}

// takes reports whether an entry of a match leads from n's parent to n. For a
// network it is enough that the keys agree, since its addresses may part ways.
func (n *node) takes(e Entry) bool {
	if e.Key != n.key {
		return false
	}
	network, isNetwork := canonical.Network(e.Value)
	return isNetwork && !network.IsSingleIP() || n.parent.child(e, new(pattern.Scratch)) == n
}
