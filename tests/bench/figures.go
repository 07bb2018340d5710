package main

import (
	"fmt"
	"slices"
	"strings"
)

// metric is something that a round measures.
type metric uint8

// The metrics up to memory have columns of their own.
const (
	cpu metric = iota
	rate
	p50
	p99
	memory
	commands
	withoutRedis
	loadTime
	reloadTime
	slowest
	scrapeTime
	paceError
	jitter
	lateCalls
	servicePart
	addedCPU
	metrics
)

// style is how the table shows a metric.
type style struct{ name, format, unit string }

func (m metric) style() style {
	return [metrics]style{
		cpu:          {"CPU", "%.2f", " µs"},
		rate:         {"rate", "%.0f", "/s"},
		p50:          {"p50", "%.2f", " ms"},
		p99:          {"p99", "%.2f", " ms"},
		memory:       {"peak memory", "%.0f", " MB"},
		commands:     {"Redis commands per decision", "%.4f", ""},
		withoutRedis: {"decided without Redis", "%.0f", ""},
		loadTime:     {"start", "%.2f", " s"},
		reloadTime:   {"reload under load", "%.2f", " s"},
		slowest:      {"slowest call in a reload", "%.1f", " ms"},
		scrapeTime:   {"scrape", "%.1f", " ms"},
		paceError:    {"rate off by", "%+.2f", "%"},
		jitter:       {"p99 distance from even spacing", "%.2f", " ms"},
		lateCalls:    {"counted as late", "%.1f", "%"},
		servicePart:  {"the service's part", "%.2f", " µs"},
		addedCPU:     {"added CPU", "%.1f", " µs"},
	}[m]
}

func (m metric) describe(value float64) string {
	s := m.style()
	return s.name + " " + fmt.Sprintf(s.format, value) + s.unit
}

// sample is what one round measured.
type sample map[metric]float64

// summarize takes the median of each metric, but the worst of the slowest calls.
func summarize(samples []sample) sample {
	summary := sample{}
	for m := range metrics {
		var values []float64
		for _, s := range samples {
			if v, measured := s[m]; measured {
				values = append(values, v)
			}
		}
		slices.Sort(values)
		switch n := len(values); {
		case n == 0:
		case m == slowest:
			summary[m] = values[n-1]
		default:
			summary[m] = (values[(n-1)/2] + values[n/2]) / 2
		}
	}
	return summary
}

// result is a row with its figures, which mean nothing if err is set.
type result struct {
	row
	figures sample
	err     error
}

// target is a bound on a metric: outright, or relative to another row of the group.
type target struct {
	metric metric
	bound  float64
	peer   string // if set, it is relative to the same workload on this server
	base   string // if set, it is relative to this workload on the same server
	isLead bool   // the other row must cost at least bound times as much; else this row at most
}

func below(m metric, times float64, peer string) target {
	return target{metric: m, bound: times, peer: peer, isLead: true}
}

func near(m metric, times float64, peer string) target {
	return target{metric: m, bound: times, peer: peer}
}

func within(m metric, times float64, base string) target {
	return target{metric: m, bound: times, base: base}
}

func atMost(m metric, value float64) target { return target{metric: m, bound: value} }

// compares reports whether other is what the target of owner is relative to.
func (t target) compares(owner, other row) bool {
	return other.server.name == t.peer && other.workload == owner.workload ||
		other.workload == t.base && other.server.name == owner.server.name
}

// standing is how a row did against a target.
type standing string

const (
	met        standing = "met"
	missed     standing = "**missed**"
	unmeasured standing = "not measured"
)

// judge holds a row to its target, given the results of its group.
func (t target) judge(r result, group []result) (standing, string) {
	value, measured := r.figures[t.metric]
	style := t.metric.style()
	i := slices.IndexFunc(group, func(other result) bool { return other.err == nil && t.compares(r.row, other.row) })
	var holds bool
	var text string
	switch {
	case r.err != nil, !measured, t.peer+t.base != "" && i < 0:
		return unmeasured, strings.TrimSuffix(style.name+" against "+t.peer+t.base, " against ")
	case t.isLead:
		ratio := group[i].figures[t.metric] / value
		holds, text = ratio >= t.bound, fmt.Sprintf("%.2fx less %s than %s (target %gx)", ratio, style.name, t.peer, t.bound)
	case t.peer+t.base != "":
		ratio := value / group[i].figures[t.metric]
		holds, text = ratio <= t.bound, fmt.Sprintf("%.2fx the %s of %q (at most %gx)", ratio, style.name, t.peer+t.base, t.bound)
	default:
		holds, text = value <= t.bound, fmt.Sprintf("%s (at most %g%s)", t.metric.describe(value), t.bound, style.unit)
	}
	if holds {
		return met, text
	}
	return missed, text
}
