package quota_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/quota"
)

var runs = flag.Int("runs", 2, "of each story with three proxies") //nolint:gochecknoglobals // a flag must be declared before the tests start

const (
	second   = time.Second
	settling = 10 * second
)

func perSecond(limit float64) string {
	return fmt.Sprintf("descriptors: [{key: tenant, flow: [{name: rate, limit: %.0f}]}]\n", limit)
}

// A size is a fleet and its limit a second. Three proxies take several runs, since much depends on when each reports.
type size struct {
	proxies, replicas, runs int
	limit                   float64
}

// inEachSize runs a story that notes figures, and then has their mean and worst checked.
func inEachSize(t *testing.T, story func(*fleet, size, figures), check func(*testing.T, figures)) {
	t.Parallel()
	for _, s := range []size{{3, 2, *runs, 200}, {200, 3, 1, 10_000}} {
		t.Run(fmt.Sprint(s.proxies, " proxies"), func(t *testing.T) {
			noted := figures{}
			for seed := range uint64(s.runs) {
				simulate(t, seed, s.replicas, perSecond(s.limit), func(f *fleet) { story(f, s, noted) })
			}
			check(t, noted)
		})
	}
}

// figures holds one value from each run, by name.
type figures map[string][]float64

func (f figures) note(name string, value float64) { f[name] = append(f[name], value) }

// noteAdmitted lets time pass, and notes what was admitted as a percentage of the limit.
func (f figures) noteAdmitted(name string, fleet *fleet, s size, d time.Duration) {
	f.note(name, 100*fleet.run(d).admitted/s.limit/d.Seconds())
}

func (f figures) noteWorst(name string, fleet *fleet, s size, span, within time.Duration) {
	f.note(name, 100*fleet.mostAdmitted(span, within)/s.limit/span.Seconds())
}

func (f figures) expectEach(t *testing.T, name string, least, most float64) {
	t.Helper()
	t.Logf("%-50s %.1f", name, f[name])
	if len(f[name]) == 0 {
		t.Errorf("no run noted %q", name)
	}
	for _, got := range f[name] {
		if !(least <= got && got <= most) {
			t.Errorf("%s is %.2f, want %v to %v", name, got, least, most)
		}
	}
}

func (f figures) expectMean(t *testing.T, name string, least, most float64) {
	t.Helper()
	t.Logf("%-50s %.1f", name, f[name])
	total := 0.0
	for _, value := range f[name] {
		total += value
	}
	expect(t, name+", mean", total/float64(len(f[name])), least, most)
}

func TestTrafficUnderTheLimit(t *testing.T) {
	inEachSize(t, func(f *fleet, s size, noted figures) {
		f.offer(0.7*s.limit, split(s.proxies))
		noted.note("refused after a cold start", f.run(settling).refusedPercent())
		noted.note("refused when steady", f.run(30*second).refusedPercent())
		f.offer(0.7*s.limit, reversed(split(s.proxies)))
		noted.note("refused after a shift", f.run(settling).refusedPercent())
		noted.note("refused once settled", f.run(settling).refusedPercent())
	}, func(t *testing.T, noted figures) {
		noted.expectMean(t, "refused after a cold start", 0, 12)
		noted.expectEach(t, "refused when steady", 0, 0)
		noted.expectMean(t, "refused after a shift", 0, 20)
		noted.expectEach(t, "refused once settled", 0, 0)
	})
}

func TestOverload(t *testing.T) {
	inEachSize(t, func(f *fleet, s size, noted figures) {
		f.offer(0.7*s.limit, split(s.proxies))
		f.run(15 * second)
		f.offer(2*s.limit, split(s.proxies))
		noted.noteAdmitted("admitted as it begins", f, s, settling)
		noted.noteAdmitted("admitted when steady", f, s, 20*second)
		f.offer(2*s.limit, reversed(split(s.proxies)))
		noted.noteAdmitted("admitted after a shift", f, s, settling)
		noted.noteAdmitted("admitted once settled", f, s, 20*second)
		noted.noteWorst("most in 10 s", f, s, 10*second, 65*second)
		noted.noteWorst("most in 1 s", f, s, second, 65*second)
		f.offer(0.7*s.limit, reversed(split(s.proxies)))
		noted.note("refused as it ends", f.run(settling).refusedPercent())
		noted.note("refused afterwards", f.run(settling).refusedPercent())
	}, func(t *testing.T, noted figures) {
		noted.expectEach(t, "admitted as it begins", 90, 112)
		noted.expectEach(t, "admitted when steady", 98, 102)
		noted.expectMean(t, "admitted after a shift", 70, 112)
		noted.expectEach(t, "admitted once settled", 98, 102)
		noted.expectEach(t, "most in 10 s", 100, 112)
		noted.expectEach(t, "most in 1 s", 100, 210)
		noted.expectMean(t, "refused as it ends", 0, 2)
		noted.expectEach(t, "refused afterwards", 0, 0)
	})
}

