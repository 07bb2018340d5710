package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// This file has what a [Window] does for CountIf and Lockout.
//
// With CountIf, a call is charged when it is admitted, like any other, and gets
// its hits back when it ends with another status. So parallel calls cannot
// exceed the limit, and a call whose status is never known stays counted.
//
// A lockout begins when the hits that really count reach the limit, or leave too
// little room for a call. After it the subject starts afresh, because its counts
// are kept under a key that is derived from when its last lockout began.

// A call of a window with both CountIf and Lockout has its hits and its limit in
// one word of its ticket. So neither may need more than half of that.
const (
	maxAttempts = 1_000_000_000
	hitsBits    = 32
)

// isPlain reports whether the window only counts, and so can share its count with others.
func (w *Window) isPlain() bool { return w.CountIf == nil && w.Lockout == 0 }

// locksByOutcome reports whether it takes the outcomes of calls to begin a lockout.
func (w *Window) locksByOutcome() bool { return w.CountIf != nil && w.Lockout > 0 }

// limitFor returns the window's limit for the current entry, before warm-up and reserve.
func (w *Window) limitFor(j *judge, r *Rule) int64 {
	limit := j.limitOf(r, w.Limit)
	if w.locksByOutcome() {
		return min(limit, maxAttempts) // an override may ask for more
	}
	return limit
}

func (w *Window) validateLockout(r *Rule, problems *RuleError) {
	problems.checkDuration("lockout", w.Lockout, 0)
	problems.checkStatuses("count_if", w.CountIf)
	field := "lockout"
	if w.CountIf != nil {
		field = "count_if"
	}
	switch {
	case w.isPlain():
	case w.CountIf != nil && len(w.CountIf) == 0:
		problems.add(field, "count_if is empty, so nothing would count; list statuses such as 401, or remove it")
	case w.CountIf != nil && r.Share == Mirror:
		problems.add("share", "count_if counts requests in flight, which cannot be mirrored; write exact or local")
	case w.locksByOutcome() && w.Limit > maxAttempts:
		problems.add("limit", "with count_if and lockout, limit can be at most %d; lower it", maxAttempts)
	case w.WarmUp.Over != 0:
		problems.add(field, "%s cannot go with warm_up; make them two rules", field)
	case r.Relate != "" || r.Entrance != "" || r.Reserve != 0:
		problems.add(field, "%s cannot go with relate, entrance or reserve; make them two rules", field)
	}
}

func (w *Window) describeLockout() (text string) {
	var statuses []string
	for _, s := range w.CountIf {
		if s.Min == s.Max {
			statuses = append(statuses, strconv.Itoa(s.Min))
		} else {
			statuses = append(statuses, fmt.Sprintf("%d-%d", s.Min, s.Max))
		}
	}
	if len(statuses) > 0 {
		text += " that end with " + strings.Join(statuses, " or ")
	}
	if w.Lockout > 0 {
		text += ", lockout " + FormatDuration(w.Lockout)
	}
	return text
}

// decideWithLockout is decide for a window that is not plain. Its one check has been started.
func (w *Window) decideWithLockout(j *judge, r *Rule, check *Check) {
	subject := check.Key
	lockout := w.lockoutOf(j.tx, r, subject)
	var last lock
	if w.Lockout > 0 {
		last = lockout.last()
		left := last.left(w, j.tx.Now)
		// Saving also keeps the row for as long as the counts that depend on it. A
		// lockout that a waiting call may yet take back must not be saved again.
		if last.began != 0 && (left <= 0 || w.CountIf != nil) {
			lockout.save(last, true)
		}
		if left > 0 && j.entry.Use != Refund {
			check.Reason = LockedOut
			check.Reset = left
			return
		}
		subject = subjectSince(subject, last.began)
	}

	use := windowUse{layout: &w.layout}
	row := r.saltedRow(subject, r.counter.salt)
	w.layout.initOp(&use.op, j.tx, row)
	use.op.Limit = check.Limit
	if j.asksAdmission() {
		use.take(j)
	} else {
		use.taken = j.tx.Peek(&use.op)
		j.account(&use.op)
	}
	use.fillIn(j, check)

	switch {
	case w.CountIf == nil:
		if use.taken.OK {
			j.noteCharge(&w.layout, row, use.op.Cell)
		}
		lockout.beginIfReached(j, check, use.taken, last)
	case use.taken.OK: // the ticket gives the hits back
		j.decision.Ticket.add(ticketItem{rule: r, subject: subject, detail: w.pack(j.hits, check.Limit), slot: use.op.Cell})
	case w.Lockout > 0 && j.asksAdmission():
		lockout.beginIfFailuresLeaveNoRoom(check, use.taken.Mine+j.hits, subject)
	}
}

