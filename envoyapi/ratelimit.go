package envoyapi

import (
	"math"
	"strconv"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// shouldRateLimit is the rate limit door.
func (s *Server) shouldRateLimit(stream grpc.ServerStream) error {
	c := s.take(metrics.RateLimit)
	defer s.release(c)
	if err := stream.RecvMsg(&c.in); err != nil {
		return err
	}
	s.begin(c)
	if err := readRequest(c.in, &c.request); err != nil {
		s.Metrics.BadRequest(c.door, causeOf(err))
		return status.Error(codes.InvalidArgument, err.Error())
	}
	ctx := stream.Context()
	deadline, _ := ctx.Deadline()
	if err := s.decide(ctx, c, deadline); err != nil {
		return err
	}
	c.writeRateLimitResponse()
	return stream.SendMsg(&c.out)
}

func (c *call) writeRateLimitResponse() {
	w := &c.out
	w.number(1, responseCode(c.refused()))

	var ruleMetadata map[string]any
	if c.judged {
		for i := range c.match.Results {
			result := &c.match.Results[i]
			check := telling(c.decision.Checks, result.Owns)
			over := check != nil && check.Refuses()
			w.descriptorStatus(over, check, result.Unlimited)
			if !over && result.Metadata != nil {
				ruleMetadata = merged(ruleMetadata, result.Metadata)
			}
		}
	}
	if c.refusal.retryAfter > 0 {
		header := w.open(3)
		w.text(1, "retry-after")
		value := w.open(2)
		w.b = strconv.AppendUint(w.b, seconds(c.refusal.retryAfter), 10)
		w.close(value)
		w.close(header)
	}
	c.writeMetadata(6, ruleMetadata)
}

func responseCode(over bool) uint64 {
	if over {
		return uint64(ratelimitv3.RateLimitResponse_OVER_LIMIT)
	}
	return uint64(ratelimitv3.RateLimitResponse_OK)
}

// descriptorStatus writes one of the response's statuses. check may be nil.
func (w *writer) descriptorStatus(over bool, check *engine.Check, unlimited bool) {
	status := w.open(2)
	w.number(1, responseCode(over))
	if period, ok := periodOf(check); ok {
		limit := w.open(2)
		w.number(1, uint64(min(check.Limit, math.MaxUint32)))
		w.number(2, uint64(descriptors.UnitOf(period)))
		if name := check.Rule.Name; name != "" {
			w.text(3, quotable(name))
		}
		w.close(limit)
		w.number(3, uint64(min(remaining(check), math.MaxUint32)))
		reset := w.open(4)
		w.number(1, seconds(check.Reset))
		w.close(reset)
	} else if unlimited {
		w.number(3, math.MaxUint32)
	}
	w.close(status)
}
