package ledger

import (
	"slices"
	"time"
)

// Tx is a transaction. Its writes are put off to its end, where all that have
// not been rolled back take effect together.
type Tx struct {
	Now int64 // nanoseconds since 1970

	table   *table
	writes  []write
	scratch Cells

	// The rest is used only with a store.
	sharing      *sharing
	waiting      waiting
	viewLife     time.Duration // the constant, or zero after RequireFreshViews
	reservations []reservation // what the store granted to earlier runs of this job
	staleRows    []*sharedRow  // those whose view is too old to go by
	takes        []take        // memory that [Tx.needs] reuses
	leaseView    [1]Cell       // memory that [Tx.takeLeasedPlace] reuses
	withoutStore bool          // a shared row was used without the store
}

// waiting says whether a transaction may be set aside to wait for the store.
type waiting bool

const (
	mayWait waiting = true
	noWait  waiting = false
)

type write struct {
	Op
	funding     funding
	row         *sharedRow   // if a take has looked it up
	reservation *reservation // if it is funded by one
	unsent      int64        // if it needs the store: see usage.unsent
}

func (tx *Tx) begin(now int64, reservations []reservation, waiting waiting) *Tx {
	tx.Now = now
	tx.writes = tx.writes[:0]
	tx.waiting = waiting
	tx.viewLife = viewLife
	tx.reservations = reservations
	tx.staleRows = tx.staleRows[:0]
	tx.withoutStore = false
	for i := range reservations {
		reservations[i].spent = false
	}
	return tx
}

func (tx *Tx) shares(share Share) bool { return tx.sharing != nil && share != Local }

// Grace is how long cells must be kept past their use, for the sake of jobs
// that are run again as of their arrival and of replicas whose ops come late.
func (tx *Tx) Grace() time.Duration {
	if tx.sharing == nil {
		return 0
	}
	return grace
}

// Replicas returns how many replicas use the rows with a Share, as last counted.
func (tx *Tx) Replicas(share Share) int64 {
	if !tx.shares(share) {
		return 1
	}
	return tx.sharing.fleet.replicas
}

// Partitioned reports whether other replicas use a row and its shard is down,
// so that what they learn does not arrive here.
func (tx *Tx) Partitioned(row *Row) bool {
	return tx.Replicas(row.Share) > 1 && tx.sharing.shardOf(row.Key).down != nil
}

// Shares reports whether a row is kept in a store.
func (tx *Tx) Shares(row *Row) bool { return tx.shares(row.Share) }

// Unreachable reports whether the store cannot be asked about a shared row:
// its shard is down, or the job is out of time.
func (tx *Tx) Unreachable(row *Row) bool {
	return tx.shares(row.Share) && tx.storeUnusable(tx.sharing.useLocked(row, tx.Now))
}

// RequireFreshViews makes the transaction go only by what the store has said since it arrived.
func (tx *Tx) RequireFreshViews() { tx.viewLife = 0 }

// Read returns a row without this transaction's writes. A take that the store has
// granted to an earlier run of the job is in it, so use Peek on a row that the job takes from.
func (tx *Tx) Read(row *Row) Cells {
	if !tx.shares(row.Share) {
		return tx.table.cells(tx.table.find(row.Key), tx.Now)
	}
	shared := tx.sharing.useLocked(row, tx.Now)
	shared.watched = true
	tx.needFreshView(shared, viewLife)
	return tx.view(shared)
}

// Taken is the answer to [Tx.Take] and [Tx.Peek].
type Taken struct {
	OK    bool
	Used  int64 // before this op, and at least its RaiseTo
	Mine  int64 // how much of Used this transaction adds, and would roll back
	Cells Cells // with this transaction's earlier writes; valid until the next Take or Peek

	Unconfirmed bool // decided while the store is down, and other replicas may do the same
}

// Peek is [Tx.Take] that takes nothing. Unlike Read, it sees this transaction's writes.
func (tx *Tx) Peek(op *Op) Taken { return tx.usage(op, tx.Read(&op.Row)).Taken }

// Take carries out a [Take] or [TakePlace], if it fits under its Limit.
func (tx *Tx) Take(op *Op) Taken {
	if tx.shares(op.Share) {
		return tx.takeShared(op)
	}
	r := tx.table.find(op.Key)
	taken := tx.usage(op, tx.table.cells(r, tx.Now)).Taken
	taken.OK = op.fits(taken.Used)
	if taken.OK {
		tx.Write(op)
	} else if r != 0 {
		tx.table.noteRefusal(r)
	}
	return taken
}

// usage is how much of a row is used, at this point of the transaction.
type usage struct {
	Taken
	leased int64 // what earlier writes spend of the row's lease
	unsent int64 // what earlier writes add that the store will hear of only after the commit
}

// usage works out what op finds in a row that held cells before the transaction.
func (tx *Tx) usage(op *Op, cells Cells) (u usage) {
	copied := false
	apply := func(change Op) {
		if !copied {
			cells = append(tx.scratch[:0], cells...)
			copied = true
		}
		change.toAddition()
		cells, _, _ = change.Apply(cells)
		tx.scratch = cells
	}

	// Reservations are in the view already. One that this run has yet to spend is not used yet.
	for i := len(tx.reservations) - 1; i >= 0; i-- {
		r := &tx.reservations[i]
		if r.Key == op.Key && r.unused() {
			apply(r.rewind(cells))
		}
	}
	for i := range tx.writes {
		w := &tx.writes[i]
		if w.Key != op.Key {
			continue
		}
		if w.funding != reserved {
			apply(w.Op)
		}
		if w.Cell < op.From {
			continue
		}
		if !w.KeepOnRefusal {
			u.Mine += w.Delta
		}
		switch w.funding {
		case leased:
			u.leased += w.Delta
		case writeBehind:
			u.unsent += w.Delta
		}
	}
	u.Cells = cells
	u.Used = max(cells.Sum(op.From), op.RaiseTo)
	return u
}

// Write carries op out without asking the store first.
func (tx *Tx) Write(op *Op) { tx.writes = append(tx.writes, write{Op: *op}) }

// Savepoint returns a point to which the transaction can be rolled back.
func (tx *Tx) Savepoint() int { return len(tx.writes) }

// CountAsShare makes the writes since a savepoint come out of this replica's share
// of each [Tx.Partitioned] row, or go back to it. Like takes, they then count once for each replica.
func (tx *Tx) CountAsShare(savepoint int) {
	for i := savepoint; i < len(tx.writes); i++ {
		w := &tx.writes[i]
		if tx.Partitioned(&w.Row) {
			w.funding = offlineShare
		}
	}
}

// RollbackTo discards the writes made since a savepoint, except those to keep on a refusal.
func (tx *Tx) RollbackTo(savepoint int) {
	later := tx.writes[savepoint:]
	for i := range later {
		w := &later[i]
		if w.reservation != nil {
			w.reservation.spent = w.KeepOnRefusal
		}
	}
	kept := slices.DeleteFunc(later, func(w write) bool { return !w.KeepOnRefusal })
	tx.writes = tx.writes[:savepoint+len(kept)]
}

func (tx *Tx) commit() {
	for i := range tx.writes {
		w := &tx.writes[i]
		w.toAddition()
		if tx.shares(w.Share) {
			tx.sharing.commitLocked(w, tx.Now)
		} else {
			tx.table.apply(&w.Op, tx.Now)
		}
	}
}
