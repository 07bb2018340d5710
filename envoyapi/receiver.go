package envoyapi

import (
	"context"

	"google.golang.org/grpc"

	"github.com/ext-limiter/ext-limiter/internal/transport"
)

// A receiver reads a stream's messages in the background. A read cannot be
// interrupted, and a handler has to notice a stop, or that Envoy has closed its
// half of the stream while a call is held. A dropped message is the last,
// unless the protocol skips those.
type receiver struct {
	ctx      context.Context // ends after the last message has been taken
	close    context.CancelFunc
	messages chan message
}

// startReceiver starts to read a stream. Close the receiver when the handler returns.
func (s *Server) startReceiver(p *protocol, stream grpc.ServerStream) receiver {
	ctx, cancel := context.WithCancel(context.Background())
	r := receiver{ctx: ctx, close: cancel, messages: make(chan message)}
	reader := new(transport.Reader)
	reader.Reset(stream)
	go func() {
		defer cancel()
		for {
			next, err := s.receive(p, reader)
			if err != nil {
				return
			}
			select {
			case r.messages <- next:
			case <-ctx.Done():
				next.memory.release()
				return
			}
			if next.dropped != nil && !skipDropped(p, reader) {
				return
			}
		}
	}()
	return r
}

// skipDropped moves past a dropped message if the protocol wants that, and reports whether it did.
func skipDropped(p *protocol, reader *transport.Reader) bool {
	hasBegun := reader.SilentStreams() == nil
	return p.skipsDropped && hasBegun && reader.Skip() == nil
}

// next waits for a message, unless the stream ends or quit is closed.
func (r receiver) next(quit <-chan struct{}) (_ message, ok bool) {
	select {
	case next := <-r.messages:
		return next, true
	case <-r.ctx.Done():
	case <-quit:
	}
	return message{}, false
}
