package mirror_test

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
)

const someNanosecond = 1_798_761_600_123_456_789

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomCountOp returns an op on one of a few windows, which slide on with step.
func randomCountOp(r *rand.Rand, step int64) ledger.Op {
	op := ledger.Op{
		Row:       rowIn(0, "count "+strconv.Itoa(r.IntN(8))),
		Kind:      pick(r, ledger.Read, ledger.Add, ledger.Add, ledger.Take, ledger.Take, ledger.Raise),
		Cell:      step/8 + r.Int64N(6),
		Delta:     r.Int64N(12) - 4,
		Limit:     r.Int64N(60),
		LeaseUpTo: r.Int64N(2) * r.Int64N(9),
	}
	op.From = op.Cell - r.Int64N(5)
	op.Keep = step/8 - r.Int64N(3) + 1
	if r.IntN(60) == 0 {
		op.Delta = pick[int64](r, ledger.MaxCount, -ledger.MaxCount)
	}
	if op.Kind == ledger.Raise {
		op.Delta = 0
		op.RaiseTo = r.Int64N(12)
	}
	return op
}

// randomRegisterOp returns an op on one of a few registers that hold a time.
func randomRegisterOp(r *rand.Rand, step int64, rows map[ledger.Key]ledger.Cells) ledger.Op {
	op := ledger.Op{
		Row:     rowIn(0, "register "+strconv.Itoa(r.IntN(4))),
		Kind:    pick(r, ledger.Read, ledger.Raise, ledger.AddPlace, ledger.TakePlace, ledger.ReturnPlace),
		RaiseTo: someNanosecond + step*2e9 + r.Int64N(5e9),
		Delta:   (r.Int64N(4) - 1) * r.Int64N(6e9),
	}
	op.Limit = op.RaiseTo + r.Int64N(9e9)
	switch op.Kind {
	case ledger.Raise:
		op.Delta = 0
		op.RaiseTo = pick(r, op.RaiseTo, op.RaiseTo, 1)
	case ledger.ReturnPlace:
		take := ledger.Op{Row: op.Row, Kind: ledger.TakePlace, Delta: r.Int64N(6e9)}
		lastPlace := max(rows[op.Key].At(0), someNanosecond)
		return take.Undo(lastPlace - take.Delta - r.Int64N(2))
	}
	return op
}

// randomGuard returns the guard of one of four lanes. Now and then a confirmed
// number is off, as after a lost answer or a loss of data.
func randomGuard(r *rand.Rand, step int64, rows map[ledger.Key]ledger.Cells) ledger.Guard {
	op := ledger.Op{Row: rowIn(0, "guard "+strconv.FormatInt(step/20, 10)), Kind: ledger.Raise, Cell: r.Int64N(4)}
	op.RaiseTo = pick[int64](r, 0, 1<<32-500, someNanosecond) + step + 1
	guard := ledger.Guard{Op: op}
	for lane := range int64(4) {
		count := rows[op.Key].At(lane)
		if r.IntN(8) == 0 {
			count = pick(r, 0, count-1, count+1, count+1<<32)
		}
		if count > 0 {
			guard.Confirmed = append(guard.Confirmed, ledger.Cell{N: lane, Count: count})
		}
	}
	return guard
}

func TestTheScriptDoesWhatGoDoes(t *testing.T) {
	t.Parallel()
	store := open(t, redistest.Start(t).URL(), slog.Default())
	connect(t, store)
	r := rand.New(rand.NewPCG(1, 2))
	rows := map[ledger.Key]ledger.Cells{}
	applied, refused := map[ledger.Kind]int{}, map[ledger.Kind]int{}
	stopped := 0

	for step := range int64(1500) {
		batch := ledger.Batch{Guard: randomGuard(r, step, rows)}
		for range r.IntN(24) {
			batch.Ops = append(batch.Ops, pick(r, randomCountOp(r, step), randomRegisterOp(r, step, rows)))
		}
		batch.Replies = make([]ledger.Reply, len(batch.Ops))
		if err := store.Exchange(t.Context(), &batch); err != nil {
			t.Fatal(err)
		}

		guard := &batch.Guard
		if !slices.Equal(batch.Found, rows[guard.Op.Key]) {
			t.Fatalf("step %d: the guard found %v, want %v", step, batch.Found, rows[guard.Op.Key])
		}
		if !guard.Holds(batch.Found) {
			stopped++
			if slices.ContainsFunc(batch.Replies, func(reply ledger.Reply) bool { return reply.Applied || reply.Cells != nil }) {
				t.Fatalf("step %d: %+v let a batch through on %v", step, guard, batch.Found)
			}
			continue
		}
		rows[guard.Op.Key], _, _ = guard.Op.Apply(rows[guard.Op.Key])

		for i, op := range batch.Ops {
			got := batch.Replies[i]
			cells, leased, ok := op.Apply(slices.Clone(rows[op.Key]))
			if !slices.Equal(got.Cells, cells) || got.Leased != leased || got.Applied != ok {
				t.Fatalf("step %d: %+v on %v:\n got %+v\nwant %v, %d, %v", step, op, rows[op.Key], got, cells, leased, ok)
			}
			rows[op.Key] = cells
			if ok {
				applied[op.Kind]++
			} else {
				refused[op.Kind]++
			}
		}
	}
	if len(applied) != int(ledger.ReturnPlace)+1 || len(refused) != 3 || stopped < 100 {
		t.Errorf("too narrow: by kind %v were applied and %v refused, and guards stopped %d batches", applied, refused, stopped)
	}
}
