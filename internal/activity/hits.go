package activity

import (
	"sync"
	"time"
	"unsafe"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// Hits counts as envoyproxy/ratelimit does: hits and not calls, by the entry that each
// descriptor matched, whatever the other descriptors of its call met. It is safe for concurrent use.
type Hits struct {
	nearRatio float64
	table     *table

	mu sync.Mutex // one reader at a time, since reading notes which series are idle
}

// NewHits returns counters for [Config]. A hit is near the limit once more than nearRatio of that is spent.
func NewHits(nearRatio float64) *Hits {
	return &Hits{nearRatio: nearRatio, table: newTable(labels{domain: Overflow, value: Overflow})}
}

// HitTotals is the hits of one entry. Near is a part of Within, and Shadow a part of Over.
type HitTotals struct {
	Domain string
	Entry  string // its path, such as "route=cart,user", with the values that its rules ask to see in metrics

	Within, Near, Over, Shadow uint64
}

// Totals returns the entries that have had hits, and forgets those that have long had none.
func (h *Hits) Totals(now time.Time) []HitTotals {
	h.mu.Lock()
	defer h.mu.Unlock()

	h.table.drop(func(s *series) bool { return s.idle(now) })
	var all []HitTotals
	for s := range h.table.each {
		totals := HitTotals{Domain: s.domain, Entry: s.value}
		totals.Within = s.get(passes)
		totals.Near = s.get(nearLimit)
		totals.Over = s.get(flowRefusals)
		totals.Shadow = s.get(shadowRefusals)
		if s != h.table.overflow || totals.Within+totals.Over > 0 {
			all = append(all, totals)
		}
	}
	return all
}

func (h *Hits) record(result *decision.Result) {
	match := &result.Match
	for i := range match.Results {
		descriptor := &match.Results[i]
		check := tightestRate(result, descriptor)
		if check == nil {
			continue
		}
		entry := &match.Call.Entries[check.Entry]
		if entry.Use != engine.Read && entry.Use != engine.Refund {
			h.count(h.seriesOf(match.Domain.Name, descriptor), check, entry.Hits)
		}
	}
}

// tightestRate returns the descriptor's window or pacer that had no room, else the one with least left, else nil.
func tightestRate(result *decision.Result, descriptor *descriptors.Result) (tightest *engine.Check) {
	for check := range result.ChecksOf(descriptor) {
		_, isRate := check.Rule.Period()
		switch {
		case !isRate:
		case check.Refuses():
			return check
		case tightest == nil, tightest.Reason == engine.Admitted && (check.Reason != engine.Admitted || check.Remaining < tightest.Remaining):
			tightest = check
		}
	}
	return tightest
}

// seriesOf keeps callers' values from taking all the room.
func (h *Hits) seriesOf(domain string, descriptor *descriptors.Result) *series {
	if len(descriptor.Detail) == 0 {
		return h.table.find(labels{domain: domain, value: descriptor.EntryName()}, 2*maxSeries)
	}
	detail := unsafe.String(&descriptor.Detail[0], len(descriptor.Detail)) // find copies what it keeps
	return h.table.find(labels{domain: domain, value: labelValue(detail)}, maxSeries)
}

func (h *Hits) count(s *series, check *engine.Check, hits uint64) {
	if check.Reason != engine.Admitted {
		s.counters[flowRefusals].Add(hits)
		if check.Rule.Shadow {
			s.counters[shadowRefusals].Add(hits)
		}
		return
	}
	s.counters[passes].Add(hits)
	spent := check.Limit - check.Remaining
	pastNear := spent - int64(float64(check.Limit)*h.nearRatio)
	s.counters[nearLimit].Add(min(hits, uint64(max(pastNear, 0))))
}
