package load

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// thirds answers OK, OVER_LIMIT and an error in turn.
type thirds struct {
	rls.UnimplementedRateLimitServiceServer
	n atomic.Int64
}

func (s *thirds) ShouldRateLimit(_ context.Context, r *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	n := s.n.Add(1) % 3
	if n == 0 || r.Descriptors[0].Entries[0].Key != "k" {
		return nil, status.Error(codes.Unavailable, "no")
	}
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_Code(n)}, nil
}

func TestRunAgainstGRPC(t *testing.T) {
	for name, tc := range map[string]struct {
		size int
		opts []grpc.ServerOption
	}{
		"small":               {10, nil},
		"larger than windows": {200_000, []grpc.ServerOption{grpc.StaticStreamWindowSize(65535), grpc.StaticConnWindowSize(65535)}},
		"growing windows":     {200_000, nil},
		"few streams":         {10, []grpc.ServerOption{grpc.MaxConcurrentStreams(2)}},
		"no header table":     {10, []grpc.ServerOption{grpc.HeaderTableSize(0)}},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			s := grpc.NewServer(tc.opts...)
			rls.RegisterRateLimitServiceServer(s, &thirds{})
			go func() { _ = s.Serve(l) }()
			defer s.Stop()
			body := RLSRequest("d", Descriptor{{"k", strings.Repeat("v", tc.size)}})
			r := Run(Options{Addr: l.Addr().String(), Method: RLSMethod, Bodies: [][]byte{body}, Conns: 2, Streams: 8, Requests: 300, Duration: 10 * time.Second})
			if r.Err != nil || r.OK != 100 || r.OverLimit != 100 || r.Failures["grpc-status 14: no"] != 100 {
				t.Fatalf("%+v", r)
			}
		})
	}
}

func TestRateSpreadsTheCalls(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := grpc.NewServer()
	rls.RegisterRateLimitServiceServer(s, &thirds{})
	go func() { _ = s.Serve(l) }()
	defer s.Stop()

	body := RLSRequest("d", Descriptor{{"k", "v"}})
	r := Run(Options{Addr: l.Addr().String(), Method: RLSMethod, Bodies: [][]byte{body}, Conns: 2, Streams: 100, Requests: 60, Rate: 200, Duration: 10 * time.Second})
	const lastTurn = 290 * time.Millisecond // of 30 calls on each connection, 10 ms apart
	if r.Err != nil || r.OK != 20 || r.OverLimit != 20 || r.Elapsed < lastTurn {
		t.Fatalf("%+v", r)
	}
}

func TestQuantile(t *testing.T) {
	var h histogram
	for i := 1; i <= 1000; i++ {
		h.add(time.Duration(i) * time.Microsecond)
	}
	for q, want := range map[float64]float64{.001: 1e3, .5: 500e3, .99: 990e3} {
		if got := float64(h.quantile(q)); got > want || got < want*.99 {
			t.Errorf("quantile(%v) = %v, want %v", q, got, want)
		}
	}
}
