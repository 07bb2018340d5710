package envoyapi

import (
	"errors"
	"slices"
	"time"

	_ "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3" // for reflection
	"google.golang.org/grpc"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// usualBatchBytes is the most that gRPC servers take by default. A larger batch
// is read all the same, but counted: Envoy is holding entries back.
const usualBatchBytes = 4 << 20

// streamAccessLogs is the door through which tickets come back. No entry ends
// the stream, which would lose the entries behind it. None is ever logged,
// because they hold URLs and the claims of tokens.
func (s *Server) streamAccessLogs(stream grpc.ServerStream) error {
	in := s.listen(stream, metrics.AccessLog)
	defer in.close()
	log := accessLog{Server: s}
	for {
		batch, ok := in.next(s.stopping)
		if !ok {
			// Envoy opens its next stream to a replica that is healthy.
			return stream.SendMsg(&writer{})
		}
		log.take(time.Now(), batch)
	}
}

// An accessLog is the state of one stream.
type accessLog struct {
	*Server
	entry    logEntry
	tickets  []engine.Ticket
	lateness lateness
}

// take finishes the requests in a StreamAccessLogsMessage.
func (l *accessLog) take(now time.Time, batch string) {
	if len(batch) > usualBatchBytes {
		l.Metrics.BadRequest(metrics.AccessLog, "oversized_batch")
	}
	rules := l.Rules().Rules()
	message := reader{rest: batch}
	for message.next() {
		if message.tag != delimited|2 { // http_logs
			continue
		}
		entries := message.enter()
		for entries.next() {
			if entries.tag != delimited|1 {
				continue
			}
			if err := l.entry.read(entries.enter()); err != nil {
				l.Metrics.BadRequest(metrics.AccessLog, causeOf(err))
			} else if l.entry.final {
				l.redeem(now, rules)
			}
		}
		message.leave(&entries)
	}
	if message.err != nil {
		l.Metrics.BadRequest(metrics.AccessLog, causeOf(message.err))
	}
	l.noticeLateness(now, &l.lateness)
}

// redeem gives the entry's outcome to each of its tickets, one for every filter that asked.
func (l *accessLog) redeem(now time.Time, rules *engine.RuleSet) {
	if l.entry.mangled { // counted, and an outcome like any other
		l.Metrics.BadRequest(metrics.AccessLog, "invalid_utf8")
	}
	var held time.Duration
	l.tickets = l.tickets[:0]
	for _, text := range l.entry.tickets {
		n := len(l.tickets)
		more := slices.Grow(l.tickets, 1)[:n+1]
		if err := l.Engine.Redeem(text, rules, &more[n]); err != nil {
			l.Metrics.IgnoredTicket(ticketFault(err))
			continue
		}
		l.tickets = more
		if !l.Shadow { // which holds no call
			held += more[n].Wait()
		}
	}
	outcome := l.entry.outcome(l.entry.latency(held))
	for i := range l.tickets {
		t := &l.tickets[i]
		l.wiring.logged.heard()
		if t.HoldsSlot() {
			l.lateness.add(l.Engine.Age(now, t), l.entry.duration-t.Wait())
		}
		l.finish(now, t, outcome)
	}
}

// ticketFault names, for metrics, why a ticket was ignored.
func ticketFault(err error) string {
	switch {
	case errors.Is(err, engine.ErrSeenTicket):
		return "seen"
	case errors.Is(err, engine.ErrStaleTicket):
		return "stale"
	}
	return "garbled"
}
