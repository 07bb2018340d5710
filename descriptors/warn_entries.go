package descriptors

import (
	"slices"
	"strings"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/canonical"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
)

// This file warns of entries that nothing matches, and of their keys that have no effect.

func (w *warner) entries() {
	rateLimitNames := map[string]bool{}
	for n := range throttle.Each(w.throttle, w.domain.entries) {
		rateLimitNames[n.rateLimitName] = true
	}
	sources := w.domain.sourceKinds()
	w.hiddenEntries(&w.domain.root)
	for n := range throttle.Each(w.throttle, w.domain.entries) {
		w.hiddenEntries(n)
		w.paddedName(n.At, "key", n.key)
		w.mistakenValue(n)
		w.unlikeItsSource(n, sources[n.key])
		w.keysWithNoEffect(n)
		for _, name := range n.replaces {
			if !rateLimitNames[name] {
				w.found.Add(n.At, "replaces has %s, which is the name of no rate_limit in this domain; correct the name, or remove it", problem.Quote(name))
			}
		}
	}
}

func (w *warner) hiddenEntries(parent *node) {
	const maxPatterns = 5000 // for one key; at worst each is tried against all the others
	for _, b := range parent.branches {
		if b.patterns.Len() > maxPatterns {
			continue
		}
		for hidden, by := range b.patterns.Hidden() {
			w.found.Add(hidden.At, "%s never matches, because %s at %s comes first and takes all its values; put the narrower one first",
				hidden.Name, by.Name, by.At)
		}
		if by := b.patterns.CatchAll(); by != nil && b.anyValue != nil {
			w.found.Add(b.anyValue.At, "%s never matches, because %s at %s takes every value; merge the two", b.anyValue.Name, by.Name, by.At)
		}
	}
}

// mistakenValue finds a value that was meant as a regex or a cidr.
func (w *warner) mistakenValue(n *node) {
	network, isNetwork := canonical.Network(n.value)
	switch {
	case strings.HasPrefix(n.value, "^") || strings.Contains(n.value, "/.*") || n.value == ".*":
		w.found.Add(n.At, "value %s looks like a regular expression, but only its * is special; write regex in place of value", problem.Quote(n.value))
	case n.key == "remote_address" && isNetwork && !network.IsSingleIP():
		w.found.Add(n.At, "value %s matches only that text, and no address; write cidr in place of value", problem.Quote(n.value))
	}
}

// sourceKinds maps each key to the kinds of source that the authz block fills it from.
func (d *Domain) sourceKinds() map[string][]model.SourceKind {
	kinds := map[string][]model.SourceKind{}
	for _, src := range slices.Concat(d.authz...) {
		if !slices.Contains(kinds[src.key], src.kind) {
			kinds[src.key] = append(kinds[src.key], src.kind)
		}
	}
	return kinds
}

// unlikeItsSource finds an entry that expects what its key never holds.
func (w *warner) unlikeItsSource(n *node, sources []model.SourceKind) {
	isFrom := func(kind model.SourceKind) bool { return len(sources) == 1 && sources[0] == kind }
	isPathOrMethod := isFrom(model.FromPath) || isFrom(model.FromMethod) || len(sources) == 0 && (n.key == "path" || n.key == "method")
	if isPathOrMethod && (n.isCIDR || n.mask != nil) {
		w.found.Add(n.At, "%s never holds an address, so cidr and mask do nothing here; move them to an entry for remote_address", formatKey(n.key))
	}

	sent := n.value
	switch {
	case n.value == "" || strings.Contains(n.value, "*"):
	case isFrom(model.FromPath):
		sent = string(canonical.AppendPath(nil, n.value))
	case isFrom(model.FromMethod):
		sent = strings.ToUpper(n.value)
	case isFrom(model.FromHost):
		sent = canonical.Host(n.value)
	}
	if sent != n.value {
		w.found.Add(n.At, "the authz block never gives the value %s; write %s", problem.Quote(n.value), problem.Quote(sent))
	}
}

func (w *warner) keysWithNoEffect(n *node) {
	if n.omitsRequests {
		w.found.Add(n.At, "rate_limit has no requests_per_unit, so it refuses everything; add the number, or write 0 if that is meant")
	}
	if len(n.Rules) > 0 {
		return
	}
	if n.countBy != nil {
		w.found.Add(n.At, "count_by applies only to the entry's own rules, and it has none; move it to the entry with the rules")
	}
	isEnforced := func(c child) bool { return len(c.node.Rules) > 0 && !c.node.Rules[0].Shadow }
	if n.shadow && slices.ContainsFunc(n.children(), isEnforced) {
		w.found.Add(n.At, "shadow_mode does not reach the entries below, whose rules are enforced; move it to the entries with the rules")
	}
}

// authzDescriptors finds the descriptors of the authz block whose keys lead to no entry.
func (w *warner) authzDescriptors() {
	for _, sources := range w.domain.authz {
		var keys []string
		for _, src := range sources {
			if src.key == model.PathKey {
				keys = append(keys, "path")
			} else if !model.DescribesCall(src.key) {
				keys = append(keys, src.key)
			}
		}
		// An override needs no entry, and a domain with none has its descriptors for that or for later.
		mayBeMeant := len(keys) == 0 || len(w.overridden) > 0 || len(w.domain.entries) == 0
		if !mayBeMeant && !slices.ContainsFunc(w.domain.entries, func(n *node) bool { return n.hasKeys(keys) }) {
			w.found.Add(sources[0].at, "no entry has the keys %s in that order, so this descriptor limits nothing; add the entry, or correct the keys",
				strings.Join(keys, ", "))
		}
	}
}

// hasKeys reports whether these are the keys of the entries from the top level down to n.
func (n *node) hasKeys(keys []string) bool {
	return slices.EqualFunc(n.path(), keys, func(level *node, key string) bool { return level.key == key })
}
