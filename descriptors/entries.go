package descriptors

import (
	"slices"
	"strings"

	"github.com/ext-limiter/ext-limiter/engine"
)

// maxPath bounds the keys and values that lead to an entry, which each of its children repeats.
const maxPath = 8192

// addEntries puts texts under parent. The subject is the text of parent's key,
// or nil if its count is not one but one for each descriptor.
func (d *draft) addEntries(parent *node, subject []byte, texts []given[entryText]) {
	for i := range texts {
		d.step()
		text := &texts[i].Value
		n := &node{
			Resource: Resource{At: d.position(texts[i].At)},
			named:    d.mention(text.Resource),
			metadata: text.Metadata.Value,
			quota:    text.QuotaMode.Value,
			detailed: text.DetailedMetric.Value,
			labelled: text.ValueToMetric.Value,
		}
		own := d.place(parent, n, subject, text)
		if len(n.Name) > maxPath {
			d.faultAt(n.At, "the keys and values that lead here are longer than %d bytes; shorten them, or use a pattern", maxPath)
			continue
		}
		d.addRules(n, text)
		if own != nil && len(n.Rules) > 0 {
			n.Key = engine.KeyOf(own)
		}
		d.entries = append(d.entries, n)
		d.addEntries(n, own, text.Descriptors.Value)
	}
}

// place names n and puts it under parent. It returns n's subject, as addEntries takes it.
func (d *draft) place(parent, n *node, subject []byte, text *entryText) []byte {
	key, value := text.Key.Value, text.Value.Value
	switch {
	case text.Key.present() && key == "":
		d.fault(text.Key.At, "key is empty; name the descriptor key that the entry is for")
	case describesCall(key):
		d.fault(text.Key.At, "%s describes the whole call and is never matched; use origin, entrance or reserve in a flow rule", key)
	case key == PathKey:
		d.fault(text.Key.At, "%s is matched as path; write key: path", key)
	}

	p, step, ok := d.selector(text)
	if n.Name = step; parent.Name != "" {
		n.Name = parent.Name + "," + step
	}
	if key != "" && ok {
		if first := parent.adopt(n, Entry{key, value}, p); first != nil {
			d.faultAt(n.At, "entry %s is already at %s; merge the two", quote(n.Name), first.At)
		}
	}

	if text.ShareThreshold.Value {
		if n.shared = step; p == nil && ok {
			d.fault(text.ShareThreshold.At, "share_threshold needs a pattern; add a value with *, a regex or a cidr")
		}
	}
	if subject == nil || n.shared == "" && (p != nil || value == "") {
		return nil
	}
	return appendLevel(slices.Clip(subject), Entry{key, value}, n.shared)
}

// selector returns an entry's pattern, if it has one, and how a path spells the entry.
func (d *draft) selector(text *entryText) (p *pattern, step string, ok bool) {
	key, value := spellKey(text.Key.Value), text.Value.Value
	switch {
	case text.Regex.present():
		p, err := newRegex(text.Regex.Value)
		if err != nil {
			d.fault(text.Regex.At, "regex is not valid: %s; write RE2 syntax, in single quotes", quote(err.Error()))
		}
		return p, key + "~" + spellValue(text.Regex.Value), err == nil
	case text.CIDR.present():
		network, ok := parseNetwork(text.CIDR.Value)
		if !ok {
			d.fault(text.CIDR.At, "cidr is %s; write a network such as 10.0.0.0/8 or 2001:db8::/32", quote(text.CIDR.Value))
		}
		return &pattern{network: network}, key + " in " + network.String(), ok
	case strings.Contains(value, "*"):
		return newGlob(value), key + "=" + spellValue(value), true
	case value != "":
		return nil, key + "=" + spellValue(value), true
	}
	return nil, key, true
}

func (d *draft) addRules(n *node, text *entryText) {
	if text.RateLimit.present() {
		d.addRateLimit(n, text.RateLimit)
	}
	n.Rules = append(n.Rules, d.rules(text.Flow, text.Degrade)...)
	for _, rule := range n.Rules {
		rule.Shadow = rule.Shadow || text.ShadowMode.Value
	}
	n.flows = len(text.Flow.Value) > 0

	// Other entries enter a named resource too, so no one of them can change its terms.
	if n.named != nil && text.ShadowMode.Value {
		d.fault(text.ShadowMode.At, "shadow_mode does not reach resource %s; set shadow on that resource's rules", quote(n.named.Name))
	}
	if n.named != nil && n.quota {
		d.fault(text.QuotaMode.At, "quota_mode does not reach resource %s; write the quota's rules on this entry", quote(n.named.Name))
	}
}

func (d *draft) addRateLimit(n *node, limit given[rateLimitText]) {
	text := &limit.Value
	n.limitName, n.unlimited = text.Name.Value, text.Unlimited.Value
	for _, replaced := range text.Replaces.Value {
		name := replaced.Value.Name
		if d.name(name) != "" && name.Value == n.limitName {
			d.fault(name.At, "%s replaces itself; name another rate_limit", quote(name.Value))
		}
		n.replaces = append(n.replaces, name.Value)
	}

	switch unit := text.Unit.Value.unit(); {
	case n.unlimited && unit != NoUnit:
		d.fault(text.Unit.At, "unit cannot go with unlimited: true; remove one of them")
	case n.unlimited:
	case unit != NoUnit:
		n.limit = rateLimit(text.Requests.Value, unit.times(1))
		n.limit.Name, n.limit.Share = n.limitName, text.Share.Value
		n.Rules = append(n.Rules, Rule{n.limit, d.position(limit.At)})
	case text.Unit.present():
		mend := "write " + either(unitNames()) + ", or a flow rule for any other span"
		if meant, found := nearest(string(text.Unit.Value), slices.Values(unitNames())); found {
			mend = "did you mean " + meant + "?"
		}
		d.fault(text.Unit.At, "unknown unit %s; %s", quote(string(text.Unit.Value)), mend)
	case text.Unlimited.present():
		d.fault(limit.At, "rate_limit has no unit; add one, or set unlimited: true")
	}
}
