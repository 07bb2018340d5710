// Package storetest simulates the store that a fleet of ledgers shares, and the
// network between them, for tests that run in [testing/synctest].
//
// A [Store] does what the ledger's contract asks and no more: a row expires
// exactly at its TTL, and a ledger that breaks the contract causes a panic.
// Each replica reaches the store through a [Link] of its own.
package storetest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Config is what a [Store] is made from. The zero Config is one shard with no delay.
type Config struct {
	Shards  int
	Seed    uint64  // for the choices that the links make
	Network Network // of each new link
}

// Store holds rows in memory. It is safe for concurrent use.
type Store struct {
	config Config

	mu      sync.Mutex
	rows    map[ledger.Key]row
	foreign map[ledger.Key]bool
	down    [ledger.MaxShards]bool
	offset  time.Duration // how far its clock is ahead
	links   uint64
	counts  Counts
}

// row is never changed in place, so a snapshot can share its cells.
type row struct {
	cells   ledger.Cells
	expires time.Time
}

// Counts is the work that has reached a store.
type Counts struct {
	Exchanges int
	Ops       int // without guards, and without the ops of batches whose guard did not hold
}

// New returns an empty store.
func New(config Config) *Store {
	config.Shards = cmp.Or(config.Shards, 1)
	return &Store{config: config, rows: map[ledger.Key]row{}, foreign: map[ledger.Key]bool{}}
}

// Counts returns the work done so far.
func (s *Store) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// Now reads the store's clock.
func (s *Store) Now() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nowLocked()
}

// StepClock sets the store's clock forward, or back. Rows expire by that clock.
func (s *Store) StepClock(by time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropExpiredLocked() // a step back must not revive them
	s.offset += by
}

// Row returns the cells under a key.
func (s *Store) Row(key ledger.Key) ledger.Cells {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.liveRowLocked(key, s.nowLocked()).cells)
}

// Len returns the number of rows that have not expired.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropExpiredLocked()
	return len(s.rows)
}

// Empty drops every row, as a restart does.
func (s *Store) Empty() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.rows)
}

// Evict drops one row.
func (s *Store) Evict(key ledger.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.rows, key)
}

// EmptyShard drops the rows of one shard.
func (s *Store) EmptyShard(shard int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.rows, func(key ledger.Key, _ row) bool { return key.Shard(s.config.Shards) == shard })
}

// Snapshot returns a function that undoes all writes from now on, as a failover
// to a replica that lags does.
func (s *Store) Snapshot() (rollBack func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := maps.Clone(s.rows)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rows = maps.Clone(saved)
	}
}

// SetShardDown makes a shard answer every exchange with an error, or work again.
func (s *Store) SetShardDown(shard int, down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down[shard] = down
}

// SetForeign puts something that is no row under a key, or takes it away.
func (s *Store) SetForeign(key ledger.Key, foreign bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.foreign[key] = foreign
	delete(s.rows, key)
}

// execute carries out a batch at once.
func (s *Store) execute(batch *ledger.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down[batch.Shard] {
		return ErrShardDown
	}
	s.counts.Exchanges++
	now := s.nowLocked()
	batch.Time = now
	batch.Found = append(batch.Found[:0], s.liveRowLocked(batch.Guard.Op.Key, now).cells...)
	if !batch.Guard.Holds(batch.Found) {
		return nil
	}
	s.counts.Ops += len(batch.Ops)
	s.applyLocked(batch.Shard, &batch.Guard.Op, &ledger.Reply{}, now)
	batch.Replies = slices.Grow(batch.Replies[:0], len(batch.Ops))[:len(batch.Ops)]
	for i := range batch.Ops {
		s.applyLocked(batch.Shard, &batch.Ops[i], &batch.Replies[i], now)
	}
	return nil
}

func (s *Store) applyLocked(shard int, op *ledger.Op, reply *ledger.Reply, now time.Time) {
	if home := op.Key.Shard(s.config.Shards); home != shard {
		panic(fmt.Sprintf("a batch for shard %d has an op on a row of shard %d", shard, home))
	}
	*reply = ledger.Reply{Cells: reply.Cells[:0], Foreign: s.foreign[op.Key]}
	if reply.Foreign {
		return
	}
	stored := s.liveRowLocked(op.Key, now)
	reply.Cells, reply.Leased, reply.Applied = op.Apply(append(reply.Cells, stored.cells...))
	if op.Kind == ledger.Read {
		return
	}
	if len(reply.Cells) == 0 {
		delete(s.rows, op.Key)
		return
	}
	stored.cells = slices.Clone(reply.Cells)
	if expires := now.Add(op.TTL); expires.After(stored.expires) {
		stored.expires = expires
	}
	s.rows[op.Key] = stored
}

// nowLocked has no monotonic reading, like any time that comes from another machine.
func (s *Store) nowLocked() time.Time { return time.Now().Add(s.offset).Round(0) }

func (s *Store) liveRowLocked(key ledger.Key, now time.Time) row {
	stored := s.rows[key]
	if now.After(stored.expires) {
		return row{}
	}
	return stored
}

func (s *Store) dropExpiredLocked() {
	now := s.nowLocked()
	maps.DeleteFunc(s.rows, func(_ ledger.Key, stored row) bool { return now.After(stored.expires) })
}
