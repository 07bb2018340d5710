package ledger

import (
	"slices"
	"time"
	"unsafe"
)

// sharedRow is a row of the store while this replica uses it. It stands in for
// the table's copy until it closes. At all times,
//
//	view = stored + pending - what is left of the lease
type sharedRow struct {
	Row

	stored   Cells   // as the store last told them
	era      era     // the shard's era at that time
	storedBy batchID // the batch that told them
	readAt   int64   // when they were asked for
	pending  []pendingOp
	sent     int // how many of pending, from the first, are in the carrier
	lease    lease
	view     Cells

	noLeaseUntil int64 // see [Ledger.Clear]

	// assumed is the view if every replica has done as this one has since the
	// store last answered. Deciding by it leaves each its share of the room,
	// rounded up. It is nil until the row is written to without the store.
	assumed Cells

	// carrier is the batch under way with the row's pending ops or its request
	// for a lease. Batches may overtake each other, so the next such one waits.
	carrier        *batch
	leaseRequested bool
	inFlight       int // ops in batches under way

	demand    demand
	usedAt    int64
	expires   int64
	queuedAt  int64  // when it joined its shard's backlog
	due       uint64 // the tick of its next review
	bytes     int64  // as last measured
	rank      rank
	inTable   ref    // where the table had its copy when it opened, if it had one
	countedIn uint64 // its group in waitingRows

	active  bool // used since the last review
	watched bool // read since then, so the view is worth refreshing
	wasHot  bool // so the view may include leases that other replicas have since returned
	foreign bool // the store holds something else under this key
	counted bool // in waitingRows
	closed  bool

	scheduled, queued, urgent bool // it is among the reviews, in the backlog, in the urgent queue
}

func (r *sharedRow) timeLeft(now int64) time.Duration { return time.Duration(max(r.expires-now, 0)) }

// changesAreUrgent reports whether the store should hear of a change at once.
// Those of a hot count can wait for its review, where they go out as one.
func (r *sharedRow) changesAreUrgent() bool {
	return r.Share == Exact && (r.Class != Counts || !r.demand.hot())
}

// rebuildView works out the view from new stored cells, by the formula on [sharedRow].
func (r *sharedRow) rebuildView() {
	r.view = append(r.view[:0], r.stored...)
	for i := range r.pending {
		op := r.pending[i].op()
		r.view, _, _ = op.Apply(r.view)
	}
	unspent := r.lease.unspent()
	r.view, _, _ = unspent.Apply(r.view)
}

// assume applies op to the assumed view, as if so many replicas had made it.
func (r *sharedRow) assume(op Op, replicas int64) {
	if r.assumed == nil {
		r.assumed = append(make(Cells, 0, len(r.view)), r.view...)
	}
	const farFromOverflow = 1 << 60
	op.Delta *= min(replicas, max(farFromOverflow/max(op.Delta, 1), 1))
	r.assumed, _, _ = op.Apply(r.assumed)
}

func (r *sharedRow) measure() int64 {
	const fixed = int64(unsafe.Sizeof(sharedRow{})) + 96 // with its entries in the map and the queues
	cells := cap(r.stored) + cap(r.view) + cap(r.assumed)
	return fixed + int64(cells)*cellBytes + int64(cap(r.pending))*int64(unsafe.Sizeof(pendingOp{}))
}

// useLocked returns the shared row for a transaction, which it opens if need be.
func (s *sharing) useLocked(spec *Row, now int64) *sharedRow {
	r := s.openLocked(spec, now)
	class := max(r.Class, spec.Class) // a read does not know that the row is critical
	r.Row = *spec
	r.Class = class
	r.active = true
	r.usedAt = max(r.usedAt, now)
	r.expires = max(r.expires, now+int64(spec.TTL))
	s.scheduleLocked(r)
	return r
}

func (s *sharing) openLocked(spec *Row, now int64) *sharedRow {
	open := s.rows[spec.Key]
	if open != nil {
		return open
	}
	r := s.spareRows.Get().(*sharedRow)
	*r = sharedRow{Row: *spec, era: s.shardOf(spec.Key).era, stored: r.stored[:0], view: r.view[:0]}
	t := &s.ledger.table
	at := t.find(spec.Key)
	cells := t.cells(at, now)
	if cells != nil {
		r.stored = append(r.stored, cells...)
		r.view = append(r.view, cells...)
		r.era = t.row(at).era
		r.rank = t.row(at).rank
		r.expires = t.row(at).expiry()
		if r.era == noEra {
			r.assumed = slices.Clone(t.cells(t.find(assumedKey(r.Key)), now))
		}
	}
	r.inTable = at
	if at == 0 {
		s.stats.Keys++
	}
	s.rows[spec.Key] = r
	s.measureLocked(r, now)
	return r
}

