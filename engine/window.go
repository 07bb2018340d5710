package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Window admits at most Limit hits within Buckets consecutive buckets, and
// never refuses traffic that keeps to Limit in every span of Per.
type Window struct {
	Limit   int64 // zero refuses every call
	Per     Period
	Buckets int // default 10; 1 is a fixed window, as calendar periods always are

	// Borrow lets a priority call wait for a bucket that starts sooner than
	// this, and count there. Default 500ms; [None] forbids it.
	Borrow time.Duration
	WarmUp WarmUp

	// Postpaid charges the hits of an [AdmitSpent] entry even when the call is refused.
	Postpaid bool

	// CountIf makes only the calls count that end with one of these statuses. A
	// call in flight counts until its outcome is known. Nil counts every call.
	CountIf []StatusRange
	// Lockout refuses a subject for this long once it has reached Limit. Then it starts afresh.
	Lockout time.Duration

	layout bucketLayout
}

func isWindow(r *Rule) bool {
	_, ok := r.Control.(*Window)
	return ok
}

// windowOf returns the control of one of a [counter]'s rules.
func windowOf(r *Rule) *Window { return r.Control.(*Window) }

func (w *Window) String() string {
	per := w.Per.String()
	if w.Postpaid { // as a rate_limit is written
		per = cmp.Or(w.Per.unitName(), per)
	}
	return fmt.Sprintf("%d per %s%s%s", w.Limit, per, w.WarmUp.describe(), w.describeLockout())
}

func (w *Window) clone() Control {
	if w == nil {
		return nil
	}
	copied := *w
	copied.CountIf = slices.Clone(w.CountIf)
	return &copied
}

func (w *Window) setDefaults() {
	setDefault(&w.Per, Period{Duration: DefaultPer})
	setDefault(&w.Buckets, DefaultBuckets)
	setDefault(&w.Borrow, DefaultBorrow)
	setDerived(&w.layout, newBucketLayout(w.Per, w.Buckets))
	w.WarmUp.setDefaults()
}

func (w *Window) validate(r *Rule, problems *RuleError) {
	problems.checkNumber("limit", w.Limit, 0, MaxLimit)
	switch w.Per {
	case Period{Duration: w.Per.Duration}:
		problems.checkBuckets("per", w.Per.Duration, w.Buckets)
	case Period{Weeks: w.Per.Weeks}:
		problems.checkNumber("per", int64(w.Per.Weeks), 1, int64(MaxDuration/week))
	case Period{Months: w.Per.Months}:
		problems.checkNumber("per", int64(w.Per.Months), 1, int64(MaxDuration/(366*day/12)))
	default:
		problems.add("per", "per has more than one of Duration, Weeks and Months; keep one")
	}
	if w.Borrow != None {
		problems.checkDuration("borrow", w.Borrow, 0)
	}
	w.WarmUp.validate(w.Per, problems)
	w.validateLockout(r, problems)
	if r.Relate != "" && w.WarmUp.Over != 0 {
		problems.add("relate", "relate cannot go with warm_up; remove one")
	}
}

func (w *Window) identity() string { return "window" + w.layout.identity() }

func (w *Window) traits() traits {
	return traits{kind: "window", per: w.Per, isRate: true, warmsUp: w.WarmUp.Over > 0, countsByOutcome: w.CountIf != nil}
}

func (*Window) capacity(limit int64) int64 { return limit }

func (w *Window) inspect(tx *ledger.Tx, r *Rule, subject Key) State {
	return State{Warmth: w.WarmUp.warmth(tx, r.row(subject), w.Limit)}
}

// windowUse is what one entry does to one counter.
type windowUse struct {
	layout *bucketLayout
	// op has the counter's row, bucket and window. Its Limit is the lowest among
	// the rules, and KeepOnRefusal says that the hits are charged in any case.
	op    ledger.Op
	taken ledger.Taken  // the count before the entry
	wait  time.Duration // for a borrowed bucket
}

// decide checks the entry against all the rules that share a [counter], and charges
// it once. first is the first of those rules.
func (w *Window) decide(j *judge, first *Rule) {
	checks, lowestLimit, postpaid := j.addWindowChecks(first.counter.rules)
	if len(checks) == 0 {
		if j.countsAnyway(first) {
			w.countForEntrance(j, first)
		}
		return
	}

	if !w.isPlain() {
		w.decideWithLockout(j, first, &checks[0])
		return
	}

	use := windowUse{layout: &w.layout}
	row := first.saltedRow(j.countedSubject(first), first.counter.salt)
	w.layout.initOp(&use.op, j.tx, row)
	use.op.Limit = lowestLimit
	use.op.KeepOnRefusal = postpaid && j.entry.Use == AdmitSpent
	switch {
	case first.related != nil:
		use.taken.Cells = j.tx.Read(&use.op.Row)
		use.taken.Used = use.taken.Cells.Sum(use.op.From)
	case j.asksAdmission():
		use.admit(j, checks)
		if use.taken.OK && !use.op.KeepOnRefusal {
			j.noteCharge(&w.layout, row, use.op.Cell)
		}
	default:
		use.taken = j.tx.Peek(&use.op)
		j.account(&use.op)
	}
	for i := range checks {
		use.fillIn(j, &checks[i])
	}
}

