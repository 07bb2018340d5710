package ledger

import (
	"slices"
	"time"
)

const (
	// viewLife is how long a view, this replica's copy of a shared row, stands in for the store.
	// It bounds how late a replica learns of a refund, or of a breaker that another has opened.
	viewLife = 100 * time.Millisecond
	// slotViewLife is the same for refusing a slot, which frees at any moment.
	slotViewLife = time.Millisecond
	// grace is well above the longest time that a job or an op can be late.
	grace = time.Second
)

// funding says what entitles this replica to a write on a shared row. The
// package comment has them side by side.
type funding uint8

const (
	writeBehind  funding = iota // the write needs no grant, and the store is told afterwards
	offlineShare                // the store cannot be asked, so this replica spends its share and reports it later
	leased                      // a lease that this replica holds
	reserved                    // a grant to this very job
	needsStore                  // nothing yet: the job must wait for the store
)

// reservation is a take that the store has granted to a job that has yet to end.
type reservation struct {
	Op
	found int64 // what was used before it
	spent bool  // by the current run of the job

	// refused marks a take that the store did not grant. The job is not to ask again.
	refused bool
}

func (r *reservation) unused() bool { return !r.spent && !r.refused }

// rewind returns the op that takes the reservation out of a view. A pacer goes
// back to where the job found it, without the places that others have taken since.
func (r *reservation) rewind(view Cells) Op {
	if r.Kind == TakePlace {
		return Op{Kind: AddPlace, Cell: r.Cell, Delta: r.found - view.At(r.Cell)}
	}
	return r.Undo(r.found)
}

// takeShared decides a take on a shared row, and finds its funding.
func (tx *Tx) takeShared(op *Op) Taken {
	row := tx.sharing.useLocked(&op.Row, tx.Now)
	place, isLeased := tx.takeLeasedPlace(op, row)
	if isLeased {
		return place
	}
	u := tx.usage(op, tx.view(row))

	grant := tx.reservationFor(op, u.unsent)
	if grant != nil {
		grant.spent = true
		u.Used = grant.found + u.unsent
		u.OK = true
		tx.writes = append(tx.writes, write{Op: *op, funding: reserved, row: row, reservation: grant})
		return u.Taken
	}

	refusal := tx.refusalOf(op, u.unsent)
	if refusal != nil {
		u.Used = refusal.found + u.unsent
		return u.Taken
	}

	u.OK = op.fits(u.Used)
	funding := tx.funding(op, row, &u)
	switch funding {
	case offlineShare:
		tx.withoutStore = true
		u.Unconfirmed = tx.sharing.unreachableLocked(row) && tx.sharing.fleet.replicas > 1
	case writeBehind:
		row.watched = true
	case needsStore:
		tx.needFreshView(row, op.viewLife())
	}
	if u.OK {
		tx.writes = append(tx.writes, write{Op: *op, funding: funding, row: row, unsent: u.unsent})
	} else {
		row.rank = max(row.rank, rankRefusing)
	}
	return u.Taken
}

func (tx *Tx) funding(op *Op, row *sharedRow, u *usage) funding {
	switch {
	case u.OK && row.lease.covers(op, u.leased):
		return leased
	case tx.storeUnusable(row):
		return offlineShare
	case op.Share == Mirror:
		return writeBehind
	}
	return needsStore
}

// viewLife is how old a view may be, and still refuse op without asking the store.
func (op *Op) viewLife() time.Duration {
	if op.Class == Slots {
		return slotViewLife
	}
	return viewLife
}

func (tx *Tx) reservationFor(op *Op, unsent int64) *reservation {
	for i := range tx.reservations {
		r := &tx.reservations[i]
		if !r.refused && !r.spent && r.Key == op.Key && r.Cell == op.Cell && r.Delta == op.Delta && op.fits(r.found+unsent) {
			return r
		}
	}
	return nil
}

func (tx *Tx) refusalOf(op *Op, unsent int64) *reservation {
	for i := range tx.reservations {
		r := &tx.reservations[i]
		if r.refused && r.Key == op.Key && r.Cell == op.Cell && !op.fits(r.found+unsent) {
			return r
		}
	}
	return nil
}

// storeUnusable reports whether this transaction cannot ask the store about a row.
func (tx *Tx) storeUnusable(row *sharedRow) bool {
	return tx.sharing.unreachableLocked(row) || tx.waiting == noWait && row.Share == Exact
}

// view returns the cells of a shared row to decide by.
func (tx *Tx) view(row *sharedRow) Cells {
	if row.assumed != nil && tx.storeUnusable(row) {
		return row.assumed
	}
	return row.view
}

// needFreshView makes the job wait for a new view of a row, if the one at hand is older than life.
func (tx *Tx) needFreshView(row *sharedRow, life time.Duration) {
	switch {
	case tx.Now-row.readAt <= int64(min(life, tx.viewLife)):
	case tx.storeUnusable(row):
		tx.withoutStore = true
	case row.Share == Exact:
		tx.staleRows = append(tx.staleRows, row)
	}
}

// needs is what a job must get from the store before it can end. It is valid
// until the ledger's next transaction.
type needs struct {
	reads []*sharedRow
	takes []take
}

// take is a Take or TakePlace to ask the store for.
type take struct {
	Op
	row *sharedRow
}

func (n needs) none() bool { return len(n.reads) == 0 && len(n.takes) == 0 }

// needs returns what the run that has just ended lacked.
func (tx *Tx) needs() needs {
	takes := tx.takes[:0]
	for i := range tx.writes {
		w := &tx.writes[i]
		if w.funding == needsStore {
			takes = append(takes, take{w.aheadOf(tx.writes[:i]), w.row})
		}
	}
	tx.takes = takes
	if len(takes) == 0 {
		return needs{reads: tx.staleRows}
	}

	// The reply to a take brings a new view too.
	tx.staleRows = slices.DeleteFunc(tx.staleRows, func(row *sharedRow) bool {
		return slices.ContainsFunc(takes, func(t take) bool { return t.row == row })
	})
	// A place in a pacer cannot be returned once others stand behind it, so it
	// is taken only when nothing else is left that could refuse the job.
	isPlace := func(t take) bool { return t.Kind == TakePlace }
	if len(tx.staleRows) > 0 || slices.ContainsFunc(takes, func(t take) bool { return !isPlace(t) }) {
		takes = slices.DeleteFunc(takes, isPlace)
	}
	return needs{reads: tx.staleRows, takes: takes}
}

// aheadOf returns the take to ask the store for. The store hears of the job's earlier
// writes, such as a refund, only afterwards, and must end up as if they had come first.
func (w *write) aheadOf(earlier []write) Op {
	op := w.Op
	op.Limit -= w.unsent
	if op.Kind != TakePlace || w.unsent == 0 {
		return op
	}
	// To add 3 and then raise to 5 is to raise to 2 and then add 3.
	op.RaiseTo -= w.unsent
	var added int64
	for i := range earlier {
		e := &earlier[i]
		if e.Key == op.Key && e.funding == writeBehind {
			op.RaiseTo = max(op.RaiseTo, e.RaiseTo-added)
			added += e.Delta
		}
	}
	return op
}

// releaseUnused gives back the reservations that this run had no use for, and returns the others.
func (tx *Tx) releaseUnused() []reservation {
	// Last first, since places can only be returned in that order.
	for i := len(tx.reservations) - 1; i >= 0; i-- {
		r := &tx.reservations[i]
		if r.unused() {
			tx.sharing.releaseLocked(r, tx.Now)
		}
	}
	return slices.DeleteFunc(tx.reservations, func(r reservation) bool { return r.unused() })
}
