package descriptors

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
	"github.com/ext-limiter/ext-limiter/engine"
)

// The labels of the rules that no domain lists.
const (
	SuppliedLimitLabel = "override"  // every [SuppliedLimit], under Envoy's name for it
	BlockedLabel       = "(blocked)" // the rule that refuses what an override blocks
)

// IsBuiltInLabel reports whether every domain can report under a label, whatever its rules.
func IsBuiltInLabel(label string) bool { return label == SuppliedLimitLabel || label == BlockedLabel }

// assignLabels gives each rule of a domain its label. A label holds no threshold,
// so a rule keeps its metrics when its numbers change.
//
// A named rule's label is its name, which rules of other resources may share. It never
// says where the rule is, since an entry's value may be a secret such as an API key.
// Any other rule gets a label that no other has.
func assignLabels(resources []*Resource, pace *throttle.Throttle) {
	taken := make(takenLabels, len(resources))
	taken.take(SuppliedLimitLabel)
	taken.take(BlockedLabel)
	inResource := takenLabels{} // one call meets all of these rules, and would count twice under one label
	for resource := range throttle.Each(pace, resources) {
		clear(inResource)
		for _, rule := range enforcedFirst(resource.Rules) {
			if rule.Name != "" {
				rule.Label = inResource.take(rule.Name)
				taken[rule.Label] = 1
			}
		}
	}
	for resource := range throttle.Each(pace, resources) {
		for _, rule := range enforcedFirst(resource.Rules) {
			if rule.Name == "" {
				rule.Label = taken.take(resource.Name + rule.labelSuffix())
			}
		}
	}
}

// takenLabels maps each label in use to the last number that it was given, from 1.
type takenLabels map[string]int

// take returns wanted or, if that is in use, "wanted #2", "wanted #3" and so on.
func (t takenLabels) take(wanted string) string {
	label := wanted
	for t[label] > 0 {
		t[wanted]++
		label = wanted + " #" + strconv.Itoa(t[wanted])
	}
	t[label] = 1
	return label
}

// enforcedFirst lets a rule keep its label when a shadow of it is tried beside it.
func enforcedFirst(rules []Rule) []Rule {
	if len(rules) == 1 {
		return rules
	}
	var enforced, shadows []Rule
	for _, r := range rules {
		if r.Shadow {
			shadows = append(shadows, r)
		} else {
			enforced = append(enforced, r)
		}
	}
	return append(enforced, shadows...)
}

// labelSuffix is what an unnamed rule adds to the name of its resource, such as ":window/1m origin=web".
func (r Rule) labelSuffix() string {
	if r.isRateLimit {
		return ""
	}
	suffix := ":" + r.Kind()
	if per := r.per(); per != "" {
		suffix += "/" + per
	}
	words := []string{suffix}
	for _, e := range r.scope() {
		words = append(words, e.Key+"="+e.Value)
	}
	return strings.Join(words, " ")
}

// per spells the period of a flow rule as its author did: "minute" or "1m". It is "" if there is none.
func (r Rule) per() string {
	period, isRate := r.Period()
	switch {
	case !isRate:
		return ""
	case r.unit != NoUnit:
		return r.unit.String()
	}
	return period.String()
}

// scope returns those of origin, entrance and relate that the rule has.
func (r Rule) scope() []Entry {
	all := []Entry{{"origin", r.Origin}, {"entrance", r.Entrance}, {"relate", r.Relate}}
	return slices.DeleteFunc(all, func(e Entry) bool { return e.Value == "" })
}

// String says what the rule does, such as "100 per minute, shadow".
func (r Rule) String() string {
	parts := []string{r.Control.String()}
	if r.unit != NoUnit { // "per 1m" would read as a sliding window
		period, _ := r.Period()
		parts[0] = strings.Replace(parts[0], " per "+period.String(), " per "+r.per(), 1)
	}
	if r.Reserve > 0 {
		parts = append(parts, fmt.Sprintf("%.6g%% reserved", 100*r.Reserve))
	}
	if r.Share != engine.Exact {
		parts = append(parts, "share "+model.ShareNames()[r.Share])
	}
	if r.Shadow {
		parts = append(parts, "shadow")
	}
	for _, e := range r.scope() {
		parts = append(parts, e.Key+" "+e.Value)
	}
	return strings.Join(parts, ", ")
}
