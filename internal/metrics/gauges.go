package metrics

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// Gauges is the engine's state of one rule, over the keys in sight: the rule's
// only key if it has one, and otherwise those seen lately.
type Gauges struct {
	Keys     int
	InFlight int64   // summed
	Warmth   float64 // the mean, from 0 for cold to 1

	Closed, Open, HalfOpen int // breakers

	tripped []Breaker
}

// Breaker is the breaker of one key that is open or half open.
type Breaker struct {
	Subject
	HalfOpen bool
}

func hasGauge(r *engine.Rule) bool {
	return WarmsUp(r) || is[*engine.Concurrency](r) || is[*engine.Breaker](r)
}

func is[C engine.Control](r *engine.Rule) bool {
	_, ok := r.Control.(C)
	return ok
}

// WarmsUp reports whether [Gauges.Warmth] means anything for a rule.
func WarmsUp(r *engine.Rule) bool {
	switch control := r.Control.(type) {
	case *engine.Window:
		return control.WarmUp.Over > 0
	case *engine.Pacer:
		return control.WarmUp.Over > 0
	}
	return false
}

// gaugesLocked asks the engine about every key in sight.
func (m *Metrics) gaugesLocked(now time.Time) map[name]Gauges {
	all := map[name]Gauges{}
	inspect := func(n name, r *engine.Rule, key engine.Key, subject func() Subject) {
		state := m.config.Engine.Inspect(now, r, key)
		g := all[n]
		g.Keys++
		g.InFlight += state.InFlight
		g.Warmth += (state.Warmth - g.Warmth) / float64(g.Keys)
		switch {
		case state.Breaker == engine.StateOpen:
			g.Open++
			g.tripped = append(g.tripped, Breaker{subject(), false})
		case state.Breaker == engine.StateHalfOpen:
			g.HalfOpen++
			g.tripped = append(g.tripped, Breaker{subject(), true})
		case is[*engine.Breaker](r):
			g.Closed++
		}
		all[n] = g
	}
	for n, l := range m.listed {
		if l.key != (engine.Key{}) && hasGauge(l.rule.Rule) {
			inspect(n, l.rule.Rule, l.key, func() Subject { return Subject{Domain: n.domain, Rule: n.rule} })
		}
	}
	for p := range m.watched.each {
		// A reload may have given the label to a rule of another shape.
		if l, ok := m.listed[p.series.name]; ok && l.key == (engine.Key{}) && l.rule.ID() == p.rule.ID() {
			inspect(p.series.name, l.rule.Rule, p.key, p.subject)
		}
	}
	return all
}
