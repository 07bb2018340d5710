package envoyapi

import (
	"errors"
	"slices"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

var (
	errNoDomain      = errors.New("the request has no domain")
	errNoDescriptors = errors.New("the request has no descriptors")
	errNoUnit        = errors.New("a descriptor's limit needs a unit, from SECOND to YEAR")
)

// causeOf names, for metrics, why a request could not be read.
func causeOf(err error) string {
	switch {
	case errors.Is(err, errNoDomain):
		return "no_domain"
	case errors.Is(err, errNoDescriptors):
		return "no_descriptors"
	case errors.Is(err, errNoUnit):
		return "override_without_unit"
	}
	return "garbled"
}

// ParseJSON reads a RateLimitRequest in protobuf's JSON form into req, whose
// slices it reuses. It fails for whatever the gRPC door calls malformed.
func ParseJSON(text []byte, req *descriptors.Request) error {
	wire, err := wireOfJSON(text)
	if err != nil {
		return err
	}
	return readRequest(wire, req)
}

// wireOfJSON encodes a RateLimitRequest as the gRPC door would receive it.
func wireOfJSON(text []byte) (string, error) {
	var message ratelimitv3.RateLimitRequest
	if err := protojson.Unmarshal(text, &message); err != nil {
		return "", err
	}
	wire, err := proto.Marshal(&message)
	return string(wire), err
}

// readRequest decodes a RateLimitRequest. Of too many descriptors or entries it
// keeps just enough for Oversize to notice.
func readRequest(message string, req *descriptors.Request) error {
	*req = descriptors.Request{Descriptors: req.Descriptors[:0]}
	r := reader{rest: message}
	for r.next() {
		switch r.tag {
		case delimited | 1:
			req.Domain = r.text
		case delimited | 2:
			if n := len(req.Descriptors); n <= descriptors.MaxDescriptors {
				req.Descriptors = slices.Grow(req.Descriptors, 1)[:n+1]
				if err := readDescriptor(r.enter(), &req.Descriptors[n]); err != nil {
					return err
				}
			}
		case varint | 3:
			req.Hits = uint32(r.number)
		}
	}
	switch {
	case r.err != nil:
		return r.err
	case req.Domain == "":
		return errNoDomain
	case len(req.Descriptors) == 0:
		return errNoDescriptors
	}
	return nil
}

func readDescriptor(r reader, d *descriptors.Descriptor) error {
	*d = descriptors.Descriptor{Entries: d.Entries[:0]}
	overridden := false
	for r.next() {
		switch r.tag {
		case delimited | 1:
			if len(d.Entries) <= descriptors.MaxEntries {
				d.Entries = append(d.Entries, readEntry(&r))
			}
		case delimited | 2:
			overridden = true
			readOverride(&r, &d.Override)
		case delimited | 3:
			d.Hits, d.HasHits = r.wrapped(d.Hits), true
		case varint | 4:
			d.Refund = r.number != 0
		}
	}
	if r.err == nil && overridden && d.Override.Unit == descriptors.NoUnit {
		return errNoUnit
	}
	return r.err
}

// readEntry reads the current field as a key (1) and a value (2), the shape of a
// descriptor's entry and of every protobuf map with text keys.
func readEntry(outer *reader) (e descriptors.Entry) {
	r := outer.enter()
	for r.next() {
		switch r.tag {
		case delimited | 1:
			e.Key = r.text
		case delimited | 2:
			e.Value = r.text
		}
	}
	outer.leave(&r)
	return e
}

func readOverride(outer *reader, o *descriptors.Override) {
	r := outer.enter()
	for r.next() {
		switch r.tag {
		case varint | 1:
			o.Limit = uint32(r.number)
		case varint | 2:
			o.Unit = descriptors.NoUnit
			if unit := uint32(r.number); unit <= uint32(descriptors.Week) {
				o.Unit = descriptors.Unit(unit)
			}
		case delimited | 3:
			o.Multiplier = uint32(r.wrapped(uint64(o.Multiplier)))
		}
	}
	outer.leave(&r)
}
