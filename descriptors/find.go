package descriptors

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/suggest"
)

// This file looks up what a person has named. Its errors suggest the nearest name.

// FindDomain returns the domain of that name.
func (s *Set) FindDomain(name string) (*Domain, error) {
	if domain := s.byName[name]; domain != nil {
		return domain, nil
	}
	return nil, Unknown("domain", name, maps.Keys(s.byName))
}

// FindResource returns a named resource or, for "system", the domain's system rules.
// A named resource that is itself called system comes first.
func (d *Domain) FindResource(name string) (*Resource, error) {
	if resource := d.named[name]; resource != nil {
		return resource, nil
	}
	hasSystem := len(d.system.Rules) > 0
	if name == systemName && hasSystem {
		return &d.system, nil
	}
	names := slices.Collect(maps.Keys(d.named))
	if hasSystem {
		names = append(names, systemName)
	}
	return nil, Unknown("resource", name, slices.Values(names))
}

// FindRules returns the rules that have that name or label, in file order. There is at least one.
func (d *Domain) FindRules(name string) ([]Rule, error) {
	var rules []Rule
	for _, resource := range d.resourcesByRule()[name] {
		for _, rule := range resource.Rules {
			if rule.IsCalled(name) {
				rules = append(rules, rule)
			}
		}
	}
	if len(rules) == 0 {
		return nil, Unknown("rule", name, maps.Keys(d.resourcesByRule()))
	}
	return rules, nil
}

// IsCalled reports whether name is the rule's name or its label.
func (r Rule) IsCalled(name string) bool { return name != "" && (name == r.Label || name == r.Name) }

// indexByRule maps the label of each rule, and so each name too, to the resources that have such a rule.
func (d *Domain) indexByRule() map[string][]*Resource {
	index := map[string][]*Resource{}
	for _, resource := range d.Resources {
		for _, rule := range resource.Rules {
			index[rule.Label] = append(index[rule.Label], resource)
		}
	}
	return index
}

// Unknown returns the error for a name that is none of the known ones. It is a [*MisspeltError] if one is close.
func Unknown(what, name string, known iter.Seq[string]) error {
	if meant, found := suggest.Closest(name, known); found {
		return &MisspeltError{meant, fmt.Errorf("unknown %s %s; did you mean %s?", what, problem.Quote(name), problem.Quote(meant))}
	}
	var choices []string
	for _, choice := range slices.Sorted(known) {
		if len(choices) == maxCandidates {
			choices = append(choices, "another")
			break
		}
		choices = append(choices, problem.Quote(choice))
	}
	if len(choices) == 0 {
		return fmt.Errorf("unknown %s %s; there is no %[1]s yet", what, problem.Quote(name))
	}
	return fmt.Errorf("unknown %s %s; use %s", what, problem.Quote(name), problem.OneOf(choices))
}
