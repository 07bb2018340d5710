package ledger_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
	"github.com/ext-limiter/ext-limiter/internal/storetest"
)

func TestAnEmptiedStoreGetsBackExactlyWhatItHad(t *testing.T) {
	for seed := range uint64(20) {
		network := storetest.Network{Delay: time.Millisecond, Jitter: 5 * time.Millisecond}
		config := fleetConfig{replicas: 1 + int(seed%3), store: storetest.Config{Seed: seed, Network: network}}
		scenario(t, config, func(t *testing.T, f *fleet) {
			subjects := []*subject{
				newSubject("hot", quota, ledger.Exact, plenty),
				newSubject("mirrored", quota, ledger.Mirror, plenty),
				newSubject("spent", quota, ledger.Exact, 60),
			}
			time.Sleep(time.Second)
			f.every(time.Millisecond, 180*time.Millisecond, func(n int) {
				f.replicas[n/3%len(f.replicas)].do(subjects[n%3].charge(1))
			})
			for _, when := range []string{"before", "after"} {
				time.Sleep(time.Second)
				for _, s := range subjects {
					if got := f.stored(s); got != 60 {
						t.Errorf("seed %d: %s the store is emptied, %s counts %d of 60", seed, when, s.name, got)
					}
				}
				f.store.Empty()
			}
		})
	}
}

func TestAnEmptyStoreWithAnotherClockGetsItsCountsBack(t *testing.T) {
	for _, step := range []time.Duration{-time.Minute, time.Minute} {
		scenario(t, fleetConfig{replicas: 1}, func(t *testing.T, f *fleet) {
			s := newSubject("quota", quota, ledger.Exact, 10)
			f.replicas[0].do(s.charge(10))
			time.Sleep(time.Second)
			f.store.Empty()
			f.store.StepClock(step)
			time.Sleep(time.Second)
			if got := f.stored(s); got != 10 {
				t.Errorf("with a clock that is %v ahead, the store counts %d of 10", step, got)
			}
		})
	}
}

// movingStore is an address that can be pointed at another store.
type movingStore struct{ atomic.Pointer[storetest.Link] }

func (m *movingStore) Connect(ctx context.Context) (int, error) { return m.Load().Connect(ctx) }

func (m *movingStore) Exchange(ctx context.Context, batch *ledger.Batch) error {
	return m.Load().Exchange(ctx, batch)
}

func TestCountsFollowAStoreThatComesBackInAnotherShape(t *testing.T) {
	for _, shards := range [][2]int{{1, 16}, {16, 1}} {
		synctest.Test(t, func(t *testing.T) {
			var address movingStore
			address.Store(storetest.New(storetest.Config{Shards: shards[0]}).Link())
			r := &replica{patience: time.Second}
			r.Ledger = ledger.New(ledger.Config{MaxRows: 100, Store: &address, Clock: time.Now, Log: slog.New(slog.DiscardHandler)})
			defer r.Start()()
			idle, busy := newSubject("idle", quota, ledger.Exact, 10), newSubject("busy", quota, ledger.Exact, 10)
			r.do(idle.charge(6), busy.charge(6))

			address.Load().SetCut(true)
			time.Sleep(time.Second)
			r.do(busy.charge(1))
			second := storetest.New(storetest.Config{Shards: shards[1]})
			address.Store(second.Link())
			time.Sleep(time.Second)
			if got := [2]int64{second.Row(idle.row.Key).Sum(0), second.Row(busy.row.Key).Sum(0)}; got != [2]int64{6, 7} {
				t.Errorf("from %d shards to %d: the counts are %v", shards[0], shards[1], got)
			}
		})
	}
}

func TestASpentRowThatVanishesIsCounted(t *testing.T) {
	for name, c := range map[string]struct {
		algorithm algorithm
		befall    func(f *fleet, s *subject)
		want      uint64
	}{
		"evicted":                {quota, func(f *fleet, s *subject) { f.store.Evict(s.row.Key) }, 1},
		"expired":                {window, func(*fleet, *subject) { time.Sleep(5 * time.Second) }, 0},
		"put back after a flush": {quota, func(f *fleet, _ *subject) { f.store.Empty() }, 0},
		"reset, and heard of late": {quota, func(f *fleet, s *subject) {
			f.replicas[1].Clear(time.Now(), s.row)
			time.AfterFunc(time.Second, func() { f.replicas[0].Clear(time.Now(), s.row) })
		}, 0},
	} {
		scenario(t, fleetConfig{replicas: 2}, func(t *testing.T, f *fleet) {
			r := f.replicas[0]
			s := newSubject("spent", c.algorithm, ledger.Exact, 10)
			r.admitted(s, 11)
			time.Sleep(500 * time.Millisecond)
			c.befall(f, s)
			time.Sleep(10 * time.Millisecond)
			r.admitted(s, 1)
			time.Sleep(3 * time.Second)
			if got := r.Stats().Vanished; got != c.want {
				t.Errorf("%s: %d rows count as vanished, want %d", name, got, c.want)
			}
		})
	}
}
