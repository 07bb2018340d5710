package enginetest

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func logins(per, lockout time.Duration) *engine.Rule {
	return rule(&engine.Window{Limit: 3, Per: engine.Period{Duration: per}, CountIf: []engine.StatusRange{{Min: 401, Max: 401}}, Lockout: lockout})
}

func wrongPassword() engine.Outcome { return engine.Outcome{Status: 401} }

func lockouts() stories {
	return stories{
		"calls in flight count until they end with another status": func(s *story) {
			s.load(logins(time.Hour, 0))
			s.expect("PPPF").finish(1, good()).finish(1, bad()).finish(1, wrongPassword())
			s.expect("PPF").finish(1, engine.Outcome{Unsent: true}).finish(1, wrongPassword()).expect("PF")
		},
		"a call gets all its hits back, from the bucket that it was counted in": func(s *story) {
			s.load(logins(10*time.Second, 0))
			s.expect("PF", hits(2)).at(5*time.Second).expect("PF").finish(1, good()).finish(1, wrongPassword())
			s.at(10 * time.Second).expect("PPF")
		},
		"a cancelled call does not count": func(s *story) {
			s.load(logins(time.Hour, 0))
			s.engine.Cancel(s.now(), &s.expect("PPP").last)
			s.expect("PF")
		},
		"a lockout outlasts its window, and then the key starts afresh": func(s *story) {
			s.load(logins(time.Minute, time.Hour))
			s.expect("PPPF").at(time.Second).finish(3, wrongPassword())
			equal(s, "reason", s.at(30*time.Minute).expect("F").check().Reason, engine.LockedOut)
			equal(s, "retry after", s.check().Reset, 30*time.Minute+time.Second)
			s.expect("P", user("another")).finish(1, good())
			s.at(time.Hour+time.Second).expect("PPPF").finish(3, wrongPassword()).at(2 * time.Hour).expect("F")
		},
		"a short lockout clears a long window": func(s *story) {
			s.load(logins(time.Hour, time.Minute))
			s.expect("PPP").finish(3, wrongPassword()).at(59 * time.Second).expect("F")
			s.at(time.Minute).expect("PP").finish(2, wrongPassword()).at(30 * time.Minute).expect("PF")
		},
		"successes and outages lock nobody": func(s *story) {
			s.load(logins(time.Hour, time.Hour))
			s.expect("PPPF").finish(2, wrongPassword()).finish(1, good())
			for range 10 {
				s.expect("PF").finish(1, bad())
			}
		},
		"failures in different windows do not add up": func(s *story) {
			s.load(logins(time.Minute, time.Hour))
			s.expect("PP").finish(2, wrongPassword()).at(time.Minute).expect("PP").finish(2, wrongPassword()).expect("P")
		},
		"slow calls begin no faster than the limit, and their failures still lock": func(s *story) {
			s.load(logins(time.Minute, time.Hour))
			s.expect("PPPF").at(time.Minute).expect("PPPF")
			s.at(5*time.Minute).finish(3, wrongPassword())
			equal(s, "reason", s.expect("F").check().Reason, engine.LockedOut)
		},
		"without statuses, the call that reaches the limit begins the lockout": func(s *story) {
			s.load(rule(&engine.Window{Limit: 2, Lockout: time.Minute}))
			s.expect("PPF").at(59 * time.Second).expect("F").at(time.Minute).expect("PPF")
		},
		"a call that another rule refuses begins none": func(s *story) {
			s.load(rule(&engine.Window{Limit: 1, Lockout: time.Minute}))
			s.expect("F", and(s.add("closed", fixed(0, time.Hour)))).expect("PF")
		},
		"it keeps its count apart from a plain window of the same length": func(s *story) {
			s.load(logins(time.Hour, 0), rule(&engine.Window{Limit: 5, Per: per(time.Hour)}))
			s.expect("PPP").finish(3, good()).expect("PPF")
		},
	}
}
