package envoyapi

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
	"github.com/ext-limiter/ext-limiter/internal/decision"
)

// Extras are the parts of the rate limit service's answers that envoyproxy/ratelimit
// adds on request. The zero value adds none.
type Extras struct {
	// LimitHeaders names three response headers: for the limit, what remains of it and the
	// seconds until it resets. They tell of the descriptor with least left.
	LimitHeaders []string
	// EchoRequest returns the request's domain, descriptors and hitsAddend as dynamic metadata.
	EchoRequest bool
}

// write adds to an encoded RateLimitResponse. A second dynamic_metadata is merged into the first, as protobuf has it.
func (e *Extras) write(c *call) {
	if len(e.LimitHeaders) > 0 {
		e.writeLimitHeaders(&c.out, c.result.Statuses())
	}
	if e.EchoRequest && c.result.Checked {
		writeEcho(&c.out, &c.request)
	}
}

func (e *Extras) writeLimitHeaders(w *wire.Writer, statuses []decision.Status) {
	var least *decision.Rate
	for i := range statuses {
		rate := &statuses[i].Rate
		if statuses[i].HasRate && (least == nil || rate.Remaining < least.Remaining) {
			least = rate
		}
	}
	if least == nil {
		return
	}
	var digits [20]byte
	for i, value := range [...]uint64{uint64(least.Limit), uint64(least.Remaining), least.ResetSeconds} {
		header := decision.Header{Name: e.LimitHeaders[i], Value: strconv.AppendUint(digits[:0], min(value, math.MaxUint32), 10)}
		writeHeader(w, rateLimitResponseHeaders, headerValue, header)
	}
}

func writeEcho(w *wire.Writer, request *descriptors.Request) {
	echoes := make([]any, len(request.Descriptors))
	for i := range request.Descriptors {
		echoes[i] = echoOf(&request.Descriptors[i])
	}
	object := w.Open(rateLimitDynamicMetadata)
	w.TextMember("domain", validText(request.Domain))
	w.Member("descriptors", echoes)
	if request.Hits != 0 {
		w.Member("hitsAddend", float64(request.Hits))
	}
	w.Close(object)
}

func echoOf(descriptor *descriptors.Descriptor) decision.Metadata {
	entries := make([]any, len(descriptor.Entries))
	for i, entry := range descriptor.Entries {
		entries[i] = validText(entry.Key + "=" + entry.Value)
	}
	echo := decision.Metadata{"entries": entries}
	if limit := descriptor.Limit; limit.Unit != descriptors.NoUnit {
		echo["limit"] = fmt.Sprintf("requests_per_unit:%d unit:%s", limit.Requests, strings.ToUpper(limit.Unit.String()))
	}
	if descriptor.HasHits {
		echo["hitsAddend"] = float64(descriptor.Hits)
	}
	return echo
}

// validText replaces what is not UTF-8. Envoy would reject the whole answer for it, and admit the request.
func validText(text string) string { return strings.ToValidUTF8(text, "?") }
