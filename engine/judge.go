package engine

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// judge checks one call against the rules of its entries, in one transaction.
type judge struct {
	engine   *Engine
	call     *Call
	decision *Decision
	tx       *ledger.Tx
	runs     int // of the current transaction; more than one if it waited for the store

	// The current entry.
	entry      *Entry
	entryIndex int
	subject    Key
	hits       int64

	pacer     Pacer // space for one whose limit is overridden
	originKey Key   // of Call.Origin, once it has been needed

	// What [Engine.Cancel] gives back.
	began        int64 // the ledger's time in the first transaction
	charges      []charge
	placeReturns []ledger.Op

	// For a call that goes in stages; see wait.go.
	inStages   bool
	steps      []step
	stepsTaken int
	arrived    time.Time
	waited     time.Duration // from then until this transaction; zero in the first
	decided    progress      // what earlier transactions have decided
}

// progress is how far a decision had got.
type progress struct{ checks, ticketItems, charges, placeReturns, stepsTaken int }

// savepoint is how far a decision and its transaction had got.
type savepoint struct {
	progress
	writes int
}

// Run implements [ledger.Job]. The ledger may run it again once the store has
// answered, so each run starts from what earlier transactions have decided.
// Breakers see only calls that pass the flow rules.
func (j *judge) Run(tx *ledger.Tx) {
	j.tx = tx
	j.runs++
	j.began = tx.Now - int64(j.waited)
	j.originKey = Key{}
	j.forget(j.decided)
	d := j.decision
	d.Checks = d.Checks[:j.decided.checks]
	d.MustResume = false

	switch {
	case !j.passesFlow():
		j.refuse(Flow)
	case !j.passesDegrade():
		j.refuse(Degrade)
	default:
		j.admit()
	}
}

// passesFlow decides the flow rules or, for a resumed call, those that are left.
func (j *judge) passesFlow() bool {
	if j.waited > 0 {
		return j.takeSteps(true)
	}
	j.decision.Skipped = nil
	j.steps = j.steps[:0]
	j.inStages = j.goesInStages()
	passes := j.passesOnArrival()
	if j.inStages {
		j.sortSteps()
		passes = j.takeSteps(passes)
	}
	return passes
}

// passesOnArrival decides the flow rules that are not postponed to a later stage.
// Every entry must pass them, except that one quota with room is enough for all quotas.
func (j *judge) passesOnArrival() bool {
	othersPass := true
	var quotas quotaCount
	for i := range j.call.Entries {
		j.selectEntry(i)
		before := j.savepoint()
		j.decideFlowRules()
		checks := j.decision.Checks[before.checks:]
		isOver := anyRefuses(checks)
		switch {
		case j.entry.Quota && isOver:
			quotas.addSpent(checks)
			j.rollBack(before)
		case j.entry.Quota:
			quotas.withRoom++
		case isOver:
			othersPass = false
		}
	}
	quotasPass := j.settleQuotas(quotas)
	return othersPass && quotasPass
}

// quotaCount sorts a call's quotas by what they made of it.
type quotaCount struct {
	withRoom int
	spent    int
	tooSmall int // of the spent ones, those that could never hold the call
}

func (q *quotaCount) addSpent(checks []Check) {
	q.spent++
	if slices.ContainsFunc(checks, func(c Check) bool { return c.NeverFits && c.Refuses() }) {
		q.tooSmall++
	}
}

// settleQuotas reports whether the quotas together let the call pass, and corrects the checks of the spent ones.
func (j *judge) settleQuotas(quotas quotaCount) (passes bool) {
	if quotas.spent == 0 {
		return true
	}
	if quotas.withRoom > 0 || quotas.tooSmall < quotas.spent {
		j.allowRetryOfQuotas()
	}
	if quotas.withRoom == 0 {
		return false
	}
	j.excuseSpentQuotas()
	return true
}

func (j *judge) decideFlowRules() {
	resource := j.entry.Resource
	if resource == nil {
		return
	}
	for _, r := range resource.flow {
		postponed := j.inStages && j.postpone(r, false)
		if !postponed {
			j.decideRule(r)
		}
	}
	for _, reader := range resource.readers {
		postponed := j.inStages && j.postpone(reader, true)
		if !postponed {
			j.countForReader(reader)
		}
	}
}

// decideRule checks the current entry against r, and charges it.
func (j *judge) decideRule(r *Rule) {
	if j.lacksOutcomeFor(r) && r.related == nil { // a related rule goes by the outcomes of other calls
		j.skip(r)
		return
	}
	r.Control.decide(j, r)
}

