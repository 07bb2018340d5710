package ledger

const (
	reviewTicks = 2 // every account is reviewed, and so mirrored, each 50 ms

	// reviewsPerBatch keeps up with batches full of new accounts, each of which
	// is reviewed a few times before it closes.
	reviewsPerBatch = 4 * batchOps
)

func (f *fleet) schedule(a *account) {
	a.due = f.ticks + reviewTicks
	f.reviews = append(f.reviews, a)
}

// reviewDue reviews the accounts whose time has come, and reports whether it got through them.
func (f *fleet) reviewDue() (done bool) {
	for range reviewsPerBatch {
		if len(f.reviews) == 0 || f.reviews[0].due > f.ticks {
			return true
		}
		if f.batch.full() {
			break
		}
		a := f.reviews[0]
		f.reviews[0], f.reviews = nil, f.reviews[1:]
		f.review(a)
	}
	return false
}

// review settles an account, and closes it if it has fallen out of use.
func (f *fleet) review(a *account) {
	b := &f.batch
	if a.lease.reviews++; !a.active || a.lease.reviews >= leaseReviews || b.now-a.used > int64(leaseIdle) {
		a.endLease()
	}
	keep := a.active || b.now-a.seen < int64(viewLife)
	switch {
	case f.link.down != nil:
		keep = keep || len(a.owed) > 0 && b.now < a.expires
		f.table.release(a.Key)
	case a.watched || a.foreign && a.active || len(a.owed) > 0:
		b.renew(a)
		keep = true
	}
	if !keep {
		delete(f.accounts, a.Key)
		f.table.release(a.Key)
		return
	}
	a.active, a.watched = false, false
	a.changes, a.hits = [2]int64{0, a.changes[0]}, [2]int64{0, a.hits[0]}
	f.schedule(a)
}
