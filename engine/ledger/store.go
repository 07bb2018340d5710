package ledger

import (
	"context"
	"time"
)

// Store holds the rows that replicas share. A ledger makes one call at a time.
type Store interface {
	// Apply carries out each op as [Op.Apply] does, atomically and, on any one
	// row, in order. It fills in one reply for each, and returns the store's
	// time. A row lives for the longest TTL of the ops that were no reads.
	//
	// It must never apply an op twice. After an error, those that it has not
	// answered may or may not have been applied.
	Apply(ctx context.Context, ops []Op, replies []Reply) (time.Time, error)
}

// Reply is the store's answer to an [Op].
type Reply struct {
	Cells    Cells // the row afterwards; the store may reuse the space that it finds here
	Extra    int64
	Answered bool
	Applied  bool
	Foreign  bool // something that is no row is stored under the key, and was left alone
}
