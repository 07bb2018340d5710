package quota

import (
	"math"
	"time"
)

const (
	// usualInterval stands in for the time between a proxy's reports until that has been seen.
	usualInterval = 5 * time.Second
	// shortestSample is the least time over which demand is measured.
	shortestSample = time.Second
	// maxDemand keeps the claims of any number of members within what the ledger can count.
	maxDemand = 1e7
	// noise is how many standard deviations of random arrivals are no change in demand.
	noise = 2.5
	// smoothing is the weight of a sample that differs only by noise.
	smoothing = 0.5
)

// demand is the requests a second that come to a bucket, allowed or not.
type demand struct {
	isKnown  bool
	rate     float64
	interval time.Duration // between reports

	// change is how far the last sample moved the rate, if that was more than noise. A
	// sample is an average, so it shows only part of a change that came midway. The next shows all of it.
	change float64

	since    time.Time // when the current sample began
	requests int64     // in it
}

func newDemand(since time.Time) demand { return demand{since: since, interval: usualInterval} }

// add takes in a report. Noise is smoothed out, and a real change is followed at once.
func (d *demand) add(now time.Time, requests int64) {
	d.requests += requests
	elapsed := now.Sub(d.since)
	if elapsed < shortestSample {
		return
	}
	sample := min(float64(d.requests)/elapsed.Seconds(), maxDemand)
	change := sample - d.rate
	deviation := math.Sqrt((sample + d.rate) / elapsed.Seconds())

	switch {
	case !d.isKnown || d.change != 0 || sample == 0:
		d.rate = sample
		d.change = 0
	case math.Abs(change) > noise*deviation:
		d.rate = sample
		d.change = change
	default:
		d.rate += smoothing * change
	}
	if d.isKnown { // a first sample begins at any time
		d.interval = elapsed
	}
	d.isKnown = true
	d.since = now
	d.requests = 0
}
