package envoyapi

import (
	"strconv"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/ext-limiter/ext-limiter/engine"
)

// upstreamFailures are the response flags that blame the upstream. Bit n-1 is
// field n of the access log's ResponseFlags, as in the attribute response.flags.
const upstreamFailures = 1<<1 | // no_healthy_upstream
	1<<2 | // upstream_request_timeout
	1<<3 | // local_reset
	1<<4 | // upstream_remote_reset
	1<<5 | // upstream_connection_failure
	1<<6 | // upstream_connection_termination
	upstreamOverflow |
	1<<23 | // upstream_protocol_error
	1<<26 // dns_resolution_failure

// upstreamOverflow is Envoy's own circuit breaker. It is also set when only a
// retry was denied, and then the upstream's answer stands.
const upstreamOverflow = 1 << 7

const (
	grpcStatusHeader = "grpc-status"
	viaUpstream      = "via_upstream" // the details of a response that Envoy only relayed
)

// An ending is how Envoy says that a request ended, in its access log or on an
// ext_proc stream.
type ending struct {
	status     int // zero if the client left first
	grpcStatus string
	details    string // empty if Envoy does not say
	flags      uint64
	unsent     bool // the upstream is not known to have had the whole request
}

// local reports whether Envoy, not the upstream, ended the request.
func (e *ending) local() bool { return e.details != "" && e.details != viaUpstream }

func (e *ending) outcome(latency time.Duration) engine.Outcome {
	blame := e.flags & upstreamFailures
	if e.details == viaUpstream {
		blame &^= upstreamOverflow
	}
	blamed := blame != 0
	if e.unsent && !blamed {
		return engine.Outcome{Unsent: true}
	}
	return engine.Outcome{Latency: max(latency, 0), Status: e.status, Failed: blamed || e.grpcFailed()}
}

func (e *ending) grpcFailed() bool {
	if e.grpcStatus == "" {
		return false
	}
	code, _ := strconv.ParseUint(e.grpcStatus, 10, 32) // what is no number reads as OK
	switch codes.Code(code) {
	case codes.DeadlineExceeded, codes.Unavailable:
		return true
	case codes.Unknown, codes.Internal, codes.DataLoss:
		// From Envoy these stand for a 4xx, which is the client's doing.
		return !e.local()
	}
	return false
}

// finish is the one way in which an outcome reaches the engine.
func (s *Server) finish(now time.Time, t *engine.Ticket, o engine.Outcome) {
	s.Engine.Finish(now, t, o)
	s.Metrics.Outcome(o)
}
