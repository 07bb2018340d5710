package ledger

import "time"

const (
	// A row is hot from this many changes in two reviews. Colder ones gain
	// nothing from a lease, and their counts stay exact on every replica.
	hotChanges = 8
	// The last hits or places under a limit are never leased, so that all of them get used.
	unleasedRoom = 64
	// All replicas' leases together take at most one part in this many of the room.
	roomPerLease = 8
	// A lease is sized for about this many reviews, and is returned after them.
	leaseReviews = 5
	// It is returned sooner if a review finds it unused for this long.
	leaseIdle = 10 * time.Millisecond
)

// lease is a part of one cell that the store counts as spent, and that this
// replica may spend without asking.
type lease struct {
	cell, left int64
	limit      int64 // under which it was granted
	reviews    int   // that it has been through

	// Only of a pacer, whose lease is a run of places: see lease_places.go.
	runEnd    int64 // the store's register when it granted the run
	lastPlace int64 // the last that this replica has given out
}

// newLease returns the lease that the store has granted with op.
func newLease(op *Op, reply *Reply) lease {
	l := lease{cell: op.Cell, left: reply.Leased, limit: op.Limit}
	if op.Kind == TakePlace {
		l.runEnd = reply.Cells.At(op.Cell)
		l.lastPlace = l.nextInRun()
	}
	return l
}

// covers reports whether the lease has enough hits for op, after what its transaction has spent already.
func (l *lease) covers(op *Op, spent int64) bool {
	return op.Kind == Take && l.left > 0 && l.cell == op.Cell && l.limit <= op.Limit && spent+op.Delta <= l.left
}

// spend takes op from the lease. It reports false, and takes nothing, if there is too little.
func (l *lease) spend(op *Op) bool {
	if op.Delta > l.left {
		return false
	}
	l.left -= op.Delta
	if l.holdsPlaces() {
		l.lastPlace = max(l.lastPlace, op.RaiseTo) + op.Delta
	}
	return true
}

// unspent returns the op that takes what is left of the lease out of the store's cells.
func (l *lease) unspent() Op {
	if l.holdsPlaces() {
		return Op{Kind: AddPlace, Cell: l.cell, RaiseTo: l.lastPlace + l.left, Delta: -l.left}
	}
	return Op{Kind: Add, Cell: l.cell, Delta: -l.left}
}

// endLeaseLocked returns what is left of a row's lease.
func (s *sharing) endLeaseLocked(r *sharedRow, now int64) {
	switch {
	case r.lease.holdsPlaces():
		s.returnPlacesLocked(r, now)
	case r.lease.left > 0:
		s.reportLocked(r, new(r.lease.unspent()), now)
	}
	r.lease = lease{}
}

// demand is the recent use of a row: since its last review, and in the review before.
type demand struct {
	changes, hits [2]int64
}

func (d *demand) add(delta int64) {
	d.changes[0]++
	d.hits[0] = min(d.hits[0]+max(delta, 0), MaxCount)
}

func (d *demand) age() {
	d.changes = [2]int64{0, d.changes[0]}
	d.hits = [2]int64{0, d.hits[0]}
}

func (d *demand) hot() bool { return d.changes[0]+d.changes[1] >= hotChanges }

// leaseSize is what this demand would use up in a lease's life, but so small a
// part of the room that all replicas' leases together leave most of it free.
func (d *demand) leaseSize(op *Op, used, replicas, now int64) int64 {
	if !d.hot() || op.Class != Counts {
		return 0
	}
	// The two figures cover one and a half reviews on average.
	wanted := (d.hits[0] + d.hits[1]) * leaseReviews * 2 / 3
	if op.Kind == TakePlace {
		return placesToLease(op, wanted, used, replicas, now)
	}
	room := op.Limit - used - op.Delta - unleasedRoom
	return max(min(wanted, room/(roomPerLease*replicas)), 0)
}
