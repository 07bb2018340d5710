package ledger

import (
	"slices"
	"time"
)

const (
	// batchOps bounds the time for which one exchange occupies the store and the
	// lock. Jobs may fill it once, and so may the rows that are flushed behind them.
	batchOps = 512
	// The store reads a whole row for each op, so this many cells count as one op more.
	cellsPerOp = 16

	// guardTTL outlasts any outage that a replica is likely to live through. A
	// guard that expires reads as lost data, which costs a restore and nothing else.
	guardTTL = 24 * time.Hour
)

// batch is a [Batch], with the owner of each of its ops.
type batch struct {
	Batch
	lane    int
	era     era
	sent    time.Time
	now     int64 // sent, by the ledger's clock
	isProbe bool  // the shard is down, and the batch has only its guard

	room    int // in ops
	owners  []owner
	waiters []*waiter
}

// batchID names a batch of a shard.
type batchID struct{ lane, number int64 }

// owner is the row, and perhaps the job, that the reply to an op goes to.
type owner struct {
	row       *sharedRow // nil for the ops of a heartbeat
	waiter    *waiter    // for a take
	isPending bool       // the op is one of the row's pending ops
}

func (sh *shard) beginBatchLocked(n int) *batch {
	l, lane := sh.sharing.ledger, &sh.lanes[n]
	if lane.batch == nil {
		lane.batch = new(batch)
	}
	b := lane.batch
	clear(b.owners)
	clear(b.waiters)
	b.Ops = b.Ops[:0]
	b.owners = b.owners[:0]
	b.waiters = b.waiters[:0]

	b.Shard = sh.index
	b.lane = n
	b.era = sh.era
	b.sent = l.config.Clock()
	b.now = l.clock.read(b.sent)
	b.isProbe = sh.down != nil

	sh.sequence++
	b.Guard.Op = Op{Row: Row{Key: sh.guardKey, TTL: guardTTL}, Kind: Raise, Cell: int64(n), RaiseTo: sh.sequence}
	b.Guard.Confirmed = append(b.Guard.Confirmed[:0], sh.confirmed...)
	return b
}

func (b *batch) number() int64 { return b.Guard.Op.RaiseTo }

func (b *batch) full() bool { return b.room <= 0 }

func (b *batch) add(op *Op, o owner) {
	b.Ops = append(b.Ops, *op)
	b.owners = append(b.owners, o)
	b.room--
	r := o.row
	if r != nil {
		r.inFlight++
		b.room -= (len(r.stored) + len(r.pending)) / cellsPerOp
	}
}

func (b *batch) makeReplies() {
	b.Replies = slices.Grow(b.Replies[:0], len(b.Ops))[:len(b.Ops)]
}

// fillLocked fills a batch. Jobs, urgent rows and the backlog each have room of
// their own, so that a crowd of one cannot starve the others.
func (sh *shard) fillLocked(b *batch) {
	b.room = batchOps
	if sh.heartbeatDue {
		sh.sharing.addHeartbeatLocked(sh, b)
	}
	heartbeatOps := len(b.Ops)
	for sh.waiters.len() > 0 && !b.full() {
		sh.serveLocked(b, sh.popWaiterLocked())
	}

	b.room = batchOps / 2
	for sh.urgent.len() > 0 && !b.full() {
		r := sh.urgent.pop()
		r.urgent = false
		if !r.closed && !sh.restoresFirst(r, b.now) {
			sh.flushLocked(b, r) // what does not fit goes when this batch is answered
		}
	}

	b.room += batchOps/2 - heartbeatOps
	for sh.backlog.len() > 0 && !b.full() {
		r := sh.backlog.pop()
		r.queued = false
		if !sh.restoresFirst(r, b.now) {
			sh.refreshLocked(b, r)
		}
		sh.sharing.scheduleLocked(r)
	}

	for i := range b.Ops {
		b.Ops[i].TTL = sh.storeTTLLocked(b.Ops[i].TTL)
	}
}

// serveLocked adds to the batch what a job needs from this shard.
func (sh *shard) serveLocked(b *batch, w *waiter) {
	s := sh.sharing
	// When more jobs wait than a batch holds, its room goes to those that can still be answered in time.
	if sh.waiters.len() > batchOps && w.deadline-b.now < 2*int64(sh.roundTrip.last) {
		s.giveUpLocked(w)
		return
	}
	needs := s.currentNeedsLocked(w)
	if needs.none() {
		return
	}

	needed, opsBefore := false, len(b.Ops)
	for _, r := range needs.reads {
		if s.shardOf(r.Key) == sh {
			needed = true
			sh.refreshLocked(b, r)
		}
	}
	for i := range needs.takes {
		take := &needs.takes[i]
		if s.shardOf(take.Key) == sh {
			needed = true
			sh.takeLocked(b, take, w)
		}
	}
	switch {
	case len(b.Ops) > opsBefore:
		w.asked |= sh.bit
		b.waiters = append(b.waiters, w)
	case needed:
		w.queued |= sh.bit
		sh.deferred = append(sh.deferred, w)
	}
	s.routeLocked(w, needs)
}

// flushLocked adds a row's pending ops, and reports whether other ops on the row may follow them.
func (sh *shard) flushLocked(b *batch, r *sharedRow) (flushed bool) {
	s := sh.sharing
	if r.carrier != nil && r.carrier != b {
		// The order of taking and freeing slots matters only to a refusal, which is tried again.
		return r.Class == Slots
	}
	if r.era != sh.era {
		s.restoreLocked(r, b.now)
	}
	for r.sent < len(r.pending) {
		if b.full() {
			return false
		}
		pending := &r.pending[r.sent]
		if pending.at < sh.upSince {
			pending.age(b.now, s.fleet.replicas)
		}
		op := pending.op()
		op.Key = r.Key
		op.TTL = r.timeLeft(b.now)
		b.add(&op, owner{row: r, isPending: true})
		r.carrier = b
		r.sent++
	}
	return !b.full()
}

// refreshLocked has the batch bring a row's view up to date, as the reply to any op does.
func (sh *shard) refreshLocked(b *batch, r *sharedRow) {
	opsBefore := len(b.Ops)
	flushed := sh.flushLocked(b, r)
	if flushed && len(b.Ops) == opsBefore {
		b.add(&Op{Row: r.Row}, owner{row: r})
		if r.Share == Mirror { // it decides by its view alone, so its pending ops wait for this reply
			r.carrier = b
		}
	}
}

// takeLocked asks the store for a job's take, and for a new lease with it if the row is hot.
func (sh *shard) takeLocked(b *batch, take *take, w *waiter) {
	s, op, r := sh.sharing, &take.Op, take.row
	s.endLeaseLocked(r, b.now)
	flushed := sh.flushLocked(b, r)
	if !flushed {
		return
	}
	// A run of places must lie behind those of the batch's other jobs, which came before the calls that will use it.
	if op.Kind == TakePlace && r.carrier == b {
		b.withdrawLeaseRequest(r)
	}
	if !r.leaseRequested && b.now >= r.noLeaseUntil {
		op.LeaseUpTo = r.demand.leaseSize(op, r.view.Sum(op.From), s.fleet.replicas, b.now)
	}
	if op.LeaseUpTo > 0 {
		r.leaseRequested = true
		r.carrier = b
	}
	b.add(op, owner{row: r, waiter: w})
}
