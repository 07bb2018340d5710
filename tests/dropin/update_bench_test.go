package dropin_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	configv3 "github.com/envoyproxy/go-control-plane/ratelimit/config/ratelimit/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/ext-limiter/ext-limiter/descriptors/xds"
	"github.com/ext-limiter/ext-limiter/internal/xdstest"
	"github.com/ext-limiter/ext-limiter/tests/load"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	routes, rulesPerRoute = 1000, 10
	envoyTimeout          = 20 * time.Millisecond
)

// BenchmarkXDSUpdate sends sets of 10,000 rules to a service on one core, with 16 calls always
// in flight. It reports the slowest call, and how many took longer than Envoy waits by default.
// The case "none" shows what the machine adds by itself.
//
//	go test ./tests/dropin -run '^$' -bench XDSUpdate -benchtime 20x
func BenchmarkXDSUpdate(b *testing.B) {
	sets := []*discoveryv3.DiscoveryResponse{largeSet(b, 1e9), largeSet(b, 2e9)}
	server := xdstest.Start(b, nil)
	server.Send(sets[0])
	s := launch(b, "GOMAXPROCS=1 USE_STATSD=false CONFIG_TYPE=GRPC_XDS_SOTW "+
		"CONFIG_GRPC_XDS_NODE_ID="+xdstest.Node+" CONFIG_GRPC_XDS_SERVER_URL="+server.Addr)
	s.awaitHealth(http.StatusOK)
	push := func(b *testing.B) {
		if fault := server.Push(sets[0]).GetErrorDetail(); fault != nil {
			b.Error(fault.GetMessage())
		}
	}

	b.Run("none", func(b *testing.B) { underLoad(b, s, func() { time.Sleep(250 * time.Millisecond) }) })
	b.Run("unchanged", func(b *testing.B) { underLoad(b, s, func() { push(b) }) })
	b.Run("changed", func(b *testing.B) {
		underLoad(b, s, func() {
			sets[0], sets[1] = sets[1], sets[0]
			push(b)
		})
	})
}

// underLoad is the benchmark's loop, with calls going on meanwhile.
func underLoad(b *testing.B, s *service, step func()) {
	var done atomic.Bool
	var late atomic.Int64
	request := load.RLSRequest("shop", load.Descriptor{{routeName(0), routeName(0)}, {ruleName(0), "alice"}})
	results := make(chan load.Result)
	go func() {
		results <- load.Run(load.Options{
			Addr: s.grpc, Method: load.RLSMethod, Conns: 2, Streams: 8, Requests: 1e8, Duration: 5 * time.Minute, Timeout: rig.LongDeadline,
			Body: func(_ int64, buffer []byte) []byte {
				if done.Load() {
					return nil
				}
				return append(buffer, request...)
			},
			OnReply: func(reply load.Reply) {
				if reply.End.Sub(reply.Start) > envoyTimeout {
					late.Add(1)
				}
			},
		})
	}()
	for b.Loop() {
		step()
	}
	done.Store(true)
	result := <-results
	if result.Err != nil || result.Errors > 0 {
		b.Fatal(result.Err, result.Failures)
	}
	b.ReportMetric(1000*result.Max.Seconds(), "slowest-ms")
	b.ReportMetric(float64(late.Load()), "late-calls")
	b.ReportMetric(float64(result.Decisions()), "calls")
}

// largeSet has one domain, in the shape of Envoy Gateway's.
func largeSet(b *testing.B, limit uint32) *discoveryv3.DiscoveryResponse {
	config := &configv3.RateLimitConfig{Domain: "shop"}
	for i := range routes {
		route := &configv3.RateLimitDescriptor{Key: routeName(i), Value: routeName(i)}
		for j := range rulesPerRoute {
			policy := &configv3.RateLimitPolicy{Unit: configv3.RateLimitUnit_HOUR, RequestsPerUnit: limit}
			route.Descriptors = append(route.Descriptors, &configv3.RateLimitDescriptor{Key: ruleName(j), RateLimit: policy})
		}
		config.Descriptors = append(config.Descriptors, route)
	}
	resource, err := anypb.New(config)
	if err != nil {
		b.Fatal(err)
	}
	return &discoveryv3.DiscoveryResponse{TypeUrl: xds.TypeURL, Resources: []*anypb.Any{resource}}
}

func routeName(i int) string {
	return fmt.Sprintf("httproute/default/route-%d/rule/0/match/0/api_example_com", i)
}
func ruleName(i int) string { return fmt.Sprintf("rule-%d-match-0", i) }
