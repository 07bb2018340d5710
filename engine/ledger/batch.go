package ledger

import "slices"

// batchOps bounds the time for which one exchange occupies the store and the lock.
const batchOps = 512

// batch is the ops of one exchange, and whom each concerns.
type batch struct {
	serial  uint64
	now     int64
	beat    bool // it opens with the link's ops
	ops     []Op
	parties []party
	replies []Reply
	waiters []*waiter
}

type party struct {
	account *account // nil for the link's ops
	waiter  *waiter  // whose earmark the op is, if anyone's
}

func (b *batch) reset(now int64) {
	b.serial++
	b.now, b.beat = now, false
	clear(b.parties)
	b.ops, b.parties, b.waiters = b.ops[:0], b.parties[:0], b.waiters[:0]
}

func (b *batch) full() bool { return len(b.ops) >= batchOps }

func (b *batch) add(op *Op, p party) {
	b.ops, b.parties = append(b.ops, *op), append(b.parties, p)
	b.ops[len(b.ops)-1].TTL += grace
}

// pay adds what an account owes, and reports whether that was anything.
func (b *batch) pay(a *account) bool {
	owed := a.owed
	for i := range owed {
		b.add(&owed[i], party{account: a})
	}
	a.owed, a.urgent = owed[:0], false
	return len(owed) > 0
}

// renew brings an account's view up to date, as any op on its row does.
func (b *batch) renew(a *account) {
	if !b.pay(a) {
		b.add(&Op{Row: a.Row}, party{account: a})
	}
}

func (b *batch) makeReplies() []Reply {
	b.replies = slices.Grow(b.replies[:0], len(b.ops))[:len(b.ops)]
	return b.replies
}

// collect fills the batch: the heartbeat, then what others may be waiting for,
// then the questions of parked jobs, then the accounts that are due.
func (f *fleet) collect() {
	b := &f.batch
	for _, op := range f.link.beat(b.now) {
		b.beat = true
		b.add(&op, party{})
	}
	f.urgent = drain(f.urgent, func(a *account) bool {
		if b.full() || f.link.down != nil {
			return false
		}
		b.pay(a)
		return true
	})
	f.parked = drain(f.parked, func(w *waiter) bool {
		if b.full() {
			return false
		}
		if !f.retry(w, false) {
			f.ask(w)
		}
		return true
	})
	budget := batchOps
	f.reviews = drain(f.reviews, func(a *account) bool {
		if budget--; budget < 0 || a.due > f.ticks {
			return false
		}
		f.review(a)
		return true
	})
	f.reviews, f.reviewed = append(f.reviews, f.reviewed...), f.reviewed[:0]
	if (b.full() || budget < 0) && f.link.down == nil {
		f.wake()
	}
}

// drain removes items from the head of a queue for as long as take accepts them.
func drain[T any](queue []T, take func(T) bool) []T {
	n := 0
	for n < len(queue) && take(queue[n]) {
		n++
	}
	clear(queue[:n])
	if n == len(queue) {
		return queue[:0]
	}
	return queue[n:]
}

// ask adds the questions of a job whose run has just come up short.
func (f *fleet) ask(w *waiter) {
	b, tx := &f.batch, &f.tx
	b.waiters = append(b.waiters, w)
	// A place in a queue cannot be handed back once others stand behind it, so
	// it is taken only when nothing else is left that could refuse the job.
	asked := false
	for _, row := range tx.reads {
		if !slices.ContainsFunc(tx.writes, func(w write) bool { return w.funds == unfunded && w.Key == row.Key }) {
			b.renew(f.account(&row, b.now))
			asked = true
		}
	}
	if asked = f.askFunds(w, false) || asked; !asked {
		f.askFunds(w, true)
	}
}

func (f *fleet) askFunds(w *waiter, registers bool) (asked bool) {
	b := &f.batch
	for i := range f.tx.writes {
		write := &f.tx.writes[i]
		if write.funds != unfunded || (write.Floor != 0) != registers {
			continue
		}
		a := f.account(&write.Row, b.now)
		a.endLease()
		b.pay(a)
		write.Bounded, asked = true, true
		if a.asked != b.serial {
			a.asked = b.serial
			write.Extra = a.leaseSize(&write.Op, f.table.get(write.Key, b.now).Sum(write.From), f.link.replicas)
		}
		b.add(&write.Op, party{a, w})
	}
	return asked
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
	case a.watched || a.foreign && a.active || len(a.owed) > 0:
		b.renew(a)
		keep = true
	}
	if !keep {
		delete(f.accounts, a.Key)
		return
	}
	a.active, a.watched = false, false
	a.changes, a.hits = [2]int64{0, a.changes[0]}, [2]int64{0, a.hits[0]}
	a.due = f.ticks + reviewTicks
	f.reviewed = append(f.reviewed, a)
}

// settle takes in the store's replies.
func (f *fleet) settle() {
	b := &f.batch
	for i, p := range b.parties {
		op, reply, a := &b.ops[i], &b.replies[i], p.account
		if a == nil {
			continue
		}
		if a.foreign = reply.Foreign; a.foreign {
			f.link.trouble = errForeign
			continue
		}
		if reply.Extra > 0 {
			a.lease = lease{cell: op.Cell, left: reply.Extra, cap: op.Cap}
		}
		granted := earmark{*op, reply.Cells.Sum(op.From) - op.Want - reply.Extra}
		if reply.Extra == 0 && a.lease.cell >= op.From {
			granted.used -= a.lease.left
		}
		a.seen = b.now
		f.table.put(&a.Row, a.view(reply.Cells), b.now)
		switch {
		case p.waiter == nil || !reply.Applied:
		case p.waiter.job == nil:
			f.handBack(&granted, b.now)
		default:
			p.waiter.earmarks = append(p.waiter.earmarks, granted)
		}
	}
}

// writeOff deals with a batch whose fate is unknown by counting high: spending
// is owed again, while a refund, which would mint permits if repeated, is not.
func (f *fleet) writeOff() {
	for i, p := range f.batch.parties {
		if op := &f.batch.ops[i]; p.account != nil && p.waiter == nil && op.Want >= 0 && !op.IsRead() {
			p.account.owe(*op)
		}
	}
}

// retryAsked runs the jobs of the batch again. Those that still lack something stay first in line.
func (f *fleet) retryAsked() {
	waiting := slices.DeleteFunc(f.batch.waiters, func(w *waiter) bool { return f.retry(w, false) })
	if f.parked = slices.Insert(f.parked, 0, waiting...); len(f.parked) > 0 {
		f.wake()
	}
}
