package engine

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// StateKey names one piece of a rule's state for one subject. It holds no
// caller's text, and means the same on every replica.
type StateKey struct {
	Key   Key
	Local bool // each replica has its own
}

// StateKeys returns the keys of the counts, slots, lockouts, breaker state and
// warmth that the rules of a call keep for its subjects. It takes only the
// rules that pick accepts.
//
// Windows that differ only in their limit have one count between them. A rule
// that relates to another resource has none of its own.
func StateKeys(call *Call, pick func(*Rule) bool) []StateKey {
	var keys []StateKey
	j := judge{call: call}
	j.eachRule(func(r *Rule) {
		if r.related != nil || !pick(r) {
			return
		}
		for _, row := range r.Control.rows(&j, r) {
			keys = append(keys, StateKey{Key: row.key, Local: row.share == Local})
		}
	})
	return keys
}

// Reset clears state, here and in the store, and ends this replica's leases on it.
// Calls that were admitted before then give nothing back to that state, and their
// outcomes do not count in it.
//
// It never blocks; a later [Engine.Usage] that is current shows that the store has
// been told. With a store, every replica must call it within a second.
func (e *Engine) Reset(now time.Time, keys []StateKey) {
	e.NoteReset(now, 0, keys)
	e.ledger.Clear(now, rowsOf(keys)...)
}

// ForgetBeforeReset is [Engine.Reset] for a replica that hears of it too late, some
// time ago. It leaves the store alone, and drops what this replica knew from before.
func (e *Engine) ForgetBeforeReset(now time.Time, ago time.Duration, keys []StateKey) {
	e.NoteReset(now, ago, keys)
	e.ledger.Forget(now, rowsOf(keys)...)
}

// resetRow holds when some state was last reset. Each replica keeps its own, so
// that an outcome need not ask the store. Like a slot, it matters only to calls in flight.
func resetRow(state Key) ledger.Row {
	row := rowName{key: state, share: Local}.part(partReset).withTTL(day)
	row.Class = ledger.Slots
	return row
}

// NoteReset is [Engine.Reset] for a replica that has started since, and so has
// nothing to clear. It may still hear how calls from before the reset have ended.
func (e *Engine) NoteReset(now time.Time, ago time.Duration, keys []StateKey) {
	e.ledger.Update(now, func(tx *ledger.Tx) {
		at := tx.Now - int64(ago)
		e.lastReset = max(e.lastReset, at)
		for _, key := range keys {
			tx.Write(&ledger.Op{Row: resetRow(key.Key), Kind: ledger.Raise, RaiseTo: at})
		}
	})
}

// wasResetAfter reports whether some state has been reset since a time.
func (e *Engine) wasResetAfter(tx *ledger.Tx, state Key, at int64) bool {
	return e.lastReset > at && tx.Read(new(resetRow(state))).At(0) > at
}

// clearedSlot is the cell of a slot that a reset has cleared. It is older than any other.
const clearedSlot = 1

// dropWhatWasReset takes off a ticket what resets have cleared since it was
// issued. Given back, that would come out of what newer calls have taken.
func (e *Engine) dropWhatWasReset(tx *ledger.Tx, t *Ticket) {
	if e.lastReset <= t.issuedAt() {
		return
	}
	kept := t.items[:0]
	for _, item := range t.items {
		c := item.slotOf()
		switch {
		case isWindow(item.rule) && e.wasResetAfter(tx, item.countRow().key, t.issuedAt()):
			continue
		case item.rule.IsBreaker() && e.wasResetAfter(tx, item.row().key, t.start):
			continue
		case c != nil && item.slot <= c.newestCell(t.start) && e.wasResetAfter(tx, item.row().key, t.start):
			item.slot = clearedSlot // the item stays, since a sign of life takes the slot again
		}
		kept = append(kept, item)
	}
	t.items = kept
}

func rowsOf(keys []StateKey) []ledger.Row {
	rows := make([]ledger.Row, len(keys))
	for i, key := range keys {
		rows[i].Key = key.Key
		if key.Local {
			rows[i].Share = Local
		}
	}
	return rows
}

// A breaker or a lockout whose own row is cleared is back in its first
// generation. So only that generation's rows need clearing with it.

func (w *Window) rows(j *judge, r *Rule) []rowName {
	subject := j.countedSubject(r)
	rows := []rowName{r.saltedRow(subject, r.counter.salt)}
	if w.Lockout > 0 {
		own := r.row(subject)
		rows = append(rows, own.part(partLockout), own.part(partBad), own.part(partLastBad))
	}
	return append(rows, w.WarmUp.rows(r.row(j.limitedSubject(r)))...)
}

func (p *Pacer) rows(j *judge, r *Rule) []rowName {
	row := r.row(j.limitedSubject(r))
	return append(p.WarmUp.rows(row), row)
}

func (w *WarmUp) rows(row rowName) []rowName {
	if w.Over == 0 {
		return nil
	}
	return []rowName{row.part(partTokens), row.part(partPassed), row.part(partUnmetDemand)}
}

func (*Concurrency) rows(j *judge, r *Rule) []rowName {
	return []rowName{r.row(j.countedSubject(r))}
}

func (*Breaker) rows(j *judge, r *Rule) []rowName {
	row := r.row(j.subject)
	streak := row.part(partSlowStreak)
	streak.share = Local
	return []rowName{row, row.part(partFinished), row.part(partBad), streak}
}
