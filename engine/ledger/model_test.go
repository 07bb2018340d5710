package ledger_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

//nolint:gochecknoglobals // test flags
var (
	seedCount = flag.Uint64("seeds", 200, "how many seeds the model test runs in order")
	firstSeed = flag.Uint64("first-seed", 0, "the first of those seeds")
)

const freshSeeds = 5

// TestModel puts random traffic and faults to a fleet, and has an [oracle] hold
// it to its promises. A seed fixes the traffic and the faults but not the order
// of goroutines, so repeat a failure with -count:
//
//	go test ./engine/ledger -run 'TestModel$' -first-seed 17 -seeds 1 -count 20
func TestModel(t *testing.T) {
	for i := range *seedCount {
		runSeed(t, *firstSeed+i)
	}
}

// TestModelOnHardSeeds runs seeds that reach rare states: a flood that sheds rows
// with hits to give back, and calls that wait behind a lost batch.
func TestModelOnHardSeeds(t *testing.T) {
	runSeed(t, 406)
	runSeed(t, 6393)
}

// TestModelOnFreshSeeds explores further with each run of the suite.
func TestModelOnFreshSeeds(t *testing.T) {
	first := uint64(rand.Uint32())
	t.Logf("-first-seed %d -seeds %d", first, freshSeeds)
	for i := range uint64(freshSeeds) {
		runSeed(t, first+i)
	}
}

func runSeed(t *testing.T, seed uint64) {
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRun(t, seed)
			t.Log(&r.plan)
			r.play()
			r.finish()
		})
	})
}

// run is the test of one seed.
type run struct {
	plan
	random *rand.Rand // only for scheduling, which is over before the first event
	fleet  *fleet
	oracle *oracle

	subjects  []*subject // of the random calls
	floodKeys int
	events    []event
}

type event struct {
	at time.Duration
	do func()
}

func newRun(t *testing.T, seed uint64) *run {
	r := &run{random: rand.New(rand.NewPCG(seed, 0))}
	r.plan = newPlan(seed, r.random)
	r.fleet = startFleet(t, r.fleetConfig)
	r.subjects = []*subject{
		newSubject("large exact quota", quota, ledger.Exact, plenty),
		newSubject("exact quota", quota, ledger.Exact, oneOf[int64](r.random, 10, 300, 2000)),
		newSubject("large mirrored quota", quota, ledger.Mirror, plenty),
		newSubject("mirrored quota", quota, ledger.Mirror, oneOf[int64](r.random, 10, 300)),
		newSubject("local quota", quota, ledger.Local, oneOf[int64](r.random, 10, 300)),
		newSubject("window", window, ledger.Exact, oneOf[int64](r.random, 10, 200)),
		newSubject("busy pacer", pacer, ledger.Exact, 0),
		newSubject("slots", slots, ledger.Exact, oneOf[int64](r.random, 1, 5)),
	}
	r.oracle = newOracle(t, &r.plan, r.fleet)

	r.scheduleTraffic()
	for _, f := range r.faults {
		r.scheduleFault(f)
	}
	for at := time.Duration(0); at < r.length(); at += 100 * time.Millisecond {
		r.at(at, r.oracle.watch)
	}
	return r
}

func (p *plan) recoveredAt() time.Duration { return calmSpan + p.stormSpan + recoverySpan }
func (p *plan) length() time.Duration      { return p.recoveredAt() + calmSpan }

func (r *run) at(at time.Duration, do func()) { r.events = append(r.events, event{at, do}) }

func (r *run) anyReplica() *replica { return oneOf(r.random, r.fleet.replicas...) }

