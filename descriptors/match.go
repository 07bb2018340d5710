package descriptors

import (
	"iter"
	"net/netip"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/pattern"
	"github.com/ext-limiter/ext-limiter/engine"
)

// Match is a request, ready for the engine. Reuse one to match without allocating.
type Match struct {
	Call    engine.Call // its Entries, Origin, Entrance and Priority; the caller sets the rest
	Domain  *Domain     // nil if the set has no such domain
	Results []Result    // one for each descriptor, in order

	// AllQuotas, which the caller may set, treats every rate_limit as if its entry had quota_mode.
	AllQuotas bool

	// Overrides are those that changed the call, and none that lost to another.
	Overrides []AppliedOverride

	// PastLimit names the limit on size or work that the request is past, if any.
	// Such a request must be refused, since nobody knows which rules apply to it.
	PastLimit string

	isReport   bool     // the request has limiter.report=true
	replaced   []string // the names of the rate limits that matched entries switch off
	levels     []level  // of the descriptor being matched
	system     callEntry
	candidates []candidate

	// Memory that is reused from one request to the next.
	text    []byte // a key's text, or a path
	address []byte
	entries []Entry             // behind Result.Entries, where those differ from the request's
	details []byte              // behind Result.Detail
	changes [][]engine.Override // behind the Overrides of each of Call.Entries
	scratch pattern.Scratch
}

// level is an entry of a descriptor and, as far as matching got, the node that it led to.
type level struct {
	Entry
	node    *node
	network netip.Prefix // the value, if the node has a cidr or a mask; every spelling of it is one count
}

// Result is what became of one descriptor.
type Result struct {
	Entries   []Entry        // as they were matched: the descriptor's, with limiter.path turned into path
	Matched   bool           // it reached an entry, brought its own limit, is blocked, or only describes the call
	Unlimited bool           // its entry says so, and has no flow rule or resource
	Metadata  map[string]any // its entry's, in the types of encoding/json; read only
	Detail    []byte         // its entry's name with real values, if detailed_metric or value_to_metric asks for any

	node              *node
	resource          *Resource // its entry's own rules, or the limit that it brought
	own, named, block callEntry // for resource, for its entry's named resource, and for a block
	adjustsCost       bool      // it reports or refunds the cost of an earlier request
}

// callEntry is an index into Call.Entries plus one, so that zero means none.
type callEntry int32

func (e callEntry) index() int { return int(e) - 1 }

// Owns reports whether the descriptor is behind that index of Call.Entries.
// Several may own the entry of a named resource or of a block; none owns that of system.
func (r *Result) Owns(index int) bool {
	entry := callEntry(index + 1)
	return entry == r.own || entry == r.named || entry == r.block
}

// Owned yields the indexes of Call.Entries that the descriptor [Result.Owns].
func (r *Result) Owned() iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, entry := range [...]callEntry{r.named, r.own, r.block} {
			if entry != 0 && !yield(entry.index()) {
				return
			}
		}
	}
}

// IsSystem reports whether that index of Call.Entries is for the domain's system rules, which no descriptor owns.
func (m *Match) IsSystem(index int) bool { return m.system == callEntry(index+1) }

// EntryName returns the name of the entry that the descriptor reached, as [Resource] has it, or "" if there is none.
func (r *Result) EntryName() string {
	if r.resource == nil {
		return ""
	}
	return r.resource.Name
}

// Match fills m with the call that req makes at that time. It does not change req.
func (s *Set) Match(now time.Time, req *Request, m *Match) {
	m.reset(req)
	m.Domain = s.byName[req.Domain]
	m.PastLimit = req.Oversize()
	if m.Domain == nil || m.PastLimit != "" {
		return
	}
	m.readLimiterKeys()

	hits := uint64(max(req.Hits, 1))
	var asksAdmission, readsOrRefunds bool
	for i := range req.Descriptors {
		descriptor, result := &req.Descriptors[i], &m.Results[i]
		result.adjustsCost = m.isReport || descriptor.Refund
		m.setLevels(result.Entries)
		if len(m.levels) == 0 && len(result.Entries) > 0 { // it only describes the call
			result.Matched = true
			continue
		}
		cost := m.costOf(descriptor, hits)
		if cost.Use == engine.Read || cost.Use == engine.Refund {
			readsOrRefunds = true
		} else {
			asksAdmission = true
		}
		if descriptor.Limit.isSet() {
			cost.Quota = m.AllQuotas
			m.enterSupplied(s.supplied.resource(m.Domain, descriptor.Limit), cost, result)
			continue
		}
		n := m.walk()
		if n != nil {
			m.enter(n, cost, result)
		}
	}
	if m.scratch.GaveUp() {
		m.PastLimit = "too_costly_to_match"
	}
	if len(m.replaced) > 0 {
		m.skipReplaced()
	}

	// A call that only reads counts, or adjusts the cost of another request, is not a request itself.
	onlyReadsOrAdjusts := m.isReport || readsOrRefunds && !asksAdmission
	system := m.Domain.system.engine
	if system != nil && !onlyReadsOrAdjusts {
		m.system = m.add(engine.Entry{Resource: system, Hits: hits})
	}
	m.findOverrides(now, s.overrides[m.Domain.number])
	if len(m.candidates) > 0 {
		m.applyOverrides(s.block)
	}
}

