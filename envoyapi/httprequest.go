package envoyapi

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

const (
	// domainKey is the context extension, or gRPC metadata, that names the domain.
	domainKey = "domain"
	// jwtNamespace is where Envoy's JWT filter leaves what it has verified.
	jwtNamespace = "envoy.filters.http.jwt_authn"
	// A nested claim's name repeats those around it. Without these bounds, a token
	// with many claims under one long name would take time and memory by its square.
	maxClaimDepth  = 8
	maxClaimPrefix = 256
)

// An httpRequest is what ext_authz and ext_proc say of a request. They bring no
// descriptors, so the rules' authz block builds them from this.
type httpRequest struct {
	descriptors.Attributes
	hasBody bool // only ext_proc says
	mapping descriptors.Mapping
}

func (h *httpRequest) reset() {
	h.Attributes = descriptors.Attributes{Headers: h.Headers[:0], Context: h.Context[:0], Claims: h.Claims[:0]}
}

// describe fills c.request from c.http.
func (s *Server) describe(c *call) {
	h := &c.http
	c.rules.Map(valueOf(h.Context, domainKey), &h.Attributes, &h.mapping)
	copyRequest(&c.request, &h.mapping.Request)
	for _, source := range h.mapping.Missing {
		s.Metrics.MissingSource(c.request.Domain, source)
	}
	for _, source := range h.mapping.NeverPresent {
		s.Log.Warn("no request has had this source, so its descriptor limits nothing; have Envoy send it, or give it a default",
			"domain", c.request.Domain, "source", source)
	}
}

// copyRequest copies into the slices that to already has. Sharing those of from
// would let the next door that uses the call write into overlapping entries.
func copyRequest(to, from *descriptors.Request) {
	list := slices.Grow(to.Descriptors[:0], len(from.Descriptors))[:len(from.Descriptors)]
	for i, d := range from.Descriptors {
		d.Entries = append(list[i].Entries[:0], d.Entries...)
		list[i] = d
	}
	*to = *from
	to.Descriptors = list
}

// valueOf returns the value of the first entry with that key.
func valueOf(entries []descriptors.Entry, key string) string {
	for _, e := range entries {
		if e.Key == key {
			return e.Value
		}
	}
	return ""
}

// readHeaders appends the headers of the HeaderMap in the current field.
func readHeaders(outer *reader, headers []descriptors.Entry) []descriptors.Entry {
	list := outer.enter()
	for list.next() {
		if list.tag != delimited|1 {
			continue
		}
		var header descriptors.Entry
		r := list.enter()
		for r.next() {
			switch r.tag {
			case delimited | 1:
				header.Key = r.text
			case delimited | 2, delimited | 3: // value or raw_value
				header.Value = r.text
			}
		}
		list.leave(&r)
		headers = append(headers, header)
	}
	outer.leave(&list)
	return headers
}

// readClaims takes the verified claims from the Metadata in the current field.
// Each member of the JWT filter's namespace is one provider's payload.
func (h *httpRequest) readClaims(metadata *reader) {
	for namespace, payloads := range metadata.members() {
		if namespace == jwtNamespace {
			for _, payload := range payloads.members() {
				h.addClaims("", payload.at(structValue), 1)
			}
		}
	}
}

func (h *httpRequest) addClaims(prefix string, object reader, depth int) {
	for name, value := range object.members() {
		if text, ok := claimText(value); ok {
			h.Claims = append(h.Claims, descriptors.Entry{Key: prefix + name, Value: text})
		} else if depth < maxClaimDepth && len(prefix)+len(name) < maxClaimPrefix {
			h.addClaims(prefix+name+".", value.at(structValue), depth+1)
		}
	}
}

// claimText spells a scalar, or a list of strings such as an audience.
func claimText(value reader) (text string, ok bool) {
	r := value.enter()
	for r.next() {
		switch r.tag {
		case stringValue:
			return r.text, true
		case numberValue:
			return strconv.FormatFloat(math.Float64frombits(r.number), 'f', -1, 64), true
		case boolValue:
			return strconv.FormatBool(protowire.DecodeBool(r.number)), true
		case listValue:
			var items []string
			for list := r.enter(); list.next(); {
				if list.tag == delimited|1 {
					items = append(items, list.at(stringValue).text)
				}
			}
			return strings.Join(items, ","), true
		}
	}
	return "", false
}
