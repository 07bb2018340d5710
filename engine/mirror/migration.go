package mirror

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

const (
	// rowsAtOnce is how many rows of a batch are on their way at a time during a migration.
	rowsAtOnce = 16
	// unusedCell is in no row, so a guard on it always holds.
	unusedCell = math.MinInt64
)

// sendRowByRow carries out a batch while a Cluster migrates its slot. Redis then
// refuses every call with a key that is new or has moved, unless that key is the
// call's only one. Waiting would be an outage for as long as the migration takes.
//
// The guard goes first, so no op is applied twice. But this is not one atomic
// step: if a node also fails just then, the rest of the batch is lost.
func (s *Store) sendRowByRow(ctx context.Context, t *topology, batch *ledger.Batch) (held bool, err error) {
	guard := ledger.Batch{Shard: batch.Shard, Guard: batch.Guard, Found: batch.Found}
	held, err = s.send(ctx, t, &guard, false)
	batch.Time = guard.Time
	batch.Found = guard.Found
	if !held {
		return false, err
	}

	opsOfRow := map[ledger.Key][]int{}
	for i, op := range batch.Ops {
		opsOfRow[op.Key] = append(opsOfRow[op.Key], i)
	}
	rows := make(chan []int, len(opsOfRow))
	for _, indexes := range opsOfRow {
		rows <- indexes
	}
	close(rows)

	var errs [rowsAtOnce]error
	var workers sync.WaitGroup
	for worker := range errs {
		workers.Go(func() {
			for indexes := range rows {
				errs[worker] = cmp.Or(errs[worker], s.sendRow(ctx, t, batch, indexes))
			}
		})
	}
	workers.Wait()
	return true, cmp.Or(errs[:]...)
}

// sendRow carries out the ops at the given indexes, which are all on one row.
func (s *Store) sendRow(ctx context.Context, t *topology, batch *ledger.Batch, indexes []int) error {
	part := ledger.Batch{Shard: batch.Shard, Replies: make([]ledger.Reply, len(indexes))}
	for _, i := range indexes {
		part.Ops = append(part.Ops, batch.Ops[i])
	}
	part.Guard.Op = ledger.Op{Row: part.Ops[0].Row, Kind: ledger.Read, Cell: unusedCell}

	_, err := s.send(ctx, t, &part, false)
	foreign := errors.Is(err, errForeignGuard)
	if err != nil && !foreign {
		return err
	}
	for at, i := range indexes {
		batch.Replies[i] = part.Replies[at]
		if foreign {
			batch.Replies[i] = ledger.Reply{Foreign: true}
		}
	}
	return nil
}
