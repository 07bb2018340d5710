package wire

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Writer builds one message. Reuse one to write without allocating.
type Writer struct {
	// Bytes is the message so far. Between Open and Close, a caller may append
	// a field's content to it directly.
	Bytes []byte
}

// Reset starts a new message.
func (w *Writer) Reset() { w.Bytes = w.Bytes[:0] }

func (w *Writer) tag(f Field) {
	w.Bytes = binary.AppendUvarint(w.Bytes, protowire.EncodeTag(f.Number(), protowire.Type(f>>typeShift)))
}

// Number writes a Varint field, unless its value is zero.
func (w *Writer) Number(f Field, value uint64) {
	if value != 0 {
		w.varint(f, value)
	}
}

// Choice writes a Varint field of a oneof, which must be there even if it is zero.
func (w *Writer) Choice(f Field, value uint64) { w.varint(f, value) }

func (w *Writer) varint(f Field, value uint64) {
	w.tag(f)
	w.Bytes = binary.AppendUvarint(w.Bytes, value)
}

func (w *Writer) double(f Field, value float64) {
	w.tag(f)
	w.Bytes = protowire.AppendFixed64(w.Bytes, math.Float64bits(value))
}

// Text writes a Delimited field.
func (w *Writer) Text(f Field, value string) {
	w.tag(f)
	w.Bytes = protowire.AppendString(w.Bytes, value)
}

// Data is [Writer.Text] for a slice of bytes.
func (w *Writer) Data(f Field, value []byte) {
	w.tag(f)
	w.Bytes = protowire.AppendBytes(w.Bytes, value)
}

// Empty writes a field that holds a message with no fields.
func (w *Writer) Empty(f Field) { w.Text(f, "") }

// A Mark is where the content of an open field starts.
type Mark int

// Open starts a Delimited field, which holds whatever is written until [Writer.Close].
func (w *Writer) Open(f Field) Mark {
	w.tag(f)
	w.Bytes = append(w.Bytes, 0) // room for a length below 128
	return Mark(len(w.Bytes))
}

// Close ends a field by filling in its length.
func (w *Writer) Close(field Mark) {
	start := int(field)
	length := uint64(len(w.Bytes) - start)
	if extra := protowire.SizeVarint(length) - 1; extra > 0 {
		w.Bytes = append(w.Bytes, make([]byte, extra)...)
		copy(w.Bytes[start+extra:], w.Bytes[start:])
	}
	binary.PutUvarint(w.Bytes[start-1:], length)
}
