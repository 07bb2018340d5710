package engine_test

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// hear takes in news of a call, as the access log brings it.
func (r *replica) hear(text string, news engine.News) {
	var ticket engine.Ticket
	if err := r.engine.ReadTicket(text, r.rules, &ticket); err != nil {
		r.fleet.Error(err)
	}
	r.engine.Record(r.now(), &ticket, news)
	r.engine.Claim(r.now(), &ticket, news)
}

// serve offers calls to the replicas in turn. Each that passes lasts for a
// while, and only the first replica hears of it.
func (f *fleet) serve(calls int, gap, lasts time.Duration) (passed, mostInFlight int64) {
	return f.serveUneven(calls, gap, lasts)
}

// serveUneven is serve for calls that take turns at several durations.
func (f *fleet) serveUneven(calls int, gap time.Duration, durations ...time.Duration) (passed, mostInFlight int64) {
	var inFlight atomic.Int64
	var work sync.WaitGroup
	for i := range calls {
		d := f.replicas[i%len(f.replicas)].decide(0)
		if d.Verdict == engine.Pass {
			lasts := durations[passed%int64(len(durations))]
			passed++
			mostInFlight = max(mostInFlight, inFlight.Add(1))
			text := string(d.Ticket.Encode(nil))
			work.Go(func() {
				time.Sleep(lasts)
				inFlight.Add(-1)
				f.replicas[0].hear(text, engine.News{Ended: true, Lasted: lasts, Outcome: good()})
			})
		}
		time.Sleep(gap)
	}
	work.Wait()
	return passed, mostInFlight
}

func TestConcurrencyWhileTheStoreIsDown(t *testing.T) {
	slots := func(limit int64) func() *engine.Rule {
		return func() *engine.Rule { return rule(&engine.Concurrency{Limit: limit}) }
	}
	simulate(t, "each replica has its share, and no slot is stuck afterwards", func(f *fleet) {
		f.start(slots(4), 0, 0)
		f.setCut(true)
		equal(f, "passes", f.replicas[0].passes(9), 2)
		equal(f, "passes elsewhere", f.replicas[1].passes(9), 2)
		f.setCut(false)
		equal(f, "passes after the return", f.replicas[1].passes(9), 4)
	})
	simulate(t, "a slot is freed by its own outcome, and by no other", func(f *fleet) {
		f.start(slots(2), 0, 0)
		f.setCut(true)
		a, b := f.replicas[0], f.replicas[1]
		own, other := a.decide(0), b.decide(0)
		a.finish(other, good())
		equal(f, "passes", a.passes(2), 0)
		a.finish(own, good())
		equal(f, "passes", a.passes(2), 1)
	})
	for name, lasts := range map[string]time.Duration{"short": 20 * ms, "long": 5 * time.Second} {
		simulate(t, "a replica that hears no outcome holds "+name+" calls to the limit, and no lower", func(f *fleet) {
			f.start(slots(12), 0, 0, 0)
			f.serve(30, lasts/4, lasts)
			f.setCut(true)
			passed, _ := f.serve(200, lasts/8, lasts)
			equal(f, "passes at two thirds of the limit", passed, 200)
			_, most := f.serve(500, lasts/50, lasts)
			between(f, "in flight at four times the limit", most, 11, 16)
		})
	}
	for name, c := range map[string]struct{ replicas, most int64 }{"the replica that hears them": {1, 35}, "the fleet": {3, 78}} {
		simulate(t, "a few slow calls among quick ones are bounded on "+name, func(f *fleet) {
			uneven := append(slices.Repeat([]time.Duration{10 * ms}, 9), 910*ms) // 100 ms on average
			f.start(slots(60), 0, 0, 0)
			f.serveUneven(1200, 10*ms, uneven...)
			f.setCut(true)
			f.replicas = f.replicas[:c.replicas]
			share := 20 * c.replicas
			passed, _ := f.serveUneven(500, 200*ms/time.Duration(share), uneven...)
			equal(f, "passes at half the limit", passed, 500)
			f.serveUneven(100*int(share), 25*ms/time.Duration(share), uneven...)
			passed, _ = f.serveUneven(200*int(share), 25*ms/time.Duration(share), uneven...)
			between(f, "in flight on average, at four times the limit", passed/50, share*8/10, c.most)
		})
	}
	simulate(t, "a replica that hears outcomes follows an upstream that slows down", func(f *fleet) {
		f.start(slots(10), 0, 0)
		f.serve(50, 5*ms, 10*ms)
		f.setCut(true)
		f.replicas = f.replicas[:1]
		f.serve(200, 10*ms, 500*ms)
		_, most := f.serve(200, 10*ms, 500*ms)
		between(f, "in flight", most, 5, 6)
	})
	simulate(t, "and one that hangs", func(f *fleet) {
		f.start(slots(10), 0, 0)
		f.serve(50, 5*ms, 10*ms)
		f.setCut(true)
		a := f.replicas[0]
		var hanging []string
		for range 30 {
			hanging = append(hanging, string(a.decide(0).Ticket.Encode(nil)))
			time.Sleep(10 * ms)
		}
		time.Sleep(time.Second)
		for _, text := range hanging {
			a.hear(text, engine.News{})
		}
		between(f, "passes in a second", offer(f.replicas[:1], 100, 10*ms).alone.Load(), 5, 10)
	})
	simulate(t, "a latency target that is met does not sink to its minimum", func(f *fleet) {
		f.start(func() *engine.Rule {
			return rule(&engine.Concurrency{Limit: engine.MaxLimit, LatencyTarget: 200 * ms, Min: 4})
		}, 0, 0)
		f.serve(20, 50*ms, 100*ms)
		f.setCut(true)
		passed, _ := f.serve(300, 5*ms, 100*ms)
		equal(f, "passes", passed, 300)
	})
	simulate(t, "a replica that has never learnt how long calls last gives way, and says so", func(f *fleet) {
		f.start(slots(2), 0, 0)
		f.setCut(true)
		a := f.replicas[0]
		equal(f, "passes", a.passes(5), 1)
		time.Sleep(2 * time.Second)
		equal(f, "passes", a.passes(5), 5)
		equal(f, "event", a.decide(0).Checks[0].Event, engine.OutcomesMissing)
	})
}
