// Package changes keeps what operators do through the admin API, overrides and
// resets, and brings it to every replica.
//
// Each change is a record with an ID and a time stamp. Of two records with one ID
// the later wins, and ending an override is a record too. So any two copies can be
// merged, in any order, and every replica has a whole copy. It merges what Redis
// has, and writes back what Redis lacks. That one rule covers a new replica, a Redis
// that comes back empty or out of date, and a state file. redis.go has the layout.
//
// It guarantees that:
//   - a change that Redis has not taken is in force nowhere;
//   - no change is lost because two replicas make one at the same time;
//   - an override that was ended stays ended, as long as Redis or one replica knows that;
//   - while nothing changes, a replica reads one short key for each poll.
package changes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/engine/mirror"
)

const (
	pollInterval = 200 * time.Millisecond

	// commitTimeout bounds how long a change waits behind others, here and on other replicas.
	commitTimeout = 5 * time.Second

	// warnAfter leaves a short outage to the engine's own log line.
	warnAfter = 5 * time.Second
)

// Why a change fails. Only after ErrUnconfirmed may it have been made.
var (
	ErrUnavailable = errors.New("nothing was changed, because Redis is unavailable")
	ErrUnconfirmed = errors.New("the change was sent to Redis, but not confirmed, so it takes effect on every replica or on none; repeating it is safe")
	ErrBusy        = errors.New("nothing was changed, because too many changes are being made at once; try again")
	ErrFull        = errors.New("nothing was changed, because there are too many changes to keep")
	ErrNotFound    = errors.New("no override in force has this ID")
)

// Config is what a [Store] is made from.
type Config struct {
	Redis  *mirror.Store // nil for a single replica
	Engine *engine.Engine
	Log    *slog.Logger

	// Apply puts overrides in force, in place of those of its last call. It must honour their Until.
	Apply func([]Override)
}

// Store is one replica's copy of the changes. It is safe for concurrent use, and no call to the limiter waits for it.
type Store struct {
	config  Config
	started time.Time

	// turn is held by whoever talks to Redis or makes a change. It is a channel so that a wait can end.
	turn  chan struct{}
	redis redisView

	applying sync.Mutex // taken before mu
	applied  uint64     // the records' overrideChanges at the last Apply

	mu           sync.Mutex
	records      records
	failingSince time.Time // of the polls; zero while they succeed
	warned       bool
	hasPolled    bool
}

// New returns a store with no changes.
func New(config Config) *Store {
	return &Store{config: config, started: time.Now(), turn: make(chan struct{}, 1)}
}

// Start polls once, so that a new replica begins with the overrides in force, and
// goes on polling until ctx ends. Call it after the engine has started.
func (s *Store) Start(ctx context.Context) {
	s.poll(ctx)
	go func() {
		ticks := time.Tick(pollInterval)
		for {
			select {
			case <-ticks:
				s.poll(ctx)
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (s *Store) poll(ctx context.Context) {
	s.mu.Lock()
	s.records.dropExpired(time.Now())
	s.mu.Unlock()

	err := s.Refresh(ctx)
	if err == nil && s.config.Redis != nil {
		err = s.inTurn(ctx, s.putBack)
	}
	if ctx.Err() == nil {
		s.notePoll(err)
	}
}

// Refresh takes in what other replicas have changed since the last poll.
func (s *Store) Refresh(ctx context.Context) error {
	defer s.applyOverrides()
	return s.inTurn(ctx, s.read)
}

func (s *Store) inTurn(ctx context.Context, work func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return work()
	case <-ctx.Done():
		return ErrBusy
	}
}

func (s *Store) notePoll(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isFirst := !s.hasPolled
	s.hasPolled = true
	switch {
	case err == nil:
		if s.warned {
			s.config.Log.Info("overrides and resets are shared again")
		}
		s.failingSince = time.Time{}
		s.warned = false
	case isFirst:
		s.failingSince = time.Now()
		s.warned = true
		s.config.Log.Warn("starting without the overrides that are in Redis, so a blocked caller may be admitted until Redis works; "+
			"to keep a copy of them across restarts, set --state", "cause", err)
	case s.failingSince.IsZero():
		s.failingSince = time.Now()
	case !s.warned && time.Since(s.failingSince) > warnAfter:
		s.warned = true
		s.config.Log.Warn("overrides and resets are not being shared: this replica keeps the overrides that it knows, "+
			"and misses any others until Redis works again", "cause", err)
	}
}

// InSync reports whether the last poll succeeded.
func (s *Store) InSync() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failingSince.IsZero()
}

// commit replaces the record with an ID, first in Redis and then here. change gets
// the present record, which is zero if there is none, and may be called again.
func (s *Store) commit(ctx context.Context, id string, change func(present record) (record, error)) error {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	return s.inTurn(ctx, func() error {
		for ctx.Err() == nil {
			if done, err := s.tryCommit(id, change); done || err != nil {
				return err
			}
			time.Sleep(rand.N(5 * time.Millisecond)) // or two replicas could go on colliding
		}
		return ErrBusy
	})
}

// tryCommit is not done if another replica has written meanwhile.
func (s *Store) tryCommit(id string, change func(present record) (record, error)) (done bool, err error) {
	if err := s.read(); err != nil {
		return false, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	next, err := s.nextRecord(id, change)
	if err != nil {
		return false, err
	}
	if s.config.Redis != nil {
		written, err := s.write([]int{pageOf(id)}, next)
		switch {
		case mirror.WasRefused(err):
			return false, fmt.Errorf("%w: %w", ErrUnavailable, err)
		case err != nil:
			return false, fmt.Errorf("%w: %w", ErrUnconfirmed, err)
		case !written:
			return false, nil
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records.merge(next, time.Now())
	return true, nil
}

func (s *Store) nextRecord(id string, change func(present record) (record, error)) (record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	present := s.records.get(id)
	next, err := change(present)
	if err != nil {
		return record{}, err
	}
	next.ID = id
	next.Stamp = max(s.redis.now().UnixMicro(), present.Stamp+1)
	// It must outlast every copy of the record that it replaces.
	next.KeepUntil = max(next.KeepUntil, present.KeepUntil)
	return next, s.records.checkRoom(present, next, time.Now())
}
