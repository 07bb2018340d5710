package activity

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// maxWiringFaults is how many different faults are remembered at once.
const maxWiringFaults = 100

// A WiringFault is a way in which Envoy's config does not fit the rules.
type WiringFault struct {
	Name, Protocol string // the labels "fault" and "door"
	Domain, Rule   string // may be empty
	Advice         string // its cause and remedy
}

type wiringFaults struct {
	mu       sync.Mutex
	lastSeen map[WiringFault]time.Time
}

// RecordWiringFault notes that a fault has been seen.
func (r *Recorder) RecordWiringFault(now time.Time, fault WiringFault) {
	f := &r.wiringFaults
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lastSeen == nil {
		f.lastSeen = map[WiringFault]time.Time{}
	}
	_, isKnown := f.lastSeen[fault]
	if isKnown || len(f.lastSeen) < maxWiringFaults {
		f.lastSeen[fault] = now
	}
}

// WiringFaults returns the faults that were seen within the [Span], and forgets the others.
func (r *Recorder) WiringFaults(now time.Time) []WiringFault {
	f := &r.wiringFaults
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.lastSeen, func(_ WiringFault, last time.Time) bool { return now.Sub(last) > Span })
	return slices.SortedFunc(maps.Keys(f.lastSeen), func(a, b WiringFault) int {
		return cmp.Or(cmp.Compare(a.Domain, b.Domain), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Advice, b.Advice), cmp.Compare(a.Protocol, b.Protocol))
	})
}
