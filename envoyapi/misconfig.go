package envoyapi

import (
	"sync"
	"sync/atomic"
	"time"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/activity"
)

// The ways in which Envoy's config can fail to fit the rules, as the label "fault" names them.
const (
	outcomesMissing    = "outcomes_missing"
	outcomesLate       = "outcomes_late"
	queuePastTimeout   = "queue_past_timeout"
	slotsExpired       = "slots_expired"
	unsupportedSetting = "unsupported_setting"
)

const (
	// Outcomes are missing when this many are awaited, and none has come for this long.
	gapCalls    = 10
	gapDuration = 30 * time.Second

	// An outcome is late if it took longer than lateAfter to come, and longer than
	// its request: the slot then spends most of its time empty. One stall makes
	// many outcomes late at once, so only lateness that lasts for lateFor is a fault.
	lateAfter = 100 * time.Millisecond
	lateFor   = 2 * time.Second
)

const sendOutcomes = "have Envoy send its gRPC access log here, or use ext_proc; see docs/envoy.md"

// A configWatch notices where Envoy's config does not fit the rules. Nothing
// fails then: a rule just does less than it says.
type configWatch struct {
	loggedOutcomes outcomeGap // from the access log
	streamOutcomes outcomeGap // from ext_proc streams

	warned sync.Map // the misconfigs that have been logged
}

// A misconfig is a fault, and the protocol, domain or rule that has it.
type misconfig struct {
	fault        string
	protocol     *protocol
	domain, rule string // may be empty
	setting      string // of Envoy; may be empty
}

// reportMisconfig counts a misconfig, shows it on the status page, and logs it the first time.
func (s *Server) reportMisconfig(m misconfig, advice string, attrs ...any) {
	s.config.Metrics.WiringFault(m.fault)
	s.config.Activity.RecordWiringFault(time.Now(),
		activity.WiringFault{Name: m.fault, Protocol: m.protocol.name, Domain: m.domain, Rule: m.rule, Advice: advice})
	if _, warned := s.configWatch.warned.LoadOrStore(m, true); warned {
		return
	}
	where := []any{"fault", m.fault, "door", m.protocol.name}
	if m.domain != "" {
		where = append(where, "domain", m.domain)
	}
	if m.rule != "" {
		where = append(where, "rule", m.rule)
	}
	if m.setting != "" {
		where = append(where, "setting", m.setting)
	}
	s.config.Log.Warn(advice, append(where, attrs...)...)
}

// watchDecision looks at a call's result for signs of a misconfig.
func (s *Server) watchDecision(c *call) {
	match, checks := &c.result.Match, c.result.Decision.Checks
	for i := range checks {
		check := &checks[i]
		if check.Expired > 0 {
			s.config.Metrics.SlotsExpired(check.Expired)
			s.reportMisconfig(misconfig{fault: slotsExpired, protocol: c.protocol, domain: match.Domain.Name, rule: check.Rule.Label},
				"slots reached max_hold with no sign of life, so a concurrency rule may admit too much; "+
					"unless an Envoy or a replica has died, set Envoy's access_log_flush_interval to less than half of max_hold")
		}
		switch {
		case check.Reason == engine.PastDeadline:
			s.reportMisconfig(misconfig{fault: queuePastTimeout, protocol: c.protocol, domain: match.Domain.Name, rule: check.Rule.Label},
				"a rule allows a longer wait than Envoy does, so calls are refused instead of held; raise "+c.protocol.timeoutSetting,
				"wait", check.Wait, "longest_wait", match.Call.MaxWait)
		case check.Event == engine.OutcomesMissing:
			s.reportMisconfig(misconfig{fault: outcomesMissing, protocol: c.protocol, domain: match.Domain.Name},
				"no outcomes arrive, so the domain's concurrency rules admit everything; "+sendOutcomes)
		}
	}
	if c.result.Ticket() != nil {
		s.expectOutcome(c.protocol, c.question.Now)
	}
}

