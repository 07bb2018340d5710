package ledger

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	tick = 25 * time.Millisecond

	// exchangeTimeout is when a store that is merely slow counts as down.
	exchangeTimeout = 500 * time.Millisecond
	// leaveTimeout bounds the settling of accounts on the way out.
	leaveTimeout = 2 * time.Second
)

// fleet is the part of a ledger that deals with the store. One goroutine runs
// its exchanges, one at a time: a lone job goes out at once, and under load a
// batch gathers while the one before it is away.
type fleet struct {
	*Ledger
	work  chan struct{}
	spare sync.Pool // of waiters
	batch batch     // belongs to the goroutine that runs the exchanges

	// Guarded by the ledger's mutex.
	link     link
	accounts map[Key]*account
	reviews  []*account // every account, by when it is due
	urgent   []*account
	parked   []*waiter
	ticks    uint64
}

func newFleet(l *Ledger) *fleet {
	f := &fleet{Ledger: l, work: make(chan struct{}, 1), accounts: map[Key]*account{}}
	f.link.down, f.link.replicas, f.link.beatDue = errUnreached, 1, true
	l.table.inUse = func(key Key) bool { return f.link.down == nil && f.accounts[key] != nil }
	return f
}

func (f *fleet) wake() {
	select {
	case f.work <- struct{}{}:
	default:
	}
}

// join takes one exchange to learn the store's time, and one to be counted.
func (f *fleet) join() {
	f.exchange()
	f.exchange()
}

func (f *fleet) run(done <-chan struct{}) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			f.leave()
			return
		case <-ticker.C:
			f.mu.Lock()
			f.ticks++
			f.link.tick(f.clock.read(f.config.Clock()))
			f.mu.Unlock()
		case <-f.work:
			runtime.Gosched() // calls that are ready to run get to join this batch
		}
		f.exchange()
	}
}

// leave hands back every lease and reports all that is owed.
func (f *fleet) leave() {
	f.mu.Lock()
	for _, a := range f.accounts {
		if a.endLease(); len(a.owed) > 0 {
			f.urgent = append(f.urgent, a)
		}
	}
	f.mu.Unlock()
	for start := time.Now(); f.exchange() && time.Since(start) < leaveTimeout; {
		f.mu.Lock()
		settled := len(f.urgent) == 0
		f.mu.Unlock()
		if settled {
			break
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.link.down = errUnreached
	f.collect()
}

// exchange sends what there is to send, and reports whether the store took it.
func (f *fleet) exchange() bool {
	sent := f.config.Clock()
	f.mu.Lock()
	f.batch.reset(f.clock.read(sent))
	f.collect()
	f.mu.Unlock()
	if len(f.batch.ops) == 0 {
		return false
	}

	ctx, cancel := context.WithTimeout(context.Background(), exchangeTimeout)
	defer cancel()
	storeTime, err := f.config.Store.Apply(ctx, f.batch.ops, f.batch.makeReplies())
	received := f.config.Clock()

	f.mu.Lock()
	if err == nil && f.batch.beat {
		err = f.link.hear(f.batch.replies, f.batch.now)
		if f.clock.follow(sent, storeTime, received) {
			f.forget()
		}
	}
	f.link.record(received.Sub(sent), err)
	f.settle()
	f.retryAsked()
	health := f.link.health()
	f.mu.Unlock()

	f.link.announce(f.config.Log, health)
	return err == nil
}

// forget drops what was counted by a clock that turned out to be far ahead.
// It lies in the future, where it would block calls until that time came.
func (f *fleet) forget() {
	for _, a := range f.accounts {
		a.seen, a.lease, a.owed = 0, lease{}, nil
	}
	f.table = table{max: f.table.max, evictions: f.table.evictions, inUse: f.table.inUse, index: newIndex()}
	f.batch.now = f.clock.latest
	for _, w := range slices.Concat(f.parked, f.batch.waiters) {
		w.now = f.clock.latest
	}
}
