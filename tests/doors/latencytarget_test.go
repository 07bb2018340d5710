package doors

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// BenchmarkLatencyTarget offers an upstream three times its capacity, and reports
// the median latency of admitted requests and their rate. Run it with -benchtime 1x.
func BenchmarkLatencyTarget(b *testing.B) {
	const (
		workers  = 10
		work     = 25 * time.Millisecond
		capacity = workers * int(time.Second/work) // requests a second
		target   = 100 * time.Millisecond
		settle   = 5 * time.Second
		measure  = 10 * time.Second
	)
	for _, door := range allDoors() {
		b.Run(door, func(b *testing.B) {
			limiter := rig.StartLimiter(b, shop+"system: {flow: [{latency_target: "+target.String()+"}]}")
			s := &stack{t: b, client: newClient(b)}
			s.envoy = startEnvoy(b, door, []*rig.Limiter{limiter}, serve(b, queueing(work/workers, work)))

			var (
				mu        sync.Mutex
				latencies []time.Duration
			)
			for b.Loop() {
				var requests sync.WaitGroup
				began := time.Now()
				for due := time.Duration(0); due < settle+measure; due += time.Second / time.Duration(3*capacity) {
					time.Sleep(time.Until(began.Add(due)))
					requests.Go(func() {
						// Timed from when it was due, so that a stalled client hides nothing.
						if s.get("/").Status == http.StatusOK && due >= settle {
							mu.Lock()
							defer mu.Unlock()
							latencies = append(latencies, time.Since(began)-due)
						}
					})
				}
				requests.Wait()
			}

			slices.Sort(latencies)
			median := latencies[len(latencies)/2]
			goodput := float64(len(latencies)) / measure.Seconds() / float64(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median.Seconds()*1000, "median-ms")
			b.ReportMetric(float64(median)/float64(target), "median/target")
			b.ReportMetric(goodput, "goodput-req/s")
			b.ReportMetric(goodput/float64(capacity), "goodput/capacity")
		})
	}
}

// queueing is an upstream that starts on one request every gap, in order of
// arrival, and takes work for each. Keeping to a schedule, it loses no capacity
// to late timers.
func queueing(gap, work time.Duration) http.Handler {
	var (
		mu   sync.Mutex
		free time.Time
	)
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		turn := time.Now()
		if turn.Before(free) {
			turn = free
		}
		free = turn.Add(gap)
		mu.Unlock()
		time.Sleep(time.Until(turn.Add(work)))
	})
}