func (r *run) play() {
	slices.SortStableFunc(r.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	for _, e := range r.events {
		time.Sleep(e.at - r.oracle.elapsed())
		e.do()
	}
	r.fleet.inFlight.Wait()
}

// finish lets all become quiet, by waiting or by a graceful stop, and has the counts checked.
func (r *run) finish() {
	if r.random.IntN(3) == 0 {
		r.fleet.stop()
		r.oracle.checkStore()
	} else {
		time.Sleep(time.Second)
		r.oracle.checkStore()
		r.oracle.checkReplicas()
	}
	r.oracle.checkAdmissions()
}

func (r *run) scheduleTraffic() {
	for range 60 {
		entries := r.randomEntries(oneOf(r.random, r.subjects...))
		r.scheduleCall(between(r.random, 0, r.length()), r.anyReplica(), entries...)
	}
	// Bursts make a row hot, and so lead to leases. One is under way as the storm begins.
	r.scheduleBurst(calmSpan - 60*time.Millisecond)
	for range 6 {
		r.scheduleBurst(between(r.random, 0, r.length()))
	}
	// This pacer gets half of its rate, evenly from all replicas, so it has no cause to refuse.
	gentle := newSubject(gentlePacer, pacer, ledger.Exact, 0)
	for n := range int(r.length() / (2 * turnLength)) {
		r.scheduleCall(time.Duration(n)*2*turnLength, r.fleet.replicas[n%r.replicas], gentle.charge(1))
	}
}

func (r *run) scheduleBurst(at time.Duration) {
	hot := oneOf(r.random, r.subjects[0], r.subjects[1], oneOf(r.random, r.subjects...))
	targets := oneOf(r.random, r.fleet.replicas, []*replica{r.anyReplica()})
	for range 30 {
		at += between(r.random, 0, 6*time.Millisecond)
		r.scheduleCall(at, oneOf(r.random, targets...), r.randomEntries(hot)...)
	}
}

func (r *run) scheduleFlood(from, to, interval time.Duration, keysPerCall int) {
	for at := from; at < to; at += interval {
		var entries []entry
		for range keysPerCall {
			r.floodKeys++
			entries = append(entries, floodKey(r.floodKeys, r.floodShare).charge(1))
		}
		r.scheduleCall(at, r.anyReplica(), entries...)
	}
}

// randomEntries returns the entries of a call on one subject, and often on others.
func (r *run) randomEntries(first *subject) []entry {
	entries := r.randomUse(first)
	for r.random.IntN(4) == 0 {
		entries = append(entries, r.randomUse(oneOf(r.random, r.subjects...))...)
	}
	return entries
}

func (r *run) randomUse(s *subject) []entry {
	hits := oneOf[int64](r.random, 1, 1, 1, 2, 7)
	switch s.algorithm {
	case pacer, slots:
		return []entry{s.charge(1)}
	case window:
		return []entry{s.charge(hits)}
	}
	large := s.limit / 10 % 4999
	switch r.random.IntN(16) {
	case 0:
		return []entry{s.read()}
	case 1:
		return []entry{s.report(oneOf(r.random, hits, large))}
	case 2:
		return []entry{s.refund(hits)}
	case 3:
		return []entry{s.refund(large), s.charge(large)}
	}
	return []entry{s.charge(hits)}
}

// scheduleCall makes a call whether or not earlier ones have been answered.
func (r *run) scheduleCall(at time.Duration, to *replica, entries ...entry) {
	if r.quietStorm && at > calmSpan && at < r.recoveredAt() {
		return
	}
	hold := between(r.random, 0, 100*time.Millisecond)
	other := r.anyReplica()
	send := func() {
		began := r.oracle.begin(to, entries)
		c := to.do(entries...)
		r.oracle.end(to, c, began)

		for i := range c.entries {
			if e := &c.entries[i]; c.admitted && e.algorithm == slots {
				time.Sleep(hold)
				r.oracle.release(c)
				// Only the replica itself knows of a slot that it took without the store.
				if c.withoutStore {
					other = to
				}
				other.release(e)
			}
		}
	}
	r.at(at, func() { r.fleet.inFlight.Go(send) })
}
