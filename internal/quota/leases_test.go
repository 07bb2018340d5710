package quota_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

func daily(limit int) string {
	return fmt.Sprintf("descriptors: [{key: tenant, flow: [{name: daily, limit: %d, per: day}]}]\n", limit)
}

func TestDailyQuotaIsSharedWithAnOrdinaryProxy(t *testing.T) {
	t.Parallel()
	for _, proxies := range []int{3, 200} {
		simulate(t, 1, 3, daily(10_000), func(f *fleet) {
			f.offer(200, split(proxies))
			ordinary := f.addProxy("ann")
			ordinary.isOrdinary = true
			ordinary.rate = 50
			f.run(20 * second)
			f.offer(200, reversed(split(proxies)))
			f.run(19 * second)
			expect(t, fmt.Sprint(proxies, " proxies: refused before the quota is spent"), sum(f.history).refusedPercent(), 0, 5)
			f.run(40 * second)
			expect(t, "admitted", sum(f.history).admitted, 9950, 10_050)
			expect(t, "usage", float64(f.used()), 10_000, 10_050)
		})
	}
}

func TestQuotaHoldsThroughLosses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose  func(*fleet)
		least float64
	}{
		"a killed replica": {func(f *fleet) { f.kill(f.replicas[0]) }, 7000},
		"a stopped replica": {func(f *fleet) {
			f.replicas[0].divider.Stop(time.Now())
			f.replicas[0].stop()
			f.kill(f.replicas[0])
		}, 9000},
		"a killed proxy": {func(f *fleet) { f.proxies[1].kill() }, 9900},
		"Redis":          {func(f *fleet) { f.cutRedis(true) }, 6000},
		"Redis's data":   {func(f *fleet) { f.store.Empty() }, 9900},
	} {
		simulate(t, 1, 2, daily(10_000), func(f *fleet) {
			f.offer(200, split(3))
			f.run(20 * second)
			c.lose(f)
			f.run(80 * second)
			expect(t, "admitted after the loss of "+name, sum(f.history).admitted, c.least, 10_099)
		})
	}
}

func TestEachMinuteHasItsOwnLeases(t *testing.T) {
	for _, per := range []string{"minute", "1m"} {
		simulate(t, 1, 2, "descriptors: [{key: tenant, flow: [{limit: 6000, per: "+per+"}]}]", func(f *fleet) {
			f.offer(70, split(3))
			expect(t, per+": refused at 70%", f.run(2*time.Minute).refusedPercent(), 0, 0)
			f.offer(200, split(3))
			f.run(time.Minute)
			expect(t, per+": admitted a minute in overload", f.run(3*time.Minute).admitted/3, 5700, 6120)
		})
	}
}

func TestRateAndQuotaBothHold(t *testing.T) {
	const rules = "descriptors: [{key: tenant, flow: [{name: daily, limit: 5000, per: day}, {name: rate, limit: 100}]}]"
	simulate(t, 1, 2, rules, func(f *fleet) {
		f.offer(300, split(3))
		f.run(settling)
		expect(t, "admitted a second", f.run(20*second).admitted/20, 98, 102)
		f.run(60 * second)
		expect(t, "admitted in all", sum(f.history).admitted, 4975, 5049)
		expect(t, "most in 1 s", f.mostAdmitted(second, 80*second), 100, 200)
	})
}

func TestResetAndOverrideChangeAQuotaWithinASecond(t *testing.T) {
	simulate(t, 1, 2, daily(1000), func(f *fleet) {
		f.offer(100, split(3))
		expect(t, "admitted", f.run(40*second).admitted, 1000, 1005)

		f.reset()
		f.run(second)
		expect(t, "refused after a reset", f.run(second).refusedPercent(), 0, 0)
		f.run(40 * second)
		expect(t, "admitted in all", sum(f.history).admitted, 2000, 2010)

		f.load(daily(1000) + "overrides: [{match: tenant=ann, rule: daily, limit: 1000000}]")
		f.run(second)
		expect(t, "refused with a higher limit", f.run(10*second).refusedPercent(), 0, 0)

		f.load(daily(1000))
		f.run(second)
		expect(t, "admitted with the limit back", f.run(10*second).admitted, 0, 0)
	})
}

func TestResetFillsASlowTokenBucket(t *testing.T) {
	simulate(t, 1, 1, "descriptors: [{key: tenant, flow: [{limit: 100, per: 1h, burst: 100}]}]", func(f *fleet) {
		f.offer(50, []float64{1})
		expect(t, "admitted", f.run(20*second).admitted, 100, 102)
		expect(t, "usage", float64(f.used()), 99, 102)
		f.reset()
		expect(t, "admitted after a reset", f.run(20*second).admitted, 100, 102)
	})
}

func (f *fleet) reset() {
	keys := engine.StateKeys(f.callOf(), func(*engine.Rule) bool { return true })
	for _, r := range f.replicas {
		r.engine.Reset(time.Now(), keys)
	}
}

func tenantRules(rules string) string { return "descriptors: [{key: tenant, flow: [" + rules + "]}]\n" }

