package ledger

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// lanes is the most exchanges that a shard has under way.
	lanes = 4
	// A store that answers sooner than this gets one exchange at a time. That
	// makes for the largest batches, and a call still waits for two at most.
	nearStore = 2 * time.Millisecond
)

// shard is this replica's link to one part of the store. Each has its own
// health and queues, so that one node's fault affects only its keys.
type shard struct {
	sharing *sharing
	index   int
	bit     shardSet
	work    chan struct{} // wakes the shard's goroutine

	// The rest is guarded by the ledger's mutex.
	down               error // nil while it answers
	upSince            int64
	era                era   // the current one
	lossEra            era   // the era that its last loss of data began
	expiredBy          int64 // rows that expire by this time are gone, because its clock has jumped forward since that loss
	needsRestore       bool
	restoresFirstUntil int64 // see restoresFirst
	heartbeatDue       bool

	waiters  queue[*waiter]
	deferred []*waiter         // those whose rows are waiting for a batch under way
	urgent   queue[*sharedRow] // rows with changes that other replicas may be waiting for
	backlog  queue[*sharedRow] // rows to flush, refresh or restore in their turn

	lanes      [lanes]lane
	underWay   int
	guardKey   Key
	confirmed  Cells // the guard's row, as far as the store has confirmed it
	sequence   int64 // the number of the last batch
	roundTrip  roundTrip
	clockAhead int64 // how far the shard's clock was ahead of the ledger's, at its last answer
}

// lane carries one batch at a time.
type lane struct {
	batch      *batch
	underWay   bool
	unanswered *batch // one that failed, until a probe has found out whether it was applied
}

// roundTrip is how long a shard's exchanges take.
type roundTrip struct {
	last time.Duration
	// The shortest of this second and of the last. Unlike the mean, it does not
	// grow when this process is busy.
	shortest [2]time.Duration
	second   uint32
}

func (r *roundTrip) record(took time.Duration, now int64) {
	r.last = took
	if r.second == 0 {
		r.shortest[0] = took
	}
	second := seconds(now)
	if second != r.second {
		r.second = second
		r.shortest = [2]time.Duration{took, r.shortest[0]}
	}
	r.shortest[0] = min(r.shortest[0], took)
}

// gap returns how long to leave between exchanges, or zero to send one at a time.
func (r *roundTrip) gap() time.Duration {
	shortest := min(r.shortest[0], r.shortest[1], exchangeTimeout)
	if shortest < nearStore {
		return 0
	}
	return shortest / lanes
}

func (sh *shard) wake() {
	select {
	case sh.work <- struct{}{}:
	default:
	}
}

func (sh *shard) hasWorkLocked() bool {
	return sh.heartbeatDue || sh.down == nil && sh.waiters.len()+sh.urgent.len()+sh.backlog.len() > 0
}

func (sh *shard) wakeIfBusyLocked() {
	if sh.hasWorkLocked() {
		sh.wake()
	}
}

// markUrgentLocked has a row's changes sent with the next batch.
func (sh *shard) markUrgentLocked(r *sharedRow) {
	if !r.urgent && sh.down == nil && sh.urgent.len() < maxUrgent {
		r.urgent = true
		sh.urgent.push(r)
		sh.wake()
	}
}

func (sh *shard) enqueueLocked(r *sharedRow, now int64) {
	if !r.queued {
		r.queued = true
		r.queuedAt = now
		sh.backlog.push(r)
		sh.sharing.waitingRows.add(r)
	}
}

// run sends the shard's batches until done is closed. A lone job goes out at
// once, and under load a batch gathers while the one before it is away.
func (sh *shard) run(done <-chan struct{}) {
	var exchanges sync.WaitGroup
	defer exchanges.Wait()
	for {
		select {
		case <-done:
			return
		case <-sh.work:
		}
		runtime.Gosched() // calls that are ready to run get to join this batch

		b, gap := sh.nextBatch()
		switch {
		case b == nil:
		case gap == 0:
			sh.exchange(b)
		default:
			exchanges.Go(func() { sh.exchange(b) })
			time.Sleep(gap)
		}
	}
}

// nextBatch fills a batch, or returns nil if there is nothing to send or no lane to send it on.
func (sh *shard) nextBatch() (_ *batch, gap time.Duration) {
	l := sh.sharing.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	n, found := sh.freeLaneLocked()
	if !found || !sh.hasWorkLocked() {
		return nil, 0
	}
	b := sh.beginBatchLocked(n)
	if !b.isProbe {
		sh.fillLocked(b)
	}
	if len(b.Ops) == 0 && !sh.heartbeatDue {
		sh.sharing.settled.Broadcast()
		return nil, 0
	}
	sh.heartbeatDue = false
	sh.lanes[n].underWay = true
	sh.underWay++
	sh.wakeIfBusyLocked()
	return b, sh.roundTrip.gap()
}

// freeLaneLocked picks the lane for the next batch. A shard that is down sends
// one probe at a time, on a lane with an unanswered batch if there is one.
func (sh *shard) freeLaneLocked() (n int, found bool) {
	if sh.down != nil {
		n, _ = sh.unansweredLaneLocked()
		return n, sh.underWay == 0
	}
	for n := range sh.lanes {
		if !sh.lanes[n].underWay {
			return n, true
		}
	}
	return 0, false
}

func (sh *shard) unansweredLaneLocked() (n int, found bool) {
	for n := range sh.lanes {
		if sh.lanes[n].unanswered != nil {
			return n, true
		}
	}
	return 0, false
}

// exchange sends a batch and takes in the answer.
func (sh *shard) exchange(b *batch) {
	l := sh.sharing.ledger
	b.makeReplies()
	ctx, cancel := context.WithTimeout(context.Background(), exchangeTimeout)
	err := l.config.Store.Exchange(ctx, &b.Batch)
	cancel()
	received := l.config.Clock()

	l.mu.Lock()
	defer l.mu.Unlock()
	sh.lanes[b.lane].underWay = false
	sh.underWay--
	sh.settleLocked(b, received, err)
	sh.wakeIfBusyLocked()
	sh.sharing.settled.Broadcast()
}

// goDownLocked marks the shard as down, and decides the jobs that were queued for it.
func (sh *shard) goDownLocked(cause error) {
	sh.down = cause
	sh.requeueDeferredLocked()
	for sh.waiters.len() > 0 {
		sh.sharing.resumeLocked(sh.popWaiterLocked())
	}
}

func (sh *shard) popWaiterLocked() *waiter {
	w := sh.waiters.pop()
	w.queued &^= sh.bit
	return w
}

// requeueDeferredLocked returns the deferred jobs to the head of the queue. Behind
// later arrivals, a job could find the time that it may spend in a pacer's queue taken.
func (sh *shard) requeueDeferredLocked() {
	sh.waiters.putBack(sh.deferred)
	clear(sh.deferred)
	sh.deferred = sh.deferred[:0]
}

// retireLocked forgets the shard's queues and guard, because the store is now
// divided in another way. Its unanswered batches are sent again, and so may count twice.
func (sh *shard) retireLocked() {
	for n := range sh.lanes {
		b := sh.lanes[n].unanswered
		if b != nil {
			sh.sharing.settleUnansweredLocked(b, notApplied)
		}
	}
	sh.lanes = [lanes]lane{}
	sh.urgent = queue[*sharedRow]{}
	sh.backlog = queue[*sharedRow]{}
	sh.confirmed = nil
}
