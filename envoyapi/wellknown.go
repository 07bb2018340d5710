package envoyapi

import (
	"iter"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// The kinds of a google.protobuf.Value.
const (
	numberValue = fixed64 | 2
	stringValue = delimited | 3
	boolValue   = varint | 4
	structValue = delimited | 5
	listValue   = delimited | 6
)

// at follows a path of fields down from the current one, and returns a reader
// that stands on the last. If that is absent, its text and number are zero.
func (r reader) at(path ...tag) reader {
	for _, step := range path {
		inner := r.enter()
		for r = (reader{}); inner.next(); {
			if inner.tag == step {
				r = inner
			}
		}
	}
	return r
}

// members yields the keys of the Struct or Metadata in the current field, each
// with a reader that stands on its value. It stops where the message is garbled.
func (r reader) members() iter.Seq2[string, reader] {
	return func(yield func(string, reader) bool) {
		for list := r.enter(); list.next(); {
			if list.tag != delimited|1 {
				continue
			}
			if member := readEntry(&list); !yield(member.Key, reader{text: member.Value}) {
				return
			}
		}
	}
}

// duration reads the current field as a google.protobuf.Duration that is
// neither negative nor long enough to overflow.
func (r *reader) duration() time.Duration {
	var whole, nanos int64
	inner := r.enter()
	for inner.next() {
		switch inner.tag {
		case varint | 1:
			whole = int64(inner.number)
		case varint | 2:
			nanos = int64(int32(inner.number))
		}
	}
	r.leave(&inner)
	return time.Duration(min(max(whole, 0), int64(engine.MaxDuration/time.Second)))*time.Second + time.Duration(max(nanos, 0))
}
