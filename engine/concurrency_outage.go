package engine

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// This file has what a [Concurrency] rule does while the store is down, for
// calls whose outcomes may go to another replica.
//
// A real slot might never be freed here. So such a call takes a timed slot, from
// this replica's share of the limit. That is freed by the call's outcome if it
// comes here, and otherwise after as long as the rule's calls typically last.
//
// Take a limit of 30, three replicas, and calls that last 200 ms. Each replica
// has 10 timed slots. One that hears no outcome admits 10 calls in any 200 ms.

// needsTimedSlot reports whether the store is down, and the call's outcome may go to another replica.
func (c *Concurrency) needsTimedSlot(j *judge, r *Rule, subject Key) bool {
	if j.call.ReportsOutcome || j.tx.Replicas(r.Share) == 1 {
		return false
	}
	// Reading keeps this replica's copy current, for when the store goes down.
	j.tx.Read(new(durations(r)))
	return j.tx.Partitioned(new(c.slots(r.row(subject))))
}

// timedSlots is a rule's timed slots for one subject, in one transaction.
type timedSlots struct {
	*Concurrency
	j       *judge
	rule    *Rule
	subject Key

	duration time.Duration
	isKnown  bool
}

func (c *Concurrency) timedSlotsOf(j *judge, r *Rule, subject Key) timedSlots {
	duration, isKnown := c.typicalDuration(j.tx, r)
	return timedSlots{Concurrency: c, j: j, rule: r, subject: subject, duration: duration, isKnown: isKnown}
}

// timedRow returns the row of timed slots. A cell holds those taken in one millisecond.
func (c *Concurrency) timedRow(row rowName) ledger.Row {
	row.share = Local
	return c.slots(row.part(partTimedSlots))
}

// timedCellAt returns the cell of a timed slot that is taken at some time, and lasts for duration.
func timedCellAt(at int64, duration time.Duration) int64 {
	step := max(duration.Milliseconds()/stepsPerMaxHold, 1)
	return at / millisecond / step * step
}

// op returns the op that takes a slot, under no limit.
func (t *timedSlots) op() ledger.Op {
	now := t.j.tx.Now
	take := ledger.Op{
		Row: t.timedRow(t.rule.row(t.subject)), Kind: ledger.Add,
		Cell: timedCellAt(now, t.duration), From: (now-int64(t.duration))/millisecond + 1, Delta: 1,
	}
	take.Keep = (now - 2*int64(t.duration)) / millisecond // so that decide sees that slots have run out
	return take
}

// decide is [Concurrency.decide] with timed slots.
func (t *timedSlots) decide() {
	j, r := t.j, t.rule
	// By Little's law, a latency target refuses nothing while calls keep to it.
	// Its count of finished calls would lack those that other replicas hear of.
	limit := j.limitOf(r, t.Limit)
	if t.duration > t.LatencyTarget {
		limit = t.currentLimit(j, r, t.subject)
	}
	limit -= j.reservedForPriority(r, limit)

	op := t.op()
	timed := j.tx.Peek(&op)
	someRanOut := timed.Cells.Sum(op.Keep) > timed.Used
	untimed := j.tx.Peek(&ledger.Op{Row: t.slots(r.row(t.subject)), Kind: ledger.Read, From: op.From})
	replicas := j.tx.Replicas(r.Share)
	share := (limit - untimed.Used + replicas - 1) / replicas

	check := j.addCheck(r, t.subject)
	switch {
	case timed.Used < share:
	case limit > 0 && !t.isKnown && someRanOut:
		// No news has come, so to go on by a guess could refuse traffic under its limit for the whole outage.
		check.Event = OutcomesMissing
	default:
		t.refuse(j, check)
		return
	}
	if r.related == nil {
		t.take()
	}
}

// take puts a timed slot on the call's ticket, whatever the limit.
func (t *timedSlots) take() {
	take := t.op()
	t.j.tx.Write(&take)
	t.j.decision.Ticket.add(ticketItem{rule: t.rule, subject: t.subject, detail: -take.Cell})
}

// timedCell returns the cell of the item's timed slot, or zero. It is in the detail,
// negated, so that replicas of every version see an item with no slot.
func (item *ticketItem) timedCell() int64 { return max(-item.detail, 0) }

// releaseTimedSlot frees the timed slot of an item that this replica has issued. If the slot
// ran out before its call ended, the time that is missing is taken now. Or else quick
// calls would give time back, and slow ones would never pay for it.
func (c *Concurrency) releaseTimedSlot(tx *ledger.Tx, item *ticketItem) {
	tx.Write(&ledger.Op{Row: c.timedRow(item.row()), Kind: ledger.Add, Cell: item.timedCell(), Delta: -1})

	duration, _ := c.typicalDuration(tx, item.rule)
	missing := min(time.Duration(tx.Now-item.timedCell()*millisecond)-duration, c.MaxHold)
	if missing > 0 {
		takenAt := tx.Now + int64(missing-duration) // so that it runs out after that time
		tx.Write(&ledger.Op{Row: c.timedRow(item.row()), Kind: ledger.Add, Cell: timedCellAt(takenAt, duration), Delta: 1})
	}
}
