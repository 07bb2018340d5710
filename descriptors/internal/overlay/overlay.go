// Package overlay lets a rule file add to the entries that a control plane generates.
package overlay

import (
	"reflect"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
)

// Overlay holds the generated documents of one load, while files add to them.
type Overlay struct {
	entry    *model.Section
	problems *problem.List
	bases    []*model.Document
	byDomain map[string]*model.Document
	topLevel map[string]index // by domain; kept, since a long file comes as many documents
}

// New returns an overlay that adds the conflicts it finds to problems.
func New(problems *problem.List) *Overlay {
	return &Overlay{
		entry:    model.NewGrammar().Section(reflect.TypeFor[model.Entry]()),
		problems: problems,
		byDomain: map[string]*model.Document{},
		topLevel: map[string]index{},
	}
}

// AddBase takes a generated document. A domain has at most one.
func (o *Overlay) AddBase(base *model.Document) {
	o.bases = append(o.bases, base)
	o.byDomain[base.Domain.Value] = base
	o.topLevel[base.Domain.Value] = index{}
}

// Bases returns the generated documents, with all that was moved into them.
func (o *Overlay) Bases() []*model.Document { return o.bases }

// MoveEntries moves the entries of a document into the base of its domain, if there is one.
func (o *Overlay) MoveEntries(document *model.Document) {
	domain := document.Domain.Value
	if base := o.byDomain[domain]; base != nil {
		o.addEntries(&base.Descriptors, o.topLevel[domain], document.Descriptors)
		document.Descriptors = model.List[model.Entry]{}
	}
}

// selector is what two entries have in common if they match the same descriptors.
type selector struct{ key, value, regex, cidr string }

func selectorOf(entry *model.Entry) selector {
	return selector{entry.Key.Value, entry.Value.Value, entry.Regex.Value, entry.CIDR.Value}
}

// index says where each selector is in a list of entries. It may lack the last of them.
type index map[selector]int

func (o *Overlay) addEntries(base *model.List[model.Entry], indexOf index, added model.List[model.Entry]) {
	if len(added.Value) == 0 {
		return
	}
	for i := len(indexOf); i < len(base.Value); i++ {
		indexOf[selectorOf(&base.Value[i].Value)] = i
	}
	for _, entry := range added.Value {
		i, found := indexOf[selectorOf(&entry.Value)]
		if found {
			o.addKeys(&base.Value[i].Value, &entry.Value)
		} else {
			base.Value = append(base.Value, entry)
		}
	}
}

// addKeys gives base the keys of an entry with the same selector. None replaces a key that base has.
func (o *Overlay) addKeys(base, added *model.Entry) {
	for _, key := range o.entry.Keys {
		switch key.Name {
		case "key", "value", "regex", "cidr":
		case "descriptors":
			o.addEntries(&base.Descriptors, index{}, added.Descriptors)
		default:
			o.addKey(key.Name, key.In(base), key.In(added))
		}
	}
}

func (o *Overlay) addKey(name string, base, added model.AnyField) {
	if !added.Present() {
		return
	}
	if !base.Present() {
		reflect.ValueOf(base).Elem().Set(reflect.ValueOf(added).Elem())
		return
	}
	_, baseAt, _ := base.Parts()
	_, addedAt, _ := added.Parts()
	o.problems.Add(*addedAt, "this entry already has %s at %s; remove one of them, and write further limits under flow", name, *baseAt)
}
