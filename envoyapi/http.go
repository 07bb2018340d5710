package envoyapi

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// Handler serves POST /json, GET /healthcheck and GET /metrics.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", s.Metrics.Handler())
	mux.HandleFunc("GET /healthcheck", s.healthcheck)
	if s.TLS != nil && s.TLS.ClientAuth == tls.RequireAndVerifyClientCert {
		mux.HandleFunc("/json", func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "/json is off, because the gRPC port demands client certificates", http.StatusNotFound)
		})
	} else {
		mux.HandleFunc("POST /json", s.json)
	}
	return mux
}

func (s *Server) healthcheck(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Load() {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "OK")
}

// json is the rate limit door for callers without gRPC. It has no deadline.
func (s *Server) json(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if cause := recover(); cause != nil {
			http.Error(w, s.logPanic(cause), http.StatusInternalServerError)
		}
	}()
	c := s.take(metrics.JSON)
	defer s.release(c)

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, descriptors.MaxTextBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		s.Metrics.BadRequest(c.door, "request_too_large")
		http.Error(w, fmt.Sprintf("the body is longer than %d bytes", descriptors.MaxTextBytes), http.StatusRequestEntityTooLarge)
		return
	}
	s.begin(c)
	if err == nil {
		c.in, err = wireOfJSON(body)
	}
	if err == nil {
		err = readRequest(c.in, &c.request)
	}
	if err != nil {
		s.Metrics.BadRequest(c.door, causeOf(err))
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := s.decide(r.Context(), c, time.Time{}); err != nil {
		// A caller that only closed its sending half still reads this.
		http.Error(w, "the caller left", http.StatusRequestTimeout)
		return
	}

	c.writeRateLimitResponse()
	var response ratelimitv3.RateLimitResponse
	if err = proto.Unmarshal(c.out.b, &response); err == nil {
		body, err = protojson.Marshal(&response)
	}
	if err != nil {
		http.Error(w, "cannot encode the answer: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	for _, header := range response.GetResponseHeadersToAdd() {
		w.Header().Set(header.GetKey(), header.GetValue())
	}
	if c.refused() {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = w.Write(body) // fails only if nobody is left to tell
}