func TestFloodAfterIdleness(t *testing.T) {
	inEachSize(t, func(f *fleet, s size, noted figures) {
		f.offer(0.05*s.limit, split(s.proxies))
		f.run(20 * second)
		f.offer(5*s.limit, split(s.proxies))
		f.run(15 * second)
		noted.noteWorst("most in 10 s", f, s, 10*second, 20*second)
	}, func(t *testing.T, noted figures) {
		noted.expectEach(t, "most in 10 s", 90, 112)
	})
}

func TestLimitHoldsThroughLosses(t *testing.T) {
	inEachSize(t, func(f *fleet, s size, noted figures) {
		f.offer(2*s.limit, split(s.proxies))
		f.run(15 * second)

		f.cutRedis(true)
		noted.noteAdmitted("admitted without Redis", f, s, 15*second)
		f.store.Empty()
		f.cutRedis(false)
		noted.noteAdmitted("admitted as Redis returns empty", f, s, settling)

		f.kill(f.replicas[0])
		noted.noteAdmitted("admitted as a replica dies", f, s, settling)
		noted.noteAdmitted("admitted after that", f, s, settling)

		for _, p := range f.proxies[s.proxies*5/6:] {
			p.kill()
		}
		noted.noteAdmitted("admitted as proxies die", f, s, settling)

		for _, r := range f.replicas {
			f.kill(r)
		}
		noted.noteAdmitted("admitted with no replica", f, s, settling)

		f.addReplica(true)
		f.addReplica(true)
		noted.noteAdmitted("admitted as new replicas start", f, s, settling)
		noted.noteAdmitted("admitted after that", f, s, 2*settling)

		f.addReplica(true)
		joiner := f.addProxy("ann")
		joiner.replica = f.replicas[len(f.replicas)-1]
		joiner.stream = joiner.replica.divider.Open("d", joiner.receive)
		joiner.rate = f.proxies[0].rate / 2
		noted.noteAdmitted("admitted as a proxy joins", f, s, settling)
	}, func(t *testing.T, noted figures) {
		noted.expectEach(t, "admitted without Redis", 97, 103)
		noted.expectEach(t, "admitted as Redis returns empty", 97, 103)
		noted.expectEach(t, "admitted as a replica dies", 95, 105)
		noted.expectEach(t, "admitted after that", 98, 102)
		noted.expectEach(t, "admitted as proxies die", 95, 105)
		noted.expectEach(t, "admitted with no replica", 95, 105)
		noted.expectEach(t, "admitted as new replicas start", 90, 110)
		noted.expectEach(t, "admitted as a proxy joins", 90, 110)
	})
}

func TestLossesRefuseNothingUnderTheLimit(t *testing.T) {
	inEachSize(t, func(f *fleet, s size, noted figures) {
		f.offer(0.7*s.limit, split(s.proxies))
		f.run(15 * second)
		f.cutRedis(true)
		noted.note("refused", f.run(15*second).refusedPercent())
		f.cutRedis(false)
		noted.note("refused", f.run(5*second).refusedPercent())
		f.kill(f.replicas[0])
		noted.note("refused", f.run(15*second).refusedPercent())
	}, func(t *testing.T, noted figures) {
		noted.expectEach(t, "refused", 0, 0)
	})
}

func TestFloodOnOneKeyLeavesASharedLimitToOthers(t *testing.T) {
	simulate(t, 1, 2, perSecond(50)+"system: {flow: [{name: all, limit: 200}]}", func(f *fleet) {
		flood, quiet := f.addProxy("flood"), f.addProxy("quiet")
		flood.rate = 5000
		quiet.rate = 30
		f.run(15 * second)
		flood.admitted = 0
		quiet.admitted = 0
		f.run(20 * second)
		expect(t, "the flood's rate", flood.admitted/20, 49, 51)
		expect(t, "the other tenant's rate", quiet.admitted/20, 27, 33)
		expect(t, "refusals blamed on the shared limit", float64(f.refused["all"]), 0, 0)
		expect(t, "refusals blamed on the tenant's limit", float64(f.refused["rate"]), 140_000, 175_000)
	})
}

