package envoyapi

import "github.com/ext-limiter/ext-limiter/descriptors"

// A request past one of these limits is refused, as a request over a rate is.
// By default Envoy accepts 60 KiB of headers in all.
const (
	maxDescriptors = 256 // the engine's time grows with their square
	maxEntries     = 64  // in one descriptor
	maxValueBytes  = 128 << 10
	maxTextBytes   = 2 << 20 // all keys and values together
)

// Past these the transport itself says no, so they lie beyond what Envoy sends.
const (
	maxMessageBytes = 64 << 20
	maxStreams      = 1 << 17 // on one connection, held calls included
)

// DefaultMaxHeld is how many calls may wait at once unless [Config] says otherwise.
const DefaultMaxHeld = 20_000

// Oversize names the limit on size that req is past, if there is one. The doors refuse such a request.
func Oversize(req *descriptors.Request) string {
	if len(req.Descriptors) > maxDescriptors {
		return "too_many_descriptors"
	}
	total := 0
	for i := range req.Descriptors {
		entries := req.Descriptors[i].Entries
		if len(entries) > maxEntries {
			return "too_many_entries"
		}
		for _, e := range entries {
			if len(e.Value) > maxValueBytes {
				return "value_too_long"
			}
			total += len(e.Key) + len(e.Value)
		}
	}
	if total > maxTextBytes {
		return "request_too_large"
	}
	return ""
}
