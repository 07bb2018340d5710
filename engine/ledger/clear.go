package ledger

import "time"

const (
	// afterAllCells is higher than the number of any cell, and exact as a double.
	afterAllCells = 1 << 53

	// clearSpread is well above the time between the first replica's clearing of a row and the last one's.
	clearSpread = 2 * time.Second
)

// Clear empties rows, here and in the store.
//
// Every replica should do so at about the same time, since each has its own
// lease and pending ops to drop. Meanwhile none takes a new lease on these rows:
// a later replica would clear it from the store, and it would be spent unpaid.
func (l *Ledger) Clear(now time.Time, rows ...Row) {
	l.Update(now, func(tx *Tx) {
		for _, row := range rows {
			// Any change drops the cells before Keep, and a count does not go below zero.
			clearing := Op{Row: row, Kind: Add, Cell: afterAllCells, Delta: -1}
			clearing.Keep = afterAllCells
			clearing.TTL = clearSpread
			if tx.shares(row.Share) {
				r := l.sharing.forgetLocked(&clearing.Row, tx.Now)
				l.sharing.setPendingLocked(r, r.pending[:r.sent])
				r.noLeaseUntil = tx.Now + int64(clearSpread)
			}
			tx.Write(&clearing)
		}
	})
}

// Forget is [Ledger.Clear] for a replica that hears of it late, when the store's
// rows have new counts. It drops what the replica knew, so as not to restore it.
func (l *Ledger) Forget(now time.Time, rows ...Row) {
	l.Update(now, func(tx *Tx) {
		for _, row := range rows {
			if tx.shares(row.Share) {
				l.sharing.forgetLocked(&row, tx.Now).rebuildView()
			} else {
				l.table.put(&row, content{}, tx.Now)
			}
		}
	})
}

func (s *sharing) forgetLocked(spec *Row, now int64) *sharedRow {
	r := s.useLocked(spec, now)
	delete(s.vanishing.suspects, r.Key)
	r.stored = nil
	r.assumed = nil
	r.lease = lease{}
	r.readAt = 0
	r.watched = true
	return r
}
