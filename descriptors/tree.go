package descriptors

import (
	"encoding/binary"

	"github.com/ext-limiter/ext-limiter/engine"
)

// node is an entry of a rule file, or the root of a domain's entries.
type node struct {
	Resource
	named *Resource

	quota     bool
	unlimited bool
	flows     bool // it has flow rules besides its rate_limit
	detailed  bool // metrics show the values of all levels
	labelled  bool // metrics show the value of this level

	replaces  []string
	metadata  map[string]any
	limit     *engine.Rule // its rate_limit, if that counts
	limitName string
	shared    string // with share_threshold, what stands for the value in a key

	exact    map[Entry]*node
	branches map[string]*branch
}

// branch is the children for one key that take more than one value.
type branch struct {
	patterns patterns
	anyValue *node
}

// adopt makes child the node for p if that is not nil, else for e, where an
// empty value is any value. It returns the node that was there first, if any.
func (n *node) adopt(child *node, e Entry, p *pattern) (first *node) {
	if e.Value != "" { // with stars too: a value that spells a pattern is its exact match
		if n.exact == nil {
			n.exact = map[Entry]*node{}
		}
		both := e.Key + e.Value // side by side, comparing them is one cache miss and not two
		e = Entry{both[:len(e.Key)], both[len(e.Key):]}
		if first, n.exact[e] = n.exact[e], child; p == nil {
			return first
		}
	}
	if n.branches == nil {
		n.branches = map[string]*branch{}
	}
	b := n.branches[e.Key]
	if b == nil {
		b = &branch{}
		n.branches[e.Key] = b
	}
	if p != nil {
		return b.patterns.add(p, child)
	}
	first, b.anyValue = b.anyValue, child
	return first
}

// index readies n for matching, once it has all its children.
func (n *node) index() {
	for _, b := range n.branches {
		b.patterns.index()
	}
}

// child returns the node that e leads to: the exact value, else the first
// pattern in the files, else any value.
func (n *node) child(e Entry, s *scratch) *node {
	if c := n.exact[e]; c != nil {
		return c
	}
	b := n.branches[e.Key]
	if b == nil {
		return nil
	}
	if c := b.patterns.first(e.Value, s); c != nil {
		return c
	}
	return b.anyValue
}

// The text of a subject's key is the domain and then each level. Every field
// has its length in front, so no two subjects spell the same.

func appendField(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// appendLevel marks a shared level, so that no caller can reach its count by sending the pattern as a value.
func appendLevel(b []byte, e Entry, shared string) []byte {
	if shared != "" {
		return appendField(append(b, 's'), shared)
	}
	return appendField(appendField(append(b, 'v'), e.Key), e.Value)
}
