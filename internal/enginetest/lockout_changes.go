package enginetest

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func (s *story) limitedTo(limit int64) option { return s.override(engine.Override{Limit: limit}) }

func lockedAfter(limit int64) *engine.Rule {
	return rule(&engine.Window{Limit: limit, Per: per(time.Hour), Lockout: time.Minute})
}

// lockoutsUnderChange has limits that change, and calls that leave or last long.
func lockoutsUnderChange() stories {
	const second = time.Second
	return stories{
		"a lower limit does not turn earlier failures into a lockout": func(s *story) {
			s.load(logins(time.Hour, time.Hour))
			s.expect("P").finish(1, wrongPassword()).expect("F", s.limitedTo(0)).expect("F", s.limitedTo(1)).expect("PPF")
		},
		"a higher limit does not end a lockout": func(s *story) {
			s.load(logins(time.Hour, time.Hour))
			locked := engine.Usage{Limit: 10, Used: 3, Reset: time.Hour, LockedOut: true}
			s.expect("PPP").finish(3, wrongPassword()).wantUsage(locked, s.limitedTo(10))
			s.expect("F", s.limitedTo(10)).wantUsage(locked, s.limitedTo(10))
		},
		"a failure is judged by the limit that admitted it": func(s *story) {
			s.load(logins(time.Hour, time.Hour))
			s.expect("P").finish(1, wrongPassword()).at(second)
			for range 4 {
				s.tell(s.admitAsText(s.limitedTo(5)), ended(ms, wrongPassword()))
			}
			s.wantUsage(engine.Usage{Limit: 3, Used: 5, Reset: time.Hour, LockedOut: true})
		},
		"a call that leaves takes back the lockout that it began": func(s *story) {
			s.load(lockedAfter(2))
			for minute := range time.Duration(2) {
				var leaving engine.Decision
				s.at(minute*time.Minute+7).expect("P").engine.Decide(s.now(), s.call(), &leaving)
				s.expect("F").engine.Cancel(s.now(), &leaving)
				s.expect("PF")
			}
		},
		"a call that does not fit begins the lockout": func(s *story) {
			s.load(lockedAfter(5))
			s.expect("PPF", hits(2)).expect("F").wantUsage(engine.Usage{Limit: 5, Used: 4, Reset: time.Minute, LockedOut: true})
			s.at(time.Minute).expect("PPPP").expect("F", s.limitedTo(2)).expect("F").at(2*time.Minute).expect("PPF", hits(2))
		},
		"a call for which failures have left too little room begins the lockout": func(s *story) {
			s.load(logins(time.Hour, time.Minute))
			s.expect("PF", hits(2)).finish(1, good()).expect("P", hits(2)).finish(1, wrongPassword())
			s.expect("F", hits(4)).expect("P").finish(1, good())
			equal(s, "retry after", s.at(second).expect("F", hits(2)).check().Reset, time.Minute)
			s.expect("F").wantUsage(engine.Usage{Limit: 3, Used: 2, Reset: time.Minute, LockedOut: true})
			s.at(time.Minute + second).expect("PPPF")
		},
		"an override counts as a billion at most": func(s *story) {
			const billion = 1_000_000_000
			s.load(logins(time.Hour, time.Minute))
			huge := s.limitedTo(engine.MaxLimit)
			s.wantUsage(engine.Usage{Limit: billion, Remaining: billion, Reset: time.Hour}, huge)
			equal(s, "never fits", s.expect("F", huge, hits(billion+1)).check().NeverFits, true)
			s.tell(s.admitAsText(huge, hits(billion)), ended(ms, good()))
			s.tell(s.admitAsText(huge, hits(billion)), ended(ms, wrongPassword()))
			s.wantUsage(engine.Usage{Limit: billion, Used: billion, Reset: time.Minute, LockedOut: true}, huge)
		},
		"a failure counts once, however long its response streams": func(s *story) {
			s.load(logins(24*time.Hour, time.Hour))
			text := s.admitAsText()
			for at := second; at < 3*time.Hour; at += 10 * time.Minute {
				s.at(at).tell(text, responded(wrongPassword()))
			}
			s.at(3*time.Hour).tell(text, ended(3*time.Hour, wrongPassword()))
			s.tell(s.admitAsText(), ended(ms, wrongPassword())).expect("P")
		},
		"a call that could never fit begins none": func(s *story) {
			s.load(lockedAfter(5))
			s.expect("P").expect("F", hits(6)).expect("F", s.limitedTo(0)).expect("PPPPF")
		},
		"a failure counts when its response begins": func(s *story) {
			s.load(logins(10*second, time.Hour))
			s.expect("PPP")
			for i := range s.inFlight {
				s.engine.Responded(s.now(), &s.inFlight[i], wrongPassword())
			}
			s.at(time.Minute).expect("F").finish(3, wrongPassword()).at(time.Hour).expect("P")
		},
		"a failure counts once, however often it is reported": func(s *story) {
			s.load(logins(time.Minute, time.Hour))
			text := s.admitAsText(then(engine.Admit, 1))
			s.at(second).tell(text, responded(wrongPassword())).tell(text, responded(wrongPassword()))
			s.at(2*second).tell(text, ended(2*second, wrongPassword()))
			last := s.admitAsText()
			s.at(3*second).tell(last, responded(wrongPassword()))
			s.wantUsage(engine.Usage{Limit: 3, Used: 3, Reset: time.Hour, LockedOut: true})
		},
		"a call whose caller left before any status stays counted, and locks nobody": func(s *story) {
			s.load(logins(time.Minute, time.Hour))
			s.expect("PPP").finish(2, engine.Outcome{Abandoned: true}).finish(1, engine.Outcome{Failed: true})
			s.expect("PF").finish(1, engine.Outcome{Abandoned: true}).expect("F").at(time.Minute).expect("PPPF")
		},
		"a like rule that a reload adds leaves a lockout alone": func(s *story) {
			named := func(name string, status int) *engine.Rule {
				r := logins(time.Hour, time.Hour)
				r.Name = name
				r.Control.(*engine.Window).CountIf = []engine.StatusRange{{Min: status, Max: status}}
				return r
			}
			for _, name := range []string{"", "passwords"} {
				s.load(named(name, 401))
				s.expect("PPP", user(name)).finish(3, wrongPassword())
				s.load(named("", 403), named("other", 401), named(name, 401))
				s.expect("F", user(name))
			}
		},
	}
}
