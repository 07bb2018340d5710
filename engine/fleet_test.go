package engine_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/engine/ledger"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

// fleet is replicas around one simulated store, in the virtual time of synctest.
type fleet struct {
	*testing.T
	store    *storetest.Store
	replicas []*replica
	network  storetest.Network
	maxKeys  int

	mu      sync.Mutex
	largest int                        // batch
	mute    func(ops []ledger.Op) bool // whether a batch is applied and its answer lost
}

type replica struct {
	*storetest.Link
	fleet *fleet
	skew  time.Duration
	stop  func()

	engine *engine.Engine
	rules  *engine.RuleSet
	api    *engine.Resource
}

func simulate(t *testing.T, name string, run func(*fleet)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) {
			run(&fleet{T: t, store: storetest.New(storetest.Config{Seed: 7}), network: storetest.Network{Jitter: ms}})
		})
	})
}

// start adds a replica for each skew, and waits until they have counted each other.
func (f *fleet) start(newRule func() *engine.Rule, skews ...time.Duration) {
	for _, skew := range skews {
		r := &replica{Link: f.store.Link(), fleet: f, skew: skew, rules: engine.NewRuleSet()}
		r.SetNetwork(f.network)
		r.api = r.rules.Add("shop", "api", []*engine.Rule{newRule()})
		r.engine = engine.New(engine.Config{MaxKeys: f.maxKeys, Store: r, Clock: r.now, Log: quiet()})
		r.stop = r.engine.Start()
		f.Cleanup(r.stop)
		f.replicas = append(f.replicas, r)
	}
	time.Sleep(2*time.Second - time.Duration(time.Now().Nanosecond()))
}

func (f *fleet) set(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fleet) setNetwork(network storetest.Network) {
	f.network = network
	for _, r := range f.replicas {
		r.SetNetwork(network)
	}
}

// frozen is a network on which no request arrives.
func frozen() storetest.Network { return storetest.Network{LostRequests: 1} }

func (f *fleet) setCut(cut bool) {
	if cut {
		f.setNetwork(frozen())
	} else {
		f.setNetwork(storetest.Network{Jitter: ms})
	}
	time.Sleep(time.Second)
}

func (r *replica) Exchange(ctx context.Context, batch *ledger.Batch) error {
	err := r.Link.Exchange(ctx, batch)
	f := r.fleet
	f.set(func() {
		f.largest = max(f.largest, len(batch.Ops))
		if f.mute != nil && f.mute(batch.Ops) {
			err = errors.New("no answer")
		}
	})
	return err
}

func (r *replica) now() time.Time { return time.Now().Add(r.skew) }

func (r *replica) decide(patience time.Duration) *engine.Decision {
	var d engine.Decision
	r.engine.Decide(r.now(), &engine.Call{Entries: []engine.Entry{{Resource: r.api, Hits: 1}}, MaxWait: time.Second, StoreTimeout: patience}, &d)
	return &d
}

// admits reports whether a call for the numbered user passes.
func (r *replica) admits(user int) bool {
	var d engine.Decision
	r.engine.Decide(r.now(), &engine.Call{Entries: []engine.Entry{{Resource: r.api, Key: engine.KeyOf(fmt.Append(nil, user)), Hits: 1}}}, &d)
	return d.Verdict == engine.Pass
}

func (r *replica) passes(calls int) (passed int) {
	for range calls {
		if r.decide(0).Verdict == engine.Pass {
			passed++
		}
	}
	return passed
}

// finish takes back, as text, a ticket that any replica may have issued.
func (r *replica) finish(d *engine.Decision, o engine.Outcome) {
	var ticket engine.Ticket
	if err := r.engine.Redeem(string(d.Ticket.Encode(nil)), r.rules, &ticket); err != nil {
		r.fleet.Fatal(err)
	}
	r.engine.Finish(r.now(), &ticket, o)
}

type tally struct{ passed, alone atomic.Int64 }

// offer has each replica called at a steady rate, whether or not earlier calls have been answered.
func offer(replicas []*replica, calls int, gap time.Duration) *tally {
	var t tally
	var work sync.WaitGroup
	for i, r := range replicas {
		work.Go(func() {
			time.Sleep(gap * time.Duration(i) / time.Duration(len(replicas)))
			for range calls {
				work.Go(func() {
					if d := r.decide(0); d.Verdict == engine.Pass && d.WithoutStore {
						t.alone.Add(1)
					} else if d.Verdict == engine.Pass {
						t.passed.Add(1)
					}
				})
				time.Sleep(gap)
			}
		})
	}
	work.Wait()
	return &t
}

