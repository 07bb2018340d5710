package envoyapi

import (
	"encoding/binary"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

var errGarbled = errors.New("the message is not valid protobuf")

// A tag is a wire type joined with a field number, as in delimited|1. So a
// field of the wrong type is just an unknown field, as it is to generated code.
type tag uint64

const (
	varint    = tag(protowire.VarintType) << 32
	fixed64   = tag(protowire.Fixed64Type) << 32
	delimited = tag(protowire.BytesType) << 32 // strings, bytes and messages
)

// A reader walks the fields of one protobuf message. Unlike generated code it
// allocates nothing and lets invalid UTF-8 through, which Envoy does send.
type reader struct {
	rest string
	err  error // errGarbled, once next has met something that is no field

	tag    tag
	number uint64 // the value of a varint or fixed64 field
	text   string // the value of a delimited field
}

// next moves to the next field, and reports whether there is one.
func (r *reader) next() bool {
	if r.rest == "" {
		return false
	}
	b := []byte(r.rest) // only read, so the compiler makes no copy
	// Nearly every field is a short text with a low number.
	if len(b) > 1 && b[0]&0x87 == byte(protowire.BytesType) && b[0] > 7 && b[1] < 0x80 && int(b[1])+2 <= len(b) {
		end := int(b[1]) + 2
		r.tag, r.text, r.rest = delimited|tag(b[0]>>3), r.rest[2:end], r.rest[end:]
		return true
	}
	num, typ, start := protowire.ConsumeTag(b)
	if start < 0 || !num.IsValid() {
		return r.fail()
	}
	var size int
	switch typ {
	case protowire.VarintType:
		r.number, size = protowire.ConsumeVarint(b[start:])
	case protowire.Fixed64Type:
		r.number, size = protowire.ConsumeFixed64(b[start:])
	case protowire.BytesType:
		var value []byte
		if value, size = protowire.ConsumeBytes(b[start:]); size > 0 {
			r.text = r.rest[start+size-len(value) : start+size]
		}
	default:
		size = protowire.ConsumeFieldValue(num, typ, b[start:])
	}
	if size < 0 {
		return r.fail()
	}
	r.tag, r.rest = tag(typ)<<32|tag(num), r.rest[start+size:]
	return true
}

func (r *reader) fail() bool {
	r.rest, r.err = "", errGarbled
	return false
}

// enter returns a reader for the message in the current field. Hand it to
// leave afterwards, so that a fault inside it ends r too.
func (r *reader) enter() reader { return reader{rest: r.text} }

func (r *reader) leave(inner *reader) {
	if inner.err != nil {
		r.fail()
	}
}

// wrapped reads the current field as a UInt32Value, UInt64Value or BoolValue
// and merges it into old.
func (r *reader) wrapped(old uint64) uint64 {
	inner := r.enter()
	for inner.next() {
		if inner.tag == varint|1 {
			old = inner.number
		}
	}
	r.leave(&inner)
	return old
}

// A writer builds one protobuf message.
type writer struct{ b []byte }

func (w *writer) tag(num protowire.Number, typ protowire.Type) {
	w.b = binary.AppendUvarint(w.b, protowire.EncodeTag(num, typ))
}

// number writes a varint field, unless it is zero.
func (w *writer) number(num protowire.Number, v uint64) {
	if v != 0 {
		w.tag(num, protowire.VarintType)
		w.b = binary.AppendUvarint(w.b, v)
	}
}

func (w *writer) double(num protowire.Number, v float64) {
	w.tag(num, protowire.Fixed64Type)
	w.b = protowire.AppendFixed64(w.b, math.Float64bits(v))
}

func (w *writer) text(num protowire.Number, s string) {
	w.tag(num, protowire.BytesType)
	w.b = protowire.AppendString(w.b, s)
}

// open starts a delimited field. It holds whatever is written until close gets
// the mark that open returned.
func (w *writer) open(num protowire.Number) (mark int) {
	w.tag(num, protowire.BytesType)
	w.b = append(w.b, 0)
	return len(w.b)
}

func (w *writer) close(mark int) {
	size := len(w.b) - mark
	if more := protowire.SizeVarint(uint64(size)) - 1; more > 0 {
		w.b = append(w.b, make([]byte, more)...)
		copy(w.b[mark+more:], w.b[mark:])
	}
	binary.PutUvarint(w.b[mark-1:], uint64(size))
}
