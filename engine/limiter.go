package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed is what [Limiter.Wait] returns once the limiter is closed.
var ErrClosed = errors.New("the limiter is closed")

// Limiter applies fixed rules to each of any number of keys, such as users.
// It is safe for concurrent use.
type Limiter struct {
	engine   *Engine
	clock    func() time.Time
	resource *Resource // with copies of the rules
	given    []*Rule   // the caller's rules, in the same order

	maxHold        time.Duration // the shortest among the rules
	warnOfLongCall func()

	closed    chan struct{}
	closeOnce func()
}

// NewLimiter returns a limiter for one or more rules, of which it keeps copies.
// For a rule that makes no sense, the error wraps a *[RuleError].
//
// Limiters with the same [Config.Store] share the counts of like rules that have the same [Rule.Name].
func NewLimiter(config Config, rules ...*Rule) (*Limiter, error) {
	if len(rules) == 0 {
		return nil, errors.New("a limiter needs at least one rule")
	}
	copies := make([]*Rule, len(rules))
	for i, r := range rules {
		copies[i] = r.clone()
		copies[i].countsByName = true
		if err := validateForLimiter(copies[i]); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	if config.Clock == nil {
		config.Clock = time.Now
	}

	l := &Limiter{
		engine:   New(config),
		clock:    config.Clock,
		resource: NewRuleSet().Add("library", "limiter", copies),
		given:    slices.Clone(rules),
		closed:   make(chan struct{}),
	}
	l.maxHold = shortestMaxHold(l.resource.rules)
	l.warnOfLongCall = sync.OnceFunc(func() {
		cmp.Or(config.Log, slog.Default()).Warn("a call outlasted its concurrency slot, so more calls may have run than the limit allows; "+
			"raise MaxHold above the longest call", "max_hold", l.maxHold)
	})
	stop := l.engine.Start()
	l.closeOnce = sync.OnceFunc(func() {
		close(l.closed)
		stop()
	})
	return l, nil
}

// shortestMaxHold is longer than any call if no rule holds slots.
func shortestMaxHold(rules []*Rule) time.Duration {
	shortest := MaxDuration
	for _, r := range rules {
		c, holdsSlots := r.Control.(*Concurrency)
		if holdsSlots {
			shortest = min(shortest, c.MaxHold)
		}
	}
	return shortest
}

// validateForLimiter also refuses the fields that need more than Wait is told.
// A rule with an Origin, for one, would never apply.
func validateForLimiter(r *Rule) error {
	var problems RuleError
	forbid := func(field string, isSet bool) {
		if isSet {
			problems.add(field, "%s does not work in a Limiter; remove it, or use an Engine", field)
		}
	}
	forbid("origin", r.Origin != "")
	forbid("entrance", r.Entrance != "")
	forbid("relate", r.Relate != "")
	forbid("reserve", r.Reserve != 0)
	if len(problems.Problems) > 0 {
		return &problems
	}
	return r.Validate()
}

// Close ends the waits in progress with [ErrClosed], stops the background work,
// and reports the last counts to the store, which it leaves open. Closing again,
// or closing a nil limiter, does nothing.
func (l *Limiter) Close() {
	if l != nil {
		l.closeOnce()
	}
}

// Wait asks for one hit for key, and returns when the call may go ahead. The
// caller must then call [Permit.Done].
//
// Only a [Pacer] with a Queue makes it wait. A call that a rule has no room for,
// or whose turn would come after ctx's deadline, fails at once with a
// *[RefusedError]. A waiting call holds no slot, probe or other turn: those rules
// are decided when its wait ends, and may refuse it then. If ctx ends first, Wait
// returns its error, and gives back what [Engine.Cancel] does.
//
// While it asks a store, it notices a cancellation
// only when that has answered, or after [DefaultStoreTimeout].
func (l *Limiter) Wait(ctx context.Context, key string) (*Permit, error) {
	if err := l.interruption(ctx); err != nil {
		return nil, err
	}
	permit := &Permit{limiter: l}
	permit.entry[0] = Entry{Resource: l.resource, Key: KeyOf([]byte(key)), Hits: 1}
	permit.call = Call{Entries: permit.entry[:], MaxWait: NoDeadline, ReportsOutcome: true, Resumes: true}
	call, decision := &permit.call, &permit.decision

	began := time.Now()
	if !keepToDeadline(ctx, call) {
		return nil, context.DeadlineExceeded
	}
	l.engine.Decide(l.clock(), call, decision)
	for decision.Verdict == Pass {
		l.sleep(ctx, decision.Wait-time.Since(began))
		if err := l.interruption(ctx); err != nil {
			l.engine.Cancel(l.clock(), decision)
			return nil, err
		}
		if !decision.MustResume {
			permit.granted = l.clock()
			return permit, nil
		}
		keepToDeadline(ctx, call)
		l.engine.Resume(l.clock(), call, decision)
	}
	return nil, l.refusedError(decision.Refusal())
}

// keepToDeadline bounds a call's waits by the time that ctx has left, and reports whether there is any.
func keepToDeadline(ctx context.Context, call *Call) (inTime bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return true
	}
	left := time.Until(deadline)
	call.MaxWait = max(left-1, 0) // a turn at the deadline itself would be too late
	// Half is left to the call itself, in case the store does not answer.
	call.StoreTimeout = min(max(left/2, 1), DefaultStoreTimeout)
	return left > 0
}

