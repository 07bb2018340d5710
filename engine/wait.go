package engine

import (
	"cmp"
	"slices"
	"time"
)

// This file has what a call does about waiting.
//
// A call that may have to wait meets its rules in stages, its own before those
// that it shares with others. It stops at the first rule that makes it wait, and
// the rest are decided when that wait is over. So a tenant that stands in its own
// queue takes nothing that another tenant could use.

// A stage is a group of rules in the order of deciding. Before the first come the
// windows, and the pacers with no queue, that count for a key. Breakers follow the last.
type stage uint8

const (
	ownQueues    stage = iota // pacers with a queue for a key
	sharedCounts              // windows, and pacers with no queue, that count for a whole resource
	sharedQueues              // pacers with a queue for a whole resource
	slots                     // concurrency rules
)

// A step is a flow rule that one entry has yet to meet.
type step struct {
	rule     *Rule
	entry    int
	isReader bool // the rule is another resource's, and only counts the entry

	stage stage
	cost  time.Duration // the time that the entry's hits take in a queue
}

// Resume decides the rules that are left of a decision with MustResume, once its wait is
// over. call is the one given to [Engine.Decide], with MaxWait and StoreTimeout
// counted from now. The decision may have a longer Wait, and MustResume again.
// If it is a refusal, the call has given back what it took before.
func (e *Engine) Resume(now time.Time, call *Call, d *Decision) {
	j := &d.judge
	j.call = call
	j.waited = max(now.Sub(j.arrived), d.Wait)
	j.decided = j.progress()
	withoutStore := j.transact(now)
	d.WithoutStore = d.WithoutStore || withoutStore
	if d.Verdict != Pass {
		e.Cancel(now, d)
	}
}

// Queue names the queue in which an admitted call has to wait: the rule and the subject.
func (d *Decision) Queue() Key {
	check := d.delayingCheck()
	if check != nil {
		return check.queue()
	}
	return Key{}
}

func (c *Check) queue() Key { return c.Rule.row(c.Key).key }

// delayingCheck returns the check with the longest wait among those of the latest Decide or Resume, or nil.
func (d *Decision) delayingCheck() *Check {
	var longest *Check
	for i := d.judge.decided.checks; i < len(d.Checks); i++ {
		check := &d.Checks[i]
		if check.Wait > 0 && check.Reason == Admitted && !check.Rule.Shadow && (longest == nil || check.Wait > longest.Wait) {
			longest = check
		}
	}
	return longest
}

// TurnAway refuses a waiting call after all, as [TooManyHeld], and gives back what [Engine.Cancel] does.
func (e *Engine) TurnAway(now time.Time, d *Decision) {
	check := d.delayingCheck()
	if check != nil {
		check.Reason = TooManyHeld
		check.Reset = check.Wait
	}
	d.Verdict = Flow
	e.Cancel(now, d)
}

// goesInStages reports whether the call may have to wait, and can be resumed after that.
func (j *judge) goesInStages() bool {
	if !j.call.Resumes {
		return false
	}
	for i := range j.call.Entries {
		resource := j.call.Entries[i].Resource
		if resource != nil && resource.hasQueue {
			return true
		}
	}
	return j.call.Priority // it may wait for a later bucket; see [Window.Borrow]
}

// postpone adds a step for a rule of the current entry, and reports whether it did.
// If not, the rule is to be decided on arrival.
func (j *judge) postpone(r *Rule, isReader bool) bool {
	// Whether a quota is spent depends on all its rules, and on all other quotas.
	if !j.asksAdmission() || j.entry.Quota {
		return false
	}
	traits := r.traits()
	isShared := j.entry.Key == Key{}
	next := step{rule: r, entry: j.entryIndex, isReader: isReader}
	switch {
	case traits.holdsSlots:
		next.stage = slots
	case traits.costPerHit > 0 && isShared:
		next.stage = sharedQueues
	case traits.costPerHit > 0:
		next.stage = ownQueues
	case isShared:
		next.stage = sharedCounts
	default:
		return false
	}
	next.cost = time.Duration(min(traits.costPerHit*float64(j.hits), float64(longestSpan)))
	j.steps = append(j.steps, next)
	return true
}

// sortSteps puts the slowest queue of a stage first. A faster one disturbs its pace least.
func (j *judge) sortSteps() {
	slices.SortStableFunc(j.steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.stage, b.stage), cmp.Compare(b.cost, a.cost))
	})
}

// takeSteps goes on until the call has to wait, and reports whether it still
// passes. A refused call meets all its rules, so that the answer tells of each.
func (j *judge) takeSteps(passes bool) bool {
	d := j.decision
	mustWait := d.delayingCheck() != nil
	for ; j.stepsTaken < len(j.steps); j.stepsTaken++ {
		if passes && mustWait {
			break
		}
		next := &j.steps[j.stepsTaken]
		j.selectEntry(next.entry)
		before := len(d.Checks)
		if next.isReader {
			j.countForReader(next.rule)
		} else {
			j.decideRule(next.rule)
		}
		passes = passes && !anyRefuses(d.Checks[before:])
		mustWait = d.delayingCheck() != nil
	}
	d.MustResume = passes && mustWait && (j.stepsTaken < len(j.steps) || j.hasBreakers())
	return passes
}

func (j *judge) hasBreakers() bool {
	return slices.ContainsFunc(j.call.Entries, func(e Entry) bool { return e.Resource != nil && len(e.Resource.breakers) > 0 })
}

// tryBreaker refuses a call at once if the breaker would. Otherwise it leaves no
// trace, since the call meets the breaker again after its wait.
func (j *judge) tryBreaker(r *Rule) {
	before := j.savepoint()
	j.decideRule(r)
	j.rollBack(before)
	d := j.decision
	mustKeep := slices.ContainsFunc(d.Checks[before.checks:], func(c Check) bool { return c.Refuses() || c.Event != NoEvent })
	if !mustKeep {
		d.Checks = d.Checks[:before.checks]
	}
}
