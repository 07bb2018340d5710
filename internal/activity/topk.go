package activity

import (
	"math"
	"sync"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	maxKeys   = 1024 // slots for refused keys, and for keys that have a gauge
	maxMisses = 256  // slots for unmatched descriptors, and for unknown domains

	slotsPerBucket = 4
)

// A topK remembers the heaviest and the latest of any number of items, in fixed
// memory. An item's hash picks a bucket of four slots. A new item lowers the
// weight of the lightest there, and replaces it at zero. So a flood of items that
// are each seen once keeps replacing one slot, and leaves the heavy ones alone.
type topK []bucket

type bucket struct {
	mu    sync.Mutex
	step  int // the index in each slot's counts of the step under way
	slots [slotsPerBucket]slot
}

type slot struct {
	hash   uint64
	weight int64
	count  uint64 // the sum of counts; zero in an empty slot
	last   int64  // Unix nanoseconds
	ruleRef
	text   snippet
	counts [Points]uint32 // for each step of the span, since the item took the slot
}

// A ruleRef ties an item to a rule. It is zero for an item that matched none.
type ruleRef struct {
	series *series
	rule   *engine.Rule
	key    engine.Key
}

// An item is one sighting, for a topK to count.
type item struct {
	hash    uint64
	weight  int64
	further int64 // sightings that it stands for besides itself
	ruleRef
	isGroup bool // its text is an example, and the latest is kept
}

func newTopK(slots int) topK { return make(topK, slots/slotsPerBucket) }

// add counts an item. If its slot needs a text, describe writes it.
func (t topK) add(now time.Time, it item, describe func(*snippet)) {
	b := &t[it.hash%uint64(len(t))]
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.slotLocked(it.hash)
	isNew := s.hash != it.hash || s.count == 0
	if isNew {
		s.weight -= max(it.weight, 1)
		if s.weight > 0 {
			return
		}
		s.hash = it.hash
		s.weight = 0
		s.count = 0
		clear(s.counts[:])
	}
	if isNew || it.isGroup {
		s.text.reset()
		describe(&s.text)
	}
	s.weight += it.weight
	sightings := uint32(min(1+it.further, math.MaxUint32-int64(s.counts[b.step])))
	s.count += uint64(sightings)
	s.counts[b.step] += sightings
	s.last = now.UnixNano()
	s.ruleRef = it.ruleRef // a reload may have changed it
}

// slotLocked returns the slot with that hash, or else the lightest, and of those the oldest.
func (b *bucket) slotLocked(hash uint64) *slot {
	lightest := &b.slots[0]
	for i := range b.slots {
		s := &b.slots[i]
		if s.hash == hash {
			return s
		}
		if s.weight < lightest.weight || s.weight == lightest.weight && s.last < lightest.last {
			lightest = s
		}
	}
	return lightest
}

// endStep forgets the oldest step of the span, and the items that were last seen in it.
func (t topK) endStep() {
	for i := range t {
		b := &t[i]
		b.mu.Lock()
		b.step = (b.step + 1) % Points
		for j := range b.slots {
			b.slots[j].forget(b.step)
		}
		b.mu.Unlock()
	}
}

// forget takes a step out of the count, and its share out of the weight.
func (s *slot) forget(step int) {
	old := uint64(s.counts[step])
	switch old {
	case 0:
	case s.count:
		*s = slot{}
	default:
		s.weight -= int64(float64(s.weight) * float64(old) / float64(s.count))
		s.count -= old
		s.counts[step] = 0
	}
}

// each yields a copy of every slot that is taken.
func (t topK) each(yield func(*slot) bool) {
	var slots [slotsPerBucket]slot
	for i := range t {
		t[i].mu.Lock()
		slots = t[i].slots
		t[i].mu.Unlock()
		for j := range slots {
			if slots[j].count > 0 && !yield(&slots[j]) {
				return
			}
		}
	}
}

func (t topK) drop(gone func(*slot) bool) {
	for i := range t {
		b := &t[i]
		b.mu.Lock()
		for j := range b.slots {
			if s := &b.slots[j]; s.count > 0 && gone(s) {
				*s = slot{}
			}
		}
		b.mu.Unlock()
	}
}
