package envoyapi

import (
	"slices"
	"time"

	_ "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3" // for reflection
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/transport"
)

const (
	// timeoutKey is the gRPC metadata that repeats the filter's message_timeout, which Envoy does not send.
	timeoutKey = "message-timeout"
	// defaultMessageTimeout is Envoy's.
	defaultMessageTimeout = 200 * time.Millisecond
)

// process serves ext_proc. A stream spans one request. When we end it with OK,
// Envoy carries on without us.
func (s *Server) process(stream grpc.ServerStream) error {
	in := s.startReceiver(&s.protocols.extProc, stream)
	defer in.close()
	first, ok := in.next(s.graceOver)
	if !ok {
		s.countUnread(&s.protocols.extProc, stream)
		return nil
	}
	request, err := s.answerRequestHeaders(stream, in, first)
	if request == nil {
		return err
	}

	needsOutcome := !request.ticket.Empty()
	lastAnswer := s.awaitResponse(stream, in, request)
	// Finish first, so that the slot is free before the client has its response and can ask again.
	if needsOutcome {
		now := time.Now()
		outcome := request.outcome(now)
		s.config.Engine.Finish(now, &request.ticket, outcome)
		s.config.Metrics.Outcome(outcome)
	}
	if lastAnswer == nil {
		return nil
	}
	return stream.SendMsg(lastAnswer)
}

// answerRequestHeaders decides the request. It returns nil if the rest of the
// stream is of no interest.
func (s *Server) answerRequestHeaders(stream grpc.ServerStream, in receiver, first message) (*procRequest, error) {
	c := s.newCall(&s.protocols.extProc)
	c.message = first
	c.traceHeaders.GRPC = stream.Context()
	defer s.release(c)
	s.beginStream(c, transport.ArrivalOf(stream))

	callerLeft := false
	isHTTP, err := readProcRequest(c.message.text, &c.http)
	mode := readProcMode(c.message.text)
	s.watchProcMode(mode)
	switch {
	case c.message.dropped != nil:
		s.refuseUnchecked(c, c.message.dropped)
	case err != nil:
		return nil, s.malformed(c.protocol, err)
	case mode.observes: // Envoy would ignore a refusal, which the metrics would show all the same
		return nil, nil
	case !isHTTP && isEnvoysReply(c.message.text): // as from an earlier filter: the request never reached ours
		return nil, nil
	case !isHTTP:
		s.countBadRequest(c.protocol, "no_http_attributes")
		s.reportProcSetting("request_header_mode", "ext_proc sends no request headers, so no rule is applied; set request_header_mode to SEND")
		return nil, nil
	default:
		c.http.readStreamMetadata(stream)
		c.question.Deadline = c.question.Now.Add(s.messageTimeout(c) - transport.ArrivalOf(stream).Unread)
		callerLeft = s.decideHTTP(in.ctx, c) != nil
	}

	// Envoy half-closes when its client leaves. So does a tool such as grpcurl, which still wants the answer.
	result := &c.result
	writeProcResponse(&c.out, result)
	err = stream.SendMsg(&c.out)
	if callerLeft || result.Refused() {
		return nil, err
	}
	if err != nil {
		s.config.Engine.Cancel(time.Now(), &result.Decision)
		return nil, err
	}

	headers := result.Headers()
	if len(headers) == 0 && result.Ticket() == nil {
		return nil, nil
	}
	c.out.Reset()
	writeResponseHeadersAnswer(&c.out, headers)
	request := &procRequest{
		ticket:        result.Decision.Ticket.Clone(),
		headersAnswer: wire.Writer{Bytes: slices.Clone(c.out.Bytes)},
		began:         c.question.Now,
		admitted:      time.Now(),
	}
	request.noteHeaders(&c.http)
	return request, nil
}

// readStreamMetadata takes the stream's gRPC metadata as the request's context extensions.
func (h *httpRequest) readStreamMetadata(stream grpc.ServerStream) {
	all, _ := metadata.FromIncomingContext(stream.Context())
	for key, values := range all {
		h.Context = append(h.Context, descriptors.Entry{Key: key, Value: values[0]})
	}
}

func (s *Server) messageTimeout(c *call) time.Duration {
	text := valueOf(c.http.Context, timeoutKey)
	if text == "" {
		return defaultMessageTimeout
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		s.countBadRequest(c.protocol, "bad_message_timeout")
		return defaultMessageTimeout
	}
	return timeout
}
