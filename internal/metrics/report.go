package metrics

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// A [Report] looks back over Span, in Points of one Step each.
const (
	Step   = 5 * time.Second
	Points = 120
	Span   = Points * Step
)

// Report is the recent past in full, with callers' values. Its lists are in no order.
type Report struct {
	Shadow    bool // no rule is enforced
	Rules     []RuleReport
	Breakers  []Breaker
	Refused   []Sighting // or, by a rule in shadow, would have been
	Unmatched []Sighting
	Unknown   []Sighting // domains
}

// RuleReport is one rule that has a series.
type RuleReport struct {
	Domain, Label string
	Rule          descriptors.Rule // zero for an override and for the overflow
	History       []Point          // oldest first, ending in the step under way; nil if all are zero
	Gauges
}

// Point is a rule's calls in one step. The waited are among the admitted, and so are those refused in shadow.
type Point struct{ Admitted, Refused, Shadowed, Waited uint32 }

// Subject is whom a rule counts, or what no rule does. Long texts are cut short.
type Subject struct {
	Domain, Rule string
	Entries      []descriptors.Entry // none where all callers share a count
}

// Sighting is a subject that was seen within the span.
type Sighting struct {
	Subject
	Count  uint64 // a lower bound, once there are more subjects than places for them
	Last   time.Time
	Shadow bool // its rule is in shadow
}

// history is the finished steps of a series.
type history struct {
	points  [Points - 1]Point
	sampled Point // the totals when the last of them ended
}

// totals wraps around, which the difference of two of them undoes.
func (s *series) totals() Point {
	return Point{
		Admitted: uint32(s.get(passes)),
		Refused:  uint32(s.get(flowRefusals) + s.get(degradeRefusals)),
		Shadowed: uint32(s.get(shadowRefusals)),
		Waited:   uint32(s.get(waits)),
	}
}

func (p Point) since(q Point) Point {
	return Point{p.Admitted - q.Admitted, p.Refused - q.Refused, p.Shadowed - q.Shadowed, p.Waited - q.Waited}
}

// sampleLocked ends a step.
func (m *Metrics) sampleLocked() {
	histories := make(map[*series]*history, len(m.histories))
	for s := range m.rules.each {
		h, totals := m.histories[s], s.totals()
		if totals == (Point{}) {
			continue
		}
		if h == nil {
			h = &history{}
		}
		last := copy(h.points[:], h.points[1:])
		h.points[last], h.sampled = totals.since(h.sampled), totals
		histories[s] = h
	}
	m.histories = histories
}

func (m *Metrics) historyLocked(s *series) []Point {
	var h history
	if kept := m.histories[s]; kept != nil {
		h = *kept
	}
	current := s.totals().since(h.sampled)
	if current == (Point{}) && h.points == [Points - 1]Point{} {
		return nil
	}
	return slices.Concat(h.points[:], []Point{current})
}

// Report returns the recent past. Its size is bounded, whatever the rules and the traffic.
func (m *Metrics) Report(now time.Time) Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.followLocked()
	report := Report{
		Shadow:    m.config.Shadow,
		Refused:   m.sightings(m.refused),
		Unmatched: m.sightings(m.unmatched),
		Unknown:   m.sightings(m.strangers),
	}
	gauges := m.gaugesLocked(now)
	for s := range m.rules.each {
		r := RuleReport{s.domain, s.rule, m.listed[s.name].rule, m.historyLocked(s), gauges[s.name]}
		if r.Rule.Rule != nil || r.History != nil {
			report.Rules = append(report.Rules, r)
			report.Breakers = append(report.Breakers, r.tripped...)
		}
	}
	return report
}

func (m *Metrics) sightings(t tally) []Sighting {
	var all []Sighting
	for p := range t.each {
		all = append(all, Sighting{p.subject(), p.count, time.Unix(0, p.last), p.rule != nil && (p.rule.Shadow || m.config.Shadow)})
	}
	return all
}

func (p *place) subject() Subject {
	var subject Subject
	subject.Domain, subject.Entries = p.text.read()
	if p.rule != nil {
		subject.Rule = p.rule.Label
	}
	return subject
}