// interruption returns the reason for which a call must stop waiting, if there is one.
func (l *Limiter) interruption(ctx context.Context) error {
	select {
	case <-l.closed:
		return ErrClosed
	default:
		return ctx.Err()
	}
}

// sleep returns after d, or as soon as there is an interruption.
func (l *Limiter) sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-l.closed:
	}
}

func (l *Limiter) refusedError(check *Check) *RefusedError {
	r := check.Rule
	refusal := &RefusedError{
		Rule:   l.given[slices.Index(l.resource.rules, r)],
		Label:  cmp.Or(r.Label, r.Name, r.Control.String()),
		Reason: check.Reason,
	}
	if !check.NeverFits {
		refusal.RetryAfter = check.Reset
	}
	return refusal
}

// RefusedError is the error of a call that a rule refused.
type RefusedError struct {
	Rule       *Rule  // as given to NewLimiter
	Label      string // the rule's Label, or else its Name, or else what it does
	Reason     Reason
	RetryAfter time.Duration // until a retry could pass; zero if none can
}

func (e *RefusedError) Error() string {
	if e.RetryAfter == 0 {
		return fmt.Sprintf("refused by rule %q (%v)", e.Label, e.Reason)
	}
	roundedUp := (e.RetryAfter + time.Millisecond - 1).Truncate(time.Millisecond)
	return fmt.Sprintf("refused by rule %q (%v); retry in %v", e.Label, e.Reason, roundedUp)
}

// Is makes a refusal for [PastDeadline] match [context.DeadlineExceeded].
func (e *RefusedError) Is(target error) bool {
	return e.Reason == PastDeadline && target == context.DeadlineExceeded
}

// Permit is the admission of one call.
type Permit struct {
	limiter *Limiter
	granted time.Time
	isDone  atomic.Bool

	// These are here so that a call needs one allocation for them all.
	entry    [1]Entry
	call     Call
	decision Decision
}

// Done frees the call's slots, and tells the breakers how it ended. An outcome
// with no Latency is given the time since Wait returned. Only the first call
// counts, and a nil permit does nothing.
func (p *Permit) Done(outcome Outcome) {
	if p == nil || p.isDone.Swap(true) {
		return
	}
	now := p.limiter.clock()
	lasted := now.Sub(p.granted)
	if lasted > p.limiter.maxHold {
		p.limiter.warnOfLongCall()
	}
	outcome.Latency = cmp.Or(outcome.Latency, lasted)
	p.limiter.engine.Finish(now, &p.decision.Ticket, outcome)
}
