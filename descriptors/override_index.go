package descriptors

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/canonical"
	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
)

// overrideTable is the overrides of one source. It never changes, and the zero value is empty.
type overrideTable struct {
	list     []Override
	byDomain map[string]*overrideIndex
}

// overrideIndex finds those of one domain, in a time that does not depend on their number.
type overrideIndex struct {
	all        []*Override
	byMatch    matchNode
	byResource map[string][]*Override
}

// matchNode is a node of a trie. The way to it spells the entries of a match, in sorted order.
type matchNode struct {
	overrides []*Override
	branches  []*matchBranch // few, since a domain has few keys

	firstOverride [1]*Override // backs overrides while there is one, which saves a call a cache miss
}

// matchBranch is the children of a node for one key.
type matchBranch struct {
	key           string
	byText        map[string]*matchNode
	byNetwork     map[netip.Prefix]*matchNode
	prefixLengths []int // that the networks have
}

// newOverrideTable takes list over. Of two overrides that are alike, the later wins.
func newOverrideTable(list []Override, throttle *throttle.Throttle) overrideTable {
	table := overrideTable{list: list, byDomain: map[string]*overrideIndex{}}
	ruleNames := map[string]string{} // one copy of each, which then stays in the cache
	for i := range slices.Backward(list) {
		throttle.Step()
		o := &list[i]
		o.Rule = cmp.Or(ruleNames[o.Rule], o.Rule)
		ruleNames[o.Rule] = o.Rule
		if table.byDomain[o.Domain] == nil {
			table.byDomain[o.Domain] = &overrideIndex{byResource: map[string][]*Override{}}
		}
		table.byDomain[o.Domain].add(o)
	}
	return table
}

func (x *overrideIndex) add(o *Override) {
	x.all = append(x.all, o)
	if o.Resource != "" {
		x.byResource[o.Resource] = append(x.byResource[o.Resource], o)
		return
	}
	n := &x.byMatch
	for _, e := range sortedEntries(o.Match) {
		n = n.branchFor(e.Key).childFor(e.Value)
	}
	n.overrides = append(n.overrides, o)
}

// sortedEntries returns the distinct entries, by key and then by value.
func sortedEntries(entries []Entry) []Entry {
	if len(entries) == 1 {
		return entries
	}
	sorted := slices.Clone(entries)
	slices.SortFunc(sorted, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Value, b.Value)) })
	return slices.Compact(sorted)
}

func (n *matchNode) branchFor(key string) *matchBranch {
	for _, b := range n.branches {
		if b.key == key {
			return b
		}
	}
	b := &matchBranch{key: key, byText: map[string]*matchNode{}, byNetwork: map[netip.Prefix]*matchNode{}}
	n.branches = append(n.branches, b)
	return b
}

func (b *matchBranch) childFor(value string) *matchNode {
	network, isNetwork := canonical.Network(value)
	if !isNetwork {
		return ensureChild(b.byText, value)
	}
	if !slices.Contains(b.prefixLengths, network.Bits()) {
		b.prefixLengths = append(b.prefixLengths, network.Bits())
	}
	return ensureChild(b.byNetwork, network)
}

func ensureChild[K comparable](children map[K]*matchNode, key K) *matchNode {
	child := children[key]
	if child == nil {
		child = new(matchNode)
		child.overrides = child.firstOverride[:0]
		children[key] = child
	}
	return child
}

// specificity is how closely a match fits a descriptor.
type specificity struct {
	levels      uint64 // a bit for each level of the descriptor that the match names; see MaxEntries
	networkBits int    // the prefix lengths of its networks, added up
}

// search calls found with the overrides below n whose remaining entries are all in descriptor.
func (n *matchNode) search(descriptor []Entry, fit specificity, found func([]*Override, specificity)) {
	if len(n.overrides) > 0 {
		found(n.overrides, fit)
	}
	for _, b := range n.branches {
		for i, e := range descriptor {
			if e.Key == b.key && !slices.Contains(descriptor[:i], e) {
				b.search(e.Value, descriptor, specificity{fit.levels | 1<<i, fit.networkBits}, found)
			}
		}
	}
}

func (b *matchBranch) search(value string, descriptor []Entry, fit specificity, found func([]*Override, specificity)) {
	if child := b.byText[value]; child != nil {
		child.search(descriptor, fit, found)
	}
	if len(b.prefixLengths) == 0 {
		return
	}
	asked, isNetwork := canonical.Network(value)
	if !isNetwork {
		return
	}
	for _, length := range b.prefixLengths {
		child := b.byNetwork[netip.PrefixFrom(asked.Addr(), length).Masked()]
		if child != nil && length <= asked.Bits() {
			child.search(descriptor, specificity{fit.levels, fit.networkBits + length}, found)
		}
	}
}
