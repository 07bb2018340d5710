package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Breaker refuses every call for OpenFor once its trigger fires. Then Probes
// calls go through, and only they decide whether it closes. The zero Breaker
// opens when half of at least 10 calls in 10 s have failed.
type Breaker struct {
	notRelatable

	Trigger Trigger
	Ratio   float64       // for ErrorRatio and SlowRatio; default 0.5
	Count   int64         // for ErrorCount
	Latency time.Duration // for SlowRatio and AvgLatency

	Window      time.Duration // how far back outcomes count; default 10s
	Buckets     int           // default 10
	MinRequests int64         // outcomes needed to judge; default 10, or [None]; ErrorCount ignores it
	OpenFor     time.Duration // default 10s
	Probes      int64         // default 1; [None] lets all traffic back at once
	Errors      []StatusRange // the statuses that are failures; nil means 5xx

	layout bucketLayout
}

// StatusRange is the HTTP statuses from Min to Max, both included.
type StatusRange struct{ Min, Max int }

// Trigger is what opens a [Breaker].
type Trigger uint8

// The triggers. Each fires at or above its threshold.
const (
	ErrorRatio Trigger = iota // failed / finished reaches Ratio
	ErrorCount                // failed reaches Count
	SlowRatio                 // slower than Latency / finished reaches Ratio
	AvgLatency                // the mean reaches Latency for five arrivals in a row
)

// String returns the trigger's key in rule files.
func (t Trigger) String() string {
	switch t {
	case ErrorRatio:
		return "error_ratio"
	case ErrorCount:
		return "error_count"
	case SlowRatio:
		return "slow_ratio"
	case AvgLatency:
		return "avg_latency"
	}
	return "trigger " + strconv.Itoa(int(t))
}

// BreakerState is where a breaker stands.
type BreakerState uint8

// The states.
const (
	StateClosed BreakerState = iota
	StateOpen
	StateHalfOpen
)

func (s BreakerState) String() string { return [...]string{"closed", "open", "half_open"}[s] }

func (b *Breaker) String() string {
	var threshold string
	switch b.Trigger {
	case ErrorRatio:
		threshold = fmt.Sprintf("%.6g%% failed", 100*b.Ratio)
	case ErrorCount:
		threshold = fmt.Sprintf("%d failed", b.Count)
	case SlowRatio:
		threshold = fmt.Sprintf("%.6g%% slower than %s", 100*b.Ratio, FormatDuration(b.Latency))
	case AvgLatency:
		threshold = "a mean of " + FormatDuration(b.Latency)
	}
	return fmt.Sprintf("opens for %s at %s in %s", FormatDuration(b.OpenFor), threshold, FormatDuration(b.Window))
}

func (b *Breaker) clone() Control {
	if b == nil {
		return nil
	}
	copied := *b
	copied.Errors = slices.Clone(b.Errors)
	return &copied
}

func (b *Breaker) setDefaults() {
	if b.Trigger == ErrorRatio || b.Trigger == SlowRatio {
		setDefault(&b.Ratio, DefaultRatio)
	}
	setDefault(&b.Window, DefaultBreakerWindow)
	setDefault(&b.Buckets, DefaultBuckets)
	setDefault(&b.MinRequests, DefaultMinRequests)
	setDefault(&b.OpenFor, DefaultOpenFor)
	setDefault(&b.Probes, DefaultProbes)
	setDerived(&b.layout, newBucketLayout(Period{Duration: b.Window}, b.Buckets))
}

func (b *Breaker) validate(r *Rule, problems *RuleError) {
	switch b.Trigger {
	case ErrorRatio:
		problems.checkFraction("error_ratio", b.Ratio)
		if b.Count != 0 {
			problems.add("error_count", "Count goes only with the trigger ErrorCount; set Trigger")
		}
	case ErrorCount:
		problems.checkNumber("error_count", b.Count, 1, MaxLimit)
	case SlowRatio:
		problems.checkFraction("slow_ratio", b.Ratio)
		problems.checkDuration("slow_after", b.Latency, time.Microsecond)
	case AvgLatency:
		problems.checkDuration("avg_latency", b.Latency, time.Microsecond)
	default:
		problems.add("trigger", "%v is unknown; use ErrorRatio, ErrorCount, SlowRatio or AvgLatency", b.Trigger)
	}
	problems.checkBuckets("window", b.Window, b.Buckets)
	problems.checkDuration("open_for", b.OpenFor, time.Millisecond)
	if b.MinRequests != None {
		problems.checkNumber("min_requests", b.MinRequests, 0, MaxLimit)
	}
	if b.Probes != None {
		problems.checkNumber("probes", b.Probes, 0, MaxLimit)
	}
	problems.checkStatuses("errors", b.Errors)
	if r.Relate != "" {
		problems.add("relate", "relate cannot go with a breaker; remove it")
	}
}

