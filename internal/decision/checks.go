package decision

import (
	"iter"
	"slices"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// A checkIndex links the checks of each entry of a call, so that the work of
// answering many descriptors grows with their number, and not with its square.
// Both lists hold indexes into the decision's checks, or noCheck.
type checkIndex struct {
	first []int32 // for each entry
	next  []int32 // for each check, the next of the same entry
}

const noCheck = -1

func (x *checkIndex) build(entries int, checks []engine.Check) {
	x.first = slices.Grow(x.first[:0], entries)[:entries]
	x.next = slices.Grow(x.next[:0], len(checks))[:len(checks)]
	for entry := range x.first {
		x.first[entry] = noCheck
	}
	for i := len(checks) - 1; i >= 0; i-- {
		entry := checks[i].Entry
		x.next[i] = x.first[entry]
		x.first[entry] = int32(i)
	}
}

// ChecksOf yields the checks that one of the match's descriptors led to.
func (r *Result) ChecksOf(descriptor *descriptors.Result) iter.Seq[*engine.Check] {
	return func(yield func(*engine.Check) bool) {
		for entry := range descriptor.Owned() {
			for i := r.checksByEntry.first[entry]; i != noCheck; i = r.checksByEntry.next[i] {
				if !yield(&r.Decision.Checks[i]) {
					return
				}
			}
		}
	}
}
