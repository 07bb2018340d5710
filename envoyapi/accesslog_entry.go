package envoyapi

import (
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
)

// A logEntry is what an outcome needs of an HTTPAccessLogEntry.
type logEntry struct {
	ending
	tickets  []string
	final    bool // the request is over; periodic and upstream entries carry its tickets too
	attempts uint32
	mangled  bool // its request has text that is not UTF-8, which generated code would reject

	// Counted from the request's first byte; zero for what never happened.
	received  time.Duration // Envoy had the whole request
	sendBegan time.Duration // of the last attempt, as are the next two
	sendEnded time.Duration
	answered  time.Duration // the response began
	duration  time.Duration
}

// latency is the time from the upstream having the request to the start of its
// answer. That leaves out our own hold, and all that a client can draw out: its
// upload, its download and a long stream.
func (e *logEntry) latency(held time.Duration) time.Duration {
	end := cmp.Or(e.answered, e.duration)
	// With retries, or with nothing sent, the attempt's timings miss the time that was lost.
	start, uploaded := held, e.received
	if e.attempts == 1 && e.sendBegan > 0 {
		start, uploaded = e.sendBegan, e.sendEnded
	}
	if uploaded <= end {
		start = max(start, uploaded)
	}
	return end - start
}

func (e *logEntry) read(r reader) error {
	*e = logEntry{tickets: e.tickets[:0]}
	for r.next() {
		switch r.tag {
		case delimited | 1:
			e.readCommon(&r)
		case delimited | 3:
			e.readRequest(&r)
		case delimited | 4:
			e.readResponse(&r)
		}
	}
	// An upstream that was still waiting for the upload has shown nothing of itself.
	e.unsent = e.attempts == 0 || e.received == 0 && e.answered == 0
	return r.err
}

func (e *logEntry) readCommon(outer *reader) {
	var kind accesslogv3.AccessLogType
	var intermediate bool
	r := outer.enter()
	for r.next() {
		switch r.tag {
		case delimited | 6:
			e.received = r.duration()
		case delimited | 7:
			e.sendBegan = r.duration()
		case delimited | 8:
			e.sendEnded = r.duration()
		case delimited | 9:
			e.answered = r.duration()
		case delimited | 16:
			e.readFlags(&r)
		case delimited | 17:
			e.readTickets(&r)
		case delimited | 23:
			e.duration = r.duration()
		case varint | 24:
			e.attempts = uint32(r.number)
		case varint | 27:
			intermediate = r.number != 0
		case varint | 33:
			kind = accesslogv3.AccessLogType(r.number)
		}
	}
	outer.leave(&r)
	// An old Envoy gives no type.
	e.final = kind == accesslogv3.AccessLogType_DownstreamEnd ||
		kind == accesslogv3.AccessLogType_NotSet && e.duration > 0 && !intermediate
}

func (e *logEntry) readFlags(outer *reader) {
	r := outer.enter()
	for r.next() {
		if r.tag>>32 == varint>>32 && r.number != 0 {
			e.flags |= 1 << (r.tag - varint - 1)
		}
	}
	outer.leave(&r)
}

// readTickets looks in every namespace, since a filter's can be configured.
func (e *logEntry) readTickets(metadata *reader) {
	for _, namespace := range metadata.members() {
		for key, value := range namespace.members() {
			if strings.HasPrefix(key, ticketPrefix) {
				e.tickets = append(e.tickets, value.at(stringValue).text)
			}
		}
	}
}

func (e *logEntry) readRequest(outer *reader) {
	r := outer.enter()
	for r.next() {
		switch r.tag {
		case delimited | 3, delimited | 5, delimited | 6, delimited | 7, delimited | 8: // authority, path, user agent, referer, forwarded for
			e.mangled = e.mangled || !utf8.ValidString(r.text)
		}
	}
	outer.leave(&r)
}

func (e *logEntry) readResponse(outer *reader) {
	r := outer.enter()
	for r.next() {
		switch r.tag {
		case delimited | 1:
			e.status = int(uint32(r.wrapped(0)))
		case delimited | 4, delimited | 5: // headers and trailers
			if header := readEntry(&r); header.Key == grpcStatusHeader {
				e.grpcStatus = header.Value
			}
		case delimited | 6:
			e.details = r.text
		}
	}
	outer.leave(&r)
}
