package ledger

import "time"

// A clock that is off by more than this has been set, and has not just drifted.
const clockStep = int64(time.Second)

// clock turns the callers' times into nanoseconds since the epoch that never
// go back. It runs on their monotonic readings, so it keeps its pace when the
// wall clock is set back. It follows the store's clock once it knows that, and
// until then a wall clock that is set forward.
type clock struct {
	anchor time.Time
	base   int64 // anchor, in nanoseconds
	skew   int64 // how far the store's clock is ahead
	latest int64
	led    bool // by the store
}

func (c *clock) read(now time.Time) int64 {
	c.latest = max(c.latest, c.steady(now))
	return c.latest
}

func (c *clock) steady(now time.Time) int64 {
	wall, steady := now.UnixNano(), c.base+int64(now.Sub(c.anchor))
	if c.base == 0 || wall-steady > clockStep && !c.led {
		c.anchor, c.base, steady = now, wall, wall
	}
	return steady + c.skew
}

// follow moves the clock by the least that puts the store's reading between
// the two local ones. It reports whether that set the clock back by a step,
// which makes nonsense of whatever was counted by it.
func (c *clock) follow(sent, store, received time.Time) (setBack bool) {
	from, at, to := c.steady(sent), store.UnixNano(), c.steady(received)
	off := at - min(max(at, from), to)
	c.skew, c.led = c.skew+off, true
	if off < -clockStep {
		c.latest = at
		return true
	}
	return false
}
