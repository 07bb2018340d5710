package descriptors

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// grammar is the types and tags of the rule format, read once.
type grammar []*section

// section is one kind of YAML map, such as a flow rule.
type section struct {
	keyword
	short string
	keys  []*keyword
}

// keyword is one key of a section.
type keyword struct {
	name, doc  string
	needs, not []string
	typ        reflect.Type
	field      int
	nullable   bool // null reads as absent

	min, max float64 // for a duration, in nanoseconds
	above    bool    // min itself is too low
}

func newGrammar() grammar {
	var g grammar
	g.learn(reflect.TypeFor[documentText]())
	return g
}

func (g *grammar) learn(t reflect.Type) {
	if t.Kind() == reflect.Slice {
		g.learn(valueType(t.Elem()))
	}
	if t.Kind() != reflect.Struct || t.Field(0).Name != "_" || g.section(t) != nil {
		return
	}
	s := &section{keyword: *newKeyword(t.Field(0), t), short: t.Field(0).Tag.Get("short")}
	*g = append(*g, s)
	for i := 1; i < t.NumField(); i++ {
		k := newKeyword(t.Field(i), valueType(t.Field(i).Type))
		s.keys = append(s.keys, k)
		g.learn(k.typ)
	}
}

// valueType returns T for given[T].
func valueType(t reflect.Type) reflect.Type { return t.Field(0).Type }

func newKeyword(f reflect.StructField, t reflect.Type) *keyword {
	tag := f.Tag.Get
	k := &keyword{
		name: tag("key"), doc: tag("doc"), typ: t, field: f.Index[0],
		needs: strings.Fields(tag("needs")), not: strings.Fields(tag("not")),
		above:    tag("above") != "",
		nullable: tag("null") != "" || slices.Contains([]reflect.Kind{reflect.Slice, reflect.Map, reflect.Struct}, t.Kind()),
	}
	// A bound that is absent parses as zero.
	if t == reflect.TypeFor[time.Duration]() {
		least, _ := time.ParseDuration(tag("min"))
		k.min, k.max = float64(least), float64(engine.MaxDuration)
		return k
	}
	k.min, _ = strconv.ParseFloat(cmp.Or(tag("min"), tag("above")), 64)
	k.max, _ = strconv.ParseFloat(tag("max"), 64)
	k.max = cmp.Or(k.max, engine.MaxLimit)
	return k
}

func (k *keyword) allows(x float64) bool {
	return x <= k.max && (x > k.min || x == k.min && !k.above)
}

func (g grammar) section(t reflect.Type) *section {
	if i := slices.IndexFunc(g, func(s *section) bool { return s.typ == t }); i >= 0 {
		return g[i]
	}
	return nil
}

// homes names the sections that have a key.
func (g grammar) homes(key string) []string {
	var names []string
	for _, s := range g {
		if s.key(key) != nil {
			names = append(names, s.name)
		}
	}
	return names
}

func (s *section) key(name string) *keyword {
	if i := slices.IndexFunc(s.keys, func(k *keyword) bool { return k.name == name }); i >= 0 {
		return s.keys[i]
	}
	return nil
}

func (s *section) names() []string {
	names := make([]string, len(s.keys))
	for i, k := range s.keys {
		names[i] = k.name
	}
	return names
}
