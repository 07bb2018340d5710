package fleet

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
)

// The scene is three replicas that get 600 calls a second, with Envoy's default
// deadline. The tests play it in slow motion, so that a busy machine does not matter.
const (
	envoyDeadline = 20 * time.Millisecond
	callInterval  = time.Second / 600
	slowMotion    = 20
)

const distantRules = fleetRules + "  - {key: slots, flow: [{concurrency: 10, max_hold: 1h}]}\n"

func startDistantFleet(t testing.TB, roundTrip time.Duration) *fleet {
	t.Helper()
	relay := redistest.StartRelay(t, redistest.Start(t).Addr)
	f := startFleet(t, 3, distantRules, relay.URL())
	relay.SetRoundTrip(roundTrip)
	return f
}

// arrive makes calls at random times, whether or not earlier ones have their answer.
func (f *fleet) arrive(calls int, slowness time.Duration, descriptor func(n int) string) (admitted int) {
	random := rand.New(rand.NewPCG(1, 2))
	var ok atomic.Int64
	var wg sync.WaitGroup
	due := time.Now()
	for n := range calls {
		due = due.Add(time.Duration(random.ExpFloat64() * float64(callInterval*slowness)))
		time.Sleep(time.Until(due))
		wg.Go(func() {
			res, err := f.callers[n%len(f.callers)].Send(envoyDeadline*slowness, 1, descriptor(n))
			if err != nil || res.GetOverallCode() == rls.RateLimitResponse_OK { // Envoy admits a request whose call fails
				ok.Add(1)
			}
		})
	}
	wg.Wait()
	return int(ok.Load())
}

// percentAlone returns how many in a hundred calls for new keys are decided without Redis.
func (f *fleet) percentAlone(calls int, slowness time.Duration) float64 {
	f.values++
	f.arrive(calls/2, slowness, func(n int) string { return fmt.Sprint("100=warm-up-", f.values, "-", n) })
	before := f.decidedAlone()
	f.arrive(calls, slowness, func(n int) string { return fmt.Sprint("100=", f.values, "-", n) })
	return 100 * (f.decidedAlone() - before) / float64(calls)
}

// It does not run beside this package's other tests, since even in slow motion a stall of 100 ms looks like a late Redis.
func TestCallsAreSharedWithRedisFiveMillisecondsAway(t *testing.T) {
	f := startDistantFleet(t, 5*time.Millisecond*slowMotion)
	if got := f.percentAlone(150, slowMotion); got >= 1 {
		t.Errorf("%.1f%% of the calls were decided without Redis, want under 1%%", got)
	}
}

func TestConcurrencyKeepsABoundWhenRedisIsTooFarAway(t *testing.T) {
	t.Parallel()
	const slowness = slowMotion / 2 // any slower, and exchanges would time out
	f := startDistantFleet(t, 15*time.Millisecond*slowness)
	// No request ever ends, so all that are admitted are in flight.
	admitted := f.arrive(180, slowness, func(int) string { return "slots=acme" })
	t.Logf("admitted %d", admitted)
	if admitted < 1 || admitted > 10*len(f.replicas) {
		t.Errorf("%d of 180 are in flight at a limit of 10, want at most 10 for each replica", admitted)
	}
	f.replicas[0].AwaitLog("too late")
}

func BenchmarkFleetFiveMillisecondsFromRedis(b *testing.B) {
	f := startDistantFleet(b, 5*time.Millisecond)
	worst := 0.0
	for b.Loop() {
		worst = max(worst, f.percentAlone(3000, 1))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(worst, "%-without-Redis")
	if worst >= 1 {
		b.Errorf("%.1f%% of the calls were decided without Redis; the promise is under 1%%", worst)
	}
}
