package quota

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// Envoy never forgets a bucket unless it is told to. A forgotten bucket's next
// request passes unchecked, so one that refuses is kept for longer.
const (
	idleLife        = time.Minute
	refusedIdleLife = time.Hour
)

// A bucket is one descriptor on one stream.
type bucket struct {
	stream  *Stream
	id      string
	entries []descriptors.Entry

	members   []*member       // the lowest rate first
	blocks    []engine.Budget // the limits of zero that it meets
	isBlocked bool            // by one of those, or by a limit of the service

	demand     demand
	savings    savings
	reportedAt time.Time
	guessedAt  time.Time // up to when its spending has been reported or guessed
	activeAt   time.Time // of the last report with requests
	returnedAt time.Time // when it came from another stream, if it did
	formerRate float64   // the share that it had there, if its refusals gave that away

	sent       Assignment
	sentAt     time.Time
	isRationed bool // see ration.go

	reported         bool // since it was last assigned
	ranDry           bool // that report had refusals
	isLeaseRenewed   bool // since it was last assigned
	isOutdated       bool // since then, one of its limits has changed or been reset
	mustRefill       bool // a reset has filled its token bucket
	isDue, isRemoved bool
}

// add makes a bucket. It copies the texts, which would keep the whole report in memory.
func (s *Stream) add(now time.Time, usage *Usage) *bucket {
	b := &bucket{stream: s, id: strings.Clone(usage.ID), activeAt: now}
	for _, e := range usage.Entries {
		b.entries = append(b.entries, descriptors.Entry{Key: strings.Clone(e.Key), Value: strings.Clone(e.Value)})
	}
	elapsed := usage.Elapsed
	if elapsed == usualInterval-time.Second { // Envoy cuts 4.999 s to 4
		elapsed = usualInterval
	}
	b.reportedAt = now.Add(-elapsed)
	b.demand = newDemand(b.reportedAt)
	if elapsed > 0 {
		b.returnedAt = now
	}
	if elapsed > 0 && usage.Denied > 0 {
		b.formerRate = float64(usage.Allowed) / elapsed.Seconds()
	}
	s.buckets[b.id] = b
	return b
}

// isNew reports whether the bucket has yet to get an assignment.
func (b *bucket) isNew() bool { return b.sentAt.IsZero() }

// probablyAllowed returns what the proxy has allowed since its last report or the last guess, if demand has been steady.
func (b *bucket) probablyAllowed(now time.Time) int64 {
	seconds := now.Sub(b.guessedAt).Seconds()
	hits := b.demand.rate * seconds
	refilled := b.sent.Rate * seconds
	switch {
	case b.sent.Action == DenyAll:
		return 0
	case b.sent.Action != Meter:
	case b.ranDry && !b.isRationed: // so it had no tokens to start with
		hits = min(hits, refilled)
	default:
		hits = min(hits, float64(b.sent.Burst)+refilled)
	}
	return int64(hits)
}

// guessSpending takes what the proxy has probably allowed off the bucket's leases and savings, ahead of its report.
func (b *bucket) guessSpending(now time.Time) {
	hits := b.probablyAllowed(now)
	b.guessedAt = now
	b.savings.guess(now, hits)
	for _, m := range b.members {
		m.lease.prepay(hits)
	}
}

func (d *Divider) remove(now time.Time, b *bucket) {
	for _, m := range b.members {
		d.leave(now, m)
	}
	b.members = nil
	b.isRemoved = true
	delete(b.stream.buckets, b.id)
}

// budgetsOf matches a descriptor, and leaves the result in d.match.
func (d *Divider) budgetsOf(now time.Time, rules *descriptors.Set, domain string, entries []descriptors.Entry) ([]engine.Budget, []engine.Gap) {
	d.request.Domain = domain
	d.request.Descriptors = append(d.request.Descriptors[:0], descriptors.Descriptor{Entries: entries})
	rules.Match(now, &d.request, &d.match)
	return d.match.Call.Budgets()
}

// refusesUnchecked reports whether the descriptor in d.match is too large to tell which rules apply to it.
func (d *Divider) refusesUnchecked() bool { return d.match.PastLimit != "" && !d.config.Shadow }

func (d *Divider) enforces(budget engine.Budget) bool { return !budget.Rule.Shadow && !d.config.Shadow }

func (d *Divider) enforcesAny(budgets []engine.Budget) bool {
	return slices.ContainsFunc(budgets, d.enforces)
}

// matchBucket makes a bucket a member of the pools that the rules now give it, and of no others.
func (d *Divider) matchBucket(now time.Time, rules *descriptors.Set, b *bucket) []engine.Gap {
	budgets, gaps := d.budgetsOf(now, rules, b.stream.domain, b.entries)
	former := b.members
	b.members = nil
	b.blocks = nil
	for _, budget := range budgets {
		if budget.Limit == 0 {
			b.blocks = append(b.blocks, budget)
			continue
		}
		var m *member
		i := slices.IndexFunc(former, func(m *member) bool { return m.budget.Count() == budget.Count() })
		if i < 0 {
			m = d.join(b, budget)
		} else {
			m = former[i]
			former = slices.Delete(former, i, i+1)
		}
		m.setBudget(budget, d.enforces(budget))
		b.members = append(b.members, m)
	}
	for _, m := range former {
		d.leave(now, m)
	}
	slices.SortStableFunc(b.members, func(x, y *member) int { return cmp.Compare(x.limit.rate, y.limit.rate) })
	b.isBlocked = d.refusesUnchecked() || d.enforcesAny(b.blocks)
	return gaps
}

// claim tells each of the bucket's pools its demand. A pool hears only of what
// the lower limits let through, or a flood on one key would take all of a shared limit.
func (b *bucket) claim(now time.Time) {
	demand := b.demand.rate
	if b.isBlocked {
		demand = 0
	}
	for _, m := range b.members {
		change := b.demand.change
		if demand < b.demand.rate { // it is held back elsewhere, so a change does not reach this pool
			change = 0
		}
		m.setDemand(now, demand, change)
		switch {
		case !m.isEnforced:
		case !m.pool.isLeased:
			demand = min(demand, m.share(now).rate)
		case m.lease.isSpent():
			demand = 0
		}
	}
}

// mayBeAbandoned reports whether the bucket has been idle for long enough to
// have refilled, since it would come back full. A full stream waits less.
func (b *bucket) mayBeAbandoned(now time.Time) bool {
	life := idleLife
	switch {
	case len(b.stream.buckets) >= MaxBuckets:
		life = b.demand.interval
	case b.sent.Action == DenyAll:
		life = refusedIdleLife
	}
	for _, m := range b.members {
		if !m.pool.isLeased {
			life = max(life, m.budget.Rule.Span())
		}
	}
	return now.Sub(b.activeAt) >= life
}
