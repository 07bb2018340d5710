package envoyapi

import (
	"context"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// domainKey is the context extension, or gRPC metadata, that names the domain.
const domainKey = "domain"

// Two bytes of a message can decode to a header of 32 bytes, and ten to a claim of
// hundreds. These limits bound that growth. Envoy accepts 100 headers by default.
const (
	maxHeaders = 1 << 15 // and as many context extensions
	maxClaims  = 1 << 12
)

// An httpRequest is what ext_authz, ext_proc and /check say of a request. They
// bring no descriptors, so the rules' authz block builds them from this.
type httpRequest struct {
	descriptors.Attributes
	hasBody bool // only ext_proc says
	mapping descriptors.Mapping
}

func (h *httpRequest) reset() {
	h.Attributes = descriptors.Attributes{Headers: h.Headers[:0], Context: h.Context[:0], Claims: h.Claims[:0]}
	h.hasBody = false
}

// appendBounded appends an entry until the list has one more than maxHeaders, which shows that it is too long.
func appendBounded(list []descriptors.Entry, entry descriptors.Entry) []descriptors.Entry {
	if len(list) > maxHeaders {
		return list
	}
	return append(list, entry)
}

// decideHTTP is [Server.decide] for the request in c.http.
func (s *Server) decideHTTP(ctx context.Context, c *call) error {
	h := &c.http
	if len(h.Headers) > maxHeaders || len(h.Context) > maxHeaders || len(h.Claims) > maxClaims {
		s.refuseUnchecked(c, &exceededLimit{reason: "too_many_attributes"})
		return nil
	}
	c.question.Rules.Map(valueOf(h.Context, domainKey), &h.Attributes, &h.mapping)
	request := &h.mapping.Request
	if request.Domain == "" {
		s.warnOfUnlistedHost(c.protocol)
	}
	for _, source := range h.mapping.Missing {
		s.config.Activity.RecordMissingSource(request.Domain, source)
	}
	for _, source := range s.sources.Observe(&h.mapping) {
		s.config.Log.Warn("no request has had this source, so its descriptor limits nothing; have Envoy send it, or give it a default",
			"domain", request.Domain, "source", source)
	}
	return s.decide(ctx, c, request)
}

// warnOfUnlistedHost leaves the host out, since the client wrote it.
func (s *Server) warnOfUnlistedHost(p *protocol) {
	s.unlistedHostWarning.Do(func() {
		s.config.Log.Warn("no domain takes a request's host, so the request is not limited; "+
			"add the host to authz.hosts, or give one domain an authz block without hosts", "door", p.name)
	})
}

// valueOf reads an absent key as empty.
func valueOf(entries []descriptors.Entry, key string) string {
	value, _ := descriptors.FirstValue(entries, key)
	return value
}
