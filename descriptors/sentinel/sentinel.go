// Package sentinel turns Alibaba Sentinel's JSON rules into a rule file.
//
// The file always loads, and drops nothing silently: what it can only
// approximate has a comment, and what it cannot carry over is an error that
// names the rule.
package sentinel

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// Version is a generation of Sentinel. The same degrade rule means different
// things to the two, and nothing in it says which it was written for.
type Version string

// The generations.
const (
	V16 Version = "1.6" // up to 1.7: mean response time, and no probe
	V18 Version = "1.8" // from 1.8: slow ratio, and a probe
)

// Rules are the files to import.
type Rules struct {
	From                  Version
	Flow, Degrade, System []descriptors.File
}

// Import returns a rule file for domain, in which the descriptor resource=NAME
// enters Sentinel's resource NAME. The error lists every fault, one per line.
func Import(domain string, rules Rules) ([]byte, error) {
	if strings.TrimSpace(domain) == "" {
		return nil, errors.New("the domain is blank: give the one that Envoy's filter sends")
	}
	degrade := breaker
	if rules.From == V16 {
		degrade = legacyBreaker
	}

	out := newRuleFile(domain, rules.From)
	var system systemLimits
	err := errors.Join(
		eachObject(rules.Flow, func(o *object) {
			r := out.resourceOf(o)
			r.flow = append(r.flow, flowRule(o, r, out))
		}),
		eachObject(rules.Degrade, func(o *object) {
			r := out.resourceOf(o)
			r.degrade = append(r.degrade, degradeRule(o, degrade))
		}),
		eachObject(rules.System, system.add),
	)
	if err != nil {
		return nil, err
	}
	out.system, out.systemNotes = system.rules(), system.notes

	text := out.render()
	if _, err := descriptors.Parse(descriptors.File{Name: "output", Text: text}); err != nil {
		return nil, fmt.Errorf("the imported rules would not load:\n%w", err)
	}
	return text, nil
}
