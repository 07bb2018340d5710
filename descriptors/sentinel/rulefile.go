package sentinel

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// longestKey is the most that YAML allows before a colon.
const longestKey = 1024

// ruleFile collects the imported rules and writes them out.
type ruleFile struct {
	domain string
	from   Version

	named, patterns []*resource // in order of first mention
	index           map[resourceName]*resource

	system      []rule
	systemNotes []string

	text bytes.Buffer
}

type resourceName struct {
	name    string
	pattern bool // the name is a regular expression
}

type resource struct {
	resourceName
	matcher       *regexp.Regexp // of a pattern
	flow, degrade []rule
}

func newRuleFile(domain string, from Version) *ruleFile {
	return &ruleFile{domain: domain, from: from, index: map[resourceName]*resource{}}
}

func (f *ruleFile) resource(name string, pattern bool) *resource {
	key := resourceName{name, pattern}
	if f.index[key] == nil {
		f.index[key] = &resource{resourceName: key}
		if pattern {
			f.patterns = append(f.patterns, f.index[key])
		} else {
			f.named = append(f.named, f.index[key])
		}
	}
	return f.index[key]
}

// resourceOf returns the resource that o is a rule of.
func (f *ruleFile) resourceOf(o *object) *resource {
	r := f.resource(o.text("resource"), o.flag("regex"))
	if strings.TrimSpace(r.name) == "" {
		o.fail(`there is no resource; add one, as in "resource": "api"`)
		return r
	}
	o.title = fmt.Sprintf(" (%q)", r.name)
	if r.pattern {
		_, err := regexp.Compile(r.name) // by itself, so that it cannot close the group below
		if err == nil {
			r.matcher, err = regexp.Compile("^(?:" + r.name + ")$")
		}
		if err != nil {
			o.fail("the resource is not a regular expression in RE2's syntax: %q", err)
		}
	}
	return r
}

func (f *ruleFile) render() []byte {
	f.line(0, "# Imported from the rules of Sentinel %s. The descriptor resource=NAME enters a resource.", f.from)
	f.line(0, "# Sentinel counts in each instance of an application; these limits are for all of them together.")
	f.line(0, "domain: %s", scalar(f.domain))
	if len(f.index) > 0 {
		f.renderDescriptors()
	}
	if len(f.named) > 0 {
		f.renderResources()
	}
	if len(f.system)+len(f.systemNotes) > 0 {
		f.line(0, "")
		f.comments(0, f.systemNotes)
	}
	if len(f.system) > 0 {
		f.line(0, "system:")
		f.renderRules(1, "flow", "system", f.system)
	}
	return f.text.Bytes()
}

// renderDescriptors puts patterns last, because the first entry that matches wins.
func (f *ruleFile) renderDescriptors() {
	f.line(0, "\ndescriptors:")
	for _, r := range f.named {
		match := "value: " + scalar(r.name)
		if strings.Contains(r.name, "*") { // which in a value would be a wildcard
			match = "regex: " + scalar("^"+regexp.QuoteMeta(r.name)+"$")
		}
		f.line(1, "- {key: resource, %s, resource: %s}", match, scalar(label(r.name)))
	}
	for i, r := range f.patterns {
		if i > 0 {
			f.line(1, "# A name that an earlier regex matches gets only that one's rules. Sentinel applies both.")
		}
		f.line(1, "- key: resource")
		f.line(2, "regex: %s", scalar(r.matcher.String()))
		f.renderRules(2, "flow", r.matcher.String(), r.flow)
		f.renderRules(2, "degrade", r.matcher.String(), r.degrade)
	}
}

func (f *ruleFile) renderResources() {
	f.line(0, "\nresources:")
	for _, r := range f.named {
		flow, degrade := r.flow, r.degrade
		for _, p := range f.patterns {
			if p.matcher.MatchString(r.name) {
				flow, degrade = slices.Concat(flow, p.flow), slices.Concat(degrade, p.degrade)
			}
		}
		key := scalar(label(r.name))
		if len(key) >= longestKey {
			key = "? " + key + "\n  "
		}
		if len(flow)+len(degrade) == 0 {
			f.line(1, "%s: {} # counted for the rules that relate to it", key)
			continue
		}
		f.line(1, "%s:", key)
		f.renderRules(2, "flow", r.name, flow)
		f.renderRules(2, "degrade", r.name, degrade)
	}
}

// renderRules writes equal rules once, and names those that only a name tells apart.
func (f *ruleFile) renderRules(depth int, list, owner string, rules []rule) {
	if len(rules) > 0 {
		f.line(depth, "%s:", list)
	}
	written, taken := map[string]bool{}, map[string]bool{}
	for i, r := range rules {
		f.comments(depth+1, r.notes)
		body := strings.Join(r.pairs, ", ")
		switch {
		case written[body]:
			f.line(depth+1, "# A second {%s} is left out.", body)
		case taken[r.kind+r.scope]:
			f.line(depth+1, "- {%s, name: %s}", body, scalar(fmt.Sprintf("%s/%s-%d", label(owner), list, i+1)))
		default:
			f.line(depth+1, "- {%s}", body)
		}
		written[body], taken[r.kind+r.scope] = true, true
	}
}

func (f *ruleFile) comments(depth int, notes []string) {
	for _, note := range notes {
		f.line(depth, "# %s", note)
	}
}

func (f *ruleFile) line(depth int, format string, args ...any) {
	fmt.Fprintf(&f.text, strings.Repeat("  ", depth)+format+"\n", args...)
}
