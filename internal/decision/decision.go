// Package decision is the one path from a request to its answer: match the
// descriptors, ask the engine, and say what the caller is to be told.
//
// It knows no protocol, reads no clock, records no metric and never sleeps. So
// the server, which adds those, and the simulator give the same answers.
package decision

import (
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// Margin returns how much of the time to a call's deadline is kept free for the way
// here and back. Envoy's timer counts that time, but the deadline that it sends does not.
func Margin(left time.Duration) time.Duration { return min(left/4, 20*time.Millisecond) }

// A Decider answers calls. It is safe for concurrent use.
type Decider struct {
	Engine *engine.Engine
	Shadow bool // check the rules, but admit every call at once

	QuotaMode bool // every rate_limit is a quota: a call is refused only when all of its quotas are spent
}

// A Question is one request, and the circumstances in which it is asked.
type Question struct {
	Request *descriptors.Request
	Rules   *descriptors.Set

	Now      time.Time
	Deadline time.Time // when the caller gives up; zero for never

	ReportsOutcome bool // the protocol itself will tell the engine how the request ended
	NoOutcome      bool // nothing will, so the call skips the rules that need to know

	// MayQueue is set while so many calls wait that some queues may not grow. See [engine.Call.MayQueue].
	MayQueue func(queue engine.Key) bool
}

// Decide answers question in result. It does not allocate if result is reused.
//
// The caller must hold an admitted call for [Result.Wait]. If the result is
// [Result.MustResume], it must then call [Decider.Resume], and so on. For a call
// that does not go ahead after all, it must call [Decider.Withdraw].
func (d Decider) Decide(question *Question, result *Result) {
	result.Match.AllQuotas = d.QuotaMode
	question.Rules.Match(question.Now, question.Request, &result.Match)
	limit := result.Match.PastLimit
	if limit != "" {
		d.RefuseUnchecked(result, limit, 0)
		return
	}

	engineCall := &result.Match.Call
	engineCall.ReportsOutcome = question.ReportsOutcome
	engineCall.NoOutcome = question.NoOutcome
	engineCall.Resumes = !d.Shadow // in shadow mode nothing waits
	question.boundWaits(question.Now, engineCall)
	d.Engine.Decide(question.Now, engineCall, &result.Decision)

	result.Checked = true
	result.PastLimit = ""
	result.shadow = d.Shadow
	result.answerByRules()
}

// MustResume reports whether rules are left to decide when the call's wait is over.
func (r *Result) MustResume() bool { return r.Decision.MustResume }

// Resume decides the rules that are left of a call whose wait has ended at now.
func (d Decider) Resume(now time.Time, question *Question, result *Result) {
	engineCall := &result.Match.Call
	question.boundWaits(now, engineCall)
	d.Engine.Resume(now, engineCall, &result.Decision)
	result.answerByRules()
}

// TurnAway refuses a waiting call to make room for others, in the name of the rule that held it.
func (d Decider) TurnAway(now time.Time, result *Result) {
	d.Engine.TurnAway(now, &result.Decision)
	result.answerByRules()
}

// Withdraw refuses an admitted call for a reason of the service, and gives back what the call took.
func (d Decider) Withdraw(now time.Time, result *Result, reason string) {
	if result.Refused() {
		return
	}
	if result.Checked && result.Decision.Verdict == engine.Pass {
		d.Engine.Cancel(now, &result.Decision)
	}
	result.Refuse(reason, time.Second)
}

// RefuseUnchecked answers a call that is past a limit of the service, so that nobody
// knows which rules apply to it. retryAfter is zero if waiting would not help.
func (d Decider) RefuseUnchecked(result *Result, limit string, retryAfter time.Duration) {
	result.AdmitUnchecked()
	result.PastLimit = limit
	if !d.Shadow {
		result.Refuse(limit, retryAfter)
	}
}

// answerByRules turns the engine's decision into the answer.
func (r *Result) answerByRules() {
	r.checksByEntry.build(len(r.Match.Call.Entries), r.Decision.Checks)
	r.Answer = Answer{}
	switch {
	case r.shadow: // admitted at once, whatever the rules say
	case r.Decision.Verdict == engine.Pass:
		r.Wait = r.Decision.Wait
	default:
		r.refuseByRule()
	}
}

func (r *Result) refuseByRule() {
	check := r.Decision.Refusal()
	r.Answer = Answer{Verdict: r.Decision.Verdict, Rule: check.Rule.Label, Reason: check.Reason.String()}
	if !check.NeverFits {
		r.RetryAfter = max(check.Reset, time.Second)
	}
	if check.Reason == engine.TooManyHeld {
		r.PastLimit = r.Reason
	}
}

// boundWaits tells the engine in which queues the call may wait, and for how long from now.
// In a queue it may wait for the time left to its deadline, less the [Margin].
// For Redis it may wait half of the time left, and at most the engine's default.
func (q *Question) boundWaits(now time.Time, engineCall *engine.Call) {
	engineCall.MayQueue = q.MayQueue
	if q.Deadline.IsZero() {
		engineCall.MaxWait = engine.NoDeadline
		engineCall.StoreTimeout = engine.DefaultStoreTimeout
		return
	}
	left := max(q.Deadline.Sub(now), 0)
	engineCall.MaxWait = left - Margin(left)
	half := max(left/2, time.Nanosecond) // zero would mean the default
	engineCall.StoreTimeout = min(half, engine.DefaultStoreTimeout)
}
