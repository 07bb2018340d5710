package engine

import (
	"math"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// This file has how replicas learn how long the calls of a [Concurrency] rule
// typically last, for their timed slots. That is the longer of two means:
//
//   - The mean of the calls that have ended. By Little's law, slots that last
//     so long add up to the calls in flight, however uneven those are.
//   - The geometric mean of the latest calls. It follows an upstream that slows
//     down or hangs, and a few long streams hardly move it.

const (
	// unknownDuration is how long a timed slot lasts before any call has been
	// timed. By then a call has either ended or sent a sign of life.
	unknownDuration = 2 * shortCall

	// Durations are kept for durationSeconds before the latest call. The
	// latest calls are those of the latest seconds that have enoughDurations between them.
	durationSeconds = 10
	enoughDurations = 20

	// A cell's low bits count calls, up to a million, and the rest add up a figure for each.
	callCountBits    = 20
	stepsPerDoubling = 64
)

// A durationFigure is what a cell adds up. Each second has a cell for each.
type durationFigure int64

const (
	logarithms   durationFigure = iota // of microseconds, in steps
	milliseconds                       // of the calls that have ended
	cellsPerSecond
)

// durations returns the row in which replicas tell each other how long a rule's calls last.
func durations(r *Rule) ledger.Row {
	resource := r.resource
	if r.related != nil {
		resource = r.related.key
	}
	row := r.row(resource).part(partDurations).withTTL(day)
	row.Share = Mirror
	return row
}

// noteDuration learns from news of a call that holds a slot of r. The first sign of
// life counts too, or nothing would be learnt from an upstream that hangs.
func noteDuration(tx *ledger.Tx, r *Rule, t *Ticket, news News) {
	lasted := news.Lasted - t.wait
	if !news.Ended {
		lasted = time.Duration(tx.Now - t.start)
	}
	if tx.Replicas(r.Share) == 1 || !news.Ended && lasted >= 2*shortCall {
		return
	}
	row := durations(r)
	logarithms.add(tx, row, int64(math.Round(stepsPerDoubling*math.Log2(float64(max(lasted.Microseconds(), 1))))))
	if news.Ended {
		held := min(max(lasted, 0), r.Control.(*Concurrency).MaxHold)
		milliseconds.add(tx, row, held.Round(time.Millisecond).Milliseconds())
	}
}

// add counts one call with that value.
func (f durationFigure) add(tx *ledger.Tx, row ledger.Row, value int64) {
	second := tx.Now / int64(time.Second)
	row.Keep = (second - durationSeconds) * int64(cellsPerSecond)
	tx.Write(&ledger.Op{Row: row, Kind: ledger.Add, Cell: second*int64(cellsPerSecond) + int64(f), Delta: value<<callCountBits + 1})
}

// mean returns the figure's mean over the latest seconds that have enough calls, or else over all.
func (f durationFigure) mean(cells ledger.Cells, enough int64) (_ float64, isKnown bool) {
	var calls, sum int64
	for _, cell := range slices.Backward(cells) {
		if cell.N%int64(cellsPerSecond) == int64(f) && calls < enough {
			calls += cell.Count & (1<<callCountBits - 1)
			sum += cell.Count >> callCountBits
		}
	}
	return float64(sum) / float64(max(calls, 1)), calls > 0
}

// typicalDuration returns how long a timed slot of r lasts.
func (c *Concurrency) typicalDuration(tx *ledger.Tx, r *Rule) (_ time.Duration, isKnown bool) {
	cells := tx.Read(new(durations(r)))
	steps, isKnown := logarithms.mean(cells, enoughDurations)
	if !isKnown {
		return min(unknownDuration, c.MaxHold), false
	}
	latest := math.Exp2(steps/stepsPerDoubling) * float64(time.Microsecond)
	ended, _ := milliseconds.mean(cells, math.MaxInt64)
	return time.Duration(min(max(latest, ended*float64(time.Millisecond)), float64(c.MaxHold))), true
}
