package ledger

import "slices"

// Kind says what an [Op] is for, and so which of its numbers apply.
type Kind uint8

// The kinds. A cell holds either a count, or a register: a value that is raised
// rather than added up, such as a breaker's state. A pacer's register is the
// time of the last place in its queue.
const (
	// Read changes nothing.
	Read Kind = iota
	// Add adds Delta, which may be negative, to a count.
	Add
	// Take adds Delta to a count, if the cells numbered From and later then
	// add up to no more than Limit.
	Take
	// Raise lifts a cell to RaiseTo, if it is lower.
	Raise
	// AddPlace raises a pacer's register to RaiseTo, and adds Delta nanoseconds.
	AddPlace
	// TakePlace is AddPlace, if the register then holds no more than Limit.
	TakePlace
	// ReturnPlace undoes a TakePlace, unless a later place has been taken. See [Op.Undo].
	ReturnPlace
)

// Op is the one operation on a row. All its kinds are cases of one formula,
// which is [Op.Apply], so a store needs only that.
type Op struct {
	Row
	Kind Kind

	Cell      int64 // the number of the cell to change
	From      int64 // the first cell that counts against Limit
	RaiseTo   int64
	Delta     int64
	Limit     int64 // with Add it bounds nothing, and only tells eviction how full the row is
	LeaseUpTo int64 // with Take and TakePlace: how much more to add as a lease, as far as Limit allows

	// KeepOnRefusal makes the op stand when its transaction is rolled back.
	KeepOnRefusal bool
}

// Bounded reports whether op is refused when it does not fit under its Limit.
func (op *Op) Bounded() bool {
	return op.Kind == Take || op.Kind == TakePlace || op.Kind == ReturnPlace
}

// fits reports whether a take fits beside what is used already.
func (op *Op) fits(used int64) bool { return op.Delta <= op.Limit-used }

// onRegister reports whether op treats its cell as a register and not as a count.
func (op *Op) onRegister() bool { return op.Kind >= Raise }

// Apply carries op out on a row, in place. It defines what a [Store] must do.
func (op *Op) Apply(cells Cells) (after Cells, leased int64, applied bool) {
	if op.Kind == Read || op.Kind == Add && op.Delta == 0 {
		return cells, 0, true
	}
	if len(cells) > 0 && cells[0].N < op.Keep {
		firstKept, _ := cells.find(op.Keep)
		cells = slices.Delete(cells, 0, firstKept)
	}
	if op.Bounded() {
		room := op.Limit - max(cells.Sum(op.From), op.RaiseTo) - op.Delta
		if room < 0 {
			return cells, 0, false
		}
		leased = min(op.LeaseUpTo, room)
	}
	count := max(cells.At(op.Cell), op.RaiseTo) + op.Delta + leased
	if !op.onRegister() {
		count = min(max(count, 0), MaxCount)
	}
	return cells.set(op.Cell, count), leased, true
}

// Undo returns the op that gives back what a Take or TakePlace took, given the
// use that it found.
func (op *Op) Undo(used int64) Op {
	undo := Op{Row: op.Row, Kind: Add, Cell: op.Cell, From: op.From, Delta: -op.Delta}
	if op.Kind == TakePlace {
		// The register stood at used+Delta. Only if it still does will the result fit under used.
		undo.Kind = ReturnPlace
		undo.RaiseTo = used
		undo.Limit = used
	}
	return undo
}

// toAddition turns a take that has been decided here into the plain addition that reports it.
func (op *Op) toAddition() {
	switch op.Kind {
	case Take:
		op.Kind = Add
	case TakePlace:
		op.Kind = AddPlace
	}
}
