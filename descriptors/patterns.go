package descriptors

import (
	"cmp"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
)

// Up to this many patterns, trying each is quicker than an index.
const fewPatterns = 8

// patterns is the patterns on one key. It finds the first that matches a value
// without trying them all: networks by lookup, the others by text that they need.
type patterns struct {
	list  []*pattern       // in file order
	names map[string]*node // until index

	networks map[netip.Prefix]int // to an index into list
	lengths  []int                // of the networks

	always   bitset // the patterns to try on every value
	literals *literalIndex
}

// add appends p, which leads to n. It returns the node of the same pattern, if there was one.
func (ps *patterns) add(p *pattern, n *node) (first *node) {
	if ps.names == nil {
		ps.names = map[string]*node{}
	}
	p.node, ps.list = n, append(ps.list, p)
	first, ps.names[n.Name] = ps.names[n.Name], n
	return first
}

func (ps *patterns) index() {
	ps.names, ps.always = nil, newBitset(len(ps.list))
	uses := map[string]int{}
	for _, p := range ps.list {
		for _, literal := range slices.Concat(p.clues...) {
			uses[literal]++
		}
	}
	// The clue that fewest patterns share, and of those the longest, rules out most values.
	shared := func(c clue) (most int) {
		for _, literal := range c {
			most = max(most, uses[literal])
		}
		return most
	}
	telling := func(a, b clue) int { return cmp.Or(shared(a)-shared(b), len(b[0])-len(a[0])) }

	wanted := map[string][]int{}
	for i, p := range ps.list {
		switch {
		case p.network.IsValid():
			ps.addNetwork(p.network, i)
		case len(p.clues) == 0 || len(ps.list) <= fewPatterns:
			ps.always.add(i)
		default:
			for _, literal := range slices.MinFunc(p.clues, telling) {
				literal = strings.Map(lowerRune, literal)
				wanted[literal] = append(wanted[literal], i)
			}
		}
		p.clues = nil
	}
	if len(wanted) > 0 {
		ps.literals = newLiteralIndex(wanted)
	}
}

func (ps *patterns) addNetwork(network netip.Prefix, i int) {
	if ps.networks == nil {
		ps.networks = map[netip.Prefix]int{}
	}
	if ps.networks[network] = i; !slices.Contains(ps.lengths, network.Bits()) {
		ps.lengths = append(ps.lengths, network.Bits())
	}
}

// first returns the node of the first pattern that matches value, or nil.
func (ps *patterns) first(value string, s *scratch) *node {
	candidates := ps.always
	if ps.literals != nil {
		s.candidates = append(s.candidates[:0], ps.always...)
		s.seen = append(s.seen[:0], ps.literals.none...)
		ps.literals.find(value, s.candidates, s.seen)
		candidates = s.candidates
	}
	network := ps.firstNetwork(value)
	for w, word := range candidates {
		for ; word != 0; word &= word - 1 {
			if i := w*64 + bits.TrailingZeros64(word); i < network && ps.list[i].matches(value, s) {
				return ps.list[i].node
			}
		}
	}
	if network < len(ps.list) {
		return ps.list[network].node
	}
	return nil
}

// firstNetwork returns the index of the first network that holds value, or the length of the list.
func (ps *patterns) firstNetwork(value string) int {
	first := len(ps.list)
	if ps.networks == nil {
		return first
	}
	addr, ok := parseAddress(value)
	if !ok {
		return first
	}
	for _, length := range ps.lengths {
		if i, found := ps.networks[netip.PrefixFrom(addr, length).Masked()]; found {
			first = min(first, i)
		}
	}
	return first
}

// bitset is a set of small numbers.
type bitset []uint64

func newBitset(n int) bitset { return make(bitset, (n+63)/64) }

func (s bitset) add(i int)      { s[i/64] |= 1 << (i % 64) }
func (s bitset) has(i int) bool { return s[i/64]&(1<<(i%64)) != 0 }
