package ledger

import "slices"

// pendingOp is a change that the store has yet to confirm.
type pendingOp struct {
	kind                       Kind
	cell, keep, raiseTo, delta int64
	limit                      int64 // of a ReturnPlace, the only bounded kind here
	at                         int64 // when it was made, or last aged
	credit                     int64 // of a pacer: how far before that its first place was raised to
}

func (p *pendingOp) op() Op {
	return Op{Row: Row{Keep: p.keep}, Kind: p.kind, Cell: p.cell, RaiseTo: p.raiseTo, Delta: p.delta, Limit: p.limit}
}

// age lets the turns of a pacer pass that this replica's share of the time has
// paid for. Reported late and in full, they would hold up the whole fleet.
//
// With 3 replicas, turns worth 12 s that were taken over an outage of 30 s are
// reported as 12 s - 30 s / 3 = 2 s.
func (p *pendingOp) age(now, replicas int64) {
	if p.kind != AddPlace || now <= p.at {
		return
	}
	elapsed := now - p.at
	p.raiseTo = now - p.credit
	if p.delta > 0 { // and not a refund
		p.delta = max(p.delta-elapsed/replicas, 0)
	}
	p.at = now
}

// unsent returns the pending ops that are in no batch yet.
func (r *sharedRow) unsent() []pendingOp { return r.pending[r.sent:] }

// givesBack reports whether a pending op lowers the row, as a refund does.
func (r *sharedRow) givesBack() bool {
	return slices.ContainsFunc(r.pending, func(p pendingOp) bool { return p.delta < 0 })
}

// addPending notes an op for the store. It folds ops into earlier ones where
// that comes to the same, so a cell has at most a Raise and then an Add, or one AddPlace.
func (r *sharedRow) addPending(op *Op, now int64) {
	next := pendingOp{
		kind: op.Kind, cell: op.Cell, keep: op.Keep, raiseTo: op.RaiseTo, delta: op.Delta, limit: op.Limit,
		at: now, credit: now - op.RaiseTo,
	}
	position := len(r.pending)
	for i := position - 1; i >= r.sent; i-- {
		earlier := &r.pending[i]
		if earlier.cell != next.cell {
			continue
		}
		// A count stops at zero, so to take 3 away and add 1 is to raise to 3 and add -2.
		stopsAtZero := earlier.kind == Add && next.kind == Add && earlier.delta < 0 && next.delta > 0
		if stopsAtZero {
			r.addPending(&Op{Row: op.Row, Kind: Raise, Cell: op.Cell}, now)
			r.lastPending(op.Cell).absorb(&next)
			return
		}
		if earlier.absorb(&next) {
			return
		}
		if earlier.kind != Add || next.kind != Raise {
			break
		}
		// To add 3 and then raise to 5 is to raise to 2 and then add 3.
		next.raiseTo = max(next.raiseTo-earlier.delta, 0)
		position = i
	}
	r.pending = slices.Insert(r.pending, position, next)
	stillOfUse := slices.DeleteFunc(r.unsent(), func(p pendingOp) bool { return p.cell < min(op.Keep, op.Cell) })
	r.pending = r.pending[:r.sent+len(stillOfUse)]
}

func (r *sharedRow) lastPending(cell int64) *pendingOp {
	i := len(r.pending) - 1
	for r.pending[i].cell != cell {
		i--
	}
	return &r.pending[i]
}

// absorb makes p do what it and then next would do, if one op can.
func (p *pendingOp) absorb(next *pendingOp) bool {
	if p.kind != next.kind || p.kind == ReturnPlace {
		return false
	}
	p.keep = max(p.keep, next.keep)
	if p.kind == Add {
		p.delta = min(p.delta+next.delta, MaxCount)
		return true
	}
	p.raiseTo = max(p.raiseTo, next.raiseTo-p.delta)
	p.delta += next.delta
	return true
}