// pack returns the detail of a window's item: the call's hits and, if they
// may lead to a lockout, the limit that admitted them.
func (w *Window) pack(hits, limit int64) int64 {
	if w.locksByOutcome() {
		return limit<<hitsBits | hits
	}
	return hits
}

func (w *Window) unpack(item *ticketItem) (hits, limit int64) {
	if w.locksByOutcome() {
		return item.detail & (1<<hitsBits - 1), item.detail >> hitsBits
	}
	return item.detail, w.Limit
}

// recordOutcome makes a call's hits stay, if it has a status that counts. They
// also stay if the upstream may have had such a status for a caller that left.
func (w *Window) recordOutcome(tx *ledger.Tx, item *ticketItem, outcome Outcome) {
	counts := containsStatus(w.CountIf, outcome.Status)
	leftBeforeStatus := outcome.Abandoned && outcome.Status == 0
	if counts || outcome.Lost || leftBeforeStatus {
		item.slot = noSlot
	}
	if counts && w.Lockout > 0 {
		w.lockoutOf(tx, item.rule, item.subject).confirm(w.unpack(item))
	}
}

// isAttempt reports whether the item's status may bring a lockout closer.
func (item ticketItem) isAttempt() bool {
	w, ok := item.rule.Control.(*Window)
	return ok && w.locksByOutcome()
}

// isFailedAttempt reports whether the outcome does bring a lockout closer.
func (item *ticketItem) isFailedAttempt(outcome Outcome) bool {
	return item.isAttempt() && containsStatus(windowOf(item.rule).CountIf, outcome.Status)
}

// countRow names the row in which a window has counted the item's hits.
func (item *ticketItem) countRow() rowName {
	return item.rule.saltedRow(item.subject, item.rule.counter.salt)
}

// release gives back the hits of a call that does not count.
func (w *Window) release(tx *ledger.Tx, item *ticketItem) {
	var op ledger.Op
	w.layout.initOp(&op, tx, item.countRow())
	hits, limit := w.unpack(item)
	op.Limit = limit
	giveBack := addOp(&op, item.slot, -hits, false)
	tx.Write(&giveBack)
}

func containsStatus(ranges []StatusRange, status int) bool {
	return slices.ContainsFunc(ranges, func(r StatusRange) bool { return r.Min <= status && status <= r.Max })
}

// subjectSince returns the key under which a subject is counted since a lockout
// began. For a subject that has had none, that is its own.
func subjectSince(subject Key, began int64) Key { return subject.With(Key{Hi: uint64(began)}) }

// lockout is a window's state for one subject, in one transaction.
type lockout struct {
	*Window
	tx      *ledger.Tx
	rule    *Rule
	subject Key
}

func (w *Window) lockoutOf(tx *ledger.Tx, r *Rule, subject Key) lockout {
	return lockout{Window: w, tx: tx, rule: r, subject: subject}
}

// row returns one of the lockout's rows, which outlasts the window and a lockout at its end.
func (l lockout) row(subject Key, p part) ledger.Row {
	now := l.tx.Now
	return l.rule.row(subject).part(p).withTTL(l.layout.expiresIn(l.layout.bucketAt(now), now) + l.Lockout)
}

// A lock is one lockout of a subject.
type lock struct {
	began int64 // zero if there has been none
	hits  int64 // the count that led to it; zero if it was read from the saved row
}

func (k lock) left(w *Window, now int64) time.Duration { return w.Lockout - time.Duration(now-k.began) }

// last returns the subject's last lockout.
//
// An outcome only leaves its count, its time and its limit, so that recording one
// never waits for the store. That they add up to a lockout is worked out here.
func (l lockout) last() lock {
	saved := lock{began: l.tx.Read(new(l.row(l.subject, partLockout))).At(0)}
	if l.CountIf == nil {
		return saved
	}
	subject := subjectSince(l.subject, saved.began)
	failedAt, limit := l.lastFailure(subject)
	failed := l.failedHits(subject, failedAt)
	if failedAt != 0 && failed >= limit {
		return lock{began: max(failedAt, saved.began+1), hits: failed}
	}
	return saved
}

