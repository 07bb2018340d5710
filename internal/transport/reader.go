package transport

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
)

// rawStream is the two methods of grpc-go's transport stream on which RecvMsg is
// built. They are not part of its documented API: if a new version changes them,
// [Reader.Reset] panics, and so does every test that makes a call.
type rawStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// A Reader takes the place of a stream's RecvMsg, which buffers a message whole
// before anyone can see its size, and fails the call if that is too large.
// A Reader tells the size first. Its caller then reads the message or leaves it.
type Reader struct {
	stream rawStream
	header [5]byte // whether the message is compressed, and then its size
	size   int     // of the current message

	arrival *Arrival
	silent  *atomic.Int64 // see SilentStreams
}

// Reset makes r read from stream. With nil, it lets go of the last one.
func (r *Reader) Reset(stream grpc.ServerStream) {
	*r = Reader{}
	if stream != nil {
		r.stream = grpc.ServerTransportStreamFromContext(stream.Context()).(rawStream)
		r.arrival = ArrivalOf(stream)
		r.silent = &r.arrival.conn.silent
	}
}

// Arrival is [ArrivalOf] the reader's stream, without the search.
func (r *Reader) Arrival() *Arrival { return r.arrival }

// SilentStreams returns a counter that all streams of the connection share, for
// those that have yet to send a message. It is nil once this stream has been read.
func (r *Reader) SilentStreams() *atomic.Int64 { return r.silent }

// Next waits for the start of the next message, and returns its size. After
// the last one it returns [io.EOF]. A caller that neither reads nor skips a message must end the stream.
func (r *Reader) Next() (size int, err error) {
	r.silent = nil
	if err := r.stream.ReadMessageHeader(r.header[:]); err != nil {
		return 0, err
	}
	if r.header[0] != 0 {
		return 0, status.Error(codes.Unimplemented, "compressed messages are not supported")
	}
	r.size = int(binary.BigEndian.Uint32(r.header[1:]))
	return r.size, nil
}

// Read returns the current message.
func (r *Reader) Read() (string, error) {
	var message strings.Builder
	message.Grow(r.size)
	for message.Len() < r.size {
		// One window at a time, because grpc-go buffers all that it is asked for.
		buffers, err := r.stream.Read(min(r.size-message.Len(), streamWindow))
		if err != nil {
			return "", err
		}
		for _, buffer := range buffers {
			message.Write(buffer.ReadOnlyData())
		}
		buffers.Free()
	}
	return message.String(), nil
}

// Skip discards the current message.
func (r *Reader) Skip() error {
	for left := r.size; left > 0; left -= streamWindow {
		buffers, err := r.stream.Read(min(left, streamWindow))
		if err != nil {
			return err
		}
		buffers.Free()
	}
	return nil
}

// End waits for the caller to close its half of the stream, as it must after the
// one message of a unary call. To answer sooner would reset the stream.
func (r *Reader) End() error {
	_, err := r.Next()
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return status.Error(codes.Internal, "the call has more than one message")
	}
	return err
}