func (s *sharing) measureLocked(r *sharedRow, now int64) {
	bytes := r.measure()
	s.stats.Bytes += bytes - r.bytes
	r.bytes = bytes
	if s.maxBytes > 0 {
		s.divideBytesLocked()
		s.ledger.table.makeRoom(seconds(now))
	}
}

// divideBytesLocked gives the table the bytes that open rows leave. Rows in use
// cannot be shed, so for a moment they may take more than their part.
func (s *sharing) divideBytesLocked() {
	part := s.maxBytes / sharedRowsShare
	s.ledger.table.maxBytes = max(s.maxBytes-max(s.stats.Bytes, part), part/2)
}

// closeLocked hands a row back to the table.
func (s *sharing) closeLocked(r *sharedRow, now int64) {
	s.setPendingLocked(r, nil)
	delete(s.rows, r.Key)
	r.closed = true
	s.waitingRows.remove(r)
	s.stats.Bytes -= r.bytes
	s.divideBytesLocked()
	if r.inTable == 0 {
		s.stats.Keys--
	}
	r.TTL = r.timeLeft(now)
	if r.TTL == 0 {
		r.view = nil
	}
	t := &s.ledger.table
	t.store(t.findAgain(r.inTable, r.Key), &r.Row, content{cells: r.view, rank: r.rank, era: r.era}, now)
}

// commitLocked makes a transaction's write to a shared row.
func (s *sharing) commitLocked(w *write, now int64) {
	op, funding, r := &w.Op, w.funding, w.row
	if r == nil {
		r = s.useLocked(&op.Row, now)
	}
	r.Class = op.Class
	r.demand.add(op.Delta)
	switch {
	case funding == reserved: // the store has applied it, so the view has it
	case funding == leased && r.lease.spend(op):
		s.applyLocked(r, op, funding)
	default:
		s.writeBehindLocked(r, op, funding, now)
		s.measureLocked(r, now)
	}
	r.rank = r.rank.after(op, r.view)
}

// releaseLocked gives a reservation back.
func (s *sharing) releaseLocked(unused *reservation, now int64) {
	undo := unused.Undo(unused.found)
	s.writeBehindLocked(s.useLocked(&undo.Row, now), &undo, writeBehind, now)
}

// writeBehindLocked applies op here, and sees to it that the store is told.
func (s *sharing) writeBehindLocked(r *sharedRow, op *Op, funding funding, now int64) {
	if r.lease.holdsPlaces() { // op moves the last place, and the run would not follow
		s.endLeaseLocked(r, now)
	}
	shard := s.shardOf(r.Key)
	if shard.down != nil {
		if op.Kind == ReturnPlace { // the place will have passed before the store hears
			return
		}
		unsent := r.unsent()
		if len(unsent) > 0 {
			unsent[len(unsent)-1].age(now, s.fleet.replicas)
		}
	}
	s.applyLocked(r, op, funding)
	s.reportLocked(r, op, now)
	if r.changesAreUrgent() {
		shard.markUrgentLocked(r)
	}
}

// applyLocked applies op to the row's views.
func (s *sharing) applyLocked(r *sharedRow, op *Op, funding funding) {
	freesSlot := op.Class == Slots && op.Delta < 0
	switch {
	case s.fleet.replicas > 1 && (funding == offlineShare || freesSlot && s.unreachableLocked(r)):
		r.assume(*op, s.fleet.replicas)
	case r.assumed != nil:
		r.assume(*op, 1)
	}
	r.view, _, _ = op.Apply(r.view)
}

// reportLocked adds op to what the store is to be told.
func (s *sharing) reportLocked(r *sharedRow, op *Op, now int64) {
	if len(r.pending) == 0 {
		s.stats.Unreported++
	}
	r.addPending(op, now)
}

func (s *sharing) setPendingLocked(r *sharedRow, pending []pendingOp) {
	s.stats.Unreported += min(len(pending), 1) - min(len(r.pending), 1)
	r.pending = pending
}
