package metrics

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Overflow is the label value under which all that is past a cap is counted.
const Overflow = "(other)"

const (
	// maxSeries caps each table, so that a scrape stays quick at any size of rule set.
	maxSeries = 1000
	// maxRefusing is the higher cap for rules that refuse, which busy rules must not crowd out.
	maxRefusing = 2 * maxSeries
	// maxIdle is how long a quiet series keeps a place that others may want.
	maxIdle = time.Hour
)

// count is one of the things that a series counts.
type count uint8

const (
	passes count = iota
	flowRefusals
	degradeRefusals
	shadowRefusals
	nearLimit
	waits
	openings
	probes
	closings
	misses // of a domain or a source
	counts
)

// name is the labels of a series. Each table uses those that it needs.
type name struct{ domain, rule, value string }

// series is the counters that share a name.
type series struct {
	name
	counts [counts]atomic.Uint64

	// Only the tick uses these.
	sum     uint64
	changed time.Time
}

func (s *series) add(c count)        { s.counts[c].Add(1) }
func (s *series) get(c count) uint64 { return s.counts[c].Load() }

// idle reports whether the series has not counted for maxIdle, as far as earlier calls saw.
func (s *series) idle(now time.Time) bool {
	var sum uint64
	for c := range counts {
		sum += s.get(c)
	}
	if sum != s.sum || s.changed.IsZero() {
		s.sum, s.changed = sum, now
	}
	return now.Sub(s.changed) >= maxIdle
}

// table is a capped set of series. Readers take no lock: a change replaces the
// whole map, which is small and soon stops changing.
type table struct {
	overflow *series
	current  atomic.Pointer[map[name]*series]
	grown    atomic.Bool // find has added a series

	mu sync.Mutex // orders the writers
}

func newTable(overflow name) *table {
	t := &table{overflow: &series{name: overflow}}
	t.current.Store(&map[name]*series{})
	return t
}

// all returns the series but for the overflow. The map must not be changed.
func (t *table) all() map[name]*series { return *t.current.Load() }

// each yields the series and then the overflow.
func (t *table) each(yield func(*series) bool) {
	for _, s := range t.all() {
		if !yield(s) {
			return
		}
	}
	yield(t.overflow)
}

// find returns the series of that name. It adds one while there are fewer than
// limit, and otherwise returns the overflow. It keeps none of n's memory.
func (t *table) find(n name, limit int) *series {
	all := t.all()
	if s := all[n]; s != nil {
		return s
	}
	found := t.overflow
	if len(all) < limit {
		t.edit(func(all map[name]*series) {
			if all[n] != nil || len(all) < limit {
				found = t.ensure(all, n)
			}
		})
		t.grown.Store(true)
	}
	return found
}

// ensure returns the series of that name in a map that is being edited, and adds it if need be.
func (t *table) ensure(all map[name]*series, n name) *series {
	if n == t.overflow.name {
		return t.overflow // two series of one name would fail the scrape
	}
	s := all[n]
	if s == nil {
		s = &series{name: name{strings.Clone(n.domain), strings.Clone(n.rule), strings.Clone(n.value)}}
		all[s.name] = s
	}
	return s
}

func (t *table) edit(change func(map[name]*series)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := maps.Clone(t.all())
	change(next)
	t.current.Store(&next)
}

func (t *table) drop(gone func(*series) bool) {
	t.edit(func(all map[name]*series) {
		maps.DeleteFunc(all, func(_ name, s *series) bool { return gone(s) })
	})
}
