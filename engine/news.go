package engine

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// This file has what happens between a call's admission and its end: its slots
// are renewed, and a probe or a failed attempt is judged when its response begins.
//
// A slot is renewed by moving it to a newer cell of its row, so admission costs
// the same however long calls last. Whoever holds the only copy of a ticket notes
// the new cell in it: see [Engine.Renew] and [Engine.Responded].
//
// A ticket that travels as text cannot be changed, and its copies may reach any
// replica, repeated or out of order. So each such item has a row of claims. A step
// is taken only by the copy that wins its claim, and a claim is granted only if
// no later one has been. For a slot taken in cell 100:
//
//	time  news         claims           the slot
//	140   alive        {140}            moves from 100 to 140
//	140   alive again  refused          stays
//	180   alive        {140, 180}       moves from 140 to 180
//	200   ended        {140, 180, end}  is freed in 180
//	220   alive, late  refused          stays free
//
// Envoy does not say when it sent a sign of life, so one counts from its arrival.

const (
	// renewalsPerMaxHold leaves room for a sign of life or two to be lost.
	renewalsPerMaxHold = 4

	// shortCall is the interval between signs of life in the shipped Envoy configs.
	// A call that ends sooner has sent none, so its end needs no claim.
	shortCall = time.Second

	// longAttempt is the age from which a sign of life may confirm a failed attempt.
	longAttempt = shortCall / 2

	// verdictLife is how long the claim that judged a response outlasts the call's last sign of life.
	verdictLife       = time.Hour
	renewVerdictEvery = verdictLife / renewalsPerMaxHold

	// lastClaim is the claim that ends a slot or judges a response. It is later than any time.
	lastClaim = 1 << 52
)

// News is what is reported of a call whose ticket travels as text.
type News struct {
	Responded bool // the response has begun
	Ended     bool
	Lasted    time.Duration // with Ended: the whole call
	Outcome   Outcome       // as far as it is known
}

// RenewEvery returns how often [Engine.Renew] must be called while the call
// lasts, or zero if it holds no slot.
func (t *Ticket) RenewEvery() (every time.Duration) {
	for i := range t.items {
		c := t.items[i].slotOf()
		if c != nil && (every == 0 || c.renewEvery() < every) {
			every = c.renewEvery()
		}
	}
	return every
}

// Renew starts MaxHold afresh for the slots of a call that is still in flight. It never blocks.
func (e *Engine) Renew(now time.Time, t *Ticket) {
	e.ledger.Update(now, func(tx *ledger.Tx) {
		e.dropWhatWasReset(tx, t)
		for i := range t.items {
			item := &t.items[i]
			if c := item.slotOf(); c != nil {
				c.moveSlot(tx, item, c.newestCell(tx.Now))
			}
		}
	})
}

// AwaitsResponse reports whether a half-open breaker or a lockout needs [Engine.Responded].
func (t *Ticket) AwaitsResponse() bool {
	return slices.ContainsFunc(t.items, ticketItem.isProbe) || slices.ContainsFunc(t.items, ticketItem.isAttempt)
}

// Responded judges the call as a probe, and counts it towards a lockout, now that
// its response has begun. The rest of t waits for [Engine.Finish]. It never blocks.
func (e *Engine) Responded(now time.Time, t *Ticket, outcome Outcome) {
	if t.AwaitsResponse() {
		e.finishExcept(now, t, outcome, func(_ *ledger.Tx, item *ticketItem) bool {
			return !item.isProbe() && !item.isFailedAttempt(outcome)
		})
	}
}

// Record takes in news of a ticket from [Engine.Redeem] or [Engine.ReadTicket].
// It never blocks. If t is not empty afterwards, pass it to [Engine.Claim].
func (e *Engine) Record(now time.Time, t *Ticket, news News) {
	if news.Ended {
		e.finishExcept(now, t, news.Outcome, func(tx *ledger.Tx, item *ticketItem) bool {
			if item.rule.HoldsSlots() {
				noteDuration(tx, item.rule, t, news)
			}
			age := t.ageAt(tx)
			mayBeConfirmed := item.isFailedAttempt(news.Outcome) && max(age, news.Lasted) >= longAttempt
			return item.isProbe() || mayBeConfirmed || item.mayBeRenewed(age, news.Lasted)
		})
		return
	}
	e.ledger.Update(now, func(tx *ledger.Tx) {
		e.dropWhatWasReset(tx, t)
		t.items = slices.DeleteFunc(t.items, func(item ticketItem) bool {
			if item.rule.HoldsSlots() {
				outcomeRegisterOf(item.rule).outcomeArrived(tx)
				noteDuration(tx, item.rule, t, news)
			}
			return !e.hasStepDue(tx, t, &item, news)
		})
	})
}

