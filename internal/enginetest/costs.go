package enginetest

import (
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func bucket(limit int64, per time.Duration, burst int64) *engine.Rule {
	return rule(&engine.Pacer{Limit: limit, Per: per, Burst: burst})
}

func (s *story) report(n uint64) *story {
	s.send(1, use(engine.Report), hits(n))
	return s
}

func (s *story) refund(n uint64) *story { return s.expect("P", use(engine.Refund), hits(n)) }

func read(c *engine.Call) {
	c.Entries[0].Use = engine.Read
	c.Entries[0].Hits = 0
}

func costs() stories {
	return stories{
		"reports put a bucket in debt, and a read of it is refused": func(s *story) {
			s.load(bucket(1000, time.Hour, 1000))
			equal(s, "remaining", s.expect("P", read).report(600).expect("P", read).check().Remaining, 400)
			equal(s, "retry after", s.report(600).expect("F", read).check().Reset, 201*3600*ms)
			s.expect("F").at(201*3600*ms).expect("PP", read).expect("PF").expect("F", read)
		},
		"a debt outlasts the time that the bucket takes to fill": func(s *story) {
			s.load(bucket(10, time.Second, 10))
			s.report(36_010).at(time.Minute).expect("F", read).at(time.Hour).expect("F")
			s.at(time.Hour + 100*ms).expect("PF")
		},
		"no debt is so large that it overflows": func(s *story) {
			s.load(bucket(1, time.Hour, 1))
			for range 40 {
				s.report(math.MaxUint64).expect("F")
			}
		},
		"a report is charged though another rule refuses": func(s *story) {
			s.load(bucket(10, time.Hour, 10), fixed(1, time.Minute))
			s.expect("F", use(engine.Report), hits(10)).at(time.Minute).expect("F", read)
		},
		"a refund fills a bucket, but not past its burst": func(s *story) {
			s.load(bucket(10, time.Hour, 3))
			s.expect("PPPF").refund(2).expect("PPF").refund(100).refund(100).expect("PPPF")
		},
		"a refund pays a debt": func(s *story) {
			s.load(bucket(10, time.Hour, 3))
			s.report(50).refund(47).expect("F").refund(1).expect("PF")
		},
		"a report delays the calls of a pacer, and a read is refused once its queue is full": func(s *story) {
			s.load(queue(10, time.Second))
			s.report(5).waits(500 * ms)
			equal(s, "wait of a read", s.expect("P", read).last.Wait, 0)
			s.report(5).expect("F", read).refund(10).waits(100 * ms)
		},
		"the entries of one call meet a bucket in their order": func(s *story) {
			s.load(bucket(10, time.Hour, 3))
			equal(s, "remaining before the call's own hit", s.expect("P", read, then(engine.Admit, 1)).last.Checks[0].Remaining, 3)
			s.expect("PP", then(engine.Read, 0)).expect("F")
			s.expect("P", use(engine.Refund), hits(2), then(engine.Admit, 2)).expect("F")
			s.refund(3).expect("F", use(engine.Report), hits(2), then(engine.Admit, 2)).expect("PF")
		},
		"a call waits for the cost that it has just reported": func(s *story) {
			s.load(queue(10, time.Second))
			equal(s, "wait", s.expect("P", use(engine.Report), hits(3), then(engine.Admit, 2)).last.Wait, 400*ms)
			s.waits(500 * ms)
		},
		"a limit of zero refuses reads": func(s *story) {
			s.load(bucket(0, time.Second, 0))
			s.report(1).refund(1).expect("F", read)
		},
		"a call with more hits than a limit never fits": func(s *story) {
			for _, r := range []*engine.Rule{fixed(5, time.Second), bucket(5, time.Second, 5), queue(5, time.Second), logins(time.Hour, 0)} {
				s.load(r)
				equal(s, r.Control.String(), s.expect("F", hits(6)).check().NeverFits, true)
			}
			s.load(fixed(5, time.Minute), fixed(100, time.Hour))
			equal(s, "a call that has to wait for room", s.expect("PF", hits(5)).last.Refusal().NeverFits, false)
			equal(s, "beside a longer refusal", s.report(100).expect("F", hits(6)).last.Refusal().NeverFits, true)
		},
		"a call that fits once the rule is warm, or another quota has room, may be retried": func(s *story) {
			s.load(rule(&engine.Window{Limit: 30, WarmUp: engine.WarmUp{Over: time.Minute}}))
			equal(s, "when cold", s.expect("F", hits(20)).check().NeverFits, false)
			s.load(fixed(0, time.Hour))
			other := and(s.add("other", fixed(1, time.Minute)))
			equal(s, "with two quotas", s.expect("PF", other, quotas).last.Refusal().NeverFits, false)
			equal(s, "with one", s.expect("F", quotas).last.Refusal().NeverFits, true)
		},
	}
}
