package ledger

import (
	"time"
)

const (
	tick        = 25 * time.Millisecond
	reviewTicks = 2 // a row in use is reviewed, and so mirrored, every 50 ms

	// rowsPerLock is how many rows background work deals with before calls get their turn.
	rowsPerLock = 512

	// leasesReturned is how long after a row's last use every replica has returned its lease.
	leasesReturned = 150 * time.Millisecond
)

// onTick does the work that follows the clock.
func (s *sharing) onTick() {
	l := s.ledger
	l.mu.Lock()
	s.ticks++
	s.passedOver = 0
	l.mu.Unlock()
	for _, step := range [...]func(now int64) bool{s.reviewSomeLocked, s.shedSomeLocked, s.restoreSomeLocked} {
		for more := true; more; {
			l.mu.Lock()
			more = step(s.nowLocked())
			l.mu.Unlock()
		}
	}

	l.mu.Lock()
	s.judgeHealthLocked(s.nowLocked())
	s.judgeSuspectsLocked(s.nowLocked())
	for _, shard := range s.shardsInUse() {
		shard.wakeIfBusyLocked()
	}
	l.mu.Unlock()
	l.logNotices()
}

func (s *sharing) scheduleLocked(r *sharedRow) {
	if !r.scheduled {
		r.scheduled = true
		r.due = s.ticks + reviewTicks
		s.reviews.push(r)
	}
}

// reviewSomeLocked reviews rows whose time has come, and reports whether there may be more.
func (s *sharing) reviewSomeLocked(now int64) (more bool) {
	for range rowsPerLock {
		if s.reviews.len() == 0 || s.reviews.first().due > s.ticks {
			return false
		}
		r := s.reviews.pop()
		r.scheduled = false
		if !r.closed {
			s.reviewLocked(r, now)
		}
	}
	return true
}

// reviewLocked returns a row's lease if it is time, queues the row if the store
// must hear from it, and closes it if it has fallen out of use.
func (s *sharing) reviewLocked(r *sharedRow, now int64) {
	shard, idle := s.shardOf(r.Key), time.Duration(now-r.usedAt)
	r.lease.reviews++
	if !r.active || r.lease.reviews >= leaseReviews || idle > leaseIdle {
		s.endLeaseLocked(r, now)
	}

	refresh := r.watched || r.foreign && r.active
	r.wasHot = r.wasHot || r.demand.hot() && r.Share == Exact && s.fleet.replicas > 1
	if r.wasHot && idle > leasesReturned {
		// The last view of a row is what would be restored, so it should hold no lease.
		r.wasHot = false
		refresh = true
	}
	if len(r.unsent()) > 0 || r.era != shard.era || refresh && shard.down == nil {
		shard.enqueueLocked(r, now)
	}

	// A row that was charged once, and has room left, would ask the store again in any case.
	usedOnce := r.demand.changes == [2]int64{1, 0} && !r.watched && r.rank < rankFull && r.lease.left == 0
	inUse := r.active || now-min(r.readAt, r.usedAt) < int64(viewLife)
	switch {
	case inUse && !usedOnce || r.wasHot || now < r.noLeaseUntil:
		s.scheduleLocked(r)
	case r.queued || r.inFlight > 0: // it is scheduled again when the store has answered
	default:
		s.closeLocked(r, now)
		s.recycle(r)
		return
	}
	s.measureLocked(r, now)
	r.active = false
	r.watched = false
	r.demand.age()
}

// recycle keeps a closed row's memory for another, unless something may still point to it.
func (s *sharing) recycle(r *sharedRow) {
	if !r.urgent && cap(r.view) <= 1 && cap(r.stored) <= 1 {
		s.spareRows.Put(r)
	}
}

// forgetExpiringByLocked empties the rows that expire by then, and returns how
// many. No shard has been reached yet, so none of them is in a batch.
func (s *sharing) forgetExpiringByLocked(then int64) (forgotten int) {
	for _, r := range s.rows {
		r.usedAt = 0
		if r.expires <= then {
			s.setPendingLocked(r, nil)
			r.stored, r.view, r.assumed = nil, nil, nil
			r.expires = 0
			forgotten++
		}
	}
	return forgotten
}
