package quota

import (
	"math"
	"time"
)

// A backlog is hits that proxies have allowed under a rate, and that its count
// has yet to hear of. They are passed on as evenly as they came, since a whole
// report at once would overfill a short window.
type backlog struct {
	hits        float64
	from, until time.Time
}

func (b *backlog) add(now time.Time, hits int64, over time.Duration) {
	if b.hits < 1 {
		b.from = now
	}
	// The end moves by the new hits' weight, so that each is late by the same time on average.
	left := max(b.until.Sub(now), 0)
	b.hits += float64(hits)
	b.until = now.Add(left + time.Duration(float64(over-left)*float64(hits)/max(b.hits, 1)))
}

// take returns the hits that are due by now, or all.
func (b *backlog) take(now time.Time, all bool) int64 {
	due := b.hits
	if !all && now.Before(b.until) {
		due *= float64(now.Sub(b.from)) / float64(b.until.Sub(b.from))
	}
	due = math.Floor(due)
	if due > 0 {
		b.hits -= due
		b.from = now
	}
	return int64(due)
}
