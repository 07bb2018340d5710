package ledger

import (
	"log/slog"
	"time"
)

// era is a stretch of time in which a shard has lost no data. A row remembers
// the era in which the store last had its content. If its shard has moved on,
// the row is restored before anything else is asked about it.
type era uint16

// noEra marks content that the store may never have had.
const noEra era = 0

// before allows for the numbers to wrap around.
func (e era) before(other era) bool { return int16(other-e) > 0 }

// restoreBacklog keeps a restore from crowding out the rows that are in use.
const restoreBacklog = 4 * batchOps

const (
	// othersRestoreWithin is the time that the other replicas get to notice a loss and restore their rows.
	othersRestoreWithin = time.Second
	// A loss that comes sooner than this after another is not a passing event.
	repeatedLoss = 10 * time.Second
)

// restoreScan is a walk through the table that queues the rows of earlier eras.
type restoreScan struct {
	next ref // zero when there is no scan

	// After repeated losses, scans are ever further apart.
	pause     time.Duration
	notBefore int64

	// Stats.Restored at the last tick, and when the log last told of it.
	restoredBefore, restoredLogged uint64
}

func (s *sharing) newEraLocked(shard *shard) {
	s.lastEra = max(s.lastEra+1, noEra+1)
	shard.era = s.lastEra
	shard.needsRestore = true
}

// loseAllLocked makes every row of a shard one to restore.
func (s *sharing) loseAllLocked(shard *shard) {
	s.newEraLocked(shard)
	shard.lossEra = shard.era
	shard.expiredBy = 0
}

// onStepForwardLocked is called when a shard's clock has jumped to storeTime,
// which has expired rows that the ledger's clock still needs.
func (s *sharing) onStepForwardLocked(shard *shard, storeTime int64) {
	s.newEraLocked(shard)
	shard.expiredBy = max(shard.expiredBy, storeTime)
}

// mayHaveLost reports whether the shard may lack a row that it had in an earlier era.
func (sh *shard) mayHaveLost(r *sharedRow) bool {
	return r.era == noEra || r.era.before(sh.lossEra) || r.expires <= sh.expiredBy
}

// onLossLocked is called when a shard turns out to hold less than it has confirmed.
func (s *sharing) onLossLocked(shard *shard, now int64) {
	s.loseAllLocked(shard)
	shard.upSince = now
	shard.heartbeatDue = true
	if s.fleet.replicas > 1 && !s.fleet.leaving {
		shard.restoresFirstUntil = now + int64(othersRestoreWithin)
	}

	// The shards of one server find out one by one, and that is a single loss.
	sinceLast := time.Duration(now - s.lastLoss)
	if sinceLast < 2*heartbeatInterval {
		return
	}
	s.lastLoss = now
	s.stats.StoreLosses++
	if sinceLast > repeatedLoss {
		s.scan.pause = 0
		s.ledger.notices.add(slog.LevelWarn, "Redis has lost data, by a restart, a flush, a failover or eviction: the replicas are putting back "+
			"the counts that they know; to keep the others too, turn on its persistence and set maxmemory-policy to noeviction")
		return
	}
	// If Redis is evicting, restoring only makes it evict more.
	s.scan.notBefore = now + int64(s.scan.pause)
	s.scan.pause = min(max(2*s.scan.pause, time.Second), time.Minute)
	if s.scan.pause == 2*time.Second {
		s.ledger.notices.add(slog.LevelWarn, "Redis has lost data again and again, as it does when it evicts keys: give it more memory, "+
			"and set maxmemory-policy to noeviction")
	}
}

// restoresFirst reports whether a row's pending ops should wait until the other
// replicas have restored it. Their raise would swallow what was added before it.
func (sh *shard) restoresFirst(r *sharedRow, now int64) bool {
	return now < sh.restoresFirstUntil && len(r.stored) == 0 && r.Share == Exact && r.Class == Counts
}

// restoreLocked puts ops that raise the store's cells to what it last held in
// front of a row's pending ops. Raising is safe for every replica to do, in any
// order and any number of times.
func (s *sharing) restoreLocked(r *sharedRow, now int64) {
	shard := s.shardOf(r.Key)
	lost := shard.mayHaveLost(r)
	r.era = shard.era
	r.storedBy = batchID{}
	if !lost || r.Class == Slots || len(r.stored) == 0 {
		return
	}
	raises := make([]pendingOp, 0, len(r.stored)+len(r.pending))
	for _, cell := range r.stored {
		raises = append(raises, pendingOp{kind: Raise, cell: cell.N, raiseTo: cell.Count, at: now})
	}
	s.setPendingLocked(r, append(raises, r.pending...))
	s.stats.Restored++
}

// restoreSomeLocked takes the scan a step further, and reports whether it could go on at once.
func (s *sharing) restoreSomeLocked(now int64) (more bool) {
	scan, t := &s.scan, &s.ledger.table
	backlog := 0
	for _, shard := range s.shardsInUse() {
		if shard.down != nil {
			continue
		}
		backlog += shard.backlog.len()
		if shard.needsRestore && scan.next == 0 && now >= scan.notBefore {
			scan.next = ref(t.len)
			s.clearNeedsRestoreLocked()
		}
	}
	scan.next = min(scan.next, ref(t.len))
	if scan.next == 0 {
		s.logRestoredLocked()
		return false
	}
	if backlog > restoreBacklog || s.tooManyRowsLocked() {
		return false
	}
	for range min(rowsPerLock, int(scan.next)) {
		s.queueForRestoreLocked(scan.next, now)
		scan.next--
	}
	return true
}

// clearNeedsRestoreLocked notes that a scan has begun. A shard that is down needs another.
func (s *sharing) clearNeedsRestoreLocked() {
	for _, shard := range s.shardsInUse() {
		shard.needsRestore = shard.needsRestore && shard.down != nil
	}
}

func (s *sharing) queueForRestoreLocked(at ref, now int64) {
	t := &s.ledger.table
	row := t.row(at)
	shard := s.shardOf(row.key)
	switch {
	case row.era == shard.era || row.has(isLocal|isSlots) || row.expiry() <= now:
	case shard.down != nil:
		shard.needsRestore = true
	default:
		spec := t.describe(at, now)
		shard.enqueueLocked(s.openLocked(&spec, now), now)
	}
}

// logRestoredLocked tells of the rows that have been restored, once a tick has passed with no more.
func (s *sharing) logRestoredLocked() {
	scan, restored := &s.scan, s.stats.Restored
	if restored == scan.restoredBefore && restored > scan.restoredLogged {
		s.ledger.notices.add(slog.LevelInfo, "put this replica's counts back into Redis", slog.Uint64("keys", restored-scan.restoredLogged))
		scan.restoredLogged = restored
	}
	scan.restoredBefore = restored
}
