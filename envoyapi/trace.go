package envoyapi

import (
	"time"

	"github.com/ext-limiter/ext-limiter/internal/tracing"
)

// trace records the span of a call that has been decided, if tracing is on.
func (s *Server) trace(c *call, now time.Time, callerLeft bool) {
	if s.config.Tracer == nil {
		return
	}
	s.config.Tracer.Record(tracing.Call{
		Door: c.protocol.name, Headers: c.traceHeaders, Result: &c.result,
		Arrived: c.arrived, Ended: now, Held: c.heldFor, RedisWait: c.redisWait,
		Late: c.isLate(now) || callerLeft && c.timedOut(now), Abandoned: callerLeft,
	})
}

// noteRedisWait follows each step of a decision. A step that had to ask Redis spent all but microseconds on that.
func (c *call) noteRedisWait(began, ended time.Time) {
	if c.result.Decision.WaitedForStore {
		c.redisWait += ended.Sub(began)
	}
}