func hourly(limit int64, share engine.Share) func() *engine.Rule {
	return func() *engine.Rule {
		return with(fixed(limit, time.Hour), func(r *engine.Rule) { r.Share = share })
	}
}

func between(t testing.TB, what string, got, least, most int64) {
	t.Helper()
	if t.Logf("%s: %d", what, got); got < least || got > most {
		t.Fatalf("want %d to %d", least, most)
	}
}

// Fifty replicas take 10,000 calls a second for 1.5 s against a limit of 10,000.
// Their clocks are up to 90 minutes off, and the store is up to 2 ms away each way.
func TestFiftyReplicas(t *testing.T) {
	const limit, rate = 10_000, 10_000
	run := func(f *fleet, share engine.Share, loss float64) *tally {
		skews, random := make([]time.Duration, 50), rand.New(rand.NewPCG(7, 7))
		for i := range skews {
			skews[i] = time.Duration(random.Int64N(int64(3*time.Hour))) - 90*time.Minute
		}
		f.network.Jitter = 2 * ms
		f.start(hourly(limit, share), skews...)
		f.setNetwork(storetest.Network{Jitter: 2 * ms, LostRequests: loss, LostReplies: loss})
		return offer(f.replicas, 300, time.Second*50/rate)
	}
	simulate(t, "exact", func(f *fleet) {
		got := run(f, engine.Exact, 0)
		between(f, "admitted", got.passed.Load()+got.alone.Load(), limit*99/100, limit)
	})
	simulate(t, "exact with loss", func(f *fleet) {
		got := run(f, engine.Exact, 0.001)
		between(f, "admitted on the store's word", got.passed.Load(), limit*8/10, limit)
		between(f, "admitted in all", got.passed.Load()+got.alone.Load(), limit*99/100, limit*11/10)
	})
	simulate(t, "mirror", func(f *fleet) {
		between(f, "admitted", run(f, engine.Mirror, 0).passed.Load(), limit, limit+rate/10)
	})
	simulate(t, "mirror with loss", func(f *fleet) {
		got := run(f, engine.Mirror, 0.001)
		between(f, "admitted", got.passed.Load()+got.alone.Load(), limit*99/100, limit+rate/10)
	})
}

func TestLeases(t *testing.T) {
	simulate(t, "a hot key rarely asks", func(f *fleet) {
		f.start(hourly(1e9, engine.Exact), 0)
		offer(f.replicas, 2000, 100*time.Microsecond)
		before := f.store.Counts().Ops
		offer(f.replicas, 20_000, 100*time.Microsecond)
		between(f, "ops for 20,000 calls", int64(f.store.Counts().Ops-before), 1, 200)
	})
	for name, tc := range map[string]struct {
		leave func(*replica)
		least int64
	}{
		"an idle replica hands its lease back": {func(*replica) { time.Sleep(100 * ms) }, 19_000},
		"so does one that stops":               {func(r *replica) { r.stop() }, 19_000},
		"one that dies takes it along":         {func(r *replica) { r.SetNetwork(frozen()) }, 17_000},
	} {
		simulate(t, name, func(f *fleet) {
			f.start(hourly(20_000, engine.Exact), 0, 0)
			equal(f, "passes", f.replicas[0].passes(1000), 1000)
			tc.leave(f.replicas[0])
			between(f, "passes elsewhere", int64(f.replicas[1].passes(20_000)), tc.least, 19_000)
		})
	}
	for name, entry := range map[string]engine.Entry{
		"reports":     {Use: engine.Report, Hits: 1},
		"large calls": {Hits: 18},
	} {
		simulate(t, "turns that "+name+" leave unused do not fill a pacer's queue", func(f *fleet) {
			f.start(func() *engine.Rule { return rule(&engine.Pacer{Limit: 5000, Queue: 400 * ms}) }, 0, 0, 0)
			var work sync.WaitGroup
			for i := range 200 {
				r := f.replicas[i%3]
				call := engine.Call{Entries: []engine.Entry{entry}, MaxWait: time.Second}
				call.Entries[0].Resource = r.api
				work.Go(func() { offer(f.replicas, 3, ms) })
				work.Go(func() { r.engine.Decide(r.now(), &call, new(engine.Decision)) })
				time.Sleep(time.Duration(9+entry.Hits) * 250 * time.Microsecond) // 80% of the rate
			}
			work.Wait()
			between(f, "ms of waiting", f.replicas[0].decide(0).Wait.Milliseconds(), 0, 20)
		})
	}
	simulate(t, "local rules never ask", func(f *fleet) {
		f.start(hourly(5, engine.Local), 0, 0)
		equal(f, "passes", f.replicas[0].passes(9)+f.replicas[1].passes(9), 10)
	})
}

