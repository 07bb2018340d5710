package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// RuleSet is the resources that are in force together. It holds no counts, and
// is safe for concurrent use once it is linked.
type RuleSet struct {
	rules      map[RuleID]*Rule // those that a ticket can name
	globalKeys bool
	invalid    []error // one for each rule that makes no sense

	// Link lets these go.
	resources map[Key]*Resource
	relating  []*Rule
	controls  map[string]sharedControl // by their descriptions
}

// sharedControl serves all the rules that have the same settings. Among a great
// many rules most do, and a call then finds their control in the cache.
type sharedControl struct {
	control Control
	traits  *traits
}

// NewRuleSet returns an empty set, in which each resource keeps its own counts
// for an [Entry.Key].
func NewRuleSet() *RuleSet {
	return &RuleSet{rules: map[RuleID]*Rule{}, resources: map[Key]*Resource{}, controls: map[string]sharedControl{}}
}

// NewRuleSetWithGlobalKeys returns an empty set in which an [Entry.Key] alone
// says whose count it is. Like rules on different resources then share a key's
// count, so the count survives when a reload moves the key to another resource.
// The caller must keep the keys of unrelated resources apart.
func NewRuleSetWithGlobalKeys() *RuleSet {
	set := NewRuleSet()
	set.globalKeys = true
	return set
}

// Resource is something that calls enter, with its rules.
type Resource struct {
	key      Key
	flow     []*Rule  // in the order of deciding; of the windows that share a count, only the first
	breakers []*Rule  // decided after the flow rules of every entry
	readers  []*Rule  // rules of other resources that relate to this one; one for each count
	origins  []string // the callers that the rules name
	rules    []*Rule  // all, as given
	hasQueue bool     // some rule may make a call wait for its turn

	// Most resources have one rule. Backing the slices here saves a cache miss
	// in a call on one of a great many resources.
	firstRule [1]*Rule
}

// Rules returns the rules of the resource.
func (r *Resource) Rules() []*Rule { return r.rules }

// Key returns the subject of the entries that name none.
func (r *Resource) Key() Key { return r.key }

// Add makes a resource. Its name must be unique in the domain, and the same
// after a reload.
//
// The set takes the rules over, fills in their defaults and IDs, and may give rules
// with equal controls the same one. Of a rule that a resource already has, it takes a
// copy. A rule that fails [Rule.Validate] refuses every call, and [RuleSet.Link] says why.
func (s *RuleSet) Add(domain, name string, rules []*Rule) *Resource {
	domainKey := keyOfParts("domain", domain)
	resource := &Resource{key: resourceKey(domainKey, name)}
	resource.rules = resource.firstRule[:0]
	s.resources[resource.key] = resource

	for _, given := range rules {
		r := s.adopt(name, given)
		r.domain = domainKey
		r.resource = resource.key
		r.globalKeys = s.globalKeys
		resource.rules = append(resource.rules, r)
	}
	assignIdentities(resource)
	for _, r := range resource.rules {
		if r.NeedsOutcome() {
			s.rules[r.id] = r
		}
		if r.Relate != "" {
			s.relating = append(s.relating, r)
		}
	}
	resource.arrange()
	return resource
}

// adopt returns the rule that the set keeps for a given one, ready to decide.
func (s *RuleSet) adopt(resourceName string, r *Rule) *Rule {
	if r == nil || r.resource != (Key{}) {
		r = r.clone()
	}
	if err := r.Validate(); err != nil {
		s.invalid = append(s.invalid, fmt.Errorf("resource %q: %w", resourceName, err))
		r.Control = &invalidControl{cause: err}
	}
	r.Control.setDefaults()
	s.shareControl(r)
	return r
}

// shareControl gives r the control of an earlier rule, if that is equal to its own.
func (s *RuleSet) shareControl(r *Rule) {
	description := r.Control.String()
	shared := s.controls[description]
	if !reflect.DeepEqual(shared.control, r.Control) {
		shared = sharedControl{r.Control, new(r.Control.traits())}
		s.controls[description] = shared
	}
	r.Control = shared.control
	r.known = shared.traits
}

// clone returns a copy that belongs to no set. A nil rule gives an empty one.
func (r *Rule) clone() *Rule {
	if r == nil {
		return &Rule{}
	}
	return &Rule{
		Control: cloneControl(r.Control),
		Label:   r.Label, Name: r.Name, Shadow: r.Shadow, Share: r.Share, Portable: r.Portable,
		Origin: r.Origin, Entrance: r.Entrance, Relate: r.Relate, Reserve: r.Reserve,
	}
}

// arrange sorts the rules into the order of deciding: windows, the other flow rules, breakers.
func (r *Resource) arrange() {
	r.flow = groupWindows(r.rules)
	for _, rule := range r.rules {
		if rule.IsBreaker() {
			r.breakers = append(r.breakers, rule)
			continue
		}
		if rule.traits().costPerHit > 0 {
			r.hasQueue = true
		}
		if !isWindow(rule) {
			r.flow = append(r.flow, rule)
		}
		if rule.Origin != "" && rule.Origin != OtherOrigins {
			r.origins = append(r.origins, rule.Origin)
		}
	}
	if slices.Equal(r.flow, r.rules) {
		r.flow = r.rules // which may be backed by firstRule
	}
}

// Link resolves the rules that relate to a resource, and reports the rules that
// make no sense. Call it once, after every Add.
func (s *RuleSet) Link() error {
	if len(s.invalid) > 0 {
		return errors.Join(s.invalid...)
	}
	for _, r := range s.relating {
		r.related = s.resources[resourceKey(r.domain, r.Relate)]
		if r.related == nil {
			return fmt.Errorf("rule %q relates to %q, which is no resource of its domain", r.Label, r.Relate)
		}
		r.related.addReader(r)
	}
	s.resources = map[Key]*Resource{}
	s.relating = nil
	s.controls = map[string]sharedControl{}
	return nil
}

// addReader keeps one rule for each count that other resources read. It is the
// one with the lowest ID, so that every replica makes the same choice.
func (r *Resource) addReader(reader *Rule) {
	i := slices.IndexFunc(r.readers, func(other *Rule) bool { return other.salt == reader.salt })
	switch {
	case i < 0:
		r.readers = append(r.readers, reader)
	case reader.id < r.readers[i].id:
		r.readers[i] = reader
	}
}