func (m *Match) reset(req *Request) {
	m.Call = engine.Call{Entries: m.Call.Entries[:0]}
	m.Results = slices.Grow(m.Results[:0], len(req.Descriptors))[:len(req.Descriptors)]
	clear(m.Results)
	for i := range m.Results {
		m.Results[i].Entries = req.Descriptors[i].Entries
	}
	m.Overrides = m.Overrides[:0]
	m.candidates = m.candidates[:0]
	m.system = 0
	m.isReport = false
	m.replaced = m.replaced[:0]
	m.entries = m.entries[:0]
	m.details = m.details[:0]
	m.scratch.Reset()
}

// walk follows the levels down the tree, and returns the node of the last one, or nil.
func (m *Match) walk() *node {
	if len(m.levels) == 0 {
		return nil
	}
	n := &m.Domain.root
	for i := range m.levels {
		l := &m.levels[i]
		n = n.child(l.Entry, &m.scratch)
		if n == nil {
			return nil
		}
		l.node = n
		if n.mask != nil {
			l.network = n.mask.networkOf(l.Value)
		} else if n.isCIDR {
			l.network = m.scratch.Network()
		}
	}
	return n
}

func (m *Match) add(e engine.Entry) callEntry {
	m.Call.Entries = append(m.Call.Entries, e)
	return callEntry(len(m.Call.Entries))
}

// enterSupplied adds a limit that the descriptor itself brought to the call.
func (m *Match) enterSupplied(resource *Resource, cost engine.Entry, result *Result) {
	cost.Resource = resource.engine
	result.resource = resource
	cost.Key = m.key(nil)
	result.Matched = true
	result.own = m.add(cost)
}

// enter adds the rules of n, and those of its named resource, to the call.
func (m *Match) enter(n *node, cost engine.Entry, result *Result) {
	result.Matched = true
	result.Unlimited = n.unlimited && !n.hasFlow && n.named == nil
	result.Metadata = n.metadata
	result.Detail = m.detail(n)
	result.node = n
	result.resource = &n.Resource
	m.replaced = append(m.replaced, n.replaces...)
	if n.named != nil {
		result.named = m.enterOnce(n.named.engine, cost)
	}

	cost.Resource = n.engine
	cost.Quota = n.quota && (n.rateLimit != nil || n.unlimited || n.hasFlow) || m.AllQuotas && n.rateLimit != nil
	cost.Key = n.Key
	if n.engine != nil && n.Key == (engine.Key{}) {
		cost.Key = m.key(n.countBy)
	}
	if cost.Resource != nil || cost.Quota { // an unlimited quota has no rules, but excuses the others
		result.own = m.add(cost)
	}
}

// enterOnce adds a named resource to the call once, at the largest cost of the
// descriptors that reach it. Refunds are kept apart from charges.
func (m *Match) enterOnce(resource *engine.Resource, cost engine.Entry) callEntry {
	cost.Resource = resource
	for i := range m.Call.Entries {
		earlier := &m.Call.Entries[i]
		if earlier.Resource != resource || (earlier.Use == engine.Refund) != (cost.Use == engine.Refund) {
			continue
		}
		if cost.Hits > earlier.Hits {
			*earlier = cost
		}
		return callEntry(i + 1)
	}
	return m.add(cost)
}

// skipReplaced switches off each rate_limit that another matched one replaces.
func (m *Match) skipReplaced() {
	for i := range m.Results {
		r := &m.Results[i]
		if r.node != nil && r.own != 0 && slices.Contains(m.replaced, r.node.rateLimitName) {
			entry := &m.Call.Entries[r.own.index()]
			entry.SkipRule = r.node.rateLimit
			entry.Quota = entry.Quota && r.node.hasFlow
		}
	}
}
