package envoyapi

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/ext-limiter/ext-limiter/engine"
	"github.com/ext-limiter/ext-limiter/envoyapi/internal/wire"
)

// trailersGrace is how long a gRPC probe whose response has begun waits for its
// status. That of a unary call comes at once, in the trailers.
const trailersGrace = 100 * time.Millisecond

// A procRequest is an admitted request whose response we have to see.
type procRequest struct {
	ticket          engine.Ticket
	headersAnswer   wire.Writer // the answer to its response headers
	began, admitted time.Time
	hasBody, isGRPC bool

	response   responseInfo
	answeredAt time.Time // when the upstream's response or Envoy's own came; zero until then
	lost       bool      // we left the stream first

	// Each is nil unless it is needed.
	renewalDue, verdictDue <-chan time.Time
}

// awaitResponse answers messages until the request is over. It returns the answer
// to the last one, if that is still owed. An abort ends the stream just as success does.
func (s *Server) awaitResponse(stream grpc.ServerStream, in receiver, request *procRequest) (lastAnswer *wire.Writer) {
	if every := request.ticket.RenewEvery(); every > 0 {
		renewals := time.NewTicker(every)
		defer renewals.Stop()
		request.renewalDue = renewals.C
	}
	for {
		next, ok := s.nextProcMessage(in, request)
		if !ok {
			return nil
		}
		if next.dropped != nil {
			// Only a message of a known kind can be answered, so Envoy has to go on alone.
			s.countBadRequest(&s.protocols.extProc, next.dropped.reason)
			request.lost = true
			return nil
		}
		m, err := readProcMessage(next.text, &request.response)
		next.memory.release()
		if err != nil || m.kind == 0 {
			s.countBadRequest(&s.protocols.extProc, causeOf(err))
			continue
		}

		answer := &request.headersAnswer
		if m.kind == procResponseHeaders {
			s.responseBegan(request, m.serviceTime)
		} else {
			answer = unchanged(m.kind)
		}
		nothingMoreToLearn := request.answered() && (m.last || request.ticket.Empty())
		if nothingMoreToLearn || m.kind == procResponseTrailers {
			return answer
		}
		if stream.SendMsg(answer) != nil {
			return nil
		}
	}
}

// nextProcMessage waits for a message. An open stream is a sign of life, so
// meanwhile it renews the request's slots.
func (s *Server) nextProcMessage(in receiver, request *procRequest) (_ message, ok bool) {
	for {
		select {
		case next := <-in.messages:
			return next, true
		case <-request.renewalDue:
			s.config.Engine.Renew(time.Now(), &request.ticket)
		case <-request.verdictDue:
			s.judgeResponse(request)
		case <-in.ctx.Done():
			return message{}, false
		case <-s.graceOver:
			request.lost = true
			return message{}, false
		}
	}
}

func (s *Server) responseBegan(request *procRequest, serviceTime string) {
	s.configWatch.streamOutcomes.arrived()
	request.noteResponse(serviceTime)
	response := &request.response
	switch {
	case response.status == 0:
		s.reportProcSetting("forward_rules",
			"responses lack their status, so breakers and count_if rules miss failures; remove ext_proc's forward_rules")
	case serviceTime == "" && response.details == viaUpstream && !request.hasBody && !response.request.upgrades:
		s.reportProcSetting("suppress_envoy_headers",
			"responses lack x-envoy-upstream-service-time, so breakers miss slow answers to requests with a body; turn off the router's suppress_envoy_headers")
	}
	switch {
	case !request.ticket.AwaitsResponse():
	case request.isGRPC:
		request.verdictDue = time.After(trailersGrace)
	default:
		s.judgeResponse(request)
	}
}

func (s *Server) judgeResponse(request *procRequest) {
	now := time.Now()
	s.config.Engine.Responded(now, &request.ticket, request.outcome(now))
}

func (r *procRequest) noteHeaders(h *httpRequest) {
	for _, header := range h.Headers {
		r.response.request.readHeader(header.Key, header.Value)
	}
	r.hasBody = h.hasBody && !r.response.request.isHandshake()
	r.isGRPC = strings.HasPrefix(valueOf(h.Headers, "content-type"), "application/grpc")
	r.response.uploading = r.hasBody // until something shows that it has ended
}

func (r *procRequest) answered() bool { return !r.answeredAt.IsZero() }

// noteResponse records that the response has begun. serviceTime is Envoy's own
// figure, if it gave one: whole milliseconds, from the end of the client's upload.
func (r *procRequest) noteResponse(serviceTime string) {
	response := &r.response
	r.answeredAt = time.Now()
	response.responded = !response.endedByEnvoy()
	response.latency = r.answeredAt.Sub(r.admitted)
	ms, err := strconv.ParseUint(serviceTime, 10, 32)
	if err == nil {
		response.latency = min(response.latency, time.Duration(ms+1)*time.Millisecond)
	}
	// Envoy starts that clock, and the route's timeout, only once it has the whole request.
	if err == nil || response.has(upstreamRequestTimeout) || response.status == http.StatusSwitchingProtocols {
		response.uploading = false
	}
}

// outcome is how the request has gone until now.
func (r *procRequest) outcome(now time.Time) engine.Outcome {
	response := r.response
	response.elapsed = now.Sub(r.began)
	switch {
	case r.answered():
		response.streaming = now.Sub(r.answeredAt)
	case r.lost:
		return engine.Outcome{Unsent: true, Lost: true}
	default:
		response.latency = now.Sub(r.admitted)
	}
	outcome := response.outcome()
	// Without a response nothing shows whether an upload ended, so the upstream may have had all of it.
	outcome.Lost = !r.answered() && response.uploading
	return outcome
}
