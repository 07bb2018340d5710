package enginetest

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func (s *story) override(o engine.Override) option {
	o.Rule = s.api.Rules()[0].ID()
	return func(c *engine.Call) { c.Entries[0].Overrides = []engine.Override{o} }
}

// wantUsage checks the usage of the first rule.
func (s *story) wantUsage(want engine.Usage, options ...option) *story {
	s.Helper()
	usages, current := s.engine.Usage(s.now(), s.call(options...))
	want.Rule = s.api.Rules()[0]
	equal(s, "usage", usages[0], want)
	equal(s, "current", current, true)
	return s
}

func (s *story) reset() *story {
	s.engine.Reset(s.now(), engine.StateKeys(s.call(), func(*engine.Rule) bool { return true }))
	return s
}

// operators is what an operator can do to a count: read it, reset it, and override its limit.
func operators() stories {
	return stories{
		"usage of a window spends nothing": func(s *story) {
			s.load(fixed(5, time.Minute))
			s.expect("PPP").at(20 * time.Second).wantUsage(engine.Usage{Limit: 5, Used: 3, Remaining: 2, Reset: 40 * time.Second})
			s.wantUsage(engine.Usage{Limit: 5, Remaining: 5, Reset: 40 * time.Second}, user("idle")).expect("PPF")
		},
		"usage of a window that shares its count": func(s *story) {
			s.load(fixed(5, time.Minute), fixed(9, time.Minute))
			usages, _ := s.expect("PPP").engine.Usage(s.now(), s.call())
			equal(s, "remaining", usages[1].Remaining, 6)
		},
		"usage of a bucket": func(s *story) {
			s.load(rule(&engine.Pacer{Limit: 3, Burst: 10}))
			s.wantUsage(engine.Usage{Limit: 3, Remaining: 10}).expect("P", hits(9)).at(time.Second)
			s.wantUsage(engine.Usage{Limit: 3, Used: 6, Remaining: 4, Reset: 2 * time.Second}).expect("PPPPF")
		},
		"usage of slots, a breaker and a lockout": func(s *story) {
			s.trip(1).wantUsage(engine.Usage{Breaker: engine.StateOpen, Reset: time.Second})
			s.load(logins(time.Minute, time.Hour))
			s.expect("PPP").finish(3, wrongPassword()).wantUsage(engine.Usage{Limit: 3, Used: 3, Reset: time.Hour, LockedOut: true})
			s.load(rule(&engine.Concurrency{Limit: 3}))
			s.expect("PP").wantUsage(engine.Usage{Limit: 3, Used: 2, Remaining: 1})
		},
		"a reset clears one subject of every flow rule": func(s *story) {
			for _, r := range []*engine.Rule{
				fixed(2, time.Hour),
				with(fixed(2, time.Minute), func(r *engine.Rule) { r.Share = engine.Local }),
				rule(&engine.Window{Limit: 2, Lockout: time.Hour}),
				rule(&engine.Pacer{Limit: 1, Per: time.Hour, Burst: 2}),
				rule(&engine.Concurrency{Limit: 2}),
			} {
				s.load(r)
				s.expect("PPF").expect("PPF", user("other")).reset().expect("PPF").expect("F", user("other"))
			}
		},
		"a reset ends a lockout and closes a breaker": func(s *story) {
			s.trip(1).reset().expect("PP").finish(2, good())
			s.load(logins(time.Hour, time.Minute))
			for range 2 {
				s.expect("PPP").finish(3, wrongPassword()).expect("F").reset()
			}
		},
		"a call from before a reset gives back nothing that newer ones took": func(s *story) {
			for i, r := range []*engine.Rule{logins(time.Hour, 0), logins(time.Hour, time.Hour), slotsFor(3, time.Minute)} {
				start := time.Duration(i) * time.Hour
				s.load(r)
				s.inFlight = nil
				var waiting engine.Decision
				s.at(start+ms).expect("P").engine.Decide(s.now(), s.call(), &waiting)
				text := s.admitAsText()
				s.at(start + 2*ms).reset().expect("PPP")
				s.finish(1, good()).tell(text, ended(ms, good())).engine.Cancel(s.now(), &waiting)
				s.expect("F").tell(string(s.inFlight[1].Encode(nil)), ended(ms, good())).expect("PF")
			}
		},
		"nor does one that is cancelled": func(s *story) {
			for i, r := range []*engine.Rule{fixed(2, time.Hour), rule(&engine.Pacer{Limit: 1, Per: time.Hour, Burst: 2})} {
				start := time.Duration(i) * time.Hour
				s.load(r)
				var waiting engine.Decision
				s.at(start).engine.Decide(s.now(), s.call(), &waiting)
				s.at(start+ms).reset().expect("PP").engine.Cancel(s.now(), &waiting)
				s.expect("F")
			}
		},
		"a failure from before a reset counts only for the subjects that were not reset": func(s *story) {
			s.load(logins(time.Hour, time.Hour))
			s.expect("PPP").expect("PPP", user("other")).at(ms).reset().finish(6, wrongPassword())
			equal(s, "reason", s.expect("F", user("other")).check().Reason, engine.LockedOut)
			s.expect("P").finish(1, good()).load(touchy(time.Second, 1))
			s.expect("P").at(2*ms).reset().finish(1, bad()).expect("P")
		},
		"a long call takes its slot again after a reset, and frees it": func(s *story) {
			s.load(slotsFor(2, 4*time.Second))
			text := s.admitAsText()
			s.at(ms).reset().holds(0).at(time.Second).tell(text, alive()).holds(1)
			s.tell(text, ended(time.Second, good())).holds(0)
		},
		"a reset makes a rule cold": func(s *story) {
			s.load(rule(&engine.Window{Limit: 12, Buckets: 1, WarmUp: engine.WarmUp{Over: 3 * time.Second}}))
			for second := range time.Duration(6) {
				s.at(second * time.Second).send(12)
			}
			equal(s, "warmth", s.state().Warmth, 1)
			s.reset().expect("PPPPF")
		},
		"an override changes a limit and keeps the count": func(s *story) {
			for _, r := range []*engine.Rule{fixed(2, time.Hour), rule(&engine.Concurrency{Limit: 2})} {
				s.load(r)
				s.expect("PPF").expect("PF", s.override(engine.Override{Limit: 3})).expect("F", user("new"), s.override(engine.Override{}))
			}
		},
		"an override changes a pace": func(s *story) {
			s.load(rule(&engine.Pacer{Limit: 1, Queue: time.Second}))
			equal(s, "wait", s.expect("PP", s.override(engine.Override{Limit: 10})).last.Wait, 100*ms)
		},
		"a breaker can be forced either way": func(s *story) {
			s.trip(1).expect("PP", s.override(engine.Override{Breaker: engine.ForcedClosed})).expect("D")
			s.expect("D", user("healthy"), s.override(engine.Override{Breaker: engine.ForcedOpen})).expect("P", user("healthy"))
		},
	}
}
