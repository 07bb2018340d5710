package envoyapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/decision"
	"github.com/ext-limiter/ext-limiter/internal/tracing"
	"github.com/ext-limiter/ext-limiter/internal/transport"
)

// A call is the memory for one request and its answer. Calls are pooled, so that
// deciding does not allocate: keep nothing that points into one after [Server.release].
type call struct {
	protocol *protocol
	reader   transport.Reader // for gRPC
	body     bytes.Buffer     // for HTTP
	message  message

	// A protocol decodes its message into one of these.
	request descriptors.Request
	http    httpRequest

	question decision.Question
	result   decision.Result
	out      wire.Writer

	isUnary  bool
	arrived  time.Time
	heldFor  time.Duration // the waits that its rules asked for
	answered time.Time     // when the answer was ready; zero until then

	traceHeaders tracing.Headers
	redisWait    time.Duration
}

// newCall returns a call from the pool, which the caller must release.
func (s *Server) newCall(p *protocol) *call {
	c := s.calls.Get().(*call)
	c.protocol = p
	c.isUnary = false
	return c
}

func (s *Server) release(c *call) {
	c.reader.Reset(nil)
	c.traceHeaders = tracing.Headers{}
	c.message.memory.release()
	// A call with a large message is not pooled. Its strings point into the message,
	// and would keep it alive after its memory has been released.
	if max(len(c.message.text), c.body.Len()) <= ordinaryMessageBytes {
		c.message = message{}
		s.calls.Put(c)
	}
}

// begin starts the clock of a call whose message has arrived. A zero deadline is none.
func (s *Server) begin(c *call, deadline time.Time) {
	c.question = decision.Question{
		Now:            time.Now(),
		Deadline:       deadline,
		Rules:          s.config.Rules(),
		ReportsOutcome: c.protocol.outcomes == fromStream,
		NoOutcome:      c.protocol.outcomes == noOutcomes,
	}
	c.arrived = c.question.Now
	c.heldFor = 0
	c.redisWait = 0
	c.answered = time.Time{}
	c.out.Reset()
}

// unary returns the handler of a gRPC method with one request and one response.
// answer decodes c.message, decides, and encodes the response in c.out.
func (s *Server) unary(p *protocol, answer func(context.Context, *call) error) func(grpc.ServerStream) error {
	return func(stream grpc.ServerStream) error {
		c := s.newCall(p)
		defer s.release(c)
		c.isUnary = true
		c.traceHeaders.GRPC = stream.Context()
		if err := s.receiveOnlyMessage(stream, c); err != nil {
			s.countUnread(p, stream)
			return err
		}
		s.beginStream(c, c.reader.Arrival())
		if err := answer(stream.Context(), c); err != nil {
			return err
		}
		return s.sendAnswer(stream, c)
	}
}

func (s *Server) receiveOnlyMessage(stream grpc.ServerStream, c *call) (err error) {
	c.reader.Reset(stream)
	c.message, err = s.receive(c.protocol, &c.reader)
	switch {
	case errors.Is(err, io.EOF):
		return status.Error(codes.Internal, "the call has no whole message")
	case err != nil:
		return err
	case c.message.dropped != nil:
		return nil // the refusal goes out at once, and stops the sender
	}
	return c.reader.End()
}
