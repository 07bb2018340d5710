package envoyapi

import (
	"strings"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// codec hands the doors their messages undecoded: RecvMsg takes a *string and
// SendMsg a *writer. Health and reflection get the usual protobuf codec.
type codec struct{ encoding.CodecV2 }

// Unmarshal copies a door's message once. Its fields are parts of that string.
func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	message, ok := v.(*string)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	var text strings.Builder
	text.Grow(data.Len())
	for _, part := range data {
		text.Write(part.ReadOnlyData())
	}
	*message = text.String()
	return nil
}

// Marshal copies a door's answer, because gRPC sends it after the writer has
// gone back to the pool. A usual answer takes one allocation.
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	w, ok := v.(*writer)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	out := new(struct {
		list [1]mem.Buffer
		data mem.SliceBuffer
		room [40]byte
	})
	out.data = append(out.room[:0], w.b...)
	out.list[0] = &out.data
	return out.list[:], nil
}
