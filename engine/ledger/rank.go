package ledger

// rankOf says how much would be lost by forgetting a row that op has just changed.
func rankOf(op *Op, cells Cells) uint8 {
	used, limit := cells.Sum(op.From)-op.Floor, op.Cap-op.Floor
	switch {
	case op.Pinned:
		return rankPinned
	case limit <= 0 || used <= limit/rankFull:
		return 0
	case used >= limit:
		return rankFull
	}
	return uint8(rankFull * float64(used) / float64(limit))
}

func (t *table) enrank(r ref, rank uint8) {
	row := t.row(r)
	if row.rank = rank; row.held {
		t.held++
		return
	}
	row.newer, row.older = 0, t.newest[rank]
	if row.older != 0 {
		t.row(row.older).newer = r
	}
	t.newest[rank] = r
}

func (t *table) unrank(r ref) {
	row := t.row(r)
	if row.held {
		t.held--
		return
	}
	if row.older != 0 {
		t.row(row.older).newer = row.newer
	}
	if row.newer != 0 {
		t.row(row.newer).older = row.older
	} else {
		t.newest[row.rank] = row.older
	}
}

// evict drops the newest row of the lowest rank, so that a flood of new keys
// displaces itself and not the keys that were blocked before it.
func (t *table) evict() {
	for _, r := range &t.newest {
		if r != 0 {
			t.remove(r)
			t.evictions++
			return
		}
	}
}
