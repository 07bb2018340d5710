package descriptors

import (
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/pattern"
	"github.com/ext-limiter/ext-limiter/engine"
)

// node is an entry of a rule file, or the root of a domain's entries.
type node struct {
	Resource // its own rules
	*extras

	isCIDR         bool
	quota          bool
	unlimited      bool
	hasFlow        bool
	detailedMetric bool // metrics show the values of all levels
	valueToMetric  bool // metrics show the value of this level
	shadow         bool
	omitsRequests  bool // its rate_limit has a unit, but no requests_per_unit

	rateLimit *engine.Rule // nil if it has none, or an unlimited one

	exact    map[Entry]*node
	branches map[string]*branch // by key

	// Matching reads none of these.
	parent     *node  // nil for the root
	key, value string // as written
}

// extras is what most entries leave out. Those that have none of it share the root's.
type extras struct {
	named         *Resource // the named resource that the entry sends requests to
	mask          *mask
	countBy       []int  // the levels that identify its counts; nil for all of them
	sharedAs      string // with share_threshold, what stands for every value in a key
	replaces      []string
	rateLimitName string
	metadata      map[string]any
}

// path returns the entries from the top level down to n.
func (n *node) path() []*node {
	if n.parent == nil {
		return nil
	}
	return append(n.parent.path(), n)
}

// countedKeys returns the keys of the levels in countBy.
func (n *node) countedKeys() []string {
	path := n.path()
	var keys []string
	for _, level := range n.countBy {
		keys = append(keys, path[level].key)
	}
	return keys
}

// allRules returns the entry's own rules, and then those of its named resource.
func (n *node) allRules() []Rule {
	if n.named == nil {
		return n.Rules
	}
	return slices.Concat(n.Rules, n.named.Rules)
}

// branch is the children for one key that take more than one value.
type branch struct {
	patterns pattern.Index[*node]
	anyValue *node
}

// child returns the node that e leads to, or nil: the exact value, else the
// first pattern in the files, else the entry for any value.
func (n *node) child(e Entry, scratch *pattern.Scratch) *node {
	if c := n.exact[e]; c != nil {
		return c
	}
	b := n.branches[e.Key]
	if b == nil {
		return nil
	}
	if c := b.patterns.First(e.Value, scratch); c != nil {
		return c
	}
	return b.anyValue
}

func (n *node) setExact(e Entry, child *node) {
	if n.exact == nil {
		n.exact = map[Entry]*node{}
	}
	n.exact[e] = child
}

func (n *node) branchFor(key string) *branch {
	if n.branches == nil {
		n.branches = map[string]*branch{}
	}
	if n.branches[key] == nil {
		n.branches[key] = new(branch)
	}
	return n.branches[key]
}

// buildIndexes readies n for matching, once it has all its children.
func (n *node) buildIndexes() {
	for _, b := range n.branches {
		b.patterns.Build()
	}
}
