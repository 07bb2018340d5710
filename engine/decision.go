package engine

import "time"

// Verdict is the answer to a call.
type Verdict uint8

// The verdicts.
const (
	Pass    Verdict = iota
	Flow            // refused by a window, pacer or concurrency rule
	Degrade         // refused by a breaker
)

func (v Verdict) String() string { return [...]string{"pass", "flow", "degrade"}[v] }

// Reason is why a rule refuses a call.
type Reason uint8

// The reasons.
const (
	Admitted     Reason = iota
	OverLimit           // the window or token bucket has no room
	QueueFull           // the wait would be longer than the rule's queue
	PastDeadline        // the rule allows the wait, but the call's MaxWait does not
	NoSlot              // too many calls are in flight
	BreakerOpen         // the breaker is open, or its probes are all out
	LockedOut           // the subject has reached the limit of a window with a Lockout
	InvalidRule         // the rule fails [Rule.Validate]
	TooManyHeld         // the rule allows the wait, but the call's MayQueue does not
)

func (r Reason) String() string {
	return [...]string{
		"admitted", "over_limit", "queue_full", "past_deadline", "concurrency", "breaker_open", "locked_out", "invalid_rule", "too_many_held",
	}[r]
}

// Event is something that a call brought about or brought to light.
type Event uint8

// The events.
const (
	NoEvent         Event = iota
	Opened                // the breaker opened, or opened again after a bad probe
	Probed                // the call is one of the breaker's probes
	Closed                // the breaker closed
	SlotsExpired          // slots reached MaxHold with no outcome
	OutcomesMissing       // the concurrency rule gave way, because no outcomes arrive
)

// Decision is the engine's answer. Reuse one to decide without allocating.
type Decision struct {
	Verdict      Verdict
	Wait         time.Duration // an admitted call must wait this long, from the time given to Decide
	MustResume   bool          // rules are left for [Engine.Resume] to decide after that wait
	Checks       []Check       // one for each rule that applied, flow rules first
	Ticket       Ticket        // if not empty, the engine needs the call's outcome
	WithoutStore bool          // shared rules were decided without the store
	Skipped      *Rule         // the first rule that was left out because of [Call.NoOutcome]

	WaitedForStore bool // the last [Engine.Decide] or [Engine.Resume] had to wait for the store

	judge judge
}

// markRefused makes the checks from first on tell of a call that does not go ahead.
func (d *Decision) markRefused(first int) {
	d.Wait = 0
	d.MustResume = false
	for i := first; i < len(d.Checks); i++ {
		d.Checks[i].uncharge()
		d.Checks[i].callRefused = true
	}
}

// Check is what one rule made of a call.
type Check struct {
	Rule   *Rule
	Entry  int    // index into Call.Entries
	Key    Key    // the subject, for [Engine.Inspect]
	Reason Reason // also set by a shadow rule, or a spent quota, in a call that passes
	Event  Event

	NeverFits bool // the refused call has more hits than the limit, so no retry can pass

	Wait  time.Duration // the wait that the rule asks for; with PastDeadline, the one that did not fit
	Reset time.Duration // until room returns; for a refusal, until a retry could pass

	// For a Window or a Pacer: the limit in force, and the hits left after the call.
	Limit, Remaining int64

	Expired int64 // with SlotsExpired: how many

	charged     int64 // hits that Remaining gets back if the call is refused
	excused     bool  // a spent quota, while another has room
	callRefused bool  // by any rule
}

// Result is what a check counts as, in metrics, reports and answers.
type Result uint8

// The results. Only Refused stops a call.
const (
	Passed           Result = iota // the rule had room, and the call was admitted
	Refused                        // the rule refused the call
	WouldRefuse                    // a shadow rule would have refused it
	Excused                        // the rule's quota is spent, but another quota of the call has room
	RefusedElsewhere               // the rule had room, but another refused the call, so nothing was taken
)

func (r Result) String() string {
	return [...]string{"passed", "refused", "would_refuse", "excused", "refused_elsewhere"}[r]
}

// Result returns what the check counts as. With WouldRefuse and Excused, the
// call may have been admitted or refused: [Decision.Verdict] says which.
func (c *Check) Result() Result {
	switch {
	case c.Reason == Admitted && c.callRefused:
		return RefusedElsewhere
	case c.Reason == Admitted:
		return Passed
	case c.Rule.Shadow:
		return WouldRefuse
	case c.excused:
		return Excused
	}
	return Refused
}

// Refuses reports whether an enforced rule had no room for its entry: the
// result is Refused or Excused.
func (c *Check) Refuses() bool { return c.Reason != Admitted && !c.Rule.Shadow }

// uncharge makes the check tell of an entry that took nothing after all.
func (c *Check) uncharge() {
	if c.Reason == Admitted {
		c.Remaining = min(c.Remaining+c.charged, c.Limit)
		c.Wait = 0
	}
	c.charged = 0
	if c.Event == Probed {
		c.Event = NoEvent
	}
}

// Refusal returns the check that refused the call, or nil if the call passed.
// Of several, it is the one that makes a retry wait longest.
func (d *Decision) Refusal() *Check {
	var longest *Check
	for i := range d.Checks {
		check := &d.Checks[i]
		if check.Result() == Refused && (longest == nil || check.RefusesLonger(longest)) {
			longest = check
		}
	}
	return longest
}

// RefusesLonger reports whether c makes a retry wait longer than another check that refuses.
func (c *Check) RefusesLonger(other *Check) bool {
	if c.NeverFits != other.NeverFits {
		return c.NeverFits
	}
	return c.Reset > other.Reset
}
