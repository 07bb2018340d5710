package main

import (
	"cmp"
	"slices"
)

// row is one line of the table: a server under a workload. A zero field means
// one key, one descriptor, a rate_limit with room, 4x32 and one core.
type row struct {
	workload string
	server   server
	door     door

	kind      kind
	refused   bool
	selector  string   // if set, each key has an entry of its own: a format for the key's value
	entries   []string // more entries for ext-limiter's rule file
	topLevel  string   // more keys for that file
	overrides int64    // how many of the keys have one; the kind must name its rule
	env       []string // for ext-limiter
	traced    bool     // it sends a span for every call

	keys           int64 // or neverSeen
	descriptors    int
	conns, streams int // connections, and calls in flight on each
	cores          int
	perSecond      float64 // if set, calls arrive at this rate, however many are in flight

	measure  func(*trial) (sample, error) // one round; measureDecisions by default
	targets  []target
	headline bool // is in the chart
}

// neverSeen, as a number of keys, gives every call a new one.
const neverSeen = -1

// kind is a kind of rule, with settings that admit all and that refuse all.
type kind struct {
	name            string
	form            string // takes the settings
	admits, refuses string
	breaks          bool // refuses only after a failure
}

// group is rows that take turns, and so can be compared.
type group []row

func (r row) label() string { return r.workload + ": " + r.server.name }

// on returns the row once for each server, with its defaults filled in.
func (r row) on(servers ...server) group {
	r.kind, r.keys, r.descriptors = cmp.Or(r.kind, dailyLimit()), cmp.Or(r.keys, 1), max(r.descriptors, 1)
	r.conns, r.streams, r.cores = cmp.Or(r.conns, 4), cmp.Or(r.streams, 32), max(r.cores, 1)
	if r.measure == nil {
		r.measure = measureDecisions
	}
	g := make(group, len(servers))
	for i, s := range servers {
		g[i] = r
		g[i].server = s
	}
	return g
}

// aim sets the targets of a server's rows.
func (g group) aim(s server, targets ...target) group {
	for i := range g {
		if g[i].server.name == s.name {
			g[i].targets = targets
		}
	}
	return g
}

// needs reports whether r has a target, or is the yardstick of one.
func (g group) needs(r row) bool {
	return len(r.targets) > 0 || r.server.filter == noFilter || slices.ContainsFunc(g, func(owner row) bool {
		return slices.ContainsFunc(owner.targets, func(t target) bool { return t.compares(owner, r) })
	})
}
