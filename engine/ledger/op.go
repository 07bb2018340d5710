package ledger

import (
	"slices"
	"time"
)

// MaxCount is where counts saturate. A store that computes in doubles holds it exactly.
const MaxCount = 1 << 51

// Cell is one numbered count of a row. The number is usually a bucket of time.
type Cell struct{ N, Count int64 }

// Cells is the content of a row, in ascending order and with no zero counts.
type Cells []Cell

// Sum adds up the cells numbered from and later.
func (cs Cells) Sum(from int64) (sum int64) {
	for i := len(cs) - 1; i >= 0 && cs[i].N >= from; i-- {
		sum += cs[i].Count
	}
	return sum
}

// At returns the count of cell n.
func (cs Cells) At(n int64) int64 {
	if i, ok := cs.find(n); ok {
		return cs[i].Count
	}
	return 0
}

// Last returns the cell with the highest number, or the zero Cell.
func (cs Cells) Last() Cell {
	if len(cs) == 0 {
		return Cell{}
	}
	return cs[len(cs)-1]
}

// find searches from the end, where nearly every op lands.
func (cs Cells) find(n int64) (int, bool) {
	i := len(cs)
	for i > 0 && cs[i-1].N >= n {
		i--
	}
	return i, i < len(cs) && cs[i].N == n
}

func (cs Cells) set(n, count int64) Cells {
	switch i, found := cs.find(n); {
	case found && count != 0:
		cs[i].Count = count
	case found:
		return slices.Delete(cs, i, i+1)
	case count != 0:
		return slices.Insert(cs, i, Cell{n, count})
	}
	return cs
}

// Share says how replicas share a row.
type Share uint8

// The ways of sharing.
const (
	Exact  Share = iota // spend only what the store has granted
	Mirror              // spend the room last seen, and tell the store on the next tick
	Local               // never leave this process
)

// Row names a row and says how to look after it.
type Row struct {
	Key   Key
	Keep  int64         // cells numbered lower are of no more use
	TTL   time.Duration // the row is needed for at least this much longer
	Share Share

	// Pinned rows hold something that others wait on, such as slots. They are
	// evicted last, never leased, and their changes are shared at once.
	Pinned bool
}

// Op is the one operation on a row: a bounded add to one cell.
//
// With a Floor it turns the cell into a register that only rises, which is how
// a pacer keeps its next free time and a breaker its state.
type Op struct {
	Row
	Cell  int64
	From  int64 // the cells numbered from here on count against Cap
	Floor int64 // the cell is taken to hold at least this
	Want  int64 // what to add; may be negative
	Extra int64 // more to add as a lease, as far as Cap allows
	Cap   int64 // the limit, by which an unbounded op only ranks its row for eviction

	Bounded bool // apply nothing unless Want fits under Cap
	Firm    bool // stands even if the call is refused
	resent  bool // the store may have applied it before
}

// IsRead reports whether op leaves its row, and the row's lifetime, as they are.
func (op *Op) IsRead() bool { return op.Want == 0 && op.Floor == 0 }

// Apply carries op out on a row, in place. It defines what a [Store] must do.
func (op *Op) Apply(cells Cells) (after Cells, extra int64, applied bool) {
	if op.IsRead() {
		return cells, 0, true
	}
	if len(cells) > 0 && cells[0].N < op.Keep {
		kept, _ := cells.find(op.Keep)
		cells = slices.Delete(cells, 0, kept)
	}
	if op.Bounded {
		spare := op.Cap - max(cells.Sum(op.From), op.Floor) - op.Want
		if spare < 0 {
			return cells, 0, false
		}
		extra = min(op.Extra, spare)
	}
	count := max(cells.At(op.Cell), op.Floor) + op.Want + extra
	if op.Floor == 0 {
		count = min(max(count, 0), MaxCount)
	}
	return cells.set(op.Cell, count), extra, true
}

// Undo returns the op that takes op back, given the use that op found. A
// register goes back only if nothing has been added to it since.
func (op *Op) Undo(used int64) Op {
	undo := Op{Row: op.Row, Cell: op.Cell, From: op.From, Want: -op.Want}
	if op.Floor != 0 {
		undo.Floor, undo.Cap, undo.Bounded = used, used, true
	}
	return undo
}