// addWindowChecks starts a check for each of the rules that applies, with its limit for this call.
func (j *judge) addWindowChecks(rules []*Rule) (checks []Check, lowestLimit int64, postpaid bool) {
	start := len(j.decision.Checks)
	lowestLimit = math.MaxInt64
	for _, r := range rules {
		if !j.applies(r) {
			continue
		}
		w := windowOf(r)
		check := j.addCheck(r, j.limitedSubject(r))
		check.Limit = w.limitFor(j, r)
		if w.WarmUp.Over > 0 {
			check.Limit = int64(w.WarmUp.currentRate(j.tx, r.row(check.Key), check.Limit))
		}
		check.Limit -= j.reservedForPriority(r, check.Limit)
		lowestLimit = min(lowestLimit, check.Limit)
		postpaid = postpaid || w.Postpaid
	}
	return j.decision.Checks[start:], lowestLimit, postpaid
}

// admit takes the entry's hits if they fit, now or in a bucket that it may borrow from.
func (u *windowUse) admit(j *judge, checks []Check) {
	u.take(j)
	if !u.taken.OK && u.hasBorrowedBuckets() {
		u.retryWithBorrowedSlack(j.tx)
	}
	if !u.taken.OK && j.call.Priority {
		u.borrow(j, checks)
	}
	if !u.taken.OK && u.op.KeepOnRefusal {
		charge := addOp(&u.op, u.op.Cell, j.hits, true)
		j.tx.Write(&charge)
	}
}

func (u *windowUse) take(j *judge) {
	u.op.Kind = ledger.Take
	u.op.Delta = j.hits
	u.taken = j.tx.Take(&u.op)
}

// account charges or refunds the entry's hits in the window that op points at, whatever its limit.
func (j *judge) account(op *ledger.Op) {
	switch j.entry.Use {
	case Read:
	case Refund:
		refund(j.tx, op, j.hits)
	default:
		charge := addOp(op, op.Cell, j.hits, j.entry.Use == Report)
		j.tx.Write(&charge)
	}
}

// refund takes hits back, the newest first, as those would count for longest.
// They may be hits that an earlier entry of the same call has charged.
func refund(tx *ledger.Tx, op *ledger.Op, hits int64) {
	for _, cell := range slices.Backward(tx.Peek(op).Cells) {
		if hits == 0 || cell.N < op.From {
			break
		}
		part := min(hits, cell.Count)
		takeBack := addOp(op, cell.N, -part, true)
		tx.Write(&takeBack)
		hits -= part
	}
	if hits > 0 { // the store may have hits that this replica has not seen
		takeBack := addOp(op, op.Cell, -hits, true)
		tx.Write(&takeBack)
	}
}

// addOp returns the op that adds delta to a cell of the row that like points at.
func addOp(like *ledger.Op, cell, delta int64, keepOnRefusal bool) ledger.Op {
	return ledger.Op{
		Row: like.Row, Kind: ledger.Add, Cell: cell, From: like.From,
		Delta: delta, Limit: like.Limit, KeepOnRefusal: keepOnRefusal,
	}
}

// fillIn completes the check of one of the counter's rules.
func (u *windowUse) fillIn(j *judge, check *Check) {
	after := u.taken.Used + j.hits
	switch j.entry.Use {
	case Read:
		after = u.taken.Used
	case Refund:
		after = max(u.taken.Used-j.hits, 0)
	}
	check.Remaining = max(check.Limit-after, 0)
	check.Reset = u.timeUntilRoom(after-check.Limit, j.tx.Now)

	switch {
	case after <= check.Limit || j.entry.Use == Refund:
		if u.taken.OK {
			check.Wait = u.wait
		}
		check.charged = u.taken.Mine
		if j.asksAdmission() && !u.op.KeepOnRefusal {
			check.charged += j.hits
		}
	case u.wait > 0:
		check.Reason = PastDeadline
		check.Wait = u.wait
	default:
		check.Reason = OverLimit
		check.NeverFits = j.asksAdmission() && j.hits > j.highestLimit(check.Rule)
	}
	if windowOf(check.Rule).WarmUp.Over > 0 && j.asksAdmission() {
		j.recordDemand(check)
	}
}

// highestLimit returns the limit of a window for this call, once any warm-up is over.
func (j *judge) highestLimit(r *Rule) int64 {
	limit := windowOf(r).limitFor(j, r)
	return limit - j.reservedForPriority(r, limit)
}

// timeUntilRoom returns how long it takes until excess hits have left the window.
// With no excess, that is until the oldest hit has left.
func (u *windowUse) timeUntilRoom(excess, now int64) time.Duration {
	for _, cell := range u.taken.Cells {
		if cell.N < u.op.From {
			continue
		}
		excess -= cell.Count
		if excess <= 0 {
			return u.layout.expiresIn(cell.N, now)
		}
	}
	return u.op.TTL
}

// countForEntrance counts a call that came in by the rules' entrance, from an
// origin that they do not limit. It warms them like any other call.
func (w *Window) countForEntrance(j *judge, first *Rule) {
	w.count(j, first.saltedRow(j.subject, first.counter.salt))
	for _, r := range first.counter.rules {
		if windowOf(r).WarmUp.Over > 0 && j.asksAdmission() {
			j.recordDemand(&Check{Rule: r, Key: j.subject})
		}
	}
}

func (w *Window) countForRelated(j *judge, reader *Rule) {
	w.count(j, reader.row(j.entry.Resource.key))
}

// count records the entry's hits in a row that has no limit to check.
func (w *Window) count(j *judge, row rowName) {
	op := ledger.Op{Kind: ledger.Read}
	w.layout.initOp(&op, j.tx, row)
	j.account(&op)
	if j.asksAdmission() {
		j.noteCharge(&w.layout, row, op.Cell)
	}
}
