package enginetest

import (
	"errors"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// trip loads a breaker that one failure opens for a second, and opens it.
func (s *story) trip(probes int64) *story {
	s.load(touchy(time.Second, probes))
	equal(s, "event", s.expect("P").finish(1, bad()).expect("D").check().Event, engine.Opened)
	return s
}

func touchy(openFor time.Duration, probes int64) *engine.Rule {
	return rule(&engine.Breaker{Trigger: engine.ErrorCount, Count: 1, OpenFor: openFor, Probes: probes})
}

func took(d time.Duration) engine.Outcome { return engine.Outcome{Status: 200, Latency: d} }

func breakers() stories {
	return stories{
		"an error ratio waits for enough outcomes": func(s *story) {
			s.load(rule(&engine.Breaker{Trigger: engine.ErrorRatio, Ratio: 0.5, MinRequests: 4}))
			s.expect("PPP").finish(2, bad()).finish(1, good()).expect("P").finish(1, good()).expect("D")
			equal(s, "retry after", s.at(time.Second).expect("D").check().Reset, 9*time.Second)
			s.expect("P", user("another tenant"))
		},
		"errors leave the window": func(s *story) {
			s.load(rule(&engine.Breaker{Trigger: engine.ErrorCount, Count: 2}))
			s.expect("PP").finish(1, bad()).at(10*time.Second).finish(1, bad()).expect("P").finish(1, bad()).expect("D")
		},
		"a slow ratio counts what is slower, and no errors": func(s *story) {
			s.load(rule(&engine.Breaker{Trigger: engine.SlowRatio, Ratio: 0.5, Latency: 200 * ms, MinRequests: 2}))
			s.expect("PPP").finish(1, took(200*ms)).finish(1, bad()).finish(1, took(201*ms))
			s.expect("P").finish(1, took(201*ms)).expect("D")
		},
		"a mean must be slow for five arrivals in a row": func(s *story) {
			s.load(rule(&engine.Breaker{Trigger: engine.AvgLatency, Latency: 100 * ms, MinRequests: 1}))
			s.expect("P").finish(1, took(100*ms)).expect("PPPP").finish(1, took(0))
			s.expect("P").finish(1, took(8*time.Second)).expect("PPPPD")
		},
		"a list of errors replaces 5xx, but not failures with no status": func(s *story) {
			s.load(rule(&engine.Breaker{Trigger: engine.ErrorCount, Count: 2, Errors: []engine.StatusRange{{Min: 429, Max: 429}}}))
			s.expect("PPP").finish(2, bad()).finish(1, engine.Outcome{Status: 429})
			s.expect("P").finish(1, engine.Outcome{Status: 200, Failed: true}).expect("D")
		},
		"good probes close it, and old errors are forgotten": func(s *story) {
			equal(s, "state", s.trip(2).at(999*ms).expect("D").state().Breaker, engine.StateOpen)
			s.at(time.Second).expect("PPD").finish(1, good()).expect("D")
			equal(s, "state", s.state().Breaker, engine.StateHalfOpen)
			equal(s, "event", s.finish(1, good()).expect("P").check().Event, engine.Closed)
			s.expect("PPP")
		},
		"a bad probe opens it from the time of its outcome": func(s *story) {
			s.trip(1).at(time.Second).expect("P").at(1500*ms).finish(1, bad())
			s.at(2499 * ms).expect("D").at(2500 * ms).expect("PD")
		},
		"a slow probe is bad": func(s *story) {
			s.load(rule(&engine.Breaker{Trigger: engine.SlowRatio, Ratio: 1, Latency: ms, MinRequests: engine.None, OpenFor: time.Second, Probes: 1}))
			s.expect("P").finish(1, took(2*ms)).expect("D").at(time.Second).expect("P").finish(1, took(2*ms))
			equal(s, "state", s.expect("D").state().Breaker, engine.StateOpen)
		},
		"a probe that is lost or never sent is replaced": func(s *story) {
			s.trip(1).at(time.Second).expect("PD").finish(1, engine.Outcome{Unsent: true}).expect("PD")
			s.at(1999 * ms).expect("D").at(2 * time.Second).expect("PD")
		},
		"a call from before it opened decides nothing": func(s *story) {
			s.load(touchy(time.Second, 1))
			s.expect("PPP").finish(1, bad()).expect("D").at(time.Second).expect("P").finish(1, good()).expect("D")
			late := s.inFlight[0]
			s.inFlight = s.inFlight[1:]
			s.finish(1, good()).expect("P").engine.Finish(s.now(), &late, bad())
			s.expect("P")
		},
		"with no probes all traffic returns at once": func(s *story) {
			s.trip(engine.None).at(time.Second).expect("PPPP")
		},
		"two open breakers both close": func(s *story) {
			s.load(touchy(2*time.Second, 1), touchy(5*time.Second, 1))
			s.expect("P").finish(1, bad()).expect("D").at(3 * time.Second).expect("D")
			s.at(6*time.Second).expect("PD").finish(1, good()).expect("PPP")
		},
		"an entry given twice takes one probe": func(s *story) {
			s.trip(1).at(time.Second).expect("PD", and(s.api))
		},
		"a reload can change the number of probes": func(s *story) {
			s.trip(1).load(touchy(time.Second, 3))
			s.at(time.Second).expect("PPPD").finish(2, good()).expect("D").finish(1, good()).expect("PPPP")
		},
		"calls that flow rules refuse do not reach it": func(s *story) {
			s.load(touchy(time.Second, 1), fixed(1, time.Hour))
			equal(s, "state", s.expect("P").finish(1, bad()).expect("F").state().Breaker, engine.StateClosed)
		},
		"a shadow opens and refuses nothing": func(s *story) {
			s.load(with(touchy(time.Second, 1), func(r *engine.Rule) { r.Shadow = true }))
			equal(s, "reason", s.expect("P").finish(1, bad()).expect("PP").check().Reason, engine.BreakerOpen)
		},
	}
}

func ticketsAsText() stories {
	redeem := func(s *story, text string, want error) {
		s.Helper()
		var ticket engine.Ticket
		if err := s.engine.Redeem(text, s.rules, &ticket); !errors.Is(err, want) {
			s.Fatalf("got %v, want %v", err, want)
		}
		s.engine.Finish(s.now(), &ticket, bad()) // so that it would show if it reached a breaker
	}
	issue := func(s *story) string {
		s.load(rule(&engine.Concurrency{Limit: 2}))
		return string(s.expect("PP").last.Ticket.Encode(nil))
	}
	return stories{
		"one counts once, also after a reload": func(s *story) {
			text := issue(s)
			s.load(rule(&engine.Concurrency{Limit: 2, MaxHold: time.Minute}))
			redeem(s, text, nil)
			redeem(s, text, engine.ErrSeenTicket)
			s.expect("PF")
		},
		"one for a rule that is gone does nothing": func(s *story) {
			text := issue(s)
			s.load(touchy(time.Second, 1))
			redeem(s, text, nil)
			s.expect("P")
		},
		"one from before a restart is stale": func(s *story) {
			issue(s)
			redeem(s, issue(newStory(s, nil)), engine.ErrStaleTicket)
			s.expect("F")
		},
		"a damaged one is garbled": func(s *story) {
			text := issue(s)
			for i := range len(text) - 1 {
				redeem(s, text[:i], engine.ErrGarbledTicket)
				redeem(s, text[:i]+string(text[i]^1)+text[i+1:], engine.ErrGarbledTicket)
			}
			s.expect("F")
		},
	}
}
