package enginetest

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const tableKeys = 1000

// FullTable runs the timelines of an engine whose table of keys is full.
func FullTable(t *testing.T, open OpenStore) {
	for name, run := range fullTable() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newStoryWithKeys(t, open(t), tableKeys))
		})
	}
}

func local(r *engine.Rule) *engine.Rule {
	return with(r, func(r *engine.Rule) { r.Share = engine.Local })
}

// flood fills the table with new keys of a rule, one call each. The rule should
// be local, since shared rows enter the table only as time passes.
func (s *story) flood(name string, r *engine.Rule) {
	s.Helper()
	resource := s.add(name, r)
	before := s.engine.Stats().Evictions
	for i := range tableKeys + tableKeys/2 {
		s.send(1, on(resource), user(strconv.Itoa(i)))
	}
	stats := s.engine.Stats()
	if stats.Evictions == before {
		s.Fatalf("the table is not full: %+v", stats)
	}
}

func fullTable() stories {
	const day = 24 * time.Hour
	all := stories{}
	for name, share := range map[string]engine.Share{"exact": engine.Exact, "mirror": engine.Mirror, "local": engine.Local} {
		shared := func(r *engine.Rule) *engine.Rule { return with(r, func(r *engine.Rule) { r.Share = share }) }

		all["a new key under two rules is limited, "+name] = func(s *story) {
			s.load(shared(fixed(100, time.Hour)), shared(fixed(1000, day)))
			s.flood("users", local(fixed(1000, day)))
			equal(s, "admitted", strings.Count(s.send(1500, user("new")), "P"), 100)
		}
		all["a flood on one rule leaves the counts of another, "+name] = func(s *story) {
			s.load(shared(fixed(1000, day)))
			s.expect("P", user("ann"), hits(500))
			s.flood("logins", local(fixed(1, time.Hour)))
			equal(s, "admitted", strings.Count(s.send(1000, user("ann")), "P"), 500)
		}
	}

	all["a whole resource is held to 5,000 a second while new keys pour in"] = func(s *story) {
		s.load(local(fixed(1000, day)))
		system := s.add("system", local(rule(&engine.Window{Limit: 5000})))
		s.flood("users", local(fixed(1, day)))
		const seconds, callsPerSecond = 3, 10_000
		var admitted int
		for i := range seconds * callsPerSecond {
			s.at(time.Duration(i) * time.Second / callsPerSecond)
			admitted += strings.Count(s.send(1, user(strconv.Itoa(i)), and(system)), "P")
		}
		equal(s, "admitted", admitted, seconds*5000)
	}
	for name, subject := range map[string]option{"a whole resource": func(*engine.Call) {}, "a new key": user("new")} {
		all["the breaker of "+name+" opens, and outlasts a flood"] = func(s *story) {
			s.load(local(rule(&engine.Breaker{OpenFor: time.Hour})))
			s.flood("users", local(fixed(1, day)))
			for range engine.DefaultMinRequests {
				s.expect("P", subject).finish(1, bad())
			}
			s.expect("D", subject)
			s.flood("logins", local(fixed(1, time.Hour)))
			s.expect("D", subject)
		}
	}
	all["an open breaker outlasts a flood of its own rule's keys"] = func(s *story) {
		s.load(local(touchy(time.Hour, 1)))
		s.expect("P", user("ann")).finish(1, bad()).expect("D", user("ann"))
		s.at(time.Minute)
		for i := range 2 * tableKeys {
			s.expect("P", user(strconv.Itoa(i))).finish(1, bad())
		}
		equal(s, "the table was full", s.engine.Stats().Evictions > 0, true)
		s.expect("D", user("ann"))
	}
	all["a slot outlasts a flood"] = func(s *story) {
		s.load(local(rule(&engine.Concurrency{Limit: 2})))
		s.expect("P", user("ann"))
		s.flood("users", local(fixed(1, day)))
		s.expect("PF", user("ann"))
	}
	return all
}
