package envoyapi

import (
	"context"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// decide answers request in c.result, records that, and returns when any wait
// is over. It fails only if the caller has left. [Server.abandon] says what the
// call then gives back.
func (s *Server) decide(ctx context.Context, c *call, request *descriptors.Request) error {
	question, result := &c.question, &c.result
	question.Request = request
	question.MayQueue = s.mayQueue()
	s.decider.Decide(question, result)
	now := time.Now()
	c.noteRedisWait(question.Now, now)
	for result.Wait > 0 && ctx.Err() == nil {
		now = s.hold(ctx, c, now)
		if !result.MustResume() || ctx.Err() != nil {
			break
		}
		question.MayQueue = s.mayQueue()
		resumed := now
		s.decider.Resume(resumed, question, result)
		now = time.Now()
		c.noteRedisWait(resumed, now)
	}

	callerLeft := ctx.Err()
	s.trace(c, now, callerLeft != nil)
	if callerLeft != nil {
		s.abandon(c, now)
	}
	if result.Checked {
		s.config.Activity.Record(question, result)
		s.logBreakers(c)
		s.watchSkippedRules(c)
	}
	if result.Checked && !c.isLate(now) { // overload is no fault in the config
		s.watchDecision(c)
	}
	if callerLeft == nil {
		s.noteAnswer(c, now)
	}
	return callerLeft
}

// mayQueue returns the value for [decision.Question.MayQueue]: nil while any call may wait.
func (s *Server) mayQueue() func(engine.Key) bool {
	if !s.held.isFull() {
		return nil
	}
	return s.held.mayQueue
}

// hold keeps an admitted call waiting, unless its caller leaves, and returns the
// time at which that ends. If the server has to stop first, or needs the
// call's place for a shorter queue, it refuses the call.
func (s *Server) hold(ctx context.Context, c *call, began time.Time) (ended time.Time) {
	wait := c.result.Wait - began.Sub(c.question.Now)
	if wait <= 0 {
		return began
	}
	held := s.held.join(c.result.Decision.Queue())
	defer s.held.leave(held)
	s.config.Metrics.HoldStarted()
	defer s.config.Metrics.HoldEnded()

	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-held.turnedAway:
		s.decider.TurnAway(time.Now(), &c.result)
	case <-s.graceOver:
		s.decider.Withdraw(time.Now(), &c.result, "stopping")
	}
	ended = time.Now()
	c.heldFor += min(ended.Sub(began), wait) // if the timer fires late, the excess counts as our own latency
	return ended
}

// ruleSkipped is the misconfig of a call that cannot report its outcome, and meets a rule that needs it.
const ruleSkipped = "rule_skipped"

func (s *Server) watchSkippedRules(c *call) {
	rule := c.result.Decision.Skipped
	if rule != nil {
		s.reportMisconfig(misconfig{fault: ruleSkipped, protocol: c.protocol, domain: c.result.Match.Domain.Name},
			"this protocol cannot report how requests end, so its calls skip concurrency rules, breakers and count_if; "+
				"to apply those, use one of Envoy's gRPC filters", "rule", rule.Label)
	}
}

// refuseUnchecked is [Server.decide] for a call that is past a limit of the server.
func (s *Server) refuseUnchecked(c *call, why *exceededLimit) {
	s.decider.RefuseUnchecked(&c.result, why.reason, why.retryAfter)
	now := time.Now()
	s.trace(c, now, false)
	s.noteAnswer(c, now)
}

// An exceededLimit names a limit of the server that a call is past. The call is
// refused, not failed, because Envoy admits a request whose call fails.
type exceededLimit struct {
	reason     string
	retryAfter time.Duration // zero if waiting would not help
}