func (b *Breaker) identity() string {
	return "breaker " + strconv.Itoa(int(b.Trigger)) + b.layout.identity()
}

func (b *Breaker) traits() traits { return traits{kind: b.Trigger.String(), isBreaker: true} }

func (*Breaker) capacity(int64) int64 { return 0 }

func (b *Breaker) inspect(tx *ledger.Tx, r *Rule, subject Key) State {
	c := circuit{b, tx, r.row(subject)}
	g := c.afterProbes(c.storedGeneration(), true)
	switch {
	case !g.isOpen():
		return State{Breaker: StateClosed}
	case c.timeUntilProbes(g) > 0:
		return State{Breaker: StateOpen}
	}
	return State{Breaker: StateHalfOpen}
}

// decide puts the call to the breaker once, however many of its entries lead there.
func (b *Breaker) decide(j *judge, r *Rule) {
	if r == j.entry.SkipRule || j.decision.Ticket.has(r, j.subject) {
		return
	}
	check := j.addCheck(r, j.subject)
	switch j.forced(r) {
	case ForcedOpen:
		check.Reason = BreakerOpen
		check.Reset = b.OpenFor
		return
	case ForcedClosed:
		return
	}
	c := circuit{b, j.tx, r.row(j.subject)}
	g, event := c.advance(j.call.ReportsOutcome)
	check.Event = event

	item := ticketItem{rule: r, subject: j.subject, detail: int64(g)}
	if g.isOpen() {
		if wait := c.timeUntilProbes(g); wait > 0 {
			check.Reason = BreakerOpen
			check.Reset = wait
			return
		}
		item.slot = c.takeProbe(g)
		if item.slot == noSlot {
			check.Reason = BreakerOpen
			check.Reset = min(b.OpenFor, time.Second)
			return
		}
		check.Event = cmp.Or(event, Probed)
	}
	j.decision.Ticket.add(item)
}

// generation returns the generation of a breaker that admitted the item's call.
func (item *ticketItem) generation() generation { return generation(item.detail) }

// recordOutcome enters an outcome under the generation that admitted its call.
func (b *Breaker) recordOutcome(tx *ledger.Tx, item *ticketItem, outcome Outcome) {
	c := circuit{b, tx, item.row()}
	isProbe := item.generation().isOpen()
	switch {
	case !b.learnsFrom(outcome, isProbe):
	case isProbe:
		c.recordProbe(item.generation(), b.isFailure(outcome) || b.isSlow(outcome))
	default:
		c.recordCall(item.generation(), outcome)
	}
}

// learnsFrom reports whether an outcome shows how the upstream is doing, whatever
// the caller did. Any other must neither count against it nor dilute a ratio.
func (b *Breaker) learnsFrom(outcome Outcome, isProbe bool) bool {
	switch {
	case outcome.Unsent:
		return false
	case outcome.Abandoned:
		return b.isSlow(outcome) && !isProbe && b.watchesLatency()
	case outcome.Untimed:
		return !b.isSlow(outcome)
	}
	return true
}

func (b *Breaker) watchesLatency() bool { return b.Trigger == SlowRatio || b.Trigger == AvgLatency }

func (b *Breaker) release(tx *ledger.Tx, item *ticketItem) {
	c := circuit{b, tx, item.row()}
	c.addProbes(item.generation(), item.slot, -1)
}

func (b *Breaker) isFailure(outcome Outcome) bool {
	if outcome.Failed {
		return true
	}
	if b.Errors == nil {
		return outcome.Status/100 == 5
	}
	return containsStatus(b.Errors, outcome.Status)
}

func (b *Breaker) isSlow(outcome Outcome) bool { return b.Latency > 0 && outcome.Latency > b.Latency }
