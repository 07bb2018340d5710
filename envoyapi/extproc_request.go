package envoyapi

import (
	"cmp"
	"strconv"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
)

// The fields that are read of a message from ext_proc.
const (
	// ProcessingRequest. One of the first six is set, and is the message's kind.
	procRequestHeaders    = wire.Delimited | 2
	procResponseHeaders   = wire.Delimited | 3
	procRequestBody       = wire.Delimited | 4
	procResponseBody      = wire.Delimited | 5
	procRequestTrailers   = wire.Delimited | 6
	procResponseTrailers  = wire.Delimited | 7
	procMetadataContext   = wire.Delimited | 8
	procAttributesEntry   = wire.Delimited | 9
	procObservabilityMode = wire.Varint | 10
	procProtocolConfig    = wire.Delimited | 11

	// ProtocolConfiguration
	procRequestBodyMode  = wire.Varint | 1
	procResponseBodyMode = wire.Varint | 2

	// An entry of its attributes, whose key is the name of a filter
	filterAttributes = wire.Delimited | 2

	// HttpHeaders. HttpTrailers has its map in the same field.
	procHeaderMap   = wire.Delimited | 1
	procEndOfStream = wire.Varint | 3
)

// readProcRequest decodes the first ProcessingRequest of a stream into h, and
// reports whether it has the request's headers.
func readProcRequest(message string, h *httpRequest) (isHTTP bool, err error) {
	h.reset()
	var uri, dns, subject string // the names in the client's certificate
	r := wire.NewReader(message)
	for r.Next() {
		switch r.Field {
		case procRequestHeaders:
			isHTTP = true
			h.hasBody = !endsStream(&r)
			h.Headers = readProcHeaders(&r, h.Headers)
		case procMetadataContext:
			h.readClaims(&r)
		case procAttributesEntry:
			for name, value := range r.At(filterAttributes).Members() {
				text := value.At(wire.StringValue).Text
				switch name {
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
	h.Method = valueOf(h.Headers, ":method")
	h.Path = valueOf(h.Headers, ":path")
	h.Host = valueOf(h.Headers, ":authority")
	return isHTTP, r.Err()
}

// A procMode is how the filter is set up, as the first message of a stream says.
type procMode struct {
	observes                  bool
	requestBody, responseBody filterv3.ProcessingMode_BodySendMode
}

func readProcMode(message string) (mode procMode) {
	r := wire.NewReader(message)
	for r.Next() {
		switch r.Field {
		case procObservabilityMode:
			mode.observes = r.Number != 0
		case procProtocolConfig:
			mode.requestBody = filterv3.ProcessingMode_BodySendMode(r.At(procRequestBodyMode).Number)
			mode.responseBody = filterv3.ProcessingMode_BodySendMode(r.At(procResponseBodyMode).Number)
		}
	}
	return mode
}

// readProcHeaders appends the headers of the HttpHeaders or HttpTrailers in the current field.
func readProcHeaders(r *wire.Reader, headers []descriptors.Entry) []descriptors.Entry {
	headerMap := r.At(procHeaderMap)
	headers = readHeaders(&headerMap, headers)
	r.Leave(&headerMap)
	return headers
}

// endsStream reports whether nothing follows the HttpHeaders in the current field.
func endsStream(r *wire.Reader) bool { return r.At(procEndOfStream).Number != 0 }

// A procMessage is a ProcessingRequest that follows the request's headers.
type procMessage struct {
	kind        wire.Field // zero if it is of no kind that we know
	last        bool       // the upstream has no more to send
	serviceTime string
}

// readProcMessage decodes a message, and adds to response what it says of that.
func readProcMessage(message string, response *responseInfo) (m procMessage, err error) {
	var buffer [32]descriptors.Entry // spares the usual response an allocation
	r := wire.NewReader(message)
	for r.Next() {
		switch r.Field {
		case procResponseHeaders:
			headers := readProcHeaders(&r, buffer[:0])
			response.status, _ = strconv.Atoi(valueOf(headers, ":status"))
			response.readGRPCStatus(headers)
			m = procMessage{kind: r.Field, last: endsStream(&r), serviceTime: valueOf(headers, "x-envoy-upstream-service-time")}
		case procResponseTrailers:
			response.readGRPCStatus(readProcHeaders(&r, buffer[:0]))
			m = procMessage{kind: r.Field, last: true}
		case procRequestHeaders, procRequestBody, procResponseBody, procRequestTrailers:
			m = procMessage{kind: r.Field}
		case procAttributesEntry:
			response.readAttributes(r.At(filterAttributes))
		}
	}
	if response.endedByEnvoy() {
		m.last = true
	}
	if len(message) > smallMessageBytes {
		response.detach()
	}
	return m, r.Err()
}

// isEnvoysReply reports whether a message is about a response that Envoy made itself.
func isEnvoysReply(message string) bool {
	var response responseInfo
	_, err := readProcMessage(message, &response)
	return err == nil && response.endedByEnvoy()
}

func (r *responseInfo) readGRPCStatus(headers []descriptors.Entry) {
	r.grpcStatus = cmp.Or(valueOf(headers, grpcStatusHeader), r.grpcStatus)
}

func (r *responseInfo) readAttributes(attributes wire.Reader) {
	for name, value := range attributes.Members() {
		switch name {
		case "response.flags":
			r.flags = uint64(value.At(wire.NumberValue).Double())
		case "response.code_details":
			r.details = value.At(wire.StringValue).Text
		case "upstream.request_attempt_count":
			r.unsent = value.At(wire.NumberValue).Double() == 0
		}
	}
}
