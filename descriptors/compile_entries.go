package descriptors

import (
	"reflect"
	"slices"
	"strings"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/canonical"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/pattern"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/engine"
)

// maxNameBytes bounds the keys and values that lead to an entry, which the name of each entry below it repeats.
const maxNameBytes = 8192

// selector is the values of one key that an entry matches.
type selector struct {
	Entry                    // with no value and no pattern, it matches any value
	pattern *pattern.Pattern // a glob has its text in Value too
	name    string           // such as "user", "path=/api*" or "ip in 10.0.0.0/8"
}

// patternID is the same for two entries that have the same parent and the same pattern.
type patternID struct {
	parent *node
	name   string
}

// addEntries puts entries under parent.
//
// Where every level down to an entry is an exact value or is shared, all that
// matches it has one count, whose key is computed here and not for each call.
// keyText is the text of that key down to parent, or nil if parent has no such key.
func (d *domainCompiler) addEntries(parent *node, keyText []byte, entries []model.Field[model.Entry]) {
	for i := range entries {
		d.throttle.Step()
		entry := &entries[i].Value
		selector, ok := d.selectorOf(entry)
		n := d.newNode(parent, selector, &entries[i])
		if ok {
			d.attach(parent, n, selector)
		}
		if len(n.Name) > maxNameBytes {
			d.problems.Add(n.At, "the keys and values that lead here are longer than %d bytes; shorten them, or use a pattern", maxNameBytes)
			continue
		}
		d.addEntryRules(n, entry)
		d.addCountBy(n, entry.CountBy)
		if reflect.ValueOf(n.extras).Elem().IsZero() {
			n.extras = d.domain.root.extras
		}

		var ownKeyText []byte
		switch {
		case keyText == nil:
		case n.sharedAs != "":
			ownKeyText = appendSharedLevel(slices.Clip(keyText), n.sharedAs)
		case selector.pattern == nil && selector.Value != "":
			ownKeyText = appendValueLevel(slices.Clip(keyText), selector.Key, selector.Value)
		}
		if ownKeyText != nil && len(n.Rules) > 0 && n.countBy == nil {
			n.Key = engine.KeyOf(ownKeyText)
		}
		d.domain.entries = append(d.domain.entries, n)
		d.domain.keys[n.key] = true
		d.addEntries(n, ownKeyText, entry.Descriptors.Value)
	}
}

// selectorOf returns what an entry matches. If it is not ok, only its name is of use.
func (d *domainCompiler) selectorOf(entry *model.Entry) (s selector, ok bool) {
	s.Entry = Entry{entry.Key.Value, entry.Value.Value}
	s.name = formatKey(s.Key)
	switch {
	case entry.Regex.Present():
		s.name += "~" + formatValue(entry.Regex.Value)
		regex, err := pattern.Regex(entry.Regex.Value)
		if err != nil && entry.Regex.Valid() {
			d.problems.Add(entry.Regex.At, "regex is not valid: %s; write RE2 syntax, in single quotes", problem.Quote(err.Error()))
		}
		s.pattern = regex
	case entry.CIDR.Present():
		network, isNetwork := canonical.Network(strings.TrimSpace(entry.CIDR.Value))
		s.name += " in " + network.String()
		if isNetwork {
			s.pattern = pattern.Network(network)
		} else if entry.CIDR.Valid() {
			d.problems.Add(entry.CIDR.At, "cidr is %s; write a network such as 10.0.0.0/8 or 2001:db8::/32", problem.Quote(entry.CIDR.Value))
		}
	case entry.HasPattern():
		s.name += "=" + formatValue(s.Value)
		s.pattern = pattern.Glob(s.Value)
	case s.Value != "":
		s.name += "=" + formatValue(s.Value)
	}
	// Where the name spells the key and the value as they are, one piece of memory
	// serves for all three, and a call that reads them all has one cache miss.
	if key, value, _ := strings.Cut(s.name, "="); s.Entry == (Entry{key, value}) {
		s.Entry = Entry{key, value}
	}
	badPattern := entry.HasPattern() && s.pattern == nil
	return s, s.Key != "" && !badPattern
}

func (d *domainCompiler) newNode(parent *node, s selector, written *model.Field[model.Entry]) *node {
	entry := &written.Value
	n := &node{
		Resource:       Resource{Name: s.name, At: written.At},
		parent:         parent,
		key:            s.Key,
		value:          s.Value,
		shadow:         entry.ShadowMode.Value,
		extras:         &extras{named: d.refer(entry.Resource), mask: maskOf(entry.Mask), metadata: entry.Metadata.Value},
		isCIDR:         entry.CIDR.Present(),
		quota:          entry.QuotaMode.Value,
		detailedMetric: entry.DetailedMetric.Value,
		valueToMetric:  entry.ValueToMetric.Value,
	}
	if parent.Name != "" {
		n.Name = parent.Name + "," + s.name
	}
	if entry.ShareThreshold.Value {
		n.sharedAs = s.name
	}
	return n
}

// attach makes n a child of parent, and reports it if another has the same selector.
func (d *domainCompiler) attach(parent, n *node, s selector) {
	var twin *node
	switch {
	case s.pattern != nil:
		id := patternID{parent, s.name}
		twin = d.patterns[id]
		d.patterns[id] = n
		parent.branchFor(s.Key).patterns.Add(s.pattern, n)
		if s.Value != "" { // a value that spells a glob, stars and all, is its exact match
			parent.setExact(s.Entry, n)
		}
	case s.Value != "":
		twin = parent.exact[s.Entry]
		parent.setExact(s.Entry, n)
	default:
		branch := parent.branchFor(s.Key)
		twin = branch.anyValue
		branch.anyValue = n
	}
	if twin != nil {
		d.problems.Add(n.At, "entry %s is already at %s; merge the two", problem.Quote(n.Name), twin.At)
	}
}

func (d *domainCompiler) addEntryRules(n *node, entry *model.Entry) {
	n.addRateLimit(&entry.RateLimit)
	n.Rules = append(n.Rules, d.rules(entry.Flow, entry.Degrade)...)
	n.hasFlow = len(entry.Flow.Value) > 0
	if entry.ShadowMode.Value {
		for _, rule := range n.Rules {
			rule.Shadow = true
		}
	}
}

func (n *node) addRateLimit(written *model.Field[model.RateLimit]) {
	limit := &written.Value
	n.rateLimitName = limit.Name.Value
	n.unlimited = limit.Unlimited.Value
	for _, replaced := range limit.Replaces.Value {
		n.replaces = append(n.replaces, replaced.Value.Name.Value)
	}
	unit := limit.Unit.Value.Unit()
	if n.unlimited || unit == NoUnit {
		return
	}
	n.omitsRequests = !limit.Requests.Present()
	n.rateLimit = newRateLimit(limit.Requests.Value, unit.Times(1))
	n.rateLimit.Name = limit.Name.Value
	n.rateLimit.Share = limit.Share.Value
	n.Rules = append(n.Rules, Rule{Rule: n.rateLimit, At: written.At, isRateLimit: true})
}
