package ledger

import (
	"log/slog"
	"time"
)

const (
	// maxSuspects bounds the rows that wait for an explanation. Further ones count at once.
	maxSuspects = 1024
	// vanishLogInterval keeps a store that evicts all day from flooding the log.
	vanishLogInterval = 10 * time.Minute
)

// vanishing notices spent rows that the store no longer has, though its guard
// shows no loss. That is the only trace that an eviction leaves.
//
// Such a row is not restored, since a reset or a refund looks the same. It is a
// suspect for clearSpread, in which this replica would have heard of a reset.
type vanishing struct {
	suspects map[Key]int64 // since when
	logged   uint64        // Stats.Vanished, when the log last told of it
	loggedAt int64
}

// hasVanished reports whether a reply shows that the store has nothing of a window that was spent.
func (r *sharedRow) hasVanished(op *Op, reply *Reply) bool {
	if r.rank < rankFull || r.Class != Counts {
		return false
	}
	// A single hit may have been given back by the call that took it. A register is no count.
	spent := r.stored.Sum(r.Keep)
	if spent <= 1 || spent > MaxCount {
		return false
	}
	switch op.Kind {
	case Read:
		return len(reply.Cells) == 0
	case Take:
		return reply.Applied && len(reply.Cells) == 1 && reply.Cells.At(op.Cell) == op.Delta+reply.Leased && r.stored.Sum(op.From) > 1
	}
	return false
}

func (s *sharing) suspectLocked(key Key, now int64) {
	if len(s.vanishing.suspects) < maxSuspects {
		s.vanishing.suspects[key] = now
	} else {
		s.stats.Vanished++
	}
}

// judgeSuspectsLocked counts and logs the rows that no reset has explained.
func (s *sharing) judgeSuspectsLocked(now int64) {
	v := &s.vanishing
	for key, since := range v.suspects {
		if now-since > int64(clearSpread) {
			delete(v.suspects, key)
			s.stats.Vanished++
		}
	}
	if s.stats.Vanished == v.logged || now-v.loggedAt < int64(vanishLogInterval) {
		return
	}
	s.ledger.notices.add(slog.LevelWarn, "keys that had reached their limit are gone from Redis, and start afresh; unless they were deleted "+
		"or refunded in full, Redis is evicting keys: give it more memory, and set maxmemory-policy to noeviction",
		slog.Uint64("keys", s.stats.Vanished-v.logged))
	v.logged = s.stats.Vanished
	v.loggedAt = now
}
