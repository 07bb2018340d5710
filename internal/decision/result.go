package decision

import (
	"net/http"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// An Answer is what the caller is told. The zero Answer admits at once.
// Unlike the engine's decision, it allows for shadow mode and for the limits of the service.
type Answer struct {
	Verdict engine.Verdict
	Wait    time.Duration // hold an admitted call until this long after [Question.Now]

	Rule       string        // the label of the rule that refused; empty if the service itself did
	Reason     string        // why the call was refused
	RetryAfter time.Duration // zero if waiting would not help
}

// A Result is the answer to a call, and how it came about.
//
// Its methods work out the parts that only some protocols send. What they
// return is valid until the Result is used again.
type Result struct {
	Answer

	// PastLimit names the limit of the service that the call is past, if any.
	// It is set in shadow mode too.
	PastLimit string

	// Checked says that the rules were asked. Otherwise Match has no results, and Decision is zero.
	Checked  bool
	Match    descriptors.Match
	Decision engine.Decision

	checksByEntry checkIndex
	shadow        bool
	statuses      []Status
	headers       []Header
	headerText    []byte // the values of headers
	policies      []*engine.Check
	body          []byte
}

// AdmitUnchecked answers a call that rules cannot apply to.
func (r *Result) AdmitUnchecked() {
	r.Answer = Answer{}
	r.PastLimit = ""
	r.Checked = false
	r.Match.Results = r.Match.Results[:0]
	r.Decision = engine.Decision{}
}

// Refuse replaces the answer with a refusal by the service itself.
func (r *Result) Refuse(reason string, retryAfter time.Duration) {
	r.Answer = Answer{Verdict: engine.Flow, Reason: reason, RetryAfter: retryAfter}
}

// Refused reports whether the request must not go on.
func (a *Answer) Refused() bool { return a.Verdict != engine.Pass }

// HTTPStatus returns the status that stands for the verdict: 200, 429 or 503.
func (a *Answer) HTTPStatus() int {
	switch a.Verdict {
	case engine.Flow:
		return http.StatusTooManyRequests
	case engine.Degrade:
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}

// Ticket returns the ticket under which the engine expects the outcome of an
// admitted request, or nil if it expects none.
func (r *Result) Ticket() *engine.Ticket {
	if r.Refused() || r.Decision.Ticket.Empty() {
		return nil
	}
	return &r.Decision.Ticket
}

// HeldBy returns the label of the rule that makes an admitted call wait longest, if any does.
func (r *Result) HeldBy() (label string) {
	var longest time.Duration
	for i := range r.Decision.Checks {
		check := &r.Decision.Checks[i]
		if r.Wait > 0 && check.Wait >= longest && check.Reason == engine.Admitted && !check.Rule.Shadow {
			longest = check.Wait
			label = check.Rule.Label
		}
	}
	return label
}

// ShadowRule returns the label of a rule that would have refused the call, had
// it or the service not been in shadow mode. It is empty if there is none.
func (r *Result) ShadowRule() (label string) {
	if r.shadow && r.Decision.Verdict != engine.Pass {
		return r.Decision.Refusal().Rule.Label
	}
	for i := range r.Decision.Checks {
		check := &r.Decision.Checks[i]
		if check.Result() == engine.WouldRefuse {
			label = check.Rule.Label
		}
	}
	return label
}
