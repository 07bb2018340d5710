package sentinel

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// object is one of Sentinel's rules. Reading a field takes it out, so what is
// left at the end is what the import did not use.
type object struct {
	fields map[string]field // by folded name
	title  string           // the resource, for messages
	faults []string
	notes  []string
}

type field struct {
	name string
	raw  json.RawMessage
}

// newObject leaves out nulls: the dashboard writes them for what is not set.
func newObject(raw json.RawMessage) (*object, bool) {
	var byName map[string]json.RawMessage
	if json.Unmarshal(raw, &byName) != nil {
		return nil, false
	}
	o := &object{fields: map[string]field{}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if value := byName[name]; string(value) != "null" {
			o.fields[fold(name)] = field{name, value}
		}
	}
	return o, byName != nil
}

// fold makes names equal where Sentinel's parser takes them to be.
func fold(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", ""), "-", ""))
}

func (o *object) fail(format string, args ...any) {
	o.faults = append(o.faults, fmt.Sprintf(format, args...))
}

func (o *object) note(format string, args ...any) {
	o.notes = append(o.notes, fmt.Sprintf(format, args...))
}

func (o *object) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return o.fields[fold(name)].raw != nil })
}

// skip takes out fields that have no bearing on the rule.
func (o *object) skip(names ...string) {
	for _, name := range names {
		delete(o.fields, fold(name))
	}
}

// text returns a string, number or boolean as it is written, or "" if the field is absent.
func (o *object) text(name string) string {
	raw := o.fields[fold(name)].raw
	o.skip(name)
	var s string
	switch {
	case raw == nil || json.Unmarshal(raw, &s) == nil:
		return s
	case raw[0] == '{' || raw[0] == '[':
		o.fail("%s must be a single value, not a list or an object", name)
		return ""
	}
	return string(raw)
}

func (o *object) flag(name string) bool {
	s := strings.TrimSpace(o.text(name))
	on, err := strconv.ParseBool(s)
	if err != nil && s != "" {
		o.fail("%s is %q; write true or false", name, s)
	}
	return on
}

func (o *object) number(name string, absent float64) float64 {
	s := strings.TrimSpace(o.text(name))
	n, err := strconv.ParseFloat(s, 64)
	if err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
		return n
	}
	if s != "" {
		o.fail("%s is %q; write a number", name, s)
	}
	return absent
}

// choice returns a field that numbers its meanings from 0.
func (o *object) choice(name string, absent int, meanings ...string) int {
	n := o.number(name, float64(absent))
	var legend []string
	for i, meaning := range meanings {
		if n == float64(i) {
			return i
		}
		legend = append(legend, fmt.Sprintf("%d (%s)", i, meaning))
	}
	o.fail("%s is %v; write one of %s", name, n, strings.Join(legend, ", "))
	return absent
}

// positive returns a whole number above 0.
func (o *object) positive(name string, absent float64) float64 {
	n := o.number(name, absent)
	if n < 1 || n != math.Trunc(n) {
		o.fail("%s must be a whole number above 0", name)
		return 1
	}
	return o.capped(name, n)
}

// count returns the rule's threshold.
func (o *object) count() float64 {
	if !o.has("count") {
		o.note("There is no count, which Sentinel reads as 0.")
	}
	n := o.number("count", 0)
	if n < 0 {
		o.fail("count is %v; write 0 or more", n)
		return 1
	}
	return o.capped("count", math.Abs(n)) // -0 would be written with its sign
}

// capped leaves room for the thresholds that are one above Sentinel's.
func (o *object) capped(name string, n float64) float64 {
	if n >= engine.MaxLimit {
		o.note("%s %v is lowered to the largest number that a rule can hold.", name, n)
	}
	return min(n, engine.MaxLimit-1)
}

// duration returns n units, as the field called name asks for.
func (o *object) duration(name string, n float64, unit time.Duration) time.Duration {
	ns := math.Round(n * float64(unit))
	if ns > float64(engine.MaxDuration) {
		o.note("%s needs a longer time than a rule can hold, and gets the longest.", name)
		return engine.MaxDuration
	}
	return time.Duration(ns)
}

// span returns a field that is a whole number of units.
func (o *object) span(name string, absent float64, unit time.Duration) time.Duration {
	return o.duration(name, o.positive(name, absent), unit)
}

// finish returns the notes, with one for each field that nothing has read.
func (o *object) finish() []string {
	o.skip("id", "app", "ip", "port", "gmtCreate", "gmtModified") // the dashboard's bookkeeping
	for _, name := range slices.Sorted(maps.Keys(o.fields)) {
		o.note("The field %q is left out: it means nothing to this kind of rule.", o.fields[name].name)
	}
	return o.notes
}
