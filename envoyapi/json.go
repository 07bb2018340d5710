package envoyapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

const maxJSONBytes = descriptors.MaxTextBytes

// What it takes to turn JSON into protobuf, in bytes of memory.
const (
	// The text exists as the body, in generated messages, as protobuf, and as a string.
	jsonCostPerByte = 4
	// Each "{}" becomes a generated message, and a pointer in a growing list.
	jsonCostPerObject = 160
)

// serveJSON is the rate limit service for callers without gRPC. It has no deadline.
func (s *Server) serveJSON(w http.ResponseWriter, r *http.Request) {
	defer s.recoverCall(func(message string) { http.Error(w, message, http.StatusInternalServerError) })
	c := s.newCall(&s.protocols.json)
	defer s.release(c)
	c.traceHeaders.HTTP = r.Header

	body, err := s.receiveBody(c, http.MaxBytesReader(w, r.Body, maxJSONBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		s.countBadRequest(c.protocol, "request_too_large")
		http.Error(w, fmt.Sprintf("the body is longer than %d bytes", maxJSONBytes), http.StatusRequestEntityTooLarge)
		return
	}
	s.begin(c, time.Time{})
	if err == nil && c.message.dropped == nil {
		err = decodeJSON(body, c)
	}

	switch {
	case err != nil:
		s.countBadRequest(c.protocol, causeOf(err))
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	case c.message.dropped != nil:
		s.refuseUnchecked(c, c.message.dropped)
	case s.checkRulesHaveCome(c) != nil:
		http.Error(w, noRulesYet, http.StatusServiceUnavailable)
		return
	default:
		if err := s.decide(r.Context(), c, &c.request); err != nil {
			// A caller that only closed its sending half still reads this.
			http.Error(w, "the caller left", http.StatusRequestTimeout)
			return
		}
	}
	s.writeJSONResponse(w, c)
}

// receiveBody reads a body, and reserves in c.message the memory to decode it.
// If there is none, it marks the message as dropped.
func (s *Server) receiveBody(c *call, body io.Reader) ([]byte, error) {
	text := &c.body
	text.Reset()
	// A body need not say how long it is, so read on from one size of message to the next.
	for _, size := range [...]int{smallMessageBytes, ordinaryMessageBytes, maxJSONBytes} {
		if !s.reserveForBody(c, size, 2*size) { // the buffer grows by doubling
			// A client that is still sending would miss the answer.
			_, err := io.Copy(io.Discard, body)
			return nil, err
		}
		if _, err := text.ReadFrom(io.LimitReader(body, int64(size+1-text.Len()))); err != nil {
			return nil, err
		}
		if text.Len() <= size {
			break
		}
	}
	objects := bytes.Count(text.Bytes(), []byte("{"))
	s.reserveForBody(c, text.Len(), text.Len()*jsonCostPerByte+objects*jsonCostPerObject)
	return text.Bytes(), nil
}

// reserveForBody replaces the call's reservation, and reports whether there was room.
func (s *Server) reserveForBody(c *call, size, cost int) bool {
	c.message.memory.release()
	c.message.memory, c.message.dropped = s.reserve(c.protocol, size, int64(cost))
	return c.message.dropped == nil
}

func decodeJSON(body []byte, c *call) (err error) {
	c.message.text, err = protobufOfJSON(body)
	if err != nil {
		return err
	}
	return readRequest(c.message.text, &c.request)
}

// ParseJSON reads a RateLimitRequest in protobuf's JSON form into req, whose
// slices it reuses. It fails for whatever the rate limit service calls malformed.
func ParseJSON(text []byte, req *descriptors.Request) error {
	message, err := protobufOfJSON(text)
	if err != nil {
		return err
	}
	return readRequest(message, req)
}

// protobufOfJSON encodes a RateLimitRequest as it would arrive over gRPC.
func protobufOfJSON(text []byte) (string, error) {
	var request ratelimitv3.RateLimitRequest
	if err := protojson.Unmarshal(text, &request); err != nil {
		return "", err
	}
	message, err := proto.Marshal(&request)
	return string(message), err
}

func (s *Server) writeJSONResponse(w http.ResponseWriter, c *call) {
	writeRateLimitResponse(&c.out, &c.result, true)
	s.config.Extras.write(c)
	body, err := jsonOfResponse(c.out.Bytes)
	if err != nil {
		http.Error(w, "cannot encode the answer: "+err.Error(), http.StatusInternalServerError)
		return
	}
	setHeaders(w, c.result.HeadersBesideStatuses())
	w.Header().Set("Content-Type", "application/json") // a refusal's own body is inside, as rawBody
	if c.result.Refused() {
		w.WriteHeader(http.StatusTooManyRequests) // for a breaker too: the body tells them apart
	}
	_, _ = w.Write(body) // fails only if the caller has left
}

// jsonOfResponse turns an encoded RateLimitResponse into JSON.
func jsonOfResponse(message []byte) ([]byte, error) {
	var response ratelimitv3.RateLimitResponse
	if err := proto.Unmarshal(message, &response); err != nil {
		return nil, err
	}
	return protojson.Marshal(&response)
}
