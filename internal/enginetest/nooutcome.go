package enginetest

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func noOutcome(c *engine.Call) { c.NoOutcome = true }

func callsWithNoOutcome() stories {
	return stories{
		"they take no slot, need none, and meet the other rules": func(s *story) {
			slots := rule(&engine.Concurrency{Limit: 1})
			s.load(slots, fixed(5, time.Hour))
			equal(s, "skipped", s.expect("PP", noOutcome).last.Skipped, slots)
			equal(s, "tickets", len(s.inFlight), 0)
			equal(s, "skipped", s.expect("PF").last.Skipped, nil)
			s.expect("PPF", noOutcome)
		},
		"a limit of zero still refuses them": func(s *story) {
			s.load(rule(&engine.Concurrency{Limit: 0}))
			equal(s, "reason", s.expect("F", noOutcome).check().Reason, engine.NoSlot)
		},
		"they give way to a related resource, and do not count there": func(s *story) {
			s.load(with(rule(&engine.Concurrency{Limit: 1}), func(r *engine.Rule) { r.Relate = "write" }))
			write := s.add("write")
			s.expect("P", on(write), noOutcome).expect("P", noOutcome).expect("P", on(write)).expect("F", noOutcome)
		},
		"an open breaker refuses them, and they take no probe": func(s *story) {
			s.load(touchy(10*time.Second, 1))
			s.expect("P").finish(1, bad()).expect("D")
			equal(s, "retry after", s.at(time.Second).expect("D", noOutcome).check().Reset, 9*time.Second)
			s.at(10*time.Second).expect("PPP", noOutcome).expect("PD")
		},
		"a breaker that is forced open tells them to retry when it tells others to": func(s *story) {
			s.load(touchy(10*time.Second, 1))
			forced := s.override(engine.Override{Breaker: engine.ForcedOpen})
			equal(s, "retry after", s.expect("D", forced).check().Reset, 10*time.Second)
			equal(s, "retry after, with no outcome", s.expect("D", forced, noOutcome).check().Reset, 10*time.Second)
		},
		"they do not count as failures, but a lockout holds for them": func(s *story) {
			s.load(logins(time.Minute, time.Hour))
			s.expect("PPPP", noOutcome).expect("PPP").finish(3, wrongPassword())
			equal(s, "reason", s.expect("F", noOutcome).check().Reason, engine.LockedOut)
		},
	}
}
