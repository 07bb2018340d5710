package syntax

import (
	"iter"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/model"
)

// An entry takes about 2 kB as YAML nodes, over 1 kB in the model, and under 1 kB
// once it is compiled. The parser gives a document's nodes only all at once, but
// they can be let go part by part, and the model need never hold more than one part.
const entriesPerPart = 1000

// parts yields the document at root, and empties its list of entries on the way.
// The first part has all the other keys.
func (d *Decoder) parts(root *yaml.Node) iter.Seq[*model.Field[model.Document]] {
	return func(yield func(*model.Field[model.Document]) bool) {
		laterEntries := cutLaterEntries(root)
		var first model.Field[model.Document]
		d.field(&first, nil, root, root)
		domain := first.Value.Domain
		if !yield(&first) || domain.Value == "" { // with no domain, nothing says that the parts belong together
			return
		}
		key := d.grammar.Section(reflect.TypeFor[model.Document]()).Key(entriesKey)
		for entries := range slices.Chunk(laterEntries, entriesPerPart) {
			part := model.Field[model.Document]{Value: model.Document{Domain: domain}, At: d.position(root)}
			d.field(&part.Value.Descriptors, key, entries[0], &yaml.Node{Kind: yaml.SequenceNode, Content: entries})
			clear(entries)
			if !yield(&part) {
				return
			}
		}
	}
}

const entriesKey = "descriptors"

// cutLaterEntries removes and returns the top-level entries past the first part.
// It leaves a list with an anchor whole, since an alias may stand for it.
func cutLaterEntries(root *yaml.Node) []*yaml.Node {
	if root.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if pair[0].Value != entriesKey {
			continue
		}
		list := pair[1]
		if list.Kind != yaml.SequenceNode || list.Anchor != "" || len(list.Content) <= entriesPerPart {
			return nil
		}
		later := list.Content[entriesPerPart:]
		list.Content = list.Content[:entriesPerPart]
		return later
	}
	return nil
}
