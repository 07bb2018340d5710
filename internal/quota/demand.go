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
	noise = 3
)

// demand is the requests a second that come to a bucket, allowed or not.
type demand struct {
	isKnown  bool
	measured float64       // over the last sample
	expected float64       // until the next report
	interval time.Duration // between reports

	since    time.Time // when the current sample began
	requests int64     // in it
}

func newDemand(since time.Time) demand { return demand{since: since, interval: usualInterval} }

// add takes in a report.
//
// A report is an average, so it shows only part of a change that came midway.
// A rise is therefore expected to go as far again: from 10 to 60 a second, to 110.
func (d *demand) add(now time.Time, requests int64) {
	d.requests += requests
	elapsed := now.Sub(d.since)
	if elapsed < shortestSample {
		return
	}
	rate := min(float64(d.requests)/elapsed.Seconds(), maxDemand)
	change := rate - d.measured
	deviation := math.Sqrt(rate/elapsed.Seconds() + d.measured/d.interval.Seconds())

	d.expected = rate
	if d.isKnown && change > noise*deviation {
		d.expected += change
	}
	if d.isKnown { // a first sample begins at any time
		d.interval = elapsed
	}
	d.isKnown = true
	d.measured = rate
	d.since = now
	d.requests = 0
}
