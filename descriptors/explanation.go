package descriptors

import (
	"fmt"
	"strings"
)

// Explanation says what a request reaches, and why. It prints as text, and encodes as JSON.
type Explanation struct {
	Domain      string                `json:"domain"`
	KnownDomain bool                  `json:"known_domain"`
	Notes       notes                 `json:"notes,omitempty"`
	Descriptors []ExplainedDescriptor `json:"descriptors"`
	System      *ExplainedResource    `json:"system,omitempty"`
	BlockedBy   []ExplainedOverride   `json:"blocked_by,omitempty"`
}

// ExplainedDescriptor is what one descriptor reaches.
type ExplainedDescriptor struct {
	Descriptor string             `json:"descriptor"`
	Entry      *ExplainedResource `json:"entry"` // nil if it matches none
	Resource   *ExplainedResource `json:"resource,omitempty"`
	Notes      notes              `json:"notes,omitempty"`
}

// ExplainedResource is an entry, a named resource or system.
type ExplainedResource struct {
	Name    string          `json:"name"`
	At      string          `json:"at"`
	Counted string          `json:"counted,omitempty"` // for an entry with rules: who shares a count
	Rules   []ExplainedRule `json:"rules"`
}

// ExplainedRule is one rule, as it stands for the request.
type ExplainedRule struct {
	Label       string             `json:"rule"`
	Kind        string             `json:"kind"`
	Description string             `json:"description"`
	At          string             `json:"at"`
	Shadow      bool               `json:"shadow"`
	Applies     bool               `json:"applies"`
	Skipped     string             `json:"skipped,omitempty"` // why it does not apply
	Override    *ExplainedOverride `json:"override,omitempty"`
}

// ExplainedOverride is an override that has a part in the request.
type ExplainedOverride struct {
	Target string `json:"for"`
	Effect string `json:"effect"`
	At     string `json:"at"` // a position, or "admin API"
}

// notes are lines of plain text.
type notes []string

func (lines *notes) say(format string, args ...any) {
	*lines = append(*lines, fmt.Sprintf(format, args...))
}

// Expect returns nil if the rule with that label can refuse the request, and otherwise
// says why it cannot. For a blocked request only [BlockedLabel] can.
func (e *Explanation) Expect(label string) error {
	if len(e.BlockedBy) > 0 {
		if label == BlockedLabel {
			return nil
		}
		block := e.BlockedBy[0]
		return fmt.Errorf("the request does not meet the rule %q: an override for %s blocks it first (%s)", label, block.Target, block.At)
	}
	unmet := fmt.Errorf("the request does not meet the rule %q", label)
	for _, rule := range e.rules() {
		if rule.Label != label || !rule.Applies {
			continue
		}
		if !rule.Shadow {
			return nil
		}
		unmet = fmt.Errorf("the request meets the rule %q only as a shadow rule, which refuses nothing (%s)", label, rule.At)
	}
	return unmet
}

// rules returns those of all that the request reaches.
func (e *Explanation) rules() []ExplainedRule {
	resources := []*ExplainedResource{e.System}
	for _, d := range e.Descriptors {
		resources = append(resources, d.Entry, d.Resource)
	}
	var rules []ExplainedRule
	for _, resource := range resources {
		if resource != nil {
			rules = append(rules, resource.Rules...)
		}
	}
	return rules
}

// String returns the explanation as lines of plain text.
func (e *Explanation) String() string {
	var lines notes
	lines = append(lines, e.Notes...)
	for _, d := range e.Descriptors {
		lines.descriptor(&d)
	}
	if e.System != nil {
		lines.say("every request enters system (%s)", e.System.At)
		lines.rules(e.System.Rules)
	}
	for _, o := range e.BlockedBy {
		lines.say("the request is refused by an override for %s: %s (%s)", o.Target, o.Effect, o.At)
	}
	return strings.Join(append(lines, ""), "\n")
}

func (lines *notes) descriptor(d *ExplainedDescriptor) {
	lines.say("%s", d.Descriptor)
	if entry := d.Entry; entry != nil {
		lines.say("  matches %s (%s)", entry.Name, entry.At)
		if entry.Counted != "" {
			lines.say("  %s", entry.Counted)
		}
		lines.rules(entry.Rules)
	}
	for _, note := range d.Notes {
		lines.say("  %s", note)
	}
	if resource := d.Resource; resource != nil {
		lines.say("  enters resource %s (%s)", resource.Name, resource.At)
		lines.rules(resource.Rules)
	}
}

func (lines *notes) rules(rules []ExplainedRule) {
	for _, r := range rules {
		description := r.Description
		if !r.Applies {
			description += ", " + r.Skipped
		}
		lines.say("    %s: %s (%s)", r.Label, description, r.At)
		if o := r.Override; o != nil {
			lines.say("      override for %s: %s (%s)", o.Target, o.Effect, o.At)
		}
	}
}
