package descriptors

import (
	"io"
	"time"
)

const (
	stint        = time.Millisecond
	stepsPerLook = 16 // at the clock
)

// manners keeps a reload from making calls late. The scheduler would let it run
// for 10 ms at each of a call's several hand-overs, so it works in stints and
// sleeps between them; merely yielding would not let the network be polled.
// A nil *manners never rests.
type manners struct {
	steps int
	since time.Time
}

// step marks a few microseconds of work.
func (m *manners) step() {
	if m == nil {
		return
	}
	if m.steps++; m.steps%stepsPerLook == 0 && time.Since(m.since) >= stint {
		time.Sleep(stint)
		m.since = time.Now()
	}
}

// mannerlyReader makes a step of each read, for the sake of the parser that reads.
type mannerlyReader struct {
	io.Reader
	*manners
}

func (r mannerlyReader) Read(p []byte) (int, error) {
	r.step()
	return r.Reader.Read(p[:min(len(p), 256)])
}