// hasStepDue reports whether news of an unfinished call is worth a claim. It
// says so once for each step, which spares the store. Only the claim decides.
func (e *Engine) hasStepDue(tx *ledger.Tx, t *Ticket, item *ticketItem, news News) bool {
	var step int64
	switch {
	case item.slotOf() != nil:
		step = int64(t.ageAt(tx) / item.renewEvery())
	case item.isProbe() && news.Responded,
		item.isFailedAttempt(news.Outcome) && news.Responded && t.ageAt(tx) >= longAttempt:
		step = 1 + int64(t.ageAt(tx)/renewVerdictEvery)
	}
	if step <= 0 {
		return false
	}
	const spread = 0x9e3779b97f4a7c15 // so that the steps of successive tickets differ
	key := item.claims(t).key
	return e.remember(key.Hi ^ key.Lo ^ uint64(step)*spread)
}

// Claim does what [Engine.Record] has left in t, unless another copy of the
// ticket has done it. It blocks to ask the store, for at most [DefaultStoreTimeout].
func (e *Engine) Claim(now time.Time, t *Ticket, news News) {
	e.ledger.Do(now, DefaultStoreTimeout, &claimJob{ticket: t, news: news})
	t.items = t.items[:0]
}

type claimJob struct {
	ticket *Ticket
	news   News
}

// Run implements [ledger.Job]. It works on copies of the items, since it may be run again.
func (j *claimJob) Run(tx *ledger.Tx) {
	for _, item := range j.ticket.items {
		if item.slotOf() != nil {
			j.followSlot(tx, &item)
		} else {
			j.judgeResponse(tx, &item)
		}
	}
}

func (j *claimJob) judgeResponse(tx *ledger.Tx, item *ticketItem) {
	claims := item.claims(j.ticket).withTTL(verdictLife)
	claims.Class = ledger.Slots
	_, won := claim(tx, claims, lastClaim)
	switch {
	case won:
		item.finish(tx, j.news.Outcome)
	case !j.news.Ended: // the claim has to last until the response ends
		tx.Write(&ledger.Op{Row: claims, Kind: ledger.Raise, Cell: lastClaim, RaiseTo: 1})
	}
}

// followSlot renews or frees a slot, wherever earlier renewals have left it.
func (j *claimJob) followSlot(tx *ledger.Tx, item *ticketItem) {
	c := item.slotOf()
	cell := int64(lastClaim)
	if !j.news.Ended {
		cell = c.newestCell(tx.Now)
	}
	if cell <= item.slot { // this replica's clock is behind the issuer's
		return
	}

	claims := c.slots(item.claims(j.ticket))
	claims.Keep = c.oldestCell(tx.Now - int64(c.MaxHold))
	previous, won := claim(tx, claims, cell)
	if !won {
		return
	}
	item.slot = max(item.slot, previous)
	if j.news.Ended {
		item.finish(tx, j.news.Outcome)
	} else {
		c.moveSlot(tx, item, cell)
	}
}

// claim takes a cell of a row of claims, unless that or a later one is taken.
// It returns the claim before it, or zero.
func claim(tx *ledger.Tx, claims ledger.Row, cell int64) (previous int64, won bool) {
	taken := tx.Take(&ledger.Op{Row: claims, Kind: ledger.Take, Cell: cell, From: cell, Delta: 1, Limit: 1})
	for _, earlier := range taken.Cells {
		if earlier.N < cell {
			previous = earlier.N
		}
	}
	return previous, taken.OK
}

// claims names the item's row of claims.
func (item *ticketItem) claims(t *Ticket) rowName {
	row := item.row().generationPart(partClaims, generation(t.id))
	if item.isAttempt() { // a call may have several on one count
		row.key = row.key.With(Key{Lo: uint64(item.position) << 32})
	}
	row.permanent = false // there is one for each call
	if row.share == Mirror {
		row.share = Exact
	}
	return row
}

func (item ticketItem) isProbe() bool {
	return item.slot != noSlot && item.rule.IsBreaker()
}

// slotOf returns the control of which the item holds a slot, or nil.
func (item *ticketItem) slotOf() *Concurrency {
	if item.slot == noSlot {
		return nil
	}
	c, _ := item.rule.Control.(*Concurrency)
	return c
}

// renewEvery returns the interval at which a slot is renewed. It is on the ticket,
// so that a reload cannot make the end of a renewed call look like that of a
// short one. Older tickets have none.
func (item *ticketItem) renewEvery() time.Duration {
	if item.detail > 0 {
		return time.Duration(item.detail)
	}
	return item.slotOf().renewEvery()
}

// mayBeRenewed reports whether the item is a slot that a sign of life may have
// moved, or may yet move by coming late, now that its call has ended.
func (item *ticketItem) mayBeRenewed(age, lasted time.Duration) bool {
	if item.slotOf() == nil {
		return false
	}
	every := item.renewEvery()
	return age >= every || lasted >= min(shortCall, every/2)
}

// ageAt returns how long ago the ticket was issued.
func (t *Ticket) ageAt(tx *ledger.Tx) time.Duration { return time.Duration(tx.Now - t.issuedAt()) }
