package ledger

import "time"

// A hot pacer leases a short run of places, with the op that leases hits: the
// store moves its register past the run, so other replicas queue behind it.
//
// At 1,000 a second, a call gets the place at 500 ms, and a lease of 10 ms with it.
// The store's register is now 510. Ten more calls that come at once get the
// places 501 to 510. If they come together at 520 ms instead, the run slides:
// they get 520 to 529, and the store is told to raise its register to 529.
//
// So one replica paces as it would in memory. A run that has slid may overlap
// another replica's places, and the fleet is then ahead of its rate by that run at most.

const (
	// leasedSpan is the most of a pacer's time that all replicas' leases hold together. It bounds
	// how far the fleet can get ahead of the rate, and how long a call waits behind a lease.
	leasedSpan = 10 * time.Millisecond
	// A run of fewer places would save little. So a slow pacer is never leased, and keeps its spacing exactly.
	shortestRun = 8
)

// placesToLease is [demand.leaseSize] for a pacer whose last place is at used. It is in nanoseconds.
func placesToLease(op *Op, wanted, used, replicas, now int64) int64 {
	// Unspent places are lost once another replica stands behind them, and the queue grows by them.
	if replicas > 1 && used-now > int64(leasedSpan) {
		return 0
	}
	cost := max(op.Delta, 1)
	places := (op.Limit-max(used, op.RaiseTo))/cost - 1 - unleasedRoom
	places = min(wanted/cost, places/(roomPerLease*replicas), int64(leasedSpan)/replicas/cost)
	if places < shortestRun {
		return 0
	}
	return places * cost
}

func (l *lease) holdsPlaces() bool { return l.runEnd != 0 }

// nextInRun is where the unspent part of the run began when it was granted.
func (l *lease) nextInRun() int64 { return l.runEnd - l.left }

// takeLeasedPlace gives op the next place of the row's lease, if there is one and it fits.
func (tx *Tx) takeLeasedPlace(op *Op, row *sharedRow) (_ Taken, ok bool) {
	l := &row.lease
	if !l.holdsPlaces() || l.cell != op.Cell || tx.hasGrantOn(row) {
		return Taken{}, false
	}
	// Not by the view, which also has the places that others have taken behind the run.
	tx.leaseView[0] = Cell{N: l.cell, Count: l.lastPlace}
	u := tx.usage(op, tx.leaseView[:])
	if u.unsent != 0 || u.leased+op.Delta > l.left {
		return Taken{}, false
	}
	// While this job waited, later calls may have slid the run out of its reach.
	wasOvertaken := tx.Now < row.usedAt
	if wasOvertaken && !op.fits(u.Used) {
		u.Used = max(l.nextInRun()+u.leased, op.RaiseTo)
	}
	u.OK = op.fits(u.Used)
	if u.OK {
		tx.writes = append(tx.writes, write{Op: *op, funding: leased, row: row})
	}
	return u.Taken, u.OK
}

func (tx *Tx) hasGrantOn(row *sharedRow) bool {
	for i := range tx.reservations {
		r := &tx.reservations[i]
		if r.Key == row.Key && !r.refused {
			return true
		}
	}
	return false
}

// returnPlacesLocked tells the store what has become of a row's run. The unspent
// part goes back if it is the end of the queue, or if nobody is waiting any more.
func (s *sharing) returnPlacesLocked(r *sharedRow, now int64) {
	l := &r.lease
	if l.left > 0 {
		unspent := Op{Kind: ReturnPlace, Cell: l.cell, RaiseTo: l.nextInRun(), Delta: -l.left, Limit: max(l.runEnd, now) - l.left}
		s.reportLocked(r, &unspent, now)
	}
	if l.lastPlace > l.nextInRun() {
		s.reportLocked(r, &Op{Kind: Raise, Cell: l.cell, RaiseTo: l.lastPlace}, now)
	}
}

// withdrawLeaseRequest takes a row's request for a lease off the op that has it.
func (b *batch) withdrawLeaseRequest(r *sharedRow) {
	for i := len(b.Ops) - 1; r.leaseRequested; i-- {
		if b.owners[i].row == r && b.Ops[i].LeaseUpTo > 0 {
			b.Ops[i].LeaseUpTo = 0
			r.leaseRequested = false
		}
	}
}
