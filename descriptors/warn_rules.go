package descriptors

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
	"github.com/ext-limiter/ext-limiter/engine"
)

// This file warns of rules that can never act, or not as their author expects.

// longQueue is far past the timeouts that Envoy's filters have by default, and past those in common use.
const longQueue = 5 * time.Second

func (w *warner) rules() {
	replaced := map[string]bool{}
	for n := range throttle.Each(w.throttle, w.domain.entries) {
		for _, name := range n.replaces {
			replaced[name] = true
		}
	}
	// A rule that an override can raise, or a request switch off, bounds no other.
	mayGiveWay := func(r Rule) bool {
		return r.Shadow || w.overridden[r.Label] || r.isRateLimit && replaced[r.Name]
	}
	compare := func(rules, alsoMet []Rule) {
		w.throttle.Step()
		bounds := slices.DeleteFunc(slices.Clone(alsoMet), mayGiveWay)
		for _, rule := range rules {
			w.unreachable(rule, bounds)
			w.longQueue(rule)
		}
	}
	for _, n := range w.domain.entries {
		if n.countBy == nil {
			compare(n.Rules, n.allRules())
		} else { // other entries add to its counts, without passing its resource
			compare(n.Rules, n.Rules)
		}
	}
	for _, resource := range w.domain.named {
		compare(resource.Rules, resource.Rules)
	}
	compare(w.domain.system.Rules, w.domain.system.Rules)
	w.unboundedCallers()
	w.countsThatStayApart()
}

// unreachable finds a limit or a breaker's threshold that is past what another rule lets through.
func (w *warner) unreachable(rule Rule, bounds []Rule) {
	for _, bound := range bounds {
		if bound.Rule == rule.Rule || !bound.bounds(rule) {
			continue
		}
		switch control := rule.Control.(type) {
		case *engine.Window:
			if bound.mostHitsIn(longestLength(control.Per)) < float64(control.Limit)*(1-rule.Reserve) && control.WarmUp.Over == 0 {
				w.reportUnreachable(rule, bound)
			}
		case *engine.Concurrency:
			if bound.mostInFlight() < float64(control.Limit)*(1-rule.Reserve) && control.LatencyTarget == 0 {
				w.reportUnreachable(rule, bound)
			}
		case *engine.Breaker:
			w.breakerThatCannotOpen(rule, control, bound)
		}
	}
}

func (w *warner) reportUnreachable(rule, bound Rule) {
	w.found.Add(rule.At, "%s is never reached, because %s at %s refuses first; correct one of the limits, or remove this one",
		rule.Control, bound.Control, bound.At)
}

func (w *warner) breakerThatCannotOpen(rule Rule, breaker *engine.Breaker, bound Rule) {
	key, needed := "min_requests", breaker.MinRequests
	if breaker.Trigger == engine.ErrorCount {
		key, needed = "error_count", breaker.Count
	}
	if bound.mostHitsIn(breaker.Window) < float64(needed) {
		w.found.Add(rule.At, "the breaker needs %d requests in %s, which %s at %s does not let through; lower %s, or lengthen window",
			needed, engine.FormatDuration(breaker.Window), bound.Control, bound.At, key)
	}
}

// bounds reports whether r limits all the calls that other counts.
func (r Rule) bounds(other Rule) bool {
	sameCalls := len(r.scope()) == 0 || slices.Equal(r.scope(), other.scope())
	return sameCalls && r.Relate == "" && other.Relate == "" && (r.Share != engine.Local || other.Share == engine.Local)
}

// mostHitsIn returns about how many hits the rule admits in a span. That is
// infinite if it bounds no rate, or if it is a limit of 0, which is meant to hide the others.
func (r Rule) mostHitsIn(span time.Duration) float64 {
	switch control := r.Control.(type) {
	case *engine.Window:
		if control.Limit > 0 && control.CountIf == nil && control.Lockout == 0 {
			return float64(control.Limit) * math.Ceil(float64(span)/float64(longestLength(control.Per)))
		}
	case *engine.Pacer:
		if control.Limit > 0 {
			return math.Ceil(float64(control.Limit)*float64(span+control.Queue)/float64(control.Per)) + float64(control.Burst)
		}
	}
	return math.Inf(1)
}

// mostInFlight is the like of mostHitsIn for slots.
func (r Rule) mostInFlight() float64 {
	if control, holdsSlots := r.Control.(*engine.Concurrency); holdsSlots && control.Limit > 0 {
		return float64(control.Limit)
	}
	return math.Inf(1)
}

func longestLength(per engine.Period) time.Duration {
	const day = 24 * time.Hour
	return per.Duration + time.Duration(per.Weeks)*7*day + time.Duration(per.Months)*31*day
}

func (w *warner) longQueue(rule Rule) {
	if pacer, isPacer := rule.Control.(*engine.Pacer); isPacer && pacer.Queue > longQueue {
		w.found.Add(rule.At, "no call waits past Envoy's timeout, which by default is 200ms or less; shorten the queue of %s, or make sure that the timeout is longer",
			engine.FormatDuration(pacer.Queue))
	}
}

// unboundedCallers finds slots that all callers share, in a domain that tells callers apart but lets each hold any number.
func (w *warner) unboundedCallers() {
	var shared []Rule
	var perCaller *Resource
	for resource := range throttle.Each(w.throttle, w.domain.Resources) {
		isPerCaller := resource.Key == engine.Key{}
		if isPerCaller && perCaller == nil {
			perCaller = resource
		}
		for _, rule := range resource.Rules {
			switch {
			case !rule.HoldsSlots() || rule.Shadow:
			case isPerCaller || rule.Origin == engine.OtherOrigins:
				return
			case rule.Origin == "" && rule.Relate == "":
				shared = append(shared, rule)
			}
		}
	}
	if perCaller == nil {
		return
	}
	for _, rule := range shared {
		w.found.Add(rule.At, "one slow caller can take all of these slots; add a lower concurrency to an entry for each caller, such as %s at %s",
			perCaller.Name, perCaller.At)
	}
}

// countsThatStayApart finds windows that count_by would join, were one of them not local to each replica.
func (w *warner) countsThatStayApart() {
	type count struct {
		keys  string
		shape windowShape
	}
	first := map[count]Rule{}
	for n := range throttle.Each(w.throttle, w.domain.entries) {
		for _, rule := range n.Rules {
			shape, isPlain := rule.plainWindowShape()
			if n.countBy == nil || !isPlain {
				continue
			}
			id := count{fmt.Sprintf("%q", n.countedKeys()), shape}
			like, found := first[id]
			if !found {
				first[id] = rule
			} else if (like.Share == engine.Local) != (rule.Share == engine.Local) {
				w.found.Add(rule.At, "with Redis this window and that at %s have no common count, since only one is local; give both the same share", like.At)
			}
		}
	}
}
