package descriptors

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
)

// Warning is something that loads, but cannot do what it seems to say. Its
// Message says why and, after a semicolon, how to fix it.
type Warning = problem.Problem

// Warnings returns the warnings about the set's rules and its files' overrides, in file order.
func (s *Set) Warnings(now time.Time) []Warning { return s.warnings(now, nil) }

func (s *Set) warnings(now time.Time, throttle *throttle.Throttle) []Warning {
	var found problem.List
	for _, domain := range s.domains {
		w := warner{domain: domain, found: &found, throttle: throttle, overridden: map[string]bool{}}
		w.paddedName(domain.at, "domain", domain.Name)
		w.overrides(now, s.fileOverrides.byDomain[domain.Name])
		w.entries()
		w.authzDescriptors()
		w.unusedResources()
		w.rules()
	}
	return found.Sorted()
}

// warner finds the warnings about one domain. A false warning teaches people to
// ignore the true ones, so where the rules may be meant as they stand it says nothing.
type warner struct {
	domain   *Domain
	found    *problem.List
	throttle *throttle.Throttle

	overridden map[string]bool // the rules that overrides name
}

// paddedName finds spaces around a name that requests must spell exactly, as a template can leave them.
func (w *warner) paddedName(at Position, what, name string) {
	if strings.TrimSpace(name) != name {
		w.found.Add(at, "%s %s matches only requests that send its spaces too; remove them", what, problem.Quote(name))
	}
}

func (w *warner) overrides(now time.Time, index *overrideIndex) {
	if index == nil {
		return
	}
	if w.domain.isEmpty() && len(w.domain.authz) == 0 {
		first := slices.MinFunc(index.all, func(a, b *Override) int { return a.At.Compare(b.At) })
		w.found.Add(first.At, "domain %s has overrides but no rules; check its spelling, and that its rules are loaded too", problem.Quote(w.domain.Name))
		return
	}
	for o := range throttle.Each(w.throttle, index.all) {
		w.overridden[o.Rule] = true
		if !o.InForce(now) {
			w.found.Add(o.At, "the override ended at %s; remove it, or move its until", o.Until.UTC().Format(time.RFC3339))
		} else if err := cmp.Or(o.CheckWildcards(), w.domain.checkMatch(o)); err != nil {
			w.found.Add(o.At, "%v", err)
		}
	}
}

// unusedResources finds the named resources whose rules or count matter, but that no request can enter.
func (w *warner) unusedResources() {
	entered := map[*Resource]bool{}
	for n := range throttle.Each(w.throttle, w.domain.entries) {
		entered[n.named] = true
	}
	related := map[string]bool{}
	for resource := range throttle.Each(w.throttle, w.domain.Resources) {
		for _, rule := range resource.Rules {
			related[rule.Relate] = true
		}
	}
	for name, resource := range w.domain.named {
		if !entered[resource] && (len(resource.Rules) > 0 || related[name]) {
			w.found.Add(resource.At, "no entry leads to resource %s, so it sees no requests; add resource: %s to an entry", problem.Quote(name), formatValue(name))
		}
	}
}
