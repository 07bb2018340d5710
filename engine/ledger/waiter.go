package ledger

import (
	"errors"
	"time"
)

var errLate = errors.New("answers come too late for the calls that wait on them")

// waiter is a job that has been set aside for the store.
type waiter struct {
	job      Job // nil once it has ended
	now      int64
	earmarks []earmark
	alone    bool

	ended chan struct{}
	timer *time.Timer
}

func (f *fleet) park(job Job, now int64) *waiter {
	w, ok := f.spare.Get().(*waiter)
	if !ok {
		w = &waiter{ended: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
	}
	w.job, w.now, w.earmarks = job, now, w.earmarks[:0]
	f.parked = append(f.parked, w)
	f.wake()
	return w
}

// await blocks until w has ended. It is called without the lock.
func (f *fleet) await(w *waiter, patience time.Duration) (alone bool) {
	w.timer.Reset(patience)
	select {
	case <-w.ended:
		w.timer.Stop()
		alone = w.alone
		f.spare.Put(w)
		return alone
	case <-w.timer.C:
	}
	// An exchange may still point to w, so it is not used again.
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.job != nil {
		f.link.trouble = errLate
		f.retry(w, true)
	}
	return w.alone
}

// retry runs a waiter's job as of its arrival, and reports whether it ended.
// If not, the ledger's transaction holds what the job lacks.
func (f *fleet) retry(w *waiter, impatient bool) bool {
	if w.job == nil {
		return true
	}
	tx := f.tx.begin(w.now, w.earmarks, impatient)
	w.job.Run(tx)
	if w.earmarks = tx.shed(); tx.waits() {
		return false
	}
	tx.commit()
	w.job, w.alone = nil, tx.alone
	w.ended <- struct{}{}
	return true
}
