package ledger

import (
	"slices"
	"time"
)

// fate is what became of a batch whose replies never came.
type fate bool

const (
	applied    fate = true
	notApplied fate = false
)

// settleLocked takes in the result of an exchange, and runs its jobs again.
func (sh *shard) settleLocked(b *batch, received time.Time, err error) {
	s, lane := sh.sharing, &sh.lanes[b.lane]
	s.stats.Exchanges++
	s.stats.ExchangeTime += received.Sub(b.sent)
	if err == nil {
		steppedForward := s.followStoreClockLocked(sh, b, received)
		if steppedForward {
			s.onStepForwardLocked(sh, b.Time.UnixNano())
		}
		now := s.ledger.clock.read(received)
		sh.roundTrip.record(received.Sub(b.sent), now)
		sh.settleAnswerLocked(b, now)
	} else {
		s.stats.FailedExchanges++
		if !b.isProbe {
			lane.unanswered = b
			lane.batch = nil
		}
		sh.down = err
	}

	for _, w := range b.waiters {
		w.asked &^= sh.bit
		// A job that waits for another shard too is run when that one answers.
		if w.asked == 0 {
			s.resumeLocked(w)
		}
	}
	// The queued jobs came later than those of the batch, so they are run after them.
	sh.requeueDeferredLocked()
	if err != nil {
		sh.goDownLocked(err)
	}
}

// settleAnswerLocked deals with a batch that the store has answered, whether or not its guard held.
func (sh *shard) settleAnswerLocked(b *batch, now int64) {
	s, lane := sh.sharing, &sh.lanes[b.lane]
	guardHeld := b.Guard.Holds(b.Found)
	lastOnLane := b.Found.At(int64(b.lane))
	switch {
	case guardHeld:
		sh.confirmed = sh.confirmed.set(int64(b.lane), b.number())
	case b.Guard.showsLoss(b.Found) && !b.era.before(sh.lossEra):
		sh.confirmed = slices.Clone(b.Found)
		s.onLossLocked(sh, now)
	default:
		sh.confirmed = sh.confirmed.set(int64(b.lane), lastOnLane)
	}

	switch {
	case b.isProbe:
		// If the probe's guard held, the lane's number has moved on, so the unanswered batch can never be applied.
		lost := lane.unanswered
		if lost != nil && (guardHeld || lastOnLane == lost.number()) {
			s.settleUnansweredLocked(lost, lastOnLane == lost.number())
			lane.unanswered = nil
		}
		_, moreToFindOut := sh.unansweredLaneLocked()
		if guardHeld && !moreToFindOut {
			sh.down = nil
			sh.upSince = now
		}
		sh.heartbeatDue = true
	case guardHeld:
		for i := range b.Ops {
			s.settleReplyLocked(sh, b, i)
		}
	default:
		// The batch can find its own number if something on the way sent it twice.
		s.settleUnansweredLocked(b, lastOnLane == b.number())
	}
}

// settleReplyLocked takes in the reply to one op.
func (s *sharing) settleReplyLocked(sh *shard, b *batch, i int) {
	op, reply, owner := &b.Ops[i], &b.Replies[i], b.owners[i]
	r := owner.row
	if reply.Foreign {
		s.health.thisSecond = errForeign
	}
	if r == nil {
		s.onHeartbeatLocked(sh, b, op, reply)
		return
	}
	defer s.endFlightLocked(b, r)

	r.foreign = reply.Foreign
	// A row that the store does not have lives on here, until it can be restored.
	if r.foreign || b.era != sh.era && r.expires <= sh.expiredBy {
		s.assumeAppliedLocked(op, owner)
		return
	}
	if owner.isPending {
		s.confirmFirstLocked(r)
	}
	// A lease that was asked for before the row was cleared is cleared with it.
	if reply.Leased > 0 && b.now >= r.noLeaseUntil {
		r.lease = newLease(op, reply)
	}
	if !r.knowsLaterThan(b) {
		if r.hasVanished(op, reply) {
			s.suspectLocked(r.Key, b.now)
		}
		r.stored = append(r.stored[:0], reply.Cells...)
		r.storedBy = batchID{lane: int64(b.lane), number: b.number()}
		r.era = b.era
	}
	r.readAt = max(r.readAt, b.now)
	r.assumed = nil
	r.rebuildView()

	if owner.waiter != nil {
		s.settleTakeLocked(b, op, reply, owner)
	}
}

// knowsLaterThan reports whether the row's stored cells come from a batch that the
// store carried out after b. Replies can overtake each other on the way back.
func (r *sharedRow) knowsLaterThan(b *batch) bool {
	if r.era != b.era || r.storedBy.number == b.number() {
		return false
	}
	// The guard's row, as b found it, has the last batch of each lane that came before b.
	lastBefore := b.Found.At(r.storedBy.lane)
	return r.storedBy.number > lastBefore
}

// settleTakeLocked gives a job the store's answer to one of its takes.
func (s *sharing) settleTakeLocked(b *batch, op *Op, reply *Reply, owner owner) {
	w, lease := owner.waiter, &owner.row.lease
	answer := reservation{Op: *op, found: reply.Cells.Sum(op.From), refused: !reply.Applied}
	if reply.Applied {
		answer.found -= op.Delta
	}
	switch {
	case op.Kind == TakePlace: // its place is where the store has put it, behind any earlier run
		answer.found -= reply.Leased
	case lease.cell >= op.From:
		answer.found -= lease.left
	}
	switch {
	case answer.refused && w.mayAskAgain(s.ledger.clock.latest): // forget the refusal
	case !w.ended:
		w.reservations = append(w.reservations, answer)
	case !answer.refused:
		s.releaseLocked(&answer, b.now)
	}
}

// settleUnansweredLocked deals with a batch that has no replies. Its pending
// ops are sent again if it was not applied, so each counts exactly once. If it
// was, nobody knows which of its takes were granted, and they stay counted.
func (s *sharing) settleUnansweredLocked(b *batch, fate fate) {
	for i, owner := range b.owners {
		r := owner.row
		if r == nil {
			continue
		}
		if fate == applied {
			s.assumeAppliedLocked(&b.Ops[i], owner)
		} else if owner.isPending {
			r.sent--
		}
		s.endFlightLocked(b, r)
	}
}

// assumeAppliedLocked moves a pending op into its row's stored cells, for want of a reply that has them.
func (s *sharing) assumeAppliedLocked(op *Op, owner owner) {
	r := owner.row
	if owner.isPending {
		r.stored, _, _ = op.Apply(r.stored)
		s.confirmFirstLocked(r)
	}
}

// confirmFirstLocked drops the oldest pending op of a row, which is now among its stored cells.
func (s *sharing) confirmFirstLocked(r *sharedRow) {
	r.sent--
	s.setPendingLocked(r, slices.Delete(r.pending, 0, 1))
}

// endFlightLocked notes that one of a row's ops is no longer in flight.
func (s *sharing) endFlightLocked(b *batch, r *sharedRow) {
	r.inFlight--
	s.scheduleLocked(r)
	if r.carrier != b || r.sent > 0 {
		return
	}
	r.carrier = nil
	r.leaseRequested = false
	if len(r.pending) > 0 && (r.changesAreUrgent() || b.full()) {
		s.shardOf(r.Key).markUrgentLocked(r)
	}
}
