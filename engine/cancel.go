package engine

import (
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// A charge is hits that a call has added to a window.
type charge struct {
	layout       *bucketLayout
	row          rowName
	bucket, hits int64
}

func (c *charge) giveBack(tx *ledger.Tx) {
	var op ledger.Op
	c.layout.initOp(&op, tx, c.row)
	if c.bucket >= op.From { // or else it has left the window
		giveBack := addOp(&op, c.bucket, -c.hits, false)
		giveBack.TTL = max(op.TTL, c.layout.expiresIn(c.bucket, tx.Now))
		tx.Write(&giveBack)
	}
}

// noteCharge remembers, for [Engine.Cancel], that the entry's hits are in a bucket.
func (j *judge) noteCharge(layout *bucketLayout, row rowName, bucket int64) {
	j.charges = append(j.charges, charge{layout: layout, row: row, bucket: bucket, hits: j.hits})
}

// Cancel is for an admitted call that does not go ahead after all. It gives back
// the call's hits, slots and probes, and its place in a queue if that is the last,
// and ends a lockout that the call began.
// Cost that was already spent stays. The checks then tell of a call that took nothing.
func (e *Engine) Cancel(now time.Time, d *Decision) {
	j := &d.judge
	e.ledger.Update(now, func(tx *ledger.Tx) {
		// The last first, since only the last place in a queue can be given back.
		for i := range slices.Backward(j.placeReturns) {
			if !e.wasResetAfter(tx, j.placeReturns[i].Key, j.began) {
				tx.Write(&j.placeReturns[i])
			}
		}
		for i := range j.charges {
			if !e.wasResetAfter(tx, j.charges[i].row.key, j.began) {
				j.charges[i].giveBack(tx)
			}
		}
		e.dropWhatWasReset(tx, &d.Ticket)
		for i := range d.Ticket.items {
			d.Ticket.items[i].release(tx)
		}
	})
	j.forget(progress{})
	d.markRefused(0)
}
