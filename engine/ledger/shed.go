package ledger

import "log/slog"

// The bounds on what waits for the store. Jobs need none here: each is a call in flight.
const (
	// As many rows may be open as the table holds, but between these numbers.
	// The lower leaves room for the rows of a busy replica's last 150 ms.
	minSharedRows = 1 << 14
	maxSharedRows = 1 << 18
	// They may take one part in this many of the ledger's bytes.
	sharedRowsShare = 4
	// Past this many urgent rows in a shard, a change waits for its row's review.
	maxUrgent = 8 * batchOps
	// In one tick, shedding goes through the rows this often. It spares fewer in the second round.
	shedRounds = 2
)

func (s *sharing) tooManyRowsLocked() bool {
	return len(s.rows) > s.maxRows || s.maxBytes > 0 && s.stats.Bytes > s.maxBytes/sharedRowsShare
}

// shedSomeLocked closes rows that have waited longest for the store, while they
// have expired or there are too many. It reports whether there may be more.
func (s *sharing) shedSomeLocked(now int64) (more bool) {
	for _, shard := range s.shardsInUse() {
		for range min(shard.backlog.len(), rowsPerLock/s.shardCount) {
			r := shard.backlog.first()
			if r.expires > now && !s.tooManyRowsLocked() {
				break
			}
			shard.backlog.pop()
			if s.sparesLocked(r, now) {
				shard.backlog.push(r)
				s.passedOver++
			} else {
				s.shedLocked(r, now)
			}
			more = s.passedOver < shedRounds*len(s.rows)
		}
	}
	return more
}

// sparesLocked reports whether shedding should look for another row than this.
func (s *sharing) sparesLocked(r *sharedRow, now int64) bool {
	inUse := r.inFlight > 0 || r.lease.left > 0 || now-r.usedAt < int64(tick)
	switch {
	case inUse:
		return true
	case r.expires <= now:
		return false
	case s.waitingRows.inSmallGroup(r):
		return true
	}
	// Restoring a row only raises it, so what it has to give back would be lost.
	isFirstRound := s.passedOver < len(s.rows)
	return isFirstRound && r.givesBack()
}

// waitingRows counts, by group, the open rows that have been in a backlog.
type waitingRows struct {
	perGroup map[uint64]int
	total    int
}

func (w *waitingRows) add(r *sharedRow) {
	if !r.counted {
		r.counted = true
		r.countedIn = r.Group
		w.perGroup[r.Group]++
		w.total++
	}
}

func (w *waitingRows) remove(r *sharedRow) {
	if !r.counted {
		return
	}
	w.total--
	w.perGroup[r.countedIn]--
	if w.perGroup[r.countedIn] == 0 {
		delete(w.perGroup, r.countedIn)
	}
}

// inSmallGroup reports whether a row's group has fewer of them than the average
// group. Sparing those keeps a flood on one rule from shedding another's.
func (w *waitingRows) inSmallGroup(r *sharedRow) bool {
	return w.perGroup[r.countedIn]*len(w.perGroup) < w.total
}

// shedLocked closes a row that the store has yet to hear from. Its spending
// stays in the table, from where it is restored. That raises the store's count
// instead of adding to it, so it falls short if other replicas spent too.
func (s *sharing) shedLocked(r *sharedRow, now int64) {
	s.shardOf(r.Key).needsRestore = true
	if r.expires <= now || len(r.pending) == 0 {
		s.closeLocked(r, now)
		return
	}

	s.stats.DroppedReports++
	if s.stats.DroppedReports == 1 {
		s.ledger.notices.add(slog.LevelWarn, "too many keys are waiting for Redis: their limits still hold on this replica, "+
			"but Redis will get only the highest of the replicas' counts and not their sum; bring Redis back, or give it more capacity",
			slog.Int("keys", s.stats.Unreported))
	}
	r.era = noEra
	s.closeLocked(r, now)

	// Without its assumed view, the key would get a new share of its room each time it came back.
	assumed := r.Row
	assumed.Key = assumedKey(r.Key)
	assumed.Share = Local
	s.ledger.table.put(&assumed, content{cells: r.assumed, rank: r.rank}, now)
}

// assumedKey is where the table keeps the assumed view of a row that has been shed.
func assumedKey(key Key) Key { return key.With(Key{Lo: 1 << 63}) }
