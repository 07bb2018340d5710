package changes

import (
	"context"
	"fmt"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	// resetNotice is how far ahead a reset is announced, so that all replicas clear
	// the keys at one moment. If they took turns, each would give the quota back again.
	resetNotice = 2 * pollInterval

	// resetSettling lets the other replicas' clearing reach Redis before a reset is reported done.
	resetSettling = 100 * time.Millisecond

	// resetLateness is how long after that moment a replica still clears the keys in Redis.
	resetLateness = 500 * time.Millisecond

	// resetMemory is how long a replica can be cut off from Redis and still hear of a reset.
	resetMemory = 24 * time.Hour
)

// reset announces that keys are to be cleared.
type reset struct {
	At   int64      `json:"at"` // µs since 1970, by Redis's clock
	Keys []resetKey `json:"keys"`
}

// resetKey is the stored form of an [engine.StateKey].
type resetKey struct {
	Hi    uint64 `json:"hi"`
	Lo    uint64 `json:"lo"`
	Local bool   `json:"local,omitempty"`
}

// Reset clears keys on every replica, and returns when all have had the time to.
func (s *Store) Reset(ctx context.Context, keys []engine.StateKey) error {
	if s.config.Redis == nil {
		s.config.Engine.Reset(time.Now(), keys)
		return nil
	}

	var stored []resetKey
	name := []byte("reset")
	for _, key := range keys {
		stored = append(stored, resetKey{Hi: key.Key.Hi, Lo: key.Key.Lo, Local: key.Local})
		name = fmt.Appendf(name, " %x %x", key.Key.Hi, key.Key.Lo)
	}
	var due time.Time
	err := s.commit(ctx, idOf(name), func(record) (record, error) {
		due = time.Now().Add(resetNotice)
		at := s.redis.now().Add(resetNotice)
		return record{Reset: &reset{At: at.UnixMicro(), Keys: stored}, KeepUntil: due.Add(resetMemory).Unix()}, nil
	})
	if err != nil {
		return err
	}
	// The others go ahead even if the operator leaves, so this replica must too.
	time.Sleep(time.Until(due))
	s.config.Engine.Reset(time.Now(), keys)
	time.Sleep(resetSettling)
	return nil
}

// hear acts on a reset that another replica has announced.
func (s *Store) hear(r *reset) {
	keys := make([]engine.StateKey, len(r.Keys))
	for i, key := range r.Keys {
		keys[i] = engine.StateKey{Key: engine.Key{Hi: key.Hi, Lo: key.Lo}, Local: key.Local}
	}
	age := s.redis.now().Sub(time.UnixMicro(r.At))
	clockSteppedBack := age < -2*resetNotice
	switch {
	case age > time.Since(s.started): // this process has counted nothing from before it
		s.config.Engine.NoteReset(time.Now(), age, keys)
	case age > resetLateness || clockSteppedBack:
		s.config.Engine.ForgetBeforeReset(time.Now(), max(age, 0), keys)
	default:
		time.AfterFunc(-age, func() { s.config.Engine.Reset(time.Now(), keys) })
	}
}