func TestOrdinaryCallsGetWhatProxiesLeaveOfARate(t *testing.T) {
	simulate(t, 1, 2, perSecond(200), func(f *fleet) {
		f.offer(120, split(3))
		f.run(20 * second)
		expect(t, "usage", float64(f.used()), 50, 190)
		ordinary := f.addProxy("ann")
		ordinary.isOrdinary = true
		ordinary.rate = 200
		expect(t, "admitted a second", f.run(20*second).admitted/20, 170, 230)
	})
}

func TestReloadsAndOverridesApplyWithinASecond(t *testing.T) {
	simulate(t, 1, 2, perSecond(200), func(f *fleet) {
		f.offer(1000, split(3))
		f.run(15 * second)
		for _, c := range []struct {
			rules string
			want  float64
		}{
			{perSecond(100), 100},
			{perSecond(100) + "overrides: [{match: tenant=ann, rule: rate, limit: 400}]", 400},
			{perSecond(100) + "overrides: [{match: tenant=ann, limit: 0}]", 0},
			{"descriptors: [{key: tenant}]", 1000},
		} {
			f.load(c.rules)
			f.run(second)
			expect(t, "admitted a second", f.run(4*second).admitted/4, 0.94*c.want, 1.06*c.want)
		}
	})
}

func TestShadowRulesOnlyCount(t *testing.T) {
	const rules = "descriptors: [{key: tenant, flow: [{name: rate, limit: 200, shadow: true}, {name: daily, limit: 5000, per: day, shadow: true}]}]"
	simulate(t, 1, 2, rules, func(f *fleet) {
		f.offer(400, split(3))
		expect(t, "refused", f.run(60*second).refusedPercent(), 0, 0)
		expect(t, "the rate would refuse", float64(f.wouldRefuse["rate"]), 10_000, 13_000)
		expect(t, "the quota would refuse", float64(f.wouldRefuse["daily"]), 16_500, 19_500)
	})
}

func TestIdleBucketIsAbandonedOnceItHasRefilled(t *testing.T) {
	simulate(t, 1, 1, "descriptors: [{key: tenant, flow: [{limit: 1, burst: 100}]}]", func(f *fleet) {
		f.offer(100, []float64{1})
		expect(t, "admitted of a burst", f.run(5*second).admitted, 100, 106)
		f.offer(0, []float64{1})
		f.run(90 * second)
		if !f.proxies[0].hasBucket {
			t.Error("the bucket was abandoned before it had refilled")
		}
		f.run(25 * second)
		if f.proxies[0].hasBucket {
			t.Error("the idle bucket was kept")
		}
	})
}

func TestLimitWithFewerHitsThanProxiesIsAFault(t *testing.T) {
	simulate(t, 1, 2, "descriptors: [{key: tenant, flow: [{limit: 5, per: minute}]}]", func(f *fleet) {
		f.offer(60, split(6))
		f.run(settling)
		if f.faults[quota.LimitTooSmall] == 0 {
			t.Error("no fault was reported")
		}
	})
}

func TestSmallChangeOfALimitIsSent(t *testing.T) {
	simulate(t, 1, 1, tenantRules("{limit: 100, per: minute, burst: 10}"), func(f *fleet) {
		f.offer(20, []float64{1})
		f.run(settling)
		f.load(tenantRules("{limit: 80, per: minute, burst: 10}"))
		expect(t, "admitted a minute", f.run(3*time.Minute).admitted/3, 79, 81)
	})
}

func TestLocalRateIsWholeWithoutRedis(t *testing.T) {
	simulate(t, 1, 2, perSecond(1000), func(f *fleet) {
		f.offer(300, []float64{1})
		f.run(settling)
		f.cutRedis(true)
		f.run(second)
		f.load(tenantRules("{name: rate, limit: 1000}, {limit: 100, share: local}"))
		f.run(second)
		expect(t, "admitted a second", f.run(settling).admitted/10, 98, 102)
	})
}
