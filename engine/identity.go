package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file derives the IDs of rules and the salts of their rows. Keys in Redis
// and in state files depend on every byte of the text that is hashed here, so
// rewording any of it would reset users' counts.

// assignIdentities gives each rule of a resource its ID and its salt.
func assignIdentities(resource *Resource) {
	for i, identity := range identities(resource.rules) {
		r := resource.rules[i]
		r.salt = KeyOf([]byte(identity))
		r.id = RuleID(r.salt.With(resource.key).Hi)
		if r.Relate != "" {
			// All like rules that relate to a resource read one count, whatever their scope.
			r.salt = keyOfParts("related", r.Control.identity(), strconv.Itoa(int(r.Share)))
		}
	}
}

// identity spells a rule's kind, buckets and scope.
func (r *Rule) identity() string {
	if r.countsByName && r.Name != "" { // a limiter's rules have no scope
		return r.Control.identity() + r.lockoutIdentity() + " of " + strconv.Quote(r.Name)
	}
	if r.Origin == "" && r.Entrance == "" && r.Relate == "" {
		return r.Control.identity() + r.lockoutIdentity()
	}
	return fmt.Sprintf("%s %q %q %q", r.Control.identity(), r.Origin, r.Entrance, r.Relate) + r.lockoutIdentity()
}

// lockoutIdentity is what CountIf and Lockout add. Such a window shares its count
// with no other, so it has its statuses and name from the start, and keeps its
// identity when a like one is added. A portable rule's name differs by resource.
func (r *Rule) lockoutIdentity() string {
	if !isWindow(r) || windowOf(r).isPlain() {
		return ""
	}
	var words []string
	for _, statuses := range windowOf(r).CountIf {
		words = append(words, fmt.Sprintf(" %d-%d", statuses.Min, statuses.Max))
	}
	slices.Sort(words)
	if windowOf(r).Lockout > 0 {
		words = append(words, " lockout")
	}
	if !r.Portable {
		words = append(words, " name "+strconv.Quote(r.Name))
	}
	return strings.Join(words, "")
}

// identities returns a distinct identity for each rule. Rules that would have
// the same one are told apart by as little as possible, so that few edits
// change it: first by being a shadow, then by name, and last by position.
func identities(rules []*Rule) []string {
	ids := make([]string, len(rules))
	for i, r := range rules {
		ids[i] = r.identity()
	}
	if len(rules) == 1 {
		return ids
	}
	breakTies(ids, func(i, _ int) string {
		if rules[i].Shadow {
			return "shadow"
		}
		return ""
	})
	breakTies(ids, func(i, _ int) string {
		if rules[i].Portable { // the first must keep the identity that it would have alone
			return ""
		}
		return rules[i].Name
	})
	breakTies(ids, func(_, earlier int) string {
		if earlier > 0 {
			return "#" + strconv.Itoa(earlier)
		}
		return ""
	})
	return ids
}

// breakTies adds a suffix to each id that is not unique. suffixOf is given the
// id's index, and the number of equal ids before it.
func breakTies(ids []string, suffixOf func(i, earlier int) string) {
	total := map[string]int{}
	for _, id := range ids {
		total[id]++
	}
	earlier := map[string]int{}
	for i, id := range ids {
		suffix := suffixOf(i, earlier[id])
		if total[id] > 1 && suffix != "" {
			ids[i] += " " + strconv.Quote(suffix)
		}
		earlier[id]++
	}
}

// counter is one row of buckets, and the window rules that read it. They agree
// in scope, buckets and Share, so the first speaks for all in those.
type counter struct {
	salt  Key
	rules []*Rule
}

// groupWindows gives the windows among rules their counters, and returns the
// first rule of each. Windows that differ only in their limit share a counter,
// so a rule that a reload adds starts from the count so far.
func groupWindows(rules []*Rule) (firsts []*Rule) {
	for i, r := range rules {
		if !isWindow(r) {
			continue
		}
		salt, first := r.salt, -1
		if !r.Shadow && r.Relate == "" && windowOf(r).isPlain() {
			salt = counterSalt(r, rules)
			first = slices.IndexFunc(firsts, func(other *Rule) bool { return other.counter.salt == salt })
		}
		if first >= 0 {
			shared := &firsts[first].counter
			shared.rules = append(shared.rules, r)
			r.counter.salt = salt
			continue
		}
		r.counter = counter{salt: salt, rules: rules[i : i+1 : i+1]}
		firsts = append(firsts, r)
	}
	return firsts
}

// counterSalt returns the salt of an enforced window's count. Like windows that
// differ in Share need a count each. The one with the strictest Share has the
// usual salt, so adding a looser one beside it takes no count away.
func counterSalt(r *Rule, rules []*Rule) Key {
	identity := r.identity()
	salt := KeyOf([]byte(identity))
	for _, other := range rules {
		if other.Share < r.Share && !other.Shadow && other.identity() == identity {
			return salt.With(Key{Lo: uint64(r.Share)})
		}
	}
	return salt
}

func resourceKey(domain Key, name string) Key {
	return KeyOf(append(domain.Append(nil), name...))
}

func keyOfParts(parts ...string) Key {
	var text []byte
	for _, part := range parts {
		text = strconv.AppendQuote(text, part)
	}
	return KeyOf(text)
}
