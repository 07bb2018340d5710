package envoyapi

import (
	"slices"
	"strconv"
	"time"

	_ "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3" // for reflection
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

const (
	// timeoutKey is the gRPC metadata that repeats the filter's message_timeout, which Envoy does not send.
	timeoutKey = "message-timeout"
	// defaultMessageTimeout is Envoy's.
	defaultMessageTimeout = 200 * time.Millisecond
	procNamespace         = "envoy.filters.http.ext_proc"
)

// An exchange is an admitted request whose response we have to see.
type exchange struct {
	ticket   engine.Ticket
	headers  writer // the answer to its response headers
	admitted time.Time
	hasBody  bool

	ending    ending
	responded bool
	latency   time.Duration // once it has responded
}

// outcome is how the request went, now that it is over.
func (x *exchange) outcome(now time.Time) engine.Outcome {
	e, latency := x.ending, x.latency
	if !x.responded {
		latency = now.Sub(x.admitted)
	}
	// Nothing says whether an upload was ever finished. To count the wait for an
	// answer that never came would let a client open a breaker by stalling its own.
	if x.hasBody && (!x.responded || e.local()) {
		e.unsent = true
	}
	return e.outcome(latency)
}

// process is the ext_proc door. A stream spans one request. When we end it with
// OK, Envoy carries on without us.
func (s *Server) process(stream grpc.ServerStream) error {
	in := s.listen(stream, metrics.ExtProc)
	defer in.close()
	message, ok := in.next(s.overdue)
	if !ok {
		return nil
	}
	x, err := s.admit(stream, in, message)
	if x == nil {
		return err
	}
	// The slot is free before the client has its response, and can ask again.
	last := s.follow(stream, in, x)
	if now := time.Now(); !x.ticket.Empty() {
		s.finish(now, &x.ticket, x.outcome(now))
	}
	if last == nil {
		return nil
	}
	return stream.SendMsg(last)
}

// admit answers the request's headers. It returns nil if the rest of the
// request is of no interest.
func (s *Server) admit(stream grpc.ServerStream, in inbox, message string) (*exchange, error) {
	c := s.take(metrics.ExtProc)
	defer s.release(c)
	s.begin(c)
	c.in, c.followed = message, true
	isHTTP, err := readProcRequest(c.in, &c.http)
	if err != nil {
		s.Metrics.BadRequest(c.door, causeOf(err))
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if !isHTTP {
		s.Metrics.BadRequest(c.door, "no_http_attributes")
		return nil, nil
	}
	md, _ := metadata.FromIncomingContext(stream.Context())
	for key, values := range md {
		c.http.Context = append(c.http.Context, descriptors.Entry{Key: key, Value: values[0]})
	}
	s.describe(c)

	// Envoy half-closes when its client leaves. So does a tool such as grpcurl, which still wants the answer.
	left := s.decide(in.ctx, c, c.now.Add(s.messageTimeout(c))) != nil
	rate := s.shownRate(c)
	c.writeProcResponse(rate)
	err = stream.SendMsg(&c.out)
	if left || c.refused() || !c.judged {
		return nil, err
	}
	if err != nil {
		s.Engine.Cancel(time.Now(), &c.decision)
		return nil, err
	}
	if rate == nil && c.decision.Ticket.Empty() {
		return nil, nil
	}
	c.out.b = c.out.b[:0]
	c.writeResponseHeaders(rate)
	return &exchange{
		ticket: c.decision.Ticket.Clone(), headers: writer{slices.Clone(c.out.b)}, admitted: time.Now(), hasBody: c.http.hasBody,
	}, nil
}

func (s *Server) messageTimeout(c *call) time.Duration {
	text := valueOf(c.http.Context, timeoutKey)
	if text == "" {
		return defaultMessageTimeout
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		s.Metrics.BadRequest(c.door, "bad_message_timeout")
		return defaultMessageTimeout
	}
	return timeout
}

// follow answers messages until the request is over, and returns the answer to
// the last one if that is still owed. An abort ends the stream just as success does.
func (s *Server) follow(stream grpc.ServerStream, in inbox, x *exchange) (last *writer) {
	for {
		message, ok := in.next(s.overdue)
		if !ok {
			// If it is we who leave, the request has no outcome yet.
			x.ending.unsent = x.ending.unsent || !x.responded && in.ctx.Err() == nil
			return nil
		}
		m, err := readProcMessage(message, &x.ending)
		if err != nil || m.kind == 0 {
			s.Metrics.BadRequest(metrics.ExtProc, causeOf(err))
			continue
		}
		answer := &x.headers
		if m.kind == responseHeaders {
			s.wiring.followed.heard()
			x.responded, x.latency = true, time.Since(x.admitted)
			// Envoy's own figure, in whole milliseconds, leaves out the client's upload.
			if ms, err := strconv.ParseUint(m.serviceTime, 10, 32); err == nil {
				x.latency = min(x.latency, time.Duration(ms+1)*time.Millisecond)
			}
		} else {
			answer = unchanged(m.kind)
		}
		if x.responded && (m.last || x.ticket.Empty()) || m.kind == responseTrailers {
			return answer
		}
		if stream.SendMsg(answer) != nil {
			return nil
		}
	}
}

// writeProcResponse answers the request's headers.
func (c *call) writeProcResponse(rate *engine.Check) {
	w := &c.out
	if c.refused() {
		immediate := w.open(7)
		c.writeStatus(1)
		mutation := w.open(2)
		c.writeHeaders(1, rate)
		w.close(mutation)
		w.text(5, "limiter_refused")
		w.close(immediate)
	} else {
		w.close(w.open(requestHeaders.answer()))
	}
	if ofRules := c.ruleMetadata(); c.refused() || len(ofRules) > 0 {
		// ext_proc's metadata is a Struct of namespaces.
		namespaces, namespace := w.open(8), w.open(1)
		w.text(1, procNamespace)
		value := w.open(2)
		c.writeMetadata(5, ofRules)
		w.close(value)
		w.close(namespace)
		w.close(namespaces)
	}
}

// writeResponseHeaders answers the response's headers, adding those of rate.
func (c *call) writeResponseHeaders(rate *engine.Check) {
	w := &c.out
	answer, common, mutation := w.open(responseHeaders.answer()), w.open(1), w.open(2)
	c.writeHeaders(1, rate)
	w.close(mutation)
	w.close(common)
	w.close(answer)
}

// unchanged is the answer that lets a message of that kind go on as it is.
func unchanged(kind procKind) *writer {
	var w writer
	w.close(w.open(kind.answer()))
	return &w
}
