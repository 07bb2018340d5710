package envoyapi

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// An inbox receives a stream's messages in the background. RecvMsg cannot be
// interrupted, and a handler has to notice a stop, or that Envoy has closed its
// half of the stream while a call is held.
type inbox struct {
	ctx      context.Context // ends after the last message has been taken
	close    context.CancelFunc
	messages chan string
}

// listen opens the inbox of a stream. Close it when the handler returns.
func (s *Server) listen(stream grpc.ServerStream, door metrics.Door) inbox {
	ctx, cancel := context.WithCancel(context.Background())
	in := inbox{ctx, cancel, make(chan string)}
	go func() {
		defer cancel()
		for {
			var message string
			if err := stream.RecvMsg(&message); err != nil {
				if status.Code(err) == codes.ResourceExhausted {
					s.Metrics.BadRequest(door, "message_too_large")
				}
				return
			}
			select {
			case in.messages <- message:
			case <-ctx.Done():
				return
			}
		}
	}()
	return in
}

// next waits for a message, unless the stream ends or quit is closed.
func (in inbox) next(quit <-chan struct{}) (message string, ok bool) {
	select {
	case message = <-in.messages:
		return message, true
	case <-in.ctx.Done():
	case <-quit:
	}
	return "", false
}
