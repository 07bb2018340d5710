package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// Heartbeats are also the probes of a shard that is down.
	heartbeatInterval = 250 * time.Millisecond
	// exchangeTimeout is when a shard that is merely slow counts as down.
	exchangeTimeout = 500 * time.Millisecond
	// joinTimeout and leaveTimeout bound the waits for the store in a start and a stop.
	joinTimeout  = 2 * exchangeTimeout
	leaveTimeout = 2 * time.Second
)

var errNotConnected = errors.New("not connected")

// sharing is the part of a ledger that deals with the store.
type sharing struct {
	ledger       *Ledger
	spareWaiters sync.Pool
	spareRows    sync.Pool
	settled      sync.Cond // announces the end of an exchange

	// The rest is guarded by the ledger's mutex.
	shards     [MaxShards]*shard
	shardCount int

	rows        map[Key]*sharedRow
	maxRows     int
	maxBytes    int64 // of these rows and the table together
	waitingRows waitingRows
	reviews     queue[*sharedRow] // by when they are due
	ticks       uint64
	passedOver  int // the rows that shedding has spared in this tick

	scan      restoreScan
	lastEra   era
	lastLoss  int64
	vanishing vanishing

	fleet  fleet
	health health
	stats  Stats // Keys and Bytes are those of rows, on top of the table's
}

func newSharing(l *Ledger) *sharing {
	s := &sharing{
		ledger:  l,
		rows:    map[Key]*sharedRow{},
		maxRows: min(max(l.config.MaxRows, minSharedRows), maxSharedRows),
	}
	s.settled.L = &l.mu
	s.spareRows.New = func() any { return new(sharedRow) }
	s.waitingRows.perGroup = map[uint64]int{}
	s.vanishing.suspects = map[Key]int64{}
	s.fleet.init()
	for i := range s.shards {
		s.shards[i] = &shard{sharing: s, index: i, bit: 1 << i, work: make(chan struct{}, 1)}
	}
	s.divideLocked(1)
	return s
}

func (s *sharing) nowLocked() int64 { return s.ledger.clock.read(s.ledger.config.Clock()) }

func (s *sharing) shardsInUse() []*shard { return s.shards[:s.shardCount] }

func (s *sharing) shardOf(key Key) *shard { return s.shards[key.Shard(s.shardCount)] }

func (s *sharing) shardsDownLocked() (down int) {
	for _, shard := range s.shardsInUse() {
		if shard.down != nil {
			down++
		}
	}
	return down
}

// unreachableLocked reports whether the store cannot be asked about a row, however long a job waits.
func (s *sharing) unreachableLocked(r *sharedRow) bool {
	return r.foreign || s.shardOf(r.Key).down != nil
}

// start runs the goroutines that talk to the store. It returns when the first
// exchanges have taught this replica the time and have counted it, or have failed.
func (s *sharing) start() (stop func()) {
	stopClock, stopShards := make(chan struct{}), make(chan struct{})
	var clockwork, shardwork sync.WaitGroup
	for _, shard := range s.shards {
		shardwork.Go(func() { shard.run(stopShards) })
	}
	s.heartbeat()
	s.awaitShards(joinTimeout, func(shard *shard) bool { return !shard.heartbeatDue })
	s.onTick()
	clockwork.Go(func() { every(heartbeatInterval, stopClock, s.heartbeat) })
	clockwork.Go(func() { every(tick, stopClock, s.onTick) })

	return func() {
		close(stopClock)
		clockwork.Wait()
		s.flush()
		close(stopShards)
		shardwork.Wait()
		s.disconnect()
	}
}

// awaitShards waits until every shard is done and has no exchange under way.
func (s *sharing) awaitShards(timeout time.Duration, done func(*shard) bool) {
	l := s.ledger
	timedOut := false
	timer := time.AfterFunc(timeout, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		timedOut = true
		s.settled.Broadcast()
	})
	defer timer.Stop()

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, shard := range s.shardsInUse() {
		for !timedOut && (shard.underWay > 0 || !done(shard)) {
			s.settled.Wait()
		}
	}
}

// heartbeat has every shard send its next batch even if it is empty. When all
// are down, it first connects anew, since the store may have changed its shape.
func (s *sharing) heartbeat() {
	l := s.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.shardsDownLocked() == s.shardCount && !s.connectLocked() {
		return
	}
	for _, shard := range s.shardsInUse() {
		shard.heartbeatDue = true
		shard.wake()
	}
}

// connectLocked releases the lock while it waits for the store. It reports whether it connected.
func (s *sharing) connectLocked() bool {
	for _, shard := range s.shardsInUse() {
		if shard.underWay > 0 || shard.heartbeatDue {
			return false
		}
	}

	l := s.ledger
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), exchangeTimeout)
	shards, err := l.config.Store.Connect(ctx)
	cancel()
	l.mu.Lock()

	if err == nil && (shards < 1 || MaxShards%shards != 0) {
		err = fmt.Errorf("the store claims to have %d shards", shards)
	}
	if err != nil {
		s.stats.Exchanges++
		s.stats.FailedExchanges++
		for _, shard := range s.shardsInUse() {
			shard.down = err
		}
		return false
	}
	if shards != s.shardCount {
		s.divideLocked(shards)
	}
	return true
}

// divideLocked starts afresh with another number of shards, all of them down.
// Nothing is known of what they hold, so every row is restored.
func (s *sharing) divideLocked(shards int) {
	for _, shard := range s.shardsInUse() {
		shard.retireLocked()
	}
	s.shardCount = shards
	for _, shard := range s.shardsInUse() {
		shard.down = errNotConnected
		shard.guardKey = randomKeyIn(shard.index)
		s.loseAllLocked(shard)
	}
	for _, r := range s.rows {
		r.queued = false
		r.urgent = false
		s.scheduleLocked(r)
	}
}

// flush returns every lease and reports all spending, as far as the store takes
// it in time. It may take several rounds, since a batch under way can bring a lease.
func (s *sharing) flush() {
	s.ledger.mu.Lock()
	s.fleet.leaving = true
	s.ledger.mu.Unlock()
	for deadline := time.Now().Add(leaveTimeout); time.Now().Before(deadline); {
		s.heartbeat()
		s.awaitShards(time.Until(deadline), func(shard *shard) bool { return !shard.hasWorkLocked() })
		if !s.queueUnreported() {
			return
		}
	}
}

// queueUnreported ends every lease, and queues the rows with pending ops at the
// shards that are up. It reports whether there were any.
func (s *sharing) queueUnreported() (queued bool) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	now := s.nowLocked()
	for _, r := range s.rows {
		s.endLeaseLocked(r, now)
		if shard := s.shardOf(r.Key); len(r.pending) > 0 && shard.down == nil {
			shard.enqueueLocked(r, now)
			queued = true
		}
	}
	return queued
}

// disconnect leaves the ledger deciding without the store, once the shards have stopped.
func (s *sharing) disconnect() {
	l := s.ledger
	l.mu.Lock()
	for _, shard := range s.shardsInUse() {
		shard.goDownLocked(errNotConnected)
	}
	if s.stats.Unreported > 0 {
		l.notices.add(slog.LevelWarn, "stopping with spending that Redis has not been told: these keys can spend it again; while Redis is away, restart replicas only if you must",
			slog.Int("keys", s.stats.Unreported))
	}
	l.mu.Unlock()
	l.logNotices()
}
