package simulate

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// outcomes are those of the calls in flight. They arrive in time order, and
// within one instant in the order that their calls came.
type outcomes struct {
	queue queue
	added uint64
}

type outcome struct {
	engine.Outcome
	at     time.Time
	order  uint64
	ticket engine.Ticket
}

func (q *outcomes) add(at time.Time, ticket engine.Ticket, o engine.Outcome) {
	q.added++
	heap.Push(&q.queue, &outcome{o, at, q.added, ticket})
}

// deliver tells e of the outcomes that have arrived by now.
func (q *outcomes) deliver(now time.Time, e *engine.Engine) {
	for len(q.queue) > 0 && !q.queue[0].at.After(now) {
		o := heap.Pop(&q.queue).(*outcome)
		e.Finish(o.at, &o.ticket, o.Outcome)
	}
}

// queue implements [heap.Interface].
type queue []*outcome

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(o any)   { *q = append(*q, o.(*outcome)) }

func (q queue) Less(i, j int) bool {
	return cmp.Or(q[i].at.Compare(q[j].at), cmp.Compare(q[i].order, q[j].order)) < 0
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