func TestTokenBucketHoldsBesideALongWindow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		rules   string
		offered float64
		split   []float64
		want    float64 // in three minutes
	}{
		{"{limit: 1, burst: 100}, {limit: 1000, per: day}", 5, []float64{1}, 280},
		{"{limit: 10, burst: 1000}, {limit: 10000, per: day}", 50, split(3), 2800},
		{"{limit: 200, per: day, burst: 200}, {limit: 100, per: minute}", 20, []float64{1}, 200},
		{"{limit: 10, burst: 100}, {limit: 300, per: minute}", 50, split(3), 900},
	} {
		simulate(t, 1, 2, tenantRules(c.rules), func(f *fleet) {
			f.offer(c.offered, c.split)
			expect(t, c.rules, f.run(3*time.Minute).admitted, 0.98*c.want, 1.02*c.want)
		})
	}
}

func TestTrafficUnderARateAndALongWindowIsNotRefused(t *testing.T) {
	simulate(t, 1, 1, tenantRules("{limit: 1300}, {limit: 6000, per: minute}"), func(f *fleet) {
		f.offer(70, []float64{1})
		expect(t, "refused", f.run(5*time.Minute).refusedPercent(), 0, 0)
	})
	simulate(t, 1, 1, tenantRules("{limit: 1000}, {limit: 16000, per: day}"), func(f *fleet) {
		f.offer(80, []float64{1})
		expect(t, "refused", f.run(3*time.Minute).refusedPercent(), 0, 0)
	})
}

func TestANewMinuteDoesNotRenewADailyLease(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		simulate(t, seed, 1, tenantRules("{limit: 300, per: day}, {limit: 1000, per: minute}"), func(f *fleet) {
			f.run(52 * second)
			f.offer(40, []float64{1})
			expect(t, "admitted", f.run(30*second).admitted, 297, 303)
		})
	}
}

func TestResetEndsTheLeasesThatAreOut(t *testing.T) {
	t.Parallel()
	for _, parts := range [][]float64{split(3), reversed(split(3)), {0.5, 0.5}} {
		simulate(t, 1, 2, daily(4000), func(f *fleet) {
			f.offer(100, parts)
			f.run(15 * second)
			f.reset()
			expect(t, "admitted after the reset", f.run(70*second).admitted, 3940, 4039)
		})
	}
}

func TestReplicasWithoutRedisLeaseOnlyTheirShare(t *testing.T) {
	t.Parallel()
	for _, limit := range []float64{1000, 2000, 5000} {
		simulate(t, 1, 2, daily(int(limit)), func(f *fleet) {
			f.run(2 * second)
			f.cutRedis(true)
			f.run(second)
			f.offer(200, []float64{0.5, 0.5})
			expect(t, "admitted, of the limit", 100*f.run(60*second).admitted/limit, 95, 101)
		})
	}
}

func TestSlidingLeasesKeepTheirShareWithoutRedis(t *testing.T) {
	simulate(t, 1, 2, tenantRules("{limit: 6000, per: 1m}"), func(f *fleet) {
		f.offer(70, []float64{0.5, 0.5})
		f.run(settling)
		f.cutRedis(true)
		expect(t, "refused at 70%", f.run(2*time.Minute).refusedPercent(), 0, 0)
	})
}

func TestBucketTakesOneKeyInMemory(t *testing.T) {
	simulate(t, 1, 1, daily(1000), func(f *fleet) {
		f.offer(10, []float64{1})
		f.run(settling)
		expect(t, "keys", float64(f.replicas[0].engine.Stats().Keys), 1, 1)
	})
}

func TestHitsThatARateRefusedAreNotTakenOffTheNextMinute(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		simulate(t, seed, 1, tenantRules("{limit: 10}, {limit: 300, per: minute}"), func(f *fleet) {
			f.run(45 * second)
			f.offer(200, []float64{1})
			f.run(15 * second)
			expect(t, "admitted in the next minute", f.run(time.Minute).admitted, 290, 303)
		})
	}
}

func TestGuessThatWasTooHighIsReturned(t *testing.T) {
	simulate(t, 1, 1, daily(10_000), func(f *fleet) {
		f.offer(100, []float64{1})
		f.run(settling)
		f.run(time.Until(f.proxies[0].nextReport) + step)
		f.offer(0, []float64{1})
		f.run(4 * second)
		f.load(daily(20_000))
		f.run(2 * time.Minute)
		admitted := sum(f.history).admitted
		expect(t, "usage", float64(f.used()), admitted, admitted)
	})
}

func TestReconnectingDoesNotFillATokenBucketBesideALease(t *testing.T) {
	simulate(t, 1, 2, tenantRules("{limit: 200, per: day, burst: 200}, {limit: 100, per: minute}"), func(f *fleet) {
		f.offer(20, []float64{1})
		f.run(150 * second)
		f.kill(f.replicas[0])
		f.run(2 * time.Minute)
		expect(t, "admitted", sum(f.history).admitted, 198, 203)
	})
}