func TestOutages(t *testing.T) {
	simulate(t, "each replica spends its share of the room, and reports it", func(f *fleet) {
		f.start(hourly(100, engine.Exact), 0, 0, 0)
		a, b, c := f.replicas[0], f.replicas[1], f.replicas[2]
		equal(f, "passes", a.passes(40), 40)
		f.setCut(true)
		equal(f, "store up", a.engine.Stats().StoreUp, false)
		equal(f, "passes of the room last seen", a.passes(50), 20)
		equal(f, "passes of a key not seen", b.passes(50), 34)
		f.setCut(false)
		equal(f, "passes after the return", c.passes(50), 6)
	})
	simulate(t, "a small limit is not rounded down to nothing", func(f *fleet) {
		f.start(hourly(1, engine.Exact), 0, 0, 0)
		f.setCut(true)
		equal(f, "passes", f.replicas[0].passes(5), 1)
	})
	simulate(t, "a call waits no longer than its patience, and counts once", func(f *fleet) {
		f.start(hourly(10, engine.Exact), 0)
		f.setNetwork(storetest.Network{Delay: 100 * ms})
		start := time.Now()
		equal(f, "alone", f.replicas[0].decide(ms).WithoutStore, true)
		equal(f, "time taken", time.Since(start), ms)
		f.setCut(false)
		time.Sleep(time.Second)
		equal(f, "passes", f.replicas[0].passes(20), 9)
	})
	simulate(t, "a store that stays slow is reported", func(f *fleet) {
		f.start(hourly(1e6, engine.Exact), 0)
		f.setNetwork(storetest.Network{Jitter: 100 * ms})
		for range 20 {
			f.replicas[0].decide(ms)
			time.Sleep(150 * ms)
		}
		if stats := f.replicas[0].engine.Stats(); stats.StoreUp || !strings.Contains(stats.StoreError, "late") {
			f.Fatalf("%+v", stats)
		}
	})
	simulate(t, "a clock far ahead blocks nobody once the store is found", func(f *fleet) {
		f.network = frozen()
		f.start(hourly(10, engine.Exact), 5*time.Hour, 0)
		equal(f, "passes", f.replicas[0].passes(20), 10)
		f.setCut(false)
		equal(f, "passes by the store's clock", f.replicas[1].passes(4)+f.replicas[0].passes(20), 10)
	})
	simulate(t, "nor does it leave a local pacer waiting for its future", func(f *fleet) {
		f.network = frozen()
		f.start(func() *engine.Rule {
			return with(rule(&engine.Pacer{Limit: 1}), func(r *engine.Rule) { r.Share = engine.Local })
		}, time.Hour)
		equal(f, "passes", f.replicas[0].passes(2), 1)
		f.setCut(false)
		equal(f, "passes", f.replicas[0].passes(2), 1)
	})
	simulate(t, "a long one is reported in batches of a bounded size", func(f *fleet) {
		f.start(func() *engine.Rule { return rule(&engine.Window{Limit: 20, Per: per(time.Minute), Buckets: 60}) }, 0)
		f.setCut(true)
		for range 20 {
			for user := range 600 {
				f.replicas[0].admits(user)
			}
			time.Sleep(time.Second)
		}
		f.setCut(false)
		f.start(func() *engine.Rule { return rule(&engine.Window{Limit: 20, Per: per(time.Minute), Buckets: 60}) }, 0)
		for user := range 600 {
			equal(f, "admitted elsewhere", f.replicas[1].admits(user), false)
		}
		f.set(func() { between(f, "the largest batch", int64(f.largest), 1, 512) })
	})
	simulate(t, "spending whose answer is lost counts once", func(f *fleet) {
		f.start(hourly(100, engine.Exact), 0)
		f.setCut(true)
		f.replicas[0].passes(10)
		f.set(func() {
			f.mute = func(ops []ledger.Op) bool {
				return slices.ContainsFunc(ops, func(op ledger.Op) bool { return op.Delta == 10 })
			}
		})
		f.setCut(false)
		time.Sleep(5 * time.Second)
		f.set(func() { f.mute = nil })
		equal(f, "passes", f.replicas[0].passes(100), 90)
	})
	simulate(t, "a replica that is not yet back takes tickets of the store's new data", func(f *fleet) {
		f.start(func() *engine.Rule { return rule(&engine.Concurrency{Limit: 1}) }, 0, 0)
		a, b := f.replicas[0], f.replicas[1]
		b.SetNetwork(frozen())
		f.store.Empty()
		time.Sleep(time.Second)
		b.finish(a.decide(0), good())
		b.SetNetwork(f.network)
		time.Sleep(time.Second)
		equal(f, "passes", a.passes(2), 1)
	})
	simulate(t, "a pace is divided", func(f *fleet) {
		f.start(func() *engine.Rule { return rule(&engine.Pacer{Limit: 100}) }, 0, 0)
		f.setCut(true)
		between(f, "passes in a second", offer(f.replicas, 1000, ms).alone.Load(), 98, 102)
	})
	simulate(t, "an open breaker closes on its timer", func(f *fleet) {
		f.start(func() *engine.Rule { return touchy(5*time.Second, 1) }, 0, 0)
		a := f.replicas[0]
		a.finish(a.decide(0), bad())
		equal(f, "passes", a.passes(3), 0)
		f.setCut(true)
		equal(f, "passes while open", a.passes(3), 0)
		time.Sleep(4 * time.Second)
		equal(f, "passes after open_for", a.passes(3), 3)
	})
}

