// Package syntax reads rule files, in YAML or JSON, into the rule model.
//
// It reports what is wrong with the text itself: its syntax, an unknown or
// repeated key, a value of the wrong type or out of range. Then it goes on, so
// that one run finds every problem.
package syntax

import (
	"iter"
	"math"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/suggest"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
)

// Decoder reads the files of one load, which share a limit on what aliases may add.
type Decoder struct {
	grammar  model.Grammar
	problems *problem.List
	throttle *throttle.Throttle

	file          string // the one being read
	aliasedValues int
}

// NewDecoder returns a decoder that adds what it finds wrong to problems.
func NewDecoder(problems *problem.List, throttle *throttle.Throttle) *Decoder {
	return &Decoder{grammar: model.NewGrammar(), problems: problems, throttle: throttle}
}

// Decode yields the documents of a file. One with many entries comes in parts,
// as if it had been written as several documents of its domain.
func (d *Decoder) Decode(file string, text []byte) iter.Seq[*model.Field[model.Document]] {
	return func(yield func(*model.Field[model.Document]) bool) {
		d.file = file
		for root := range d.parse(text) {
			for part := range d.parts(root) {
				if !yield(part) {
					return
				}
			}
		}
	}
}

func (d *Decoder) position(n *yaml.Node) problem.Position {
	return problem.Position{File: d.file, Line: n.Line, Column: n.Column}
}

func (d *Decoder) report(n *yaml.Node, format string, args ...any) {
	d.problems.Add(d.position(n), format, args...)
}

// field decodes n, which is the value of key or an item of its list. The field's position is that of at.
func (d *Decoder) field(field model.AnyField, key *model.Key, at, n *yaml.Node) {
	target, position, invalid := field.Parts()
	*position = d.position(at)
	*invalid = !d.value(target, key, at, n)
}

// value decodes n into what target points at, and reports whether it could.
func (d *Decoder) value(target any, key *model.Key, at, n *yaml.Node) bool {
	switch target := target.(type) {
	case *map[string]any:
		return d.metadata(target, key, n)
	case *model.NamedResources:
		return d.resources(target, key, n)
	}
	value := reflect.ValueOf(target).Elem()
	if section := d.grammar.Section(value.Type()); section != nil {
		return d.section(target, section, at, n)
	}
	if value.Kind() == reflect.Slice {
		return d.list(value, key, n)
	}
	return d.scalar(target, key, at, n)
}

func (d *Decoder) scalar(target any, key *model.Key, at, n *yaml.Node) bool {
	// A template may leave a value blank. Read as absent, a blank cidr would match everyone.
	if isNull(n) {
		d.report(at, "%s has no value; give it one, or remove it", key.Name)
		return false
	}
	if !d.expect(key, n, yaml.ScalarNode, "one value, in quotes if it starts with [ or {") {
		return false
	}
	wanted := parseScalar(target, key, n.Value)
	if wanted != "" {
		d.report(n, "%s is %s; write %s", key.Name, problem.Quote(n.Value), wanted)
	}
	return wanted == ""
}

// expect reports n unless it is of that kind.
func (d *Decoder) expect(key *model.Key, n *yaml.Node, kind yaml.Kind, wanted string) bool {
	if n.Kind != kind {
		d.report(n, "%s has %s here; write %s", key.Name, shapeOf(n), wanted)
	}
	return n.Kind == kind
}

func shapeOf(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a map"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "nothing"
	}
	return "the text " + problem.Quote(n.Value)
}

func (d *Decoder) list(list reflect.Value, key *model.Key, n *yaml.Node) bool {
	if !d.expect(key, n, yaml.SequenceNode, "a list, in [ ] or with - before each item") {
		return false
	}
	list.Set(reflect.MakeSlice(list.Type(), len(n.Content), len(n.Content)))
	filled := 0
	for _, item := range n.Content {
		if isNull(resolve(item)) {
			d.report(item, "%s has an empty item; fill it in or remove it", key.Name)
			continue
		}
		d.field(list.Index(filled).Addr().Interface().(model.AnyField), key, item, resolve(item))
		filled++
	}
	list.SetLen(filled)
	return true
}

