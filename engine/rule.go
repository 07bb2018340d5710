package engine

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Bounds on the numbers in a rule, which keep the arithmetic exact.
const (
	MaxLimit    = 1_000_000_000_000_000
	MaxBuckets  = 1000
	MaxDuration = 10 * 366 * 24 * time.Hour
)

// What a field of a rule means when it is left at zero.
const (
	DefaultPer        = time.Second
	DefaultBuckets    = 10 // of a Window and of a Breaker
	DefaultBorrow     = 500 * time.Millisecond
	DefaultColdFactor = 3

	DefaultMaxHold        = 30 * time.Second
	DefaultMinConcurrency = 10

	DefaultRatio         = 0.5
	DefaultBreakerWindow = 10 * time.Second
	DefaultMinRequests   = 10
	DefaultOpenFor       = 10 * time.Second
	DefaultProbes        = 1
)

// None asks for a real zero in the fields where zero means the default:
// [Window.Borrow], [Breaker.MinRequests] and [Breaker.Probes].
const None = -1

// Share says how replicas share the state of a rule.
type Share = ledger.Share

// The ways of sharing. They are all the same to an engine without a store.
const (
	Exact  = ledger.Exact
	Mirror = ledger.Mirror
	Local  = ledger.Local
)

// OtherOrigins is the Origin that gives a budget of its own to each caller
// that no rule of the resource names.
const OtherOrigins = "other"

// RuleID is the same for a rule in every process and across reloads.
type RuleID uint64

// Rule is one control on a resource. It must not change once it is in a [RuleSet].
type Rule struct {
	Control Control

	Label  string // how reports and errors refer to the rule
	Name   string // tells apart rules that agree in kind, scope and buckets
	Shadow bool   // count as if enforced, but never refuse or delay a call
	Share  Share

	// Portable is for a rule whose counts like rules of other resources go on with; see
	// [NewRuleSetWithGlobalKeys]. Where it keeps them does not depend on the rules beside it.
	Portable bool

	globalKeys   bool // see [NewRuleSetWithGlobalKeys]
	countsByName bool // see [NewLimiter]

	// The rest is for flow rules, and not for a Breaker.
	Origin   string  // applies to this caller only, or to OtherOrigins
	Entrance string  // applies to, and counts, calls that came in this way
	Relate   string  // reads this resource's count instead of its own; not with a Pacer or WarmUp
	Reserve  float64 // the fraction of the limit that only priority calls may use

	// The RuleSet fills these in.
	id       RuleID
	known    *traits // of its Control, which is too slow to ask in every call
	salt     Key     // turns the key of a subject into the key of the rule's state
	domain   Key
	resource Key
	related  *Resource
	counter  counter // of a window; its rules are set only on the first of those that share it
}

// ID returns the identity that [RuleSet.Add] gave the rule.
func (r *Rule) ID() RuleID { return r.id }

// CountID is the same for two rules that keep the same state for a subject, even in different sets.
// The rule's set must be linked.
func (r *Rule) CountID() Key {
	switch {
	case r.Relate != "":
		return r.salt.With(r.related.key)
	case isWindow(r):
		return r.counter.salt
	}
	return r.salt
}

func (r *Rule) traits() *traits {
	if r.known == nil { // it is in no set yet
		return new(r.Control.traits())
	}
	return r.known
}

// Kind names the rule's algorithm: window, pacer, concurrency, latency_target,
// or a breaker's [Trigger].
func (r *Rule) Kind() string { return r.traits().kind }

// Period returns the period of a rule that limits a rate. Other rules have none.
func (r *Rule) Period() (per Period, isRate bool) {
	traits := r.traits()
	return traits.per, traits.isRate
}

// WarmsUp reports whether [State.Warmth] means anything for the rule.
func (r *Rule) WarmsUp() bool { return r.traits().warmsUp }

// HoldsSlots reports whether the rule limits calls in flight, and so has a [State.InFlight].
func (r *Rule) HoldsSlots() bool { return r.traits().holdsSlots }

// NeedsOutcome reports whether the rule works only if it hears how calls end.
func (r *Rule) NeedsOutcome() bool {
	traits := r.traits()
	return traits.holdsSlots || traits.isBreaker || traits.countsByOutcome
}

// IsBreaker reports whether the rule is a degrade rule, and so has a [State.Breaker].
func (r *Rule) IsBreaker() bool { return r.traits().isBreaker }

// Capacity returns the most hits that the rule can have left, given the
// [Check.Limit] in force. It is zero for a rule that saves no hits up.
func (r *Rule) Capacity(limit int64) int64 { return r.Control.capacity(limit) }

// Period is a length of time, or a number of weeks or months of the UTC
// calendar. At most one field is set; the zero Period is [DefaultPer].
type Period struct {
	Duration time.Duration
	Weeks    int // from Monday
	Months   int
}
