package envoyapi

import (
	"context"

	_ "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3" // for reflection
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// check is the ext_authz door.
func (s *Server) check(stream grpc.ServerStream) error {
	c := s.take(metrics.ExtAuthz)
	defer s.release(c)
	if err := stream.RecvMsg(&c.in); err != nil {
		return err
	}
	if err := s.answerCheck(stream.Context(), c); err != nil {
		return err
	}
	return stream.SendMsg(&c.out)
}

func (s *Server) answerCheck(ctx context.Context, c *call) error {
	s.begin(c)
	isHTTP, err := readCheck(c.in, &c.http)
	if err != nil {
		s.Metrics.BadRequest(c.door, causeOf(err))
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if isHTTP {
		s.describe(c)
		deadline, _ := ctx.Deadline()
		if err := s.decide(ctx, c, deadline); err != nil {
			return err
		}
	} else {
		// The network filter asks about a connection, of which the rules say nothing.
		s.Metrics.BadRequest(c.door, "no_http_attributes")
	}
	c.writeCheckResponse(s.shownRate(c))
	return nil
}

func (c *call) writeCheckResponse(rate *engine.Check) {
	w := &c.out
	// Envoy goes by this code alone: with OK it would ignore a denied_response.
	verdict := w.open(1)
	w.number(1, uint64([...]codes.Code{
		engine.Pass: codes.OK, engine.Flow: codes.ResourceExhausted, engine.Degrade: codes.Unavailable,
	}[c.refusal.verdict]))
	w.close(verdict)

	if c.refused() {
		denied := w.open(2)
		c.writeStatus(1)
		c.writeHeaders(2, rate)
		w.close(denied)
	} else {
		ok := w.open(3)
		c.writeHeaders(6, rate)
		w.close(ok)
	}
	c.writeMetadata(4, c.ruleMetadata())
}

// readCheck decodes a CheckRequest into h, and reports whether it is about an HTTP request.
func readCheck(message string, h *httpRequest) (isHTTP bool, err error) {
	h.reset()
	check := reader{rest: message}
	for check.next() {
		if check.tag != delimited|1 { // attributes
			continue
		}
		r := check.enter()
		for r.next() {
			switch r.tag {
			case delimited | 1: // source
				h.Peer = r.at(delimited|1, delimited|1, delimited|2).text // address.socket_address.address
				h.Principal = r.at(delimited | 4).text
			case delimited | 4: // request
				if http := r.at(delimited | 2); http.tag != 0 {
					isHTTP = true
					readHTTP(&http, h)
					r.leave(&http)
				}
			case delimited | 10: // context_extensions
				h.Context = append(h.Context, readEntry(&r))
			case delimited | 11: // metadata_context
				h.readClaims(&r)
			}
		}
		check.leave(&r)
	}
	return isHTTP, check.err
}

func readHTTP(outer *reader, h *httpRequest) {
	r := outer.enter()
	for r.next() {
		switch r.tag {
		case delimited | 2:
			h.Method = r.text
		case delimited | 3: // headers
			h.Headers = append(h.Headers, readEntry(&r))
		case delimited | 4:
			h.Path = r.text
		case delimited | 5:
			h.Host = r.text
		case delimited | 13: // header_map, which takes their place under encode_raw_headers
			h.Headers = readHeaders(&r, h.Headers)
		}
	}
	outer.leave(&r)
}
