package descriptors

// A request past one of these limits is refused, as a request over a rate is.
// By default Envoy accepts 60 KiB of headers in all.
const (
	MaxDescriptors = 256 // the engine's time grows with their square
	MaxEntries     = 64  // in one descriptor
	MaxValueBytes  = 128 << 10
	MaxTextBytes   = 2 << 20 // all keys and values together
)

// Oversize names the limit on size that req is past, if there is one.
func (req *Request) Oversize() string {
	if len(req.Descriptors) > MaxDescriptors {
		return "too_many_descriptors"
	}
	total := 0
	for i := range req.Descriptors {
		entries := req.Descriptors[i].Entries
		if len(entries) > MaxEntries {
			return "too_many_entries"
		}
		for _, e := range entries {
			if len(e.Value) > MaxValueBytes {
				return "value_too_long"
			}
			total += len(e.Key) + len(e.Value)
		}
	}
	if total > MaxTextBytes {
		return "request_too_large"
	}
	return ""
}
