package ledger

import (
	"context"
	"time"
)

// Store holds the rows that replicas share, in one or more shards.
type Store interface {
	// Connect finds out into how many shards the rows are divided: 1, 2, 4, 8
	// or [MaxShards]. The ledger calls it before the first exchange, and again
	// whenever every shard is down, but never while an exchange is under way.
	Connect(ctx context.Context) (shards int, err error)

	// Exchange carries out a batch, atomically at least for each row, and fills in its results.
	// If the guard holds, it applies the guard's op and then the batch's, in
	// order, as [Op.Apply] does. If not, it changes nothing. A row lives for the
	// longest TTL of the ops that were no reads.
	//
	// Several exchanges may be under way at once, and may overtake each other.
	// After an error the batch may or may not have been applied, or may yet be.
	// The guard of the next one finds out.
	Exchange(ctx context.Context, batch *Batch) error
}

// Batch is the ops of one exchange, all on rows of one shard, and their results.
type Batch struct {
	Shard int
	Guard Guard
	Ops   []Op

	// The store fills in the rest. It may reuse the space that it finds in Cells.

	Time    time.Time // by the store's clock
	Found   Cells     // the guard's row as it was before the exchange
	Replies []Reply   // one for each op; left alone if the guard did not hold
}

// Guard keeps a batch from being applied twice, late, or to a store that has lost data.
//
// Each replica keeps a row of its own in each shard. A lane carries one batch at
// a time, and the lane's cell in that row holds the number of its last batch.
// If the row holds less than the store has confirmed, the store has lost writes.
type Guard struct {
	Op        Op    // raises the lane's cell to the number of this batch
	Confirmed Cells // what the store has said that the row holds
}

// Holds reports whether a batch may be applied, given the guard's row.
func (g *Guard) Holds(found Cells) bool {
	lane := g.Op.Cell
	return found.At(lane) == g.Confirmed.At(lane) && !g.showsLoss(found)
}

func (g *Guard) showsLoss(found Cells) bool {
	for _, confirmed := range g.Confirmed {
		if found.At(confirmed.N) < confirmed.Count {
			return true
		}
	}
	return false
}

// Reply is the store's answer to an [Op].
type Reply struct {
	Cells   Cells // the row afterwards
	Leased  int64
	Applied bool
	Foreign bool // something that is no row is stored under the key, and was left alone
}