// watchProcMode notices the settings of ext_proc under which it cannot work.
func (s *Server) watchProcMode(mode procMode) {
	if mode.observes {
		s.reportProcSetting("observability_mode",
			"ext_proc ignores every answer in observability_mode, so no rule is applied; turn it off, and use --shadow to try rules out")
	}
	s.watchBodyMode("request_body_mode", mode.requestBody)
	s.watchBodyMode("response_body_mode", mode.responseBody)
}

func (s *Server) watchBodyMode(setting string, mode filterv3.ProcessingMode_BodySendMode) {
	if mode == filterv3.ProcessingMode_FULL_DUPLEX_STREAMED || mode == filterv3.ProcessingMode_GRPC {
		s.reportProcSetting(setting,
			"ext_proc expects bodies back in "+mode.String()+" mode, so requests fail; set "+setting+" to NONE")
	}
}

func (s *Server) reportProcSetting(setting, advice string) {
	s.reportMisconfig(misconfig{fault: unsupportedSetting, protocol: &s.protocols.extProc, setting: setting}, advice)
}

// expectOutcome notices that outcomes do not come at all. The engine misses one
// only when a slot expires, and breakers have no slots.
func (s *Server) expectOutcome(p *protocol, now time.Time) {
	switch p.outcomes {
	case fromStream:
		if s.configWatch.streamOutcomes.expect(now) {
			s.reportMisconfig(misconfig{fault: outcomesMissing, protocol: p},
				"ext_proc streams bring no responses, so breakers and concurrency rules do nothing; set response_header_mode and response_trailer_mode to SEND")
		}
	case fromAccessLog:
		// In a fleet, Envoy may well send all its outcomes to another replica.
		if s.configWatch.loggedOutcomes.expect(now) && s.config.Engine.Stats().Replicas <= 1 {
			s.reportMisconfig(misconfig{fault: outcomesMissing, protocol: &s.protocols.accessLog},
				"no outcomes arrive, so no breaker can open; "+sendOutcomes)
		}
	}
}

// An outcomeGap counts the calls that have been admitted since an outcome last came.
type outcomeGap struct {
	calls atomic.Int64
	since atomic.Int64 // the first of them, in Unix nanoseconds; zero without one
}

// expect adds a call. It reports whether the gap has become too long, and then starts a new one.
func (g *outcomeGap) expect(now time.Time) (tooLong bool) {
	g.since.CompareAndSwap(0, now.UnixNano())
	since := g.since.Load()
	calls := g.calls.Add(1)
	if calls < gapCalls || since == 0 || now.Sub(time.Unix(0, since)) < gapDuration {
		return false
	}
	g.arrived()
	return true
}

// arrived ends the gap.
func (g *outcomeGap) arrived() {
	g.since.Store(0)
	g.calls.Store(0)
}

// lateness tracks how late one access log stream frees slots.
type lateness struct {
	freedSlots bool          // the current batch has freed any
	worst      time.Duration // the longest delay in that batch, if it was late
	since      time.Time     // the first of an unbroken run of late batches
}

// add takes a slot that was held for age, by a request that needed it for used.
func (l *lateness) add(age, used time.Duration) {
	l.freedSlots = true
	if delay := age - used; delay > max(used, lateAfter) {
		l.worst = max(l.worst, delay)
	}
}

// watchLateness ends a batch.
func (s *Server) watchLateness(now time.Time, l *lateness) {
	switch {
	case !l.freedSlots:
	case l.worst == 0:
		l.since = time.Time{}
	case l.since.IsZero():
		l.since = now
	case now.Sub(l.since) >= lateFor:
		s.reportMisconfig(misconfig{fault: outcomesLate, protocol: &s.protocols.accessLog},
			"outcomes arrive late, so concurrency rules admit far less than they could; set the access log's buffer_flush_interval to 0.01s, or use ext_proc",
			"late_by", l.worst)
	}
	l.freedSlots = false
	l.worst = 0
}