func (d *Decoder) resources(target *model.NamedResources, key *model.Key, n *yaml.Node) bool {
	if !d.expect(key, n, yaml.MappingNode, "a map from names to resources, with no - before a name") {
		return false
	}
	for _, p := range d.pairs(n) {
		named := model.NamedResource{Name: model.Field[string]{Value: p.key.Value, At: d.position(p.key)}}
		if !isNull(p.value) {
			d.field(&named.Rules, key, p.key, p.value)
		}
		*target = append(*target, named)
	}
	return true
}

func (d *Decoder) section(target any, section *model.Section, at, n *yaml.Node) bool {
	d.throttle.Step()
	if section.Shorthand != "" && n.Kind == yaml.ScalarNode {
		key := section.Key(section.Shorthand)
		d.field(key.In(target), key, at, n)
		return true
	}
	if n.Kind != yaml.MappingNode {
		d.report(n, "%s must be a map, not %s; write it as {%s: ...}", section.Name, shapeOf(n), section.Keys[0].Name)
		return false
	}
	for _, p := range d.pairs(n) {
		key := section.Key(p.key.Value)
		if key == nil {
			// A misspelt key is read as what it seems to mean, so that it is one problem and not two.
			key = d.unknownKey(section, p.key)
		}
		if key == nil || key.Nullable && isNull(p.value) {
			continue
		}
		d.field(key.In(target), key, p.key, p.value)
	}
	return true
}

// unknownKey reports a key that the section lacks, and returns the one that it seems to misspell, if any.
func (d *Decoder) unknownKey(section *model.Section, n *yaml.Node) *model.Key {
	name := n.Value
	belongsIn := d.grammar.SectionsWith(name)
	meant, found := suggest.Closest(name, slices.Values(section.KeyNames()))
	switch {
	case section.Key("match") != nil && strings.Contains(name, "="):
		key, _, _ := strings.Cut(name, "=") // the value may be an API key
		d.report(n, "a comma inside { } ends the match before %s; put the whole match in quotes", problem.Quote(key))
	case belongsIn != nil && found:
		d.report(n, "%s does not belong in %s; write %s, or move it to %s", name, section.Name, meant, problem.OneOf(belongsIn))
	case belongsIn != nil:
		d.report(n, "%s does not belong in %s; move it to %s", name, section.Name, problem.OneOf(belongsIn))
	case found:
		d.report(n, "unknown key %s in %s; did you mean %s?", problem.Quote(name), section.Name, meant)
		return section.Key(meant)
	default:
		d.report(n, "unknown key %s in %s; use %s", problem.Quote(name), section.Name, problem.OneOf(section.KeyNames()))
	}
	return nil
}

func (d *Decoder) metadata(target *map[string]any, key *model.Key, n *yaml.Node) bool {
	if !d.expect(key, n, yaml.MappingNode, "a map") {
		return false
	}
	*target = d.jsonObject(n)
	return true
}

func (d *Decoder) jsonObject(n *yaml.Node) map[string]any {
	object := map[string]any{}
	for _, p := range d.pairs(n) {
		object[p.key.Value] = d.jsonValue(p.value)
	}
	return object
}

// jsonValue returns any YAML value in the types of encoding/json. What JSON lacks, such as a date or infinity, stays text.
func (d *Decoder) jsonValue(n *yaml.Node) any {
	switch n.Kind {
	case yaml.MappingNode:
		return d.jsonObject(n)
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = d.jsonValue(resolve(item))
		}
		return items
	}
	switch n.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		var flag bool
		if n.Decode(&flag) == nil {
			return flag
		}
	case "!!int", "!!float":
		var number float64
		if n.Decode(&number) == nil && math.Abs(number) <= math.MaxFloat64 {
			return number
		}
	}
	return n.Value
}
