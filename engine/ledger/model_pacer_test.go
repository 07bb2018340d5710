package ledger_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

// allowedLead is how far docs/replicas.md lets a fleet get ahead of a pacer's rate.
const allowedLead = 10 * time.Millisecond

// fastPacer is a pacer or a token bucket with turns short enough to be leased.
type fastPacer struct {
	turn, credit, queue time.Duration

	mu       sync.Mutex
	admitted []pacedCall
	refused  int
}

// pacedCall is a job that asks a fastPacer for one place.
type pacedCall struct {
	pacer        *fastPacer
	arrived      int64
	goesAt       int64
	ok           bool
	withoutStore bool
}

func (c *pacedCall) Run(tx *ledger.Tx) {
	p := c.pacer
	taken := tx.Take(&ledger.Op{
		Row: ledger.Row{Key: ledger.KeyOf([]byte("fast pacer")), TTL: time.Minute}, Kind: ledger.TakePlace,
		RaiseTo: tx.Now - int64(p.credit), Delta: int64(p.turn), Limit: tx.Now + int64(p.queue),
	})
	c.arrived = tx.Now
	c.goesAt = max(taken.Used+int64(p.turn), tx.Now)
	c.ok = taken.OK
}

func (p *fastPacer) call(r *replica) {
	c := pacedCall{pacer: p}
	c.withoutStore = r.Do(r.now(), r.patience, &c)
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.ok {
		p.admitted = append(p.admitted, c)
	} else {
		p.refused++
	}
}

// lead returns the most by which the calls that the store stood for were ever ahead of the rate and the burst.
func (p *fastPacer) lead() (most time.Duration) {
	slices.SortFunc(p.admitted, func(a, b pacedCall) int { return cmp.Compare(a.goesAt, b.goesAt) })
	var due int64 // when the calls so far will have been paid for
	for _, c := range p.admitted {
		if !c.withoutStore {
			due = max(due, c.goesAt) + int64(p.turn)
			most = max(most, time.Duration(due-c.goesAt)-p.credit)
		}
	}
	return most
}

func (p *fastPacer) longestWait() (longest time.Duration) {
	for _, c := range p.admitted {
		longest = max(longest, time.Duration(c.goesAt-c.arrived))
	}
	return longest
}

func newFastPacer(isBucket bool, turn time.Duration) *fastPacer {
	if isBucket {
		return &fastPacer{turn: turn, credit: 200 * time.Millisecond}
	}
	return &fastPacer{turn: turn, credit: turn, queue: 200 * time.Millisecond}
}

func TestAHotPacerRarelyAsksTheStore(t *testing.T) {
	for name, p := range map[string]*fastPacer{
		"a pacer":  newFastPacer(false, time.Microsecond),
		"a bucket": newFastPacer(true, time.Microsecond),
		"a bucket that fills in less than a round trip": {turn: 1, credit: 300 * time.Microsecond},
	} {
		scenario(t, fleetConfig{replicas: 1, store: away(time.Millisecond)}, func(t *testing.T, f *fleet) {
			before := f.store.Counts().Exchanges
			f.every(100*time.Microsecond, time.Second, func(int) { p.call(f.replicas[0]) })
			f.inFlight.Wait()
			if exchanges := f.store.Counts().Exchanges - before; exchanges > 30 || p.refused > 0 {
				t.Errorf("%s: 10,000 calls took %d exchanges, and %d were refused", name, exchanges, p.refused)
			}
		})
	}
}

func TestLeasesLeaveAPacerItsWholeRate(t *testing.T) {
	const turn = 200 * time.Microsecond
	for _, isBucket := range []bool{false, true} {
		// Replicas get four fifths of the calls, most of the rest, and a few.
		send := func(f *fleet, p *fastPacer, interval time.Duration) {
			f.every(interval, time.Second, func(n int) { p.call(f.replicas[max(n%20-14, 0)/2]) })
			f.inFlight.Wait()
		}
		scenario(t, fleetConfig{replicas: 3, store: away(time.Millisecond)}, func(t *testing.T, f *fleet) {
			p := newFastPacer(isBucket, turn)
			send(f, p, turn*10/9)
			if p.refused > 0 || p.longestWait() > 2*allowedLead {
				t.Errorf("bucket %t: at 90%% of the rate, %d calls were refused and one waited %v", isBucket, p.refused, p.longestWait())
			}
		})
		scenario(t, fleetConfig{replicas: 3, store: away(time.Millisecond)}, func(t *testing.T, f *fleet) {
			p := newFastPacer(isBucket, turn)
			send(f, p, turn/2)
			if due := int((time.Second + 200*time.Millisecond) / turn); len(p.admitted) < due*99/100 {
				t.Errorf("bucket %t: at twice the rate, %d calls of %d were admitted", isBucket, len(p.admitted), due)
			}
		})
	}
}

// TestModelOfFastPacers sends bursts and pauses, so that runs slide, end unspent and meet lost messages.
func TestModelOfFastPacers(t *testing.T) {
	for i := range max(*seedCount/20, 1) {
		seed := *firstSeed + i
		random := rand.New(rand.NewPCG(seed, 1))
		network := storetest.Network{Delay: oneOf(random, 0, 300*time.Microsecond, 3*time.Millisecond), Resets: true}
		network.Jitter = between(random, 0, network.Delay)
		config := fleetConfig{replicas: 1 + random.IntN(3), store: storetest.Config{Seed: seed, Network: network}}
		network.LostReplies = oneOf(random, 0, 0, 0.01)
		const turn = 100 * time.Microsecond
		p := oneOf(random, newFastPacer(false, turn), &fastPacer{turn: turn, credit: 400 * turn})

		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			scenario(t, config, func(t *testing.T, f *fleet) {
				for _, r := range f.replicas {
					r.link.SetNetwork(network)
				}
				for range 12 {
					targets := oneOf(random, f.replicas, []*replica{oneOf(random, f.replicas...)})
					interval := oneOf(random, p.turn/20, p.turn/2, 2*p.turn)
					f.every(interval, interval*time.Duration(random.IntN(400)), func(n int) { p.call(targets[n%len(targets)]) })
					time.Sleep(oneOf(random, 0, 5*time.Millisecond, 40*time.Millisecond))
				}
				f.inFlight.Wait()
				isAlone := config.replicas == 1 && network.Delay == 0 && network.LostReplies == 0
				if p.lead() > allowedLead || isAlone && p.lead() > 0 {
					t.Errorf("%d replicas got %v ahead of the rate", config.replicas, p.lead())
				}
			})
		})
	}
}
