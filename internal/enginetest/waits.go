package enginetest

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func queue(limit int64, longest time.Duration) *engine.Rule {
	return rule(&engine.Pacer{Limit: limit, Queue: longest})
}

func resumes(c *engine.Call) { c.Resumes = true }

// A waiter is a call that has rules left to meet when its wait ends.
type waiter struct {
	*story
	call     *engine.Call
	decision engine.Decision
}

// hold makes a call, which must be told to wait and then to resume.
func (s *story) hold(wait time.Duration, options ...option) *waiter {
	s.Helper()
	w := &waiter{story: s, call: s.call(append(options, resumes)...)}
	s.engine.Decide(s.now(), w.call, &w.decision)
	equal(s, "wait", w.decision.Wait, wait)
	equal(s, "must resume", w.decision.MustResume, true)
	return w
}

// resume checks the verdict of the remaining rules, and the whole wait.
func (w *waiter) resume(verdict engine.Verdict, wait time.Duration) *engine.Decision {
	w.Helper()
	w.engine.Resume(w.now(), w.call, &w.decision)
	equal(w, "verdict", w.decision.Verdict, verdict)
	equal(w, "wait", w.decision.Wait, wait)
	return &w.decision
}

func waits() stories {
	ann, bob := user("ann"), user("bob")
	return stories{
		"a waiting call takes its slot when the wait ends": func(s *story) {
			s.load(queue(10, time.Second))
			system := and(s.add("system", rule(&engine.Concurrency{Limit: 2})))
			s.expect("P", ann, system, resumes)
			second, third := s.hold(100*ms, ann, system), s.hold(200*ms, ann, system)
			s.expect("P", bob, system, resumes).finish(1, good())

			s.at(100 * ms)
			equal(s, "wait on the ticket", second.resume(engine.Pass, 100*ms).Ticket.Wait(), 100*ms)
			s.at(200 * ms)
			equal(s, "reason", third.resume(engine.Flow, 0).Refusal().Reason, engine.NoSlot)
		},
		"slots that are full on arrival do not refuse a call that will wait": func(s *story) {
			s.load(rule(&engine.Concurrency{Limit: 1}), queue(10, time.Second))
			second := s.expect("P", resumes).hold(100 * ms)
			s.at(100*ms).finish(1, good())
			second.resume(engine.Pass, 100*ms)
		},
		"waits that end together are paced by the next queue": func(s *story) {
			s.load(queue(1, 10*time.Second))
			system := and(s.add("system", queue(10, 100*ms)))
			var waiters []*waiter
			for _, name := range []string{"ann", "bob", "cat"} {
				waiters = append(waiters, s.expect("P", user(name)).hold(time.Second, user(name), system))
			}
			s.expect("P", user("dan"), system, resumes)
			equal(s, "wait of another", s.last.Wait, 0)

			s.at(time.Second)
			waiters[0].resume(engine.Pass, time.Second)
			equal(s, "must resume", waiters[1].resume(engine.Pass, 1100*ms).MustResume, false)
			equal(s, "reason", waiters[2].resume(engine.Flow, 0).Refusal().Reason, engine.QueueFull)
		},
		"the slower queue comes first, in whatever order they are given": func(s *story) {
			s.load(queue(10, time.Second))
			slow := and(s.add("slow", queue(1, time.Minute)))
			s.expect("P", slow, resumes).hold(time.Second, slow)
			s.waits(100 * ms)
		},
		"a shared window counts a call when its own wait ends": func(s *story) {
			s.load(queue(1, time.Minute))
			system := and(s.add("system", fixed(1, time.Second)))
			second := s.expect("P", ann, system, resumes).hold(time.Second, ann, system)
			s.at(time.Second)
			second.resume(engine.Pass, time.Second)
			s.expect("F", bob, system, resumes)
		},
		"a key's window refuses at once, and so keeps its flood out of a shared queue": func(s *story) {
			s.load(fixed(2, time.Hour))
			system := and(s.add("system", queue(10, time.Second)))
			s.expect("PPFFF", ann, system, resumes).expect("P", bob, system, resumes)
			equal(s, "wait", s.last.Wait, 200*ms)
		},
		"the deadline holds for the second wait": func(s *story) {
			s.load(queue(1, time.Minute))
			system := s.add("system", queue(10, time.Second))
			second := s.expect("P", ann).hold(time.Second, ann, and(system))
			s.at(time.Second).expect("P", on(system))
			second.call.MaxWait = 99 * ms
			equal(s, "reason", second.resume(engine.Flow, 0).Refusal().Reason, engine.PastDeadline)
		},
		"a call that is refused after its wait gives back its hits and its turn": func(s *story) {
			s.load(fixed(2, time.Hour), queue(10, time.Second), rule(&engine.Concurrency{Limit: 1}))
			second := s.expect("P", resumes).hold(100 * ms)
			s.at(100 * ms)
			window := second.resume(engine.Flow, 0).Checks[0]
			equal(s, "result of the window", window.Result(), engine.RefusedElsewhere)
			equal(s, "remaining", window.Remaining, 1)
			s.finish(1, good()).waits(0)
		},
		"a cancelled call gives back its hits, wherever they were counted": func(s *story) {
			s.load(fixed(1, time.Hour), with(fixed(5, time.Hour), func(r *engine.Rule) { r.Name = "lax" }))
			reader := s.add("reader", with(fixed(1, time.Minute), func(r *engine.Rule) { r.Relate = "api" }))
			s.expect("P").at(time.Second).engine.Cancel(s.now(), &s.last)
			s.expect("P", on(reader)).expect("PF")
		},
		"a cancelled call gives its tokens back to a bucket, though others have taken since": func(s *story) {
			s.load(rule(&engine.Pacer{Limit: 1, Per: time.Hour, Burst: 3}))
			var first engine.Decision
			s.engine.Decide(s.now(), s.call(hits(2)), &first)
			s.expect("PF").engine.Cancel(s.now(), &first)
			s.expect("PPF")
		},
		"a cancelled call keeps the cost that was already spent": func(s *story) {
			s.load(fixed(2, time.Hour))
			s.expect("P", use(engine.AdmitSpent), then(engine.Report, 1)).engine.Cancel(s.now(), &s.last)
			s.expect("F")
		},
		"a breaker refuses before the wait if it is open, and after it if it opens": func(s *story) {
			s.load(queue(10, time.Second), touchy(time.Minute, 1))
			second, _ := s.expect("P", resumes).hold(100*ms), s.hold(200*ms)
			s.finish(1, bad()).at(100 * ms)
			second.resume(engine.Degrade, 0)
			s.expect("D", resumes)
		},
		"a waiting call holds no probe": func(s *story) {
			s.load(queue(1, time.Hour))
			breaker := s.add("breaker", touchy(100*ms, 1))
			s.expect("P", ann, and(breaker)).finish(1, bad()).expect("D", on(breaker))
			s.at(100*ms).hold(900*ms, ann, and(breaker))
			s.expect("PD", on(breaker))
		},
		"a call that borrows a bucket holds no slot": func(s *story) {
			s.load(rule(&engine.Window{Limit: 1, Buckets: 2}), rule(&engine.Concurrency{Limit: 2}))
			borrower := s.expect("P").at(700*ms).hold(300*ms, priority)
			equal(s, "in flight", s.engine.Inspect(s.now(), s.api.Rules()[1], engine.Key{}).InFlight, 1)
			s.at(time.Second)
			equal(s, "slot", borrower.resume(engine.Pass, 300*ms).Ticket.HoldsSlot(), true)
		},
		"a queue that may not grow still admits a call that need not wait": func(s *story) {
			s.load(queue(10, time.Second))
			closed := func(c *engine.Call) { c.MayQueue = func(engine.Key) bool { return false } }
			equal(s, "reason", s.expect("PF", closed).check().Reason, engine.TooManyHeld)
			s.waits(100 * ms)
		},
	}
}