func TestRulesHoldForTheFleet(t *testing.T) {
	simulate(t, "a slot is freed by another replica", func(f *fleet) {
		f.start(func() *engine.Rule { return rule(&engine.Concurrency{Limit: 1}) }, 0, time.Minute)
		a, b := f.replicas[0], f.replicas[1]
		for range 5 {
			d := a.decide(0)
			equal(f, "passes", a.passes(1)+b.passes(1), 0)
			b.finish(d, good())
			time.Sleep(5 * ms)
		}
	})
	simulate(t, "a breaker opens everywhere and has one budget of probes", func(f *fleet) {
		f.start(func() *engine.Rule { return touchy(time.Second, 1) }, 0, 0, 0)
		a, b, c := f.replicas[0], f.replicas[1], f.replicas[2]
		offer(f.replicas, 50, ms)
		b.finish(a.decide(0), bad())
		offer(f.replicas, 150, ms)
		equal(f, "passes after 150 ms", a.passes(1)+b.passes(1)+c.passes(1), 0)
		time.Sleep(1100 * ms)
		probe := c.decide(0)
		equal(f, "passes beside the probe", a.passes(3)+b.passes(3)+c.passes(3), 0)
		a.finish(probe, good())
		time.Sleep(110 * ms)
		equal(f, "passes once closed", a.passes(3)+b.passes(3)+c.passes(3), 9)
	})
	simulate(t, "a full table does not forget a view that is in use", func(f *fleet) {
		f.maxKeys = 10
		f.start(hourly(1, engine.Exact), 0, 0)
		a, b := f.replicas[0], f.replicas[1]
		a.passes(1)
		var flood sync.WaitGroup
		for user := range 1000 {
			flood.Go(func() { b.admits(user) })
			if user%20 == 0 {
				d := b.decide(0)
				equal(f, "passed, or went without the store", d.Verdict == engine.Pass || d.WithoutStore, false)
				time.Sleep(10 * ms)
			}
		}
		flood.Wait()
		time.Sleep(time.Second)
		between(f, "keys", int64(b.engine.Stats().Keys), 1, 10)
	})
	simulate(t, "a crowd of cold calls does not hold up mirroring", func(f *fleet) {
		f.network.Jitter = 20 * ms
		f.start(hourly(5, engine.Mirror), 0, 0)
		a, b := f.replicas[0], f.replicas[1]
		crowd := &replica{engine: a.engine, api: engine.NewRuleSet().Add("shop", "cold", []*engine.Rule{fixed(1, time.Hour)})}
		var callers sync.WaitGroup
		end := time.Now().Add(400 * ms)
		for caller := range 1500 {
			callers.Go(func() {
				for user := caller; time.Now().Before(end); user += 1500 {
					crowd.admits(user)
				}
			})
		}
		a.passes(5)
		time.Sleep(200 * ms)
		b.passes(1)
		time.Sleep(150 * ms)
		equal(f, "passes elsewhere", b.passes(5), 0)
		callers.Wait()
	})
	simulate(t, "paced calls get distinct places", func(f *fleet) {
		f.start(func() *engine.Rule { return rule(&engine.Pacer{Limit: 4, Queue: 500 * ms}) }, 0, -time.Minute)
		between(f, "passes in five seconds", offer(f.replicas, 500, 10*ms).passed.Load(), 20, 23)
	})
	simulate(t, "a warm-up is one ramp", func(f *fleet) {
		f.start(func() *engine.Rule {
			return rule(&engine.Window{Limit: 90, Buckets: 1, WarmUp: engine.WarmUp{Over: 4 * time.Second}})
		}, 0, 0, 0)
		between(f, "passes when cold", offer(f.replicas, 100, 10*ms).passed.Load(), 30, 33)
		offer(f.replicas, 500, 10*ms)
		between(f, "passes when warm", offer(f.replicas, 100, 10*ms).passed.Load(), 87, 93)
	})
	simulate(t, "a ticket from before the store lost its data is stale", func(f *fleet) {
		f.start(func() *engine.Rule { return rule(&engine.Concurrency{Limit: 1}) }, 0, 0)
		text := string(f.replicas[0].decide(0).Ticket.Encode(nil))
		f.store.Empty()
		time.Sleep(time.Second)
		b := f.replicas[1]
		equal(f, "error", fmt.Sprint(b.engine.Redeem(text, b.rules, new(engine.Ticket))), engine.ErrStaleTicket.Error())
	})
}

