package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/load"
)

// measureDecisions measures a round of the row's traffic.
func measureDecisions(t *trial) (sample, error) {
	if t.redis == nil {
		r, err := t.drive(t.traffic())
		return costs(r), err
	}
	before, err1 := t.redisCommands()
	r, err2 := t.drive(t.traffic())
	after, err3 := t.redisCommands()
	figures := costs(r)
	figures[commands] = (after - before - 1) / float64(r.Decisions()) // less our own INFO
	return figures, errors.Join(err1, err2, err3)
}

func costs(r load.Result) sample {
	return sample{cpu: microseconds(r.CPU) / float64(r.Decisions()), rate: r.PerSecond(), p50: milliseconds(r.P50), p99: milliseconds(r.P99)}
}

// measureUpkeep times a start, a scrape and a reload under load.
func measureUpkeep(t *trial) (sample, error) {
	fresh := t.newTrial(t.ctx, t.dir, t.row)
	err := fresh.launch()
	if fresh.stop(); err != nil {
		return nil, err
	}
	start := time.Now()
	if _, err := get(t.ours.httpPort, "/metrics"); err != nil {
		return nil, err
	}
	scraped := time.Since(start)
	r, err := t.reload()
	return sample{loadTime: fresh.ours.startup.Seconds(), scrapeTime: milliseconds(scraped), reloadTime: r.Elapsed.Seconds(), slowest: milliseconds(r.Max)}, err
}

// canaryEntry admits every value of canaryKey that no other entry names.
const (
	canaryKey   = "canary"
	canaryEntry = "key: " + canaryKey + ", rate_limit: {unlimited: true}"
)

// reload changes the rules, and keeps up the load until the change shows: one
// call in a hundred is for a value that only the new rules refuse.
func (t *trial) reload() (load.Result, error) {
	value := fmt.Sprint(t.sent)
	canary := load.RLSRequest(domain, load.Descriptor{{canaryKey, value}})
	var reloaded atomic.Bool
	o := t.options()
	ordinary := o.Body
	o.Duration = time.Minute
	o.Body = func(n int64, buf []byte) []byte {
		switch {
		case reloaded.Load():
			return nil
		case n%100 == 0:
			return append(buf, canary...)
		}
		return ordinary(n, buf)
	}
	o.OnReply = func(r load.Reply) {
		if r.Verdict == load.OverLimit {
			reloaded.Store(true)
		}
	}
	if err := t.writeRules(fmt.Sprintf("key: %s, value: %q, rate_limit: {unit: day, requests_per_unit: 0}", canaryKey, value)); err != nil {
		return load.Result{}, err
	}
	r := load.Run(o)
	t.sent += r.Decisions()
	if r.Err != nil || r.Errors > 0 || r.OverLimit == 0 {
		return r, errors.Join(r.Err, fmt.Errorf("around a reload, %d calls failed and %d met the new rule", r.Errors, r.OverLimit))
	}
	return r, nil
}

// measurePacing keeps a pacer's queue occupied, and compares the times of its answers with the ideal.
func measurePacing(perSecond float64) func(*trial) (sample, error) {
	return func(t *trial) (sample, error) {
		var mu sync.Mutex
		var times []float64
		o, start := t.options(), time.Now()
		o.OnReply = func(r load.Reply) {
			mu.Lock()
			defer mu.Unlock()
			times = append(times, r.End.Sub(start).Seconds())
		}
		r, err := t.drive(o)
		if err != nil {
			return nil, err
		}
		figures := costs(r)
		slices.Sort(times)
		figures[rate], figures[jitter] = evenness(times)
		figures[paceError] = 100 * (figures[rate]/perSecond - 1)
		return figures, nil
	}
}

// evenness returns the rate of the straight line that fits ascending times in
// seconds best, and how many milliseconds from it 99% of them lie.
func evenness(times []float64) (perSecond, offBy float64) {
	middle := float64(len(times)-1) / 2
	var mean, covariance, variance float64
	for i, at := range times {
		x := float64(i) - middle
		mean += at / float64(len(times))
		covariance += x * at
		variance += x * x
	}
	gap := covariance / variance
	distances := make([]float64, len(times))
	for i, at := range times {
		distances[i] = math.Abs(at - mean - gap*(float64(i)-middle))
	}
	slices.Sort(distances)
	return 1 / gap, 1000 * distances[len(times)*99/100]
}

// A held call is the second for a value of heldKey, which allows one in a while.
const (
	heldKey   = "held"
	heldCalls = 10_000
	heldConns = 20
)

// holdTime outlasts a round, and the arrival of the held calls before it.
func (s *settings) holdTime() time.Duration { return s.duration + 2*time.Second }

func (s *settings) heldEntry() string {
	return fmt.Sprintf("key: %s, flow: [{limit: 1, per: %dms, queue: %[2]dms}]", heldKey, s.holdTime().Milliseconds())
}

// measureBesideHeld measures the row's traffic while other calls wait in a pacer's queue.
func measureBesideHeld(t *trial) (sample, error) {
	o, first := t.options(), t.sent
	o.Conns, o.Streams, o.Requests = heldConns, heldCalls/heldConns, heldCalls
	o.Duration, o.Timeout = t.holdTime(), 2*t.holdTime()
	o.Body = t.bodies(load.RLSRequest(domain, load.Descriptor{{heldKey, placeholder}}), func(n int64) int64 { return first + n })
	if _, err := t.drive(o); err != nil {
		return nil, err
	}
	released := make(chan load.Result, 1)
	go func() { released <- load.Run(o) }()

	allHeld := func() error {
		c, err := t.ours.scrape()
		if err == nil && c["held_calls"] != heldCalls {
			err = fmt.Errorf("%.0f of %d calls are held", c["held_calls"], heldCalls)
		}
		return err
	}
	if err := t.await(allHeld); err != nil {
		return nil, err
	}
	figures, err := measureDecisions(t)
	return figures, errors.Join(err, allHeld(), expect(<-released, false))
}

func microseconds(times []time.Duration) float64 {
	var sum time.Duration
	for _, d := range times {
		sum += d
	}
	return 1000 * milliseconds(sum)
}

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }
