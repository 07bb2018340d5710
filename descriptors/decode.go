package descriptors

import (
	"math"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"
)

// decoder fills the types of the rule format from YAML. It reports what is
// wrong with a key or a value and goes on, so that one run finds every fault.
type decoder struct {
	*faults
	grammar grammar
	aliased int
}

func (d *decoder) document(n *yaml.Node) given[documentText] {
	var document given[documentText]
	d.given(&keyword{name: "a rule file"}, n, n, reflect.ValueOf(&document).Elem())
	return document
}

// given decodes n, the value of k or an item of it, into g, which is a given[T].
func (d *decoder) given(k *keyword, at, n *yaml.Node, g reflect.Value) {
	g.Field(1).Set(reflect.ValueOf(at))
	v := g.Field(0)
	switch target := v.Addr().Interface().(type) {
	case *map[string]any:
		if d.expect(k, n, yaml.MappingNode, "a map") {
			*target = d.freeMap(n)
		}
	case *resourceTexts:
		if d.expect(k, n, yaml.MappingNode, "a map from names to resources, with no - before a name") {
			d.resources(n, target)
		}
	default:
		if s := d.grammar.section(v.Type()); s != nil {
			d.section(s, at, n, v)
		} else if v.Kind() == reflect.Slice {
			d.list(k, n, v)
		} else {
			d.scalar(k, at, n, target)
		}
	}
}

func (d *decoder) scalar(k *keyword, at, n *yaml.Node, target any) {
	switch {
	case isNull(n): // as a template leaves it; read as absent, a blank cidr would match everyone
		d.fault(at, "%s has no value; give it one, or remove it", k.name)
		d.unread[at] = true
	case !d.expect(k, n, yaml.ScalarNode, "one value, in quotes if it starts with [ or {"):
		d.unread[at] = true
	default:
		if wanted := parseScalar(k, n.Value, target); wanted != "" {
			d.fault(n, "%s is %s; write %s", k.name, quote(n.Value), wanted)
		}
	}
}

func (d *decoder) expect(k *keyword, n *yaml.Node, kind yaml.Kind, wanted string) bool {
	if n.Kind != kind {
		d.fault(n, "%s has %s here; write %s", k.name, shapeOf(n), wanted)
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
	return "the text " + quote(n.Value)
}

func (d *decoder) list(k *keyword, n *yaml.Node, v reflect.Value) {
	if !d.expect(k, n, yaml.SequenceNode, "a list, in [ ] or with - before each item") {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	filled := 0
	for _, item := range n.Content {
		if isNull(resolve(item)) {
			d.fault(item, "%s has an empty item; fill it in or remove it", k.name)
			continue
		}
		d.given(k, item, resolve(item), v.Index(filled))
		filled++
	}
	v.SetLen(filled)
}

func (d *decoder) resources(n *yaml.Node, texts *resourceTexts) {
	for pair := range slices.Chunk(d.pairs(n), 2) {
		text := given[resourceText]{At: pair[0]}
		if !isNull(pair[1]) {
			d.given(nil, pair[0], pair[1], reflect.ValueOf(&text).Elem())
		}
		*texts = append(*texts, text)
	}
}

func (d *decoder) section(s *section, at, n *yaml.Node, v reflect.Value) {
	d.step()
	if s.short != "" && n.Kind == yaml.ScalarNode {
		k := s.key(s.short)
		d.given(k, at, n, v.Field(k.field))
		return
	}
	if n.Kind != yaml.MappingNode {
		d.fault(n, "%s must be a map, not %s; write it as {%s: ...}", s.name, shapeOf(n), s.keys[0].name)
		return
	}
	for pair := range slices.Chunk(d.pairs(n), 2) {
		k := s.key(pair[0].Value)
		if k == nil {
			// A misspelt key is read as what it seems to mean, so that it is one fault and not two.
			k = d.unknownKey(s, pair[0])
		}
		if k != nil && (!k.nullable || !isNull(pair[1])) {
			d.given(k, pair[0], pair[1], v.Field(k.field))
		}
	}
	d.company(s, at, v)
}

// unknownKey reports a key that s lacks, and returns the one that it seems to misspell, if any.
func (d *decoder) unknownKey(s *section, key *yaml.Node) *keyword {
	homes := d.grammar.homes(key.Value)
	meant, found := nearest(key.Value, slices.Values(s.names()))
	switch {
	case homes != nil && found:
		d.fault(key, "%s does not belong in %s; write %s, or move it to %s", key.Value, s.name, meant, either(homes))
	case homes != nil:
		d.fault(key, "%s does not belong in %s; move it to %s", key.Value, s.name, either(homes))
	case found:
		d.fault(key, "unknown key %s in %s; did you mean %s?", quote(key.Value), s.name, meant)
		return s.key(meant)
	default:
		d.fault(key, "unknown key %s in %s; use %s", quote(key.Value), s.name, either(s.names()))
	}
	return nil
}

// company reports the keys of v that lack another, or make no sense beside one.
func (d *decoder) company(s *section, at *yaml.Node, v reflect.Value) {
	place := func(k *keyword) *yaml.Node { return v.Field(k.field).Field(1).Interface().(*yaml.Node) }
	has := func(name string) bool { return place(s.key(name)) != nil }
	lacks := func(k *keyword) bool { return len(k.needs) > 0 && !slices.ContainsFunc(k.needs, has) }

	if lacks(&s.keyword) {
		d.fault(at, "%s has no %s; add one", s.name, either(s.needs))
		return
	}
	for _, k := range s.keys {
		if place(k) == nil {
			continue
		}
		if i := slices.IndexFunc(k.not, has); i >= 0 {
			d.fault(place(k), "%s cannot go with %s in %s; remove one of them", k.name, k.not[i], s.name)
		} else if lacks(k) {
			d.fault(place(k), "%s goes only with %s; add that, or remove %[1]s", k.name, either(k.needs))
		}
	}
}

func (d *decoder) freeMap(n *yaml.Node) map[string]any {
	m := map[string]any{}
	for pair := range slices.Chunk(d.pairs(n), 2) {
		m[pair[0].Value] = d.free(pair[1])
	}
	return m
}

// free returns any YAML value in the types of encoding/json.
func (d *decoder) free(n *yaml.Node) any {
	var (
		number float64
		flag   bool
	)
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		return d.freeMap(n)
	case n.Kind == yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = d.free(resolve(item))
		}
		return items
	case tag == "!!null":
		return nil
	case tag == "!!bool" && n.Decode(&flag) == nil:
		return flag
	case (tag == "!!int" || tag == "!!float") && n.Decode(&number) == nil && math.Abs(number) <= math.MaxFloat64:
		return number
	}
	return n.Value
}
