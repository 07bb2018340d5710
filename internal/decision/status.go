package decision

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// A Status is what the rules made of one descriptor. In shadow mode it shows
// what they would have done.
type Status struct {
	// Over says that a rule had no room. The call may pass all the same, if the
	// rule is a quota and another quota has room.
	Over      bool
	Unlimited bool
	HasRate   bool
	Rate      Rate // the one that refused, else the one with least left
}

// A Rate is the state of a window or pacer, as callers are shown it.
type Rate struct {
	Name         string // the rule's, if it has one
	Limit        int64
	Period       engine.Period
	Remaining    int64
	ResetSeconds uint64
}

// Statuses returns a status for each descriptor, in the order of the request.
// It returns none if the rules were not asked.
func (r *Result) Statuses() []Status {
	count := len(r.Match.Results)
	r.statuses = slices.Grow(r.statuses[:0], count)[:count]
	clear(r.statuses)
	for i := range r.statuses {
		descriptor := &r.Match.Results[i]
		status := &r.statuses[i]
		status.Unlimited = descriptor.Unlimited
		check := r.checkToReport(descriptor)
		if check != nil {
			status.Over = check.Refuses()
			status.Rate, status.HasRate = rateOf(check)
		}
	}
	r.alignResetWithRetry()
	return r.statuses
}

// alignResetWithRetry makes X-RateLimit-Reset agree with Retry-After. Envoy takes
// that header from the first rate with nothing left, though another rule may refuse for longer.
func (r *Result) alignResetWithRetry() {
	if r.RetryAfter == 0 {
		return
	}
	for i := range r.statuses {
		status := &r.statuses[i]
		if status.HasRate && status.Rate.Remaining == 0 {
			status.Rate.ResetSeconds = wholeSeconds(r.RetryAfter)
			return
		}
	}
}

// checkToReport picks the check of a descriptor to show its caller. It may return nil.
func (r *Result) checkToReport(descriptor *descriptors.Result) (best *engine.Check) {
	for check := range r.ChecksOf(descriptor) {
		best = betterToReport(best, check)
	}
	return best
}

// betterToReport returns the check that refuses for longer, else the rate with less
// left. A shadow rule gives way to a rate that is enforced. best may be nil, and wins a tie.
func betterToReport(best, other *engine.Check) *engine.Check {
	_, isRate := other.Rule.Period()
	if (isRate || other.Refuses()) && (best == nil || mattersMore(other, best)) {
		return other
	}
	return best
}

func mattersMore(a, b *engine.Check) bool {
	switch {
	case a.Refuses() != b.Refuses():
		return a.Refuses()
	case a.Refuses():
		return a.RefusesLonger(b)
	case a.Rule.Shadow != b.Rule.Shadow:
		return b.Rule.Shadow
	}
	return remaining(a) < remaining(b)
}

// rateOf returns the rate of a check, if its rule is a window or a pacer. A block has none.
func rateOf(check *engine.Check) (_ Rate, ok bool) {
	period, ok := check.Rule.Period()
	if !ok || isBlock(check) {
		return Rate{}, false
	}
	return Rate{
		Name:         check.Rule.Name,
		Limit:        check.Limit,
		Period:       period,
		Remaining:    remaining(check),
		ResetSeconds: wholeSeconds(check.Reset),
	}, true
}

// remaining is zero for a rate that had no room, even if a smaller call would fit.
func remaining(check *engine.Check) int64 {
	if check.Reason != engine.Admitted {
		return 0
	}
	return max(check.Remaining, 0)
}

// wholeSeconds rounds up. Envoy would round down, and clients would retry too soon.
func wholeSeconds(d time.Duration) uint64 {
	return (uint64(max(d, 0)) + uint64(time.Second) - 1) / uint64(time.Second)
}
