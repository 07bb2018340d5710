package engine

import "cmp"

// lacksOutcomeFor reports whether r would wait in vain to hear how the entry ended.
func (j *judge) lacksOutcomeFor(r *Rule) bool {
	return j.call.NoOutcome && j.asksAdmission() && r.NeedsOutcome()
}

// skip lets the entry by a rule without taking anything, unless the rule shuts
// everybody out. To see that it does needs no outcome of this call.
//
// A half-open breaker lets the entry by. It may never get another call to probe with.
func (j *judge) skip(r *Rule) {
	if !j.applies(r) {
		return
	}
	if r.IsBreaker() && j.forced(r) != NotForced { // it records no outcomes
		r.Control.decide(j, r)
		return
	}
	usage := r.Control.usage(j, r)
	var reason Reason
	switch {
	case usage.Breaker == StateOpen:
		reason = BreakerOpen
	case usage.LockedOut:
		reason = LockedOut
	case usage.Limit > 0 || r.IsBreaker():
		j.decision.Skipped = cmp.Or(j.decision.Skipped, r)
		return
	case r.HoldsSlots():
		reason = NoSlot
	default:
		reason = OverLimit
	}
	check := j.addCheck(r, j.limitedSubject(r))
	check.Reason = reason
	check.Limit = usage.Limit
	check.Reset = usage.Reset
	check.NeverFits = usage.Limit == 0 && !r.IsBreaker()
}
