package gctune

import "time"

const (
	// smallHeap is what the heap of a busy service may always grow to. It spreads
	// a collection's fixed cost over some 8,000 calls.
	smallHeap = 48 << 20
	// baseHeadroom is for larger heaps, on top of what their pointers earn.
	baseHeadroom = 4 << 20
	// perScanned is the headroom that each byte of pointers or stack earns.
	perScanned = 3
	// perSwept is how many live bytes earn one of headroom. Even those without pointers are swept.
	perSwept = 16
	// Past a heap of this size a byte earns only half of one, since the memory then costs
	// more than the collections that it saves. With less, a large reload makes calls late.
	largeHeap = 256 << 20

	// busyRate is the bytes of garbage that some 50,000 calls a second make. A service
	// that makes less gets less headroom, and still spends little time on collections.
	busyRate = 256 << 20
	// quietShare is the part of smallHeap that even an idle service keeps.
	quietShare = 1.0 / 8
	// shortestSpan keeps a burst, such as start-up, from being taken for load.
	shortestSpan = 100 * time.Millisecond

	// runtimeFloor is the least heap goal of the runtime at a GOGC of 100. It
	// grows in step with GOGC.
	runtimeFloor = 4 << 20
)

// heap is what the last collection found, in bytes.
type heap struct {
	at        time.Time
	allocated uint64 // since the process started
	live      uint64
	scannable uint64 // the part of the heap that holds pointers
	roots     uint64 // stacks and globals
}

// A garbageMeter measures the load, as the bytes of garbage made in a second.
type garbageMeter struct {
	since heap
	rate  float64
}

// update returns the rate up to now. Until shortestSpan has passed, that is the last one.
func (m *garbageMeter) update(now heap) float64 {
	elapsed := now.at.Sub(m.since.at)
	if elapsed >= shortestSpan {
		allocated := float64(now.allocated - m.since.allocated)
		kept := float64(now.live) - float64(m.since.live)
		m.rate = (allocated - max(kept, 0)) / elapsed.Seconds()
		m.since = now
	}
	return m.rate
}

// headroom returns how much garbage may gather before the next collection.
func (h heap) headroom(garbageRate float64) uint64 {
	scanned := h.scannable + h.roots
	earned := min(perScanned*scanned, max(largeHeap-min(h.live, largeHeap), scanned/2))
	whenBusy := max(baseHeadroom+earned, h.live/perSwept, smallHeap-min(h.live, smallHeap))
	load := min(max(garbageRate/busyRate, quietShare), 1)
	// A heap that is slow to mark keeps the rest, or else a burst after a lull would wait for the collector.
	followsLoad := min(whenBusy, smallHeap)
	return whenBusy - uint64(float64(followsLoad)*(1-load))
}

// percent returns the GOGC that gives h its headroom.
func (h heap) percent(garbageRate float64) int {
	headroom := h.headroom(garbageRate)
	byGrowth := 100 * headroom / max(h.live+h.roots, 1)
	byFloor := 100 * (h.live + headroom) / runtimeFloor
	return int(max(min(byGrowth, byFloor), 1))
}
