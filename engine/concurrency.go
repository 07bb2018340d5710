package engine

import (
	"fmt"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Concurrency bounds the calls in flight. Each holds one slot until its outcome,
// or until MaxHold has passed since the slot was taken or last renewed.
type Concurrency struct {
	Limit   int64         // zero refuses every call; with LatencyTarget it is the ceiling, or MaxLimit for none
	MaxHold time.Duration // default 30s

	// LatencyTarget lowers the limit to the calls finished in the last second
	// times the target, but not below Min.
	LatencyTarget time.Duration
	Min           int64 // default 10, or Limit if that is lower
}

// Slots are counted by when they were taken or renewed, in this many steps to a MaxHold.
// So a slot with no outcome is freed up to one percent late, and never early.
const stepsPerMaxHold = 100

const millisecond = int64(time.Millisecond)

func (c *Concurrency) String() string {
	inFlight := fmt.Sprintf("%d in flight", c.Limit)
	target := "latency target " + FormatDuration(c.LatencyTarget)
	switch {
	case c.LatencyTarget == 0:
		return inFlight
	case c.Limit == MaxLimit:
		return target
	}
	return target + ", " + inFlight
}

func (c *Concurrency) clone() Control { return shallowCopy(c) }

func (c *Concurrency) setDefaults() {
	setDefault(&c.MaxHold, DefaultMaxHold)
	if c.LatencyTarget > 0 && c.Limit > 0 {
		setDefault(&c.Min, min(DefaultMinConcurrency, c.Limit))
	}
}

func (c *Concurrency) validate(r *Rule, problems *RuleError) {
	goodLimit := problems.checkNumber("concurrency", c.Limit, 0, MaxLimit)
	problems.checkDuration("max_hold", c.MaxHold, time.Millisecond)
	problems.checkDuration("latency_target", c.LatencyTarget, 0)
	problems.checkNumber("min_concurrency", c.Min, 0, MaxLimit)
	if goodLimit && c.Min > c.Limit {
		problems.add("min_concurrency", "min_concurrency is above concurrency; lower it to %d or less", c.Limit)
	}
	if r.Share == Mirror {
		problems.add("share", "requests in flight cannot be mirrored; write exact or local")
	}
}

func (*Concurrency) identity() string { return "concurrency" }

func (c *Concurrency) traits() traits {
	if c.LatencyTarget > 0 {
		return traits{kind: "latency_target", holdsSlots: true}
	}
	return traits{kind: "concurrency", holdsSlots: true}
}

func (*Concurrency) capacity(int64) int64 { return 0 }

func (c *Concurrency) inspect(tx *ledger.Tx, r *Rule, subject Key) State {
	return State{InFlight: c.inFlight(tx, r.row(subject))}
}

// slots returns the ledger's row of slots. A cell holds the slots taken at one
// time, and is numbered by the millisecond so that it keeps its meaning when
// MaxHold changes. Expired slots stay in the row until a call notices them.
func (c *Concurrency) slots(row rowName) ledger.Row {
	slots := row.withTTL(2 * c.MaxHold)
	slots.Class = ledger.Slots
	return slots
}

// newestCell returns the cell for a slot that is taken now.
func (c *Concurrency) newestCell(now int64) int64 {
	step := max(c.MaxHold.Milliseconds()/stepsPerMaxHold, 1) * millisecond
	roundedUp := (now + step - 1) / step * step
	return roundedUp / millisecond
}

// oldestCell returns the first cell whose slots have not expired.
func (c *Concurrency) oldestCell(now int64) int64 {
	return (now-int64(c.MaxHold))/millisecond + 1
}

// inFlight returns the slots that other calls hold.
func (c *Concurrency) inFlight(tx *ledger.Tx, row rowName) int64 {
	// Not tx.Read, which would show a slot that the store has granted to an earlier run of this call.
	slots := tx.Peek(&ledger.Op{Row: c.slots(row), Kind: ledger.Read, From: c.oldestCell(tx.Now)})
	return slots.Used - slots.Mine
}

// decide gives the call one slot, however many of its entries ask for one.
func (c *Concurrency) decide(j *judge, r *Rule) {
	if !j.asksAdmission() {
		return
	}
	applies := j.applies(r)
	if !applies && !j.countsAnyway(r) {
		return
	}
	subject := j.countedSubject(r)
	if r.related == nil && j.decision.Ticket.has(r, subject) {
		return
	}
	if !applies {
		c.count(j, r, subject)
		return
	}
	if c.needsTimedSlot(j, r, subject) {
		timed := c.timedSlotsOf(j, r, subject)
		timed.decide()
		return
	}

	limit := c.currentLimit(j, r, subject)
	limit -= j.reservedForPriority(r, limit)
	check := j.addCheck(r, subject)
	var hasRoom bool
	if r.related != nil {
		hasRoom = c.inFlight(j.tx, r.row(subject)) < limit
	} else {
		hasRoom, check.Expired = c.takeSlot(j, r, subject, limit)
	}
	if check.Expired > 0 {
		check.Event = SlotsExpired
	}

	// A rule whose outcomes do not arrive would refuse for ever, so it gives way.
	mayGiveWay := limit > 0 && !j.call.ReportsOutcome
	switch {
	case hasRoom:
	case mayGiveWay && outcomeRegisterOf(r).outcomesMissing(j.tx):
		check.Event = OutcomesMissing
		j.decision.Ticket.add(ticketItem{rule: r, subject: subject}) // no slot, but its outcome would show that they arrive again
	default:
		c.refuse(j, check)
	}
}

func (c *Concurrency) refuse(j *judge, check *Check) {
	check.Reason = NoSlot
	check.Reset = time.Second
	check.NeverFits = j.limitOf(check.Rule, c.Limit) == 0
}

// lastSecond is the layout in which a latency target counts finished calls.
func lastSecond() *bucketLayout { return &bucketLayout{buckets: 10, width: int64(time.Second) / 10} }

// currentLimit applies the latency target, by Little's law: an upstream that
// finishes 500 calls a second, in 200 ms each, has 100 in flight.
func (c *Concurrency) currentLimit(j *judge, r *Rule, subject Key) int64 {
	ceiling := j.limitOf(r, c.Limit)
	if c.LatencyTarget == 0 {
		return ceiling
	}
	finished := lastSecond().sum(j.tx, r.row(subject).part(partFinished))
	atTarget := int64(float64(finished) * float64(c.LatencyTarget) / float64(time.Second))
	return min(max(atTarget, c.Min), ceiling)
}

func (c *Concurrency) countForRelated(j *judge, reader *Rule) {
	subject := j.entry.Resource.key
	if j.asksAdmission() && !j.decision.Ticket.has(reader, subject) {
		c.count(j, reader, subject)
	}
}

// count gives a slot to a call that the rule does not limit.
func (c *Concurrency) count(j *judge, r *Rule, subject Key) {
	if c.needsTimedSlot(j, r, subject) {
		timed := c.timedSlotsOf(j, r, subject)
		timed.take()
		return
	}
	c.takeSlot(j, r, subject, MaxLimit)
}

// takeSlot puts a slot on the call's ticket if one is free, and clears away the expired ones.
func (c *Concurrency) takeSlot(j *judge, r *Rule, subject Key, limit int64) (ok bool, expired int64) {
	take := ledger.Op{
		Row: c.slots(r.row(subject)), Kind: ledger.Take,
		Cell: c.newestCell(j.tx.Now), From: c.oldestCell(j.tx.Now), Delta: 1, Limit: limit,
	}
	savepoint := j.tx.Savepoint()
	taken := j.tx.Take(&take)
	item := ticketItem{rule: r, subject: subject, detail: int64(c.renewEvery()), slot: take.Cell}
	if taken.Unconfirmed && !j.call.ReportsOutcome {
		// Another replica could report the release before this one reports the
		// slot, which would then stay taken. So the call goes without one.
		j.tx.RollbackTo(savepoint)
		item.slot = noSlot
	}
	if taken.OK {
		j.decision.Ticket.add(item)
	}

	for _, cell := range taken.Cells {
		if cell.N >= take.From {
			break
		}
		expired += cell.Count
		free := addOp(&take, cell.N, -cell.Count, true)
		j.tx.Write(&free)
		outcomeRegisterOf(r).slotExpired(j.tx, cell.N)
	}
	return taken.OK, expired
}

func (c *Concurrency) renewEvery() time.Duration { return c.MaxHold / renewalsPerMaxHold }

// moveSlot renews a slot. One that had expired is taken again, even past the
// limit, because its call is in flight whether or not there is room.
func (c *Concurrency) moveSlot(tx *ledger.Tx, item *ticketItem, cell int64) {
	take := ledger.Op{Row: c.slots(item.row()), Kind: ledger.Add, Cell: cell, From: c.oldestCell(tx.Now), Delta: 1}
	savepoint := tx.Savepoint()
	tx.Write(&take)
	tx.CountAsShare(savepoint) // like the release below
	c.release(tx, item)
	item.slot = cell
	outcomeRegisterOf(item.rule).slotRenewed(tx, cell)
}

func (c *Concurrency) recordOutcome(tx *ledger.Tx, item *ticketItem, outcome Outcome) {
	// A related count may be read by other rules, and one of them may have a latency target.
	needsCount := c.LatencyTarget > 0 || item.rule.related != nil
	if needsCount && !outcome.Unsent && !outcome.Abandoned {
		lastSecond().add(tx, item.row().part(partFinished), 1)
	}
	outcomeRegisterOf(item.rule).outcomeArrived(tx)
}

func (c *Concurrency) release(tx *ledger.Tx, item *ticketItem) {
	free := ledger.Op{Row: c.slots(item.row()), Kind: ledger.Add, Cell: item.slot, From: c.oldestCell(tx.Now), Delta: -1}
	tx.Write(&free)
}
