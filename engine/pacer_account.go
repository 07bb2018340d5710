package engine

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// account is what a pacer does with a read, a report or a refund. None of them
// waits. A report moves the last place on, even past the queue, and a refund
// moves it back, as far as a full bucket.
//
// At 10 a second with a Burst of 2, a report of 7 at 1000 ms moves the last
// place from 800 to 1500 ms. The bucket is 5 hits in debt, and has one again at 1600 ms.
func (p *Pacer) account(j *judge, check *Check, rate float64) {
	check.Limit = int64(rate)
	if p.Limit == 0 {
		if j.entry.Use != Refund {
			check.Reason = OverLimit
			check.Reset = p.Per
		}
		return
	}

	now := j.tx.Now
	oneHit := p.timeFor(1, rate)
	credit := p.creditFor(1, rate)
	whenFull := max(now-credit, 1)
	move := ledger.Op{Row: check.Rule.row(check.Key).withTTL(p.lifetime(rate)), Kind: ledger.AddPlace, RaiseTo: whenFull, KeepOnRefusal: true}
	found := j.tx.Peek(&move)
	last := found.Used
	switch j.entry.Use {
	case Report:
		move.Delta = min(p.timeFor(j.hits, rate), max(now+int64(longestSpan)-last, 0))
	case Refund:
		move.Delta = -min(p.timeFor(j.hits, rate), last-whenFull)
	}
	last += move.Delta
	if move.Delta != 0 {
		// The row must outlast the debt, and what other replicas add to it unseen.
		move.TTL += time.Duration(min(2*max(last-now, 0), int64(longestSpan)))
		j.tx.Write(&move)
	}

	// A bucket has what it holds now. A pacer without one has the room in its queue.
	room := now - last
	if p.Burst == 0 {
		room += int64(p.Queue)
	}
	room -= j.reservedForPriority(check.Rule, int64(p.Queue)+p.timeFor(p.Burst, rate))
	check.Remaining = min(max(room/oneHit, 0), max(p.Burst, check.Limit))
	check.Reset = time.Duration(last - whenFull)
	isEmpty := room+found.Mine < oneHit // a read does not refuse the call that has just taken the last hit
	if j.entry.Use == Read && isEmpty || j.entry.Use == Report && room < 0 {
		check.Reason = OverLimit
		check.Reset = time.Duration(oneHit - room)
	}
}
