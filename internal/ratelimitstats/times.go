package ratelimitstats

import (
	"fmt"
	"strconv"
	"sync/atomic"
)

// maxTimeLines bounds the response times in one flush. Past it they are sampled.
const maxTimeLines = 1024

// responseTimes counts calls by the whole milliseconds that they took, which is all that
// envoyproxy/ratelimit tells statsd. The last cell also counts the calls that took longer.
type responseTimes [2001]atomic.Uint64

func (r *responseTimes) add(seconds float64) {
	milliseconds := min(max(int(1000*seconds), 0), len(r)-1)
	r[milliseconds].Add(1)
}

// timeLines returns a line for each call that is still to be reported or, if those are many,
// for every nth call of each duration. All lines have one sample rate, because some
// servers ignore the rate in their percentiles. What is left over waits for a later flush.
func (s *sender) timeLines() (lines []line) {
	var unsent [len(responseTimes{})]uint64
	var total uint64
	for milliseconds := range unsent {
		unsent[milliseconds] = s.stats.times[milliseconds].Load() - s.sentTimes[milliseconds]
		total += unsent[milliseconds]
	}
	callsPerLine := uint64(1) // a power of two, so that the rate is exact
	for total > callsPerLine*maxTimeLines {
		callsPerLine *= 2
	}
	rate := ""
	if callsPerLine > 1 {
		rate = "|@" + strconv.FormatFloat(1/float64(callsPerLine), 'f', -1, 64)
	}

	for milliseconds, calls := range unsent {
		for range calls / callsPerLine {
			lines = append(lines, line{
				text:     s.server.format(methodPrefix+"response_time", fmt.Sprintf("%d|ms%s", milliseconds, rate)),
				markSent: func() { s.sentTimes[milliseconds] += callsPerLine },
			})
		}
	}
	return lines
}