func TestOperatorsSeeAndResetTheFleetsCounts(t *testing.T) {
	call := func(r *replica) *engine.Call { return &engine.Call{Entries: []engine.Entry{{Resource: r.api}}} }
	used := func(r *replica) int64 {
		usages, current := r.engine.Usage(r.now(), call(r))
		equal(r.fleet, "current", current, true)
		return usages[0].Used
	}
	everyRule := func(*engine.Rule) bool { return true }

	simulate(t, "usage is current, also for a mirrored rule", func(f *fleet) {
		f.start(hourly(100, engine.Mirror), 0, 0)
		equal(f, "used", used(f.replicas[1]), 0)
		f.replicas[0].passes(7)
		time.Sleep(60 * ms)
		equal(f, "used", used(f.replicas[1]), 7)
	})
	simulate(t, "a reset ends every replica's lease", func(f *fleet) {
		f.start(hourly(1e6, engine.Exact), 0, 0)
		a, b := f.replicas[0], f.replicas[1]
		offer(f.replicas, 500, ms)
		a.engine.Reset(a.now(), engine.StateKeys(call(a), everyRule))
		offer(f.replicas, 200, ms)
		b.engine.Reset(b.now(), engine.StateKeys(call(b), everyRule))
		used(b)
		offer(f.replicas, 300, ms)
		time.Sleep(time.Second)
		equal(f, "used", used(a), 600)
	})
	simulate(t, "a replica that hears of a reset late does not restore the old count", func(f *fleet) {
		f.start(hourly(10, engine.Exact), 0, 0)
		a, b := f.replicas[0], f.replicas[1]
		b.passes(10)
		a.engine.Reset(a.now(), engine.StateKeys(call(a), everyRule))
		a.passes(2)
		time.Sleep(time.Minute)
		b.engine.ForgetBeforeReset(b.now(), time.Minute, engine.StateKeys(call(b), everyRule))
		f.store.Empty()
		time.Sleep(time.Second)
		equal(f, "used", used(b), 2)
	})
}

func TestWhatAReplicaHasNotSeenStillCounts(t *testing.T) {
	send := func(r *replica, use engine.Use, hits uint64) {
		r.engine.Decide(r.now(), &engine.Call{Entries: []engine.Entry{{Resource: r.api, Use: use, Hits: hits}}}, new(engine.Decision))
	}
	simulate(t, "a refund in an outage", func(f *fleet) {
		f.start(hourly(100, engine.Exact), 0, 0)
		send(f.replicas[0], engine.Admit, 80)
		f.setCut(true)
		send(f.replicas[1], engine.Refund, 50)
		f.setCut(false)
		equal(f, "passes", f.replicas[0].passes(100), 70)
	})
	simulate(t, "spending in an outage after which the store is empty", func(f *fleet) {
		f.start(hourly(100, engine.Exact), 0, 0)
		a, b := f.replicas[0], f.replicas[1]
		a.passes(40)
		f.setCut(true)
		b.passes(30)
		f.store.Empty()
		b.SetNetwork(storetest.Network{})
		for !b.engine.Stats().StoreUp {
			time.Sleep(ms)
		}
		time.Sleep(50 * ms)
		f.setCut(false)
		time.Sleep(time.Second)
		equal(f, "passes", a.passes(100), 30)
	})
	simulate(t, "a replica that has stopped has no share in an outage", func(f *fleet) {
		f.start(hourly(100, engine.Exact), 0, 0, 0)
		time.Sleep(4 * time.Second)
		f.replicas[2].stop()
		time.Sleep(300 * ms)
		f.setCut(true)
		equal(f, "passes", f.replicas[0].passes(100), 50)
	})
}
