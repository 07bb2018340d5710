package envoyapi

import (
	"cmp"
	"math"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// A procKind is the field that a ProcessingRequest sets. The bodies and the
// request's trailers lie between these.
type procKind tag

const (
	requestHeaders   = procKind(delimited | 2)
	responseHeaders  = procKind(delimited | 3)
	responseTrailers = procKind(delimited | 7)
)

// endOfStream is the field of an HttpHeaders that says that nothing follows them.
const endOfStream = varint | 3

// answer is the field of the ProcessingResponse that answers the kind.
func (k procKind) answer() protowire.Number { return protowire.Number(uint32(k)) - 1 }

// readProcRequest decodes the first ProcessingRequest of a stream into h, and
// reports whether it has the request's headers.
func readProcRequest(message string, h *httpRequest) (isHTTP bool, err error) {
	h.reset()
	var uri, dns, subject string
	r := reader{rest: message}
	for r.next() {
		switch r.tag {
		case tag(requestHeaders):
			isHTTP, h.hasBody = true, r.at(endOfStream).number == 0
			list := r.at(delimited | 1)
			h.Headers = readHeaders(&list, h.Headers)
			r.leave(&list)
		case delimited | 8: // metadata_context
			h.readClaims(&r)
		case delimited | 9: // one filter's attributes
			for name, value := range r.at(delimited | 2).members() {
				switch text := value.at(stringValue).text; name {
				case "source.address":
					h.Peer = text
				case "connection.uri_san_peer_certificate":
					uri = text
				case "connection.dns_san_peer_certificate":
					dns = text
				case "connection.subject_peer_certificate":
					subject = text
				}
			}
		}
	}
	h.Principal = cmp.Or(uri, dns, subject) // as ext_authz chooses it
	h.Method, h.Path, h.Host = valueOf(h.Headers, ":method"), valueOf(h.Headers, ":path"), valueOf(h.Headers, ":authority")
	return isHTTP, r.err
}

// A procMessage is a ProcessingRequest that follows the request's headers.
type procMessage struct {
	kind        procKind // zero if it is of no kind that we know
	last        bool     // the upstream has no more to send
	serviceTime string
}

// readProcMessage decodes a message, and adds to e what it says of the response.
func readProcMessage(message string, e *ending) (m procMessage, err error) {
	r := reader{rest: message}
	for r.next() {
		switch kind := procKind(r.tag); {
		case kind == responseHeaders, kind == responseTrailers:
			list := r.at(delimited | 1)
			var room [32]descriptors.Entry
			headers := readHeaders(&list, room[:0])
			r.leave(&list)
			e.grpcStatus = cmp.Or(valueOf(headers, grpcStatusHeader), e.grpcStatus)
			m = procMessage{kind: kind, last: true}
			if kind == responseHeaders {
				e.status, _ = strconv.Atoi(valueOf(headers, ":status"))
				m.last = r.at(endOfStream).number != 0
				m.serviceTime = valueOf(headers, "x-envoy-upstream-service-time")
			}
		case kind >= requestHeaders && kind < responseTrailers:
			m = procMessage{kind: kind}
		case r.tag == delimited|9:
			e.readAttributes(r.at(delimited | 2))
		}
	}
	m.last = m.last || e.local()
	return m, r.err
}

func (e *ending) readAttributes(attributes reader) {
	for name, value := range attributes.members() {
		switch number := math.Float64frombits(value.at(numberValue).number); name {
		case "response.flags":
			e.flags = uint64(number)
		case "response.code_details":
			e.details = value.at(stringValue).text
		case "upstream.request_attempt_count":
			e.unsent = number == 0
		}
	}
}