// lastFailure returns when a call last had a status in CountIf, and the limit that admitted it.
func (l lockout) lastFailure(subject Key) (at, limit int64) {
	for _, cell := range l.tx.Read(new(l.row(subject, partLastBad))) {
		if cell.Count >= at {
			at = cell.Count
			limit = cell.N
		}
	}
	return at, limit
}

// failedHits returns the hits of such calls in the window at a time.
func (l lockout) failedHits(subject Key, at int64) int64 {
	windowStart := l.layout.bucketAt(at) - l.layout.buckets + 1
	return l.tx.Read(new(l.row(subject, partBad))).Sum(windowStart)
}

// hitsRow keeps the count that led to a lockout, for [Engine.Usage].
func (l lockout) hitsRow(k lock) ledger.Row {
	return l.row(subjectSince(l.subject, k.began), partLockedHits)
}

func (l lockout) hitsOf(k lock) int64 { return max(k.hits, l.tx.Read(new(l.hitsRow(k))).At(0)) }

func (l lockout) save(k lock, keepOnRefusal bool) {
	l.tx.Write(&ledger.Op{Row: l.blockingRow(partLockout), Kind: ledger.Raise, RaiseTo: k.began, KeepOnRefusal: keepOnRefusal})
	if k.hits > 0 {
		l.tx.Write(&ledger.Op{Row: l.hitsRow(k), Kind: ledger.Raise, RaiseTo: k.hits, KeepOnRefusal: keepOnRefusal})
	}
}

// beginIfReached begins a lockout without CountIf, if the entry fills the window or
// finds too little room in it. An entry that no window could hold begins none.
func (l lockout) beginIfReached(j *judge, check *Check, taken ledger.Taken, previous lock) {
	now := l.tx.Now
	switch {
	case check.Limit == 0 || check.NeverFits:
		return
	case taken.OK && check.Remaining == 0:
		l.save(lock{began: now, hits: taken.Used + j.hits}, false)
		// If the call is cancelled, this puts the row back, unless a later lockout has begun.
		j.placeReturns = append(j.placeReturns, ledger.Op{
			Row: l.blockingRow(partLockout), Kind: ledger.ReturnPlace,
			RaiseTo: now, Delta: previous.began - now, Limit: previous.began,
		})
	case j.entry.Use == Report && check.Remaining == 0:
		l.save(lock{began: now, hits: taken.Used + j.hits}, true)
	case j.asksAdmission() && check.Reason == OverLimit:
		l.save(lock{began: now, hits: taken.Used - taken.Mine}, true)
	default:
		return
	}
	check.Reset = l.Lockout
}

// beginIfFailuresLeaveNoRoom begins a lockout with CountIf, for a call with so many
// hits that was refused. Calls in flight and a limit that was lowered play no part.
func (l lockout) beginIfFailuresLeaveNoRoom(check *Check, hits int64, subject Key) {
	_, limit := l.lastFailure(subject)
	failed := l.failedHits(subject, l.tx.Now)
	couldFit := hits <= min(check.Limit, limit)
	if couldFit && failed+hits > max(check.Limit, limit) {
		l.save(lock{began: l.tx.Now, hits: failed}, true)
		check.Reset = l.Lockout
	}
}

// confirm counts the hits of a call that has a status in CountIf. It notes the
// time in the cell whose number is the limit that admitted the call.
func (l lockout) confirm(hits, limit int64) {
	add := ledger.Op{Kind: ledger.Add, Delta: hits, Limit: limit}
	l.layout.initOp(&add, l.tx, l.rule.row(l.subject).part(partBad))
	add.TTL += l.Lockout
	l.tx.Write(&add)
	l.tx.Write(&ledger.Op{Row: l.blockingRow(partLastBad), Kind: ledger.Raise, Cell: limit, RaiseTo: l.tx.Now})
}

func (l lockout) blockingRow(p part) ledger.Row {
	row := l.row(l.subject, p)
	row.Class = ledger.Blocking
	return row
}
