package ledger

import "slices"

// queue is first in, first out.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) len() int { return len(q.items) - q.head }

func (q *queue[T]) first() T { return q.items[q.head] }

func (q *queue[T]) push(item T) {
	// Once half of the space lies before the head, reuse it instead of growing.
	if len(q.items) == cap(q.items) && q.head >= len(q.items)/2 {
		n := copy(q.items, q.items[q.head:])
		clear(q.items[n:])
		q.items = q.items[:n]
		q.head = 0
	}
	q.items = append(q.items, item)
}

// putBack puts items in front of the others.
func (q *queue[T]) putBack(items []T) {
	if len(items) > 0 {
		q.items = slices.Replace(q.items, 0, q.head, items...)
		q.head = 0
	}
}

func (q *queue[T]) pop() T {
	item := q.items[q.head]
	clear(q.items[q.head : q.head+1])
	q.head++
	return item
}