// countForReader counts the current entry for a reader: a rule of another
// resource that goes by this resource's traffic. See [Rule.Relate].
func (j *judge) countForReader(reader *Rule) {
	if !j.lacksOutcomeFor(reader) {
		reader.Control.countForRelated(j, reader)
	}
}

// allowRetryOfQuotas clears NeverFits on the checks of quotas. One of the quotas
// is large enough for the call, so a retry may pass.
func (j *judge) allowRetryOfQuotas() {
	for i := range j.decision.Checks {
		check := &j.decision.Checks[i]
		check.NeverFits = check.NeverFits && !j.call.Entries[check.Entry].Quota
	}
}

// excuseSpentQuotas keeps the spent quotas from refusing the call, since another has room.
func (j *judge) excuseSpentQuotas() {
	for i := range j.decision.Checks {
		check := &j.decision.Checks[i]
		check.excused = check.Refuses() && j.call.Entries[check.Entry].Quota
	}
}

func (j *judge) passesDegrade() bool {
	flowChecks := len(j.decision.Checks)
	for i := range j.call.Entries {
		resource := j.call.Entries[i].Resource
		if resource == nil || len(resource.breakers) == 0 {
			continue
		}
		j.selectEntry(i)
		if !j.asksAdmission() || j.isExcused() {
			continue
		}
		for _, r := range resource.breakers {
			if j.decision.MustResume {
				j.tryBreaker(r)
			} else {
				j.decideRule(r)
			}
		}
	}
	return !anyRefuses(j.decision.Checks[flowChecks:])
}

// isExcused reports whether the current entry is a spent quota, which the call will not use.
func (j *judge) isExcused() bool {
	return j.entry.Quota && slices.ContainsFunc(j.decision.Checks, func(c Check) bool {
		return c.Entry == j.entryIndex && c.excused
	})
}

func (j *judge) refuse(verdict Verdict) {
	j.rollBack(savepoint{progress: j.decided})
	j.decision.Verdict = verdict
	j.decision.markRefused(j.decided.checks)
}

func (j *judge) admit() {
	d := j.decision
	d.Verdict = Pass
	d.Wait = j.waited
	check := d.delayingCheck()
	if check != nil {
		d.Wait += check.Wait
	}
	if !d.Ticket.Empty() {
		j.engine.issue(&d.Ticket, j.began, d.Wait)
	}
}

func (j *judge) progress() progress {
	return progress{
		checks:       len(j.decision.Checks),
		ticketItems:  len(j.decision.Ticket.items),
		charges:      len(j.charges),
		placeReturns: len(j.placeReturns),
		stepsTaken:   j.stepsTaken,
	}
}

func (j *judge) savepoint() savepoint { return savepoint{j.progress(), j.tx.Savepoint()} }

// rollBack gives back all that the call has taken since a savepoint. The checks
// stay, and are corrected to show that the call took nothing.
func (j *judge) rollBack(to savepoint) {
	j.tx.RollbackTo(to.writes)
	j.forget(to.progress)
	for i := to.checks; i < len(j.decision.Checks); i++ {
		j.decision.Checks[i].uncharge()
	}
}

// forget drops the record of what the call has taken since some point.
func (j *judge) forget(since progress) {
	j.decision.Ticket.items = j.decision.Ticket.items[:since.ticketItems]
	j.charges = j.charges[:since.charges]
	j.placeReturns = j.placeReturns[:since.placeReturns]
	j.stepsTaken = since.stepsTaken
}

// selectEntry makes an entry the current one.
func (j *judge) selectEntry(i int) {
	j.entry = &j.call.Entries[i]
	j.entryIndex = i
	j.subject = j.entry.Key
	if j.subject == (Key{}) && j.entry.Resource != nil {
		j.subject = j.entry.Resource.key
	}
	j.hits = int64(min(j.entry.Hits, ledger.MaxCount))
	if j.hits == 0 && j.asksAdmission() {
		j.hits = 1
	}
}

// asksAdmission reports whether the entry asks to go ahead, rather than reads, reports or refunds.
func (j *judge) asksAdmission() bool { return j.entry.Use.asksAdmission() }

// addCheck starts the record of what a rule made of the entry. The pointer is
// valid until the next check is added.
func (j *judge) addCheck(r *Rule, subject Key) *Check {
	d := j.decision
	d.Checks = append(d.Checks, Check{})
	check := &d.Checks[len(d.Checks)-1]
	check.Rule = r
	check.Entry = j.entryIndex
	check.Key = subject
	return check
}

func anyRefuses(checks []Check) bool {
	for i := range checks {
		if checks[i].Refuses() {
			return true
		}
	}
	return false
}
