package gctune

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"time"
)

// Limit is the memory that the process may use, in bytes: GOMEMLIMIT, or else
// 90% of the container's limit. It is shared out like this:
//
//	1/8       garbage between collections
//	1/4       bursts: half for held calls, half for messages in flight
//	measured  the rules, and whatever else stays in memory
//	the rest  counts, but at least 1/8
//
// A burst has its room set aside, so it evicts no counts. Whatever outgrows that
// room, such as a large reload, takes from the counts at once.
type Limit int64

// NoLimit is the limit of a process that has none.
const NoLimit Limit = math.MaxInt64

const (
	// heldCallBytes is what a waiting call keeps: its goroutine, stream and message.
	heldCallBytes = 16 << 10
	// Memory that has been in use for this long is no burst.
	longestBurst = 10 * time.Minute
)

func (l Limit) garbage() int64   { return int64(l / 8) }
func (l Limit) bursts() int64    { return int64(l / 4) }
func (l Limit) minCounts() int64 { return int64(l / 8) }

// HeldCalls returns how many waiting calls fit in their share of the limit.
func (l Limit) HeldCalls() int { return int(max(l.bursts()/2/heldCallBytes, 1)) }

// Counts is the part of the service that gives way when memory is short.
type Counts struct {
	Bytes       func() int64
	SetMaxBytes func(int64)
}

// Bound gives the counts their share of the limit now, and adjusts it after
// every collection until ctx ends. Call it once the rules are loaded.
func (l Limit) Bound(ctx context.Context, counts Counts, log *slog.Logger) {
	if l == NoLimit {
		return
	}
	b := budget{limit: l}
	warned := false
	adjust := func() {
		share := b.update(time.Now(), inUse(), counts.Bytes())
		counts.SetMaxBytes(share)
		if share == l.minCounts() && !warned {
			warned = true
			log.Warn("the rules and the calls under way leave little memory for counts, and the process may run out; "+
				"raise the container's memory limit or GOMEMLIMIT", "limit_bytes", int64(l), "bytes_for_counts", share)
		}
	}
	runtime.GC() // to tell the rules from the garbage of loading them
	adjust()

	collected := make(chan struct{}, 1)
	afterEachCollection(ctx, func() {
		select {
		case collected <- struct{}{}:
		default:
		}
	})
	go func() {
		for {
			select {
			case <-collected:
				adjust()
			case <-ctx.Done():
				return
			}
		}
	}()
}

// inUse returns the memory that counts towards the limit and is not garbage:
// the live heap of the last collection, the stacks, and the runtime's own.
func inUse() int64 {
	return int64(read("/gc/heap/live:bytes") +
		read("/memory/classes/heap/stacks:bytes") +
		read("/memory/classes/metadata/mspan/inuse:bytes") +
		read("/memory/classes/metadata/other:bytes") +
		read("/memory/classes/other:bytes"))
}

// budget works out the share of the counts from a series of measurements.
type budget struct {
	limit      Limit
	lastCounts int64

	// The least memory that all but the counts took, in this period of longestBurst and the one before.
	least, leastBefore int64
	periodStart        time.Time
}

// update takes the memory in use and the counts' part of it, and returns how much the counts may take.
func (b *budget) update(now time.Time, inUse, counts int64) int64 {
	// Counts that were evicted during the collection still look live. Taken for
	// something else, they would cause more evictions, and so on.
	others := max(inUse-max(counts, b.lastCounts), 0)
	b.lastCounts = counts

	reserved := max(b.steady(now, others)+b.limit.bursts(), others)
	return max(int64(b.limit)-b.limit.garbage()-reserved, b.limit.minCounts())
}

// steady takes what all but the counts take now, and returns what they take without a burst.
func (b *budget) steady(now time.Time, others int64) int64 {
	if b.periodStart.IsZero() {
		b.least = others
	}
	if now.Sub(b.periodStart) >= longestBurst {
		b.periodStart = now
		b.leastBefore = b.least
		b.least = others
	}
	b.least = min(b.least, others)
	return min(b.least, b.leastBefore)
}
