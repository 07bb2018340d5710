// Package throttle keeps a long computation, such as a reload, from making calls late.
//
// Go lets a busy goroutine run for 10 ms before another gets its core, and a
// call passes through several goroutines. So the computation works for one time
// slice and then sleeps for one. Yielding would not be enough: the scheduler
// would resume it without polling the network.
package throttle

import (
	"io"
	"iter"
	"time"
)

const (
	timeSlice         = time.Millisecond
	stepsPerClockRead = 16
	bytesPerStep      = 256 // what a parser gets through in a few microseconds
)

// Throttle paces one goroutine. The zero value is ready, and a nil *Throttle never sleeps.
type Throttle struct {
	steps      int
	sliceStart time.Time
}

// Step marks a few microseconds of work, and sleeps if the time slice is used up.
func (t *Throttle) Step() {
	if t == nil {
		return
	}
	t.steps++
	if t.steps%stepsPerClockRead == 0 && time.Since(t.sliceStart) >= timeSlice {
		time.Sleep(timeSlice)
		t.sliceStart = time.Now()
	}
}

// Each yields the items, each of which is a step.
func Each[T any](t *Throttle, items []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range items {
			t.Step()
			if !yield(item) {
				return
			}
		}
	}
}

// Reader returns r with short reads, each of which is a step. That throttles a parser from outside.
func (t *Throttle) Reader(r io.Reader) io.Reader { return throttledReader{r, t} }

type throttledReader struct {
	reader   io.Reader
	throttle *Throttle
}

func (r throttledReader) Read(p []byte) (int, error) {
	r.throttle.Step()
	return r.reader.Read(p[:min(len(p), bytesPerStep)])
}
