package rig

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ext-limiter/ext-limiter/tests/load"
)

// LongDeadline keeps a busy machine from making a call late.
const LongDeadline = 20 * time.Second

// Caller makes rate limit calls to one replica, in the domain "shop". Each
// descriptor is one entry, written "key=value".
type Caller struct {
	t      testing.TB
	client rls.RateLimitServiceClient
}

// Dial connects to a replica until the test ends.
func Dial(t testing.TB, l *Limiter) Caller {
	t.Helper()
	conn, err := grpc.NewClient(l.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return Caller{t, rls.NewRateLimitServiceClient(conn)}
}

// Send makes one call that spends hits on each descriptor.
func (c Caller) Send(deadline time.Duration, hits uint64, descriptors ...string) (*rls.RateLimitResponse, error) {
	return c.send(deadline, wrapperspb.UInt64(hits), descriptors)
}

func (c Caller) send(deadline time.Duration, hits *wrapperspb.UInt64Value, descriptors []string) (*rls.RateLimitResponse, error) {
	req := &rls.RateLimitRequest{Domain: "shop"}
	for _, d := range descriptors {
		key, value, _ := strings.Cut(d, "=")
		req.Descriptors = append(req.Descriptors, &common.RateLimitDescriptor{
			Entries:    []*common.RateLimitDescriptor_Entry{{Key: key, Value: value}},
			HitsAddend: hits,
		})
	}
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	return c.client.ShouldRateLimit(ctx, req)
}

// Spend is [Caller.Send] for a call that must not fail.
func (c Caller) Spend(hits uint64, descriptors ...string) *rls.RateLimitResponse {
	c.t.Helper()
	res, err := c.Send(LongDeadline, hits, descriptors...)
	if err != nil {
		c.t.Fatal(err)
	}
	return res
}

// Admits reports whether a plain call is admitted. It has no hits_addend, which
// a rate_limit would count even if it refused the call.
func (c Caller) Admits(descriptors ...string) bool {
	c.t.Helper()
	res, err := c.send(LongDeadline, nil, descriptors)
	if err != nil {
		c.t.Fatal(err)
	}
	return res.GetOverallCode() == rls.RateLimitResponse_OK
}

// AdmitsHits reports whether a call of so many hits is admitted.
func (c Caller) AdmitsHits(hits int, descriptors ...string) bool {
	c.t.Helper()
	return c.Spend(uint64(hits), descriptors...).GetOverallCode() == rls.RateLimitResponse_OK
}

// Remaining reads a count without spending.
func (c Caller) Remaining(descriptor string) int {
	c.t.Helper()
	return int(c.Spend(0, descriptor).GetStatuses()[0].GetLimitRemaining())
}

// Burst is load of many calls at once on one replica.
func Burst(l *Limiter, calls int, descriptors ...string) load.Options {
	var ds []load.Descriptor
	for _, d := range descriptors {
		key, value, _ := strings.Cut(d, "=")
		ds = append(ds, load.Descriptor{{key, value}})
	}
	return load.Options{
		Addr: l.GRPC, Method: load.RLSMethod, Bodies: [][]byte{load.RLSRequest("shop", ds...)},
		Conns: 4, Streams: 32, Requests: int64(calls), Duration: time.Minute, Timeout: LongDeadline,
	}
}

// Offer sends a burst to each of the replicas at the same time, and returns
// how many calls they admitted in all. Every call must get an answer.
func Offer(t testing.TB, replicas []*Limiter, each int, descriptors ...string) int {
	t.Helper()
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for _, l := range replicas {
		wg.Go(func() {
			res := load.Run(Burst(l, each, descriptors...))
			if res.Err != nil || res.Decisions() != int64(each) {
				t.Errorf("%d of %d calls were answered: %v %v", res.Decisions(), each, res.Failures, res.Err)
			}
			admitted.Add(res.OK)
		})
	}
	wg.Wait()
	return int(admitted.Load())
}

// Tally counts the calls of steady traffic.
type Tally struct {
	Calls, Failed int
	LastError     error
}

// Steadily makes a call in each period, one after another, until stop is called.
func Steadily(t testing.TB, period time.Duration, call func(n int) error) (stop func() Tally) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	var sum Tally
	wg.Go(func() {
		for tick := time.Tick(period); ctx.Err() == nil; <-tick {
			if err := call(sum.Calls); err != nil {
				sum.Failed++
				sum.LastError = err
			}
			sum.Calls++
		}
	})
	stop = func() Tally {
		cancel()
		wg.Wait()
		return sum
	}
	t.Cleanup(func() { stop() })
	return stop
}

// WantNoFailure fails the test unless there were calls, and all got an answer.
func (s Tally) WantNoFailure(t testing.TB) {
	t.Helper()
	if s.Calls == 0 || s.Failed > 0 {
		t.Errorf("%d of %d calls failed; the last with: %v", s.Failed, s.Calls, s.LastError)
	}
}
