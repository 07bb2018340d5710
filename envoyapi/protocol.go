package envoyapi

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ext-limiter/ext-limiter/internal/metrics"
)

// A protocol is what the shared code has to know of one way to reach the service.
type protocol struct {
	name           string // the label "door" of metrics and log lines
	outcomes       outcomeSource
	timeoutSetting string // what bounds a call's wait, in the words of Envoy's config
	calls          *metrics.Calls
	skipsDropped   bool // its stream goes on after a message for which there is no memory
}

// An outcomeSource is how the engine learns the way in which an admitted request ended.
type outcomeSource uint8

const (
	noOutcomes    outcomeSource = iota
	fromAccessLog               // the answer has a ticket, which Envoy's access log brings back
	fromStream                  // the call's own stream goes on until the request is over
)

type protocols struct {
	rateLimit, json, check, extAuthz, extProc protocol

	accessLog protocol // brings outcomes, and answers no calls
	quota     protocol // hands out shares, and hears of requests afterwards
}

func newProtocols(m *metrics.Metrics) protocols {
	answering := func(name string, outcomes outcomeSource, timeoutSetting string) protocol {
		return protocol{name: name, outcomes: outcomes, timeoutSetting: timeoutSetting, calls: m.Calls(name)}
	}
	return protocols{
		rateLimit: answering("ratelimit", fromAccessLog, "the rate limit filter's timeout"),
		json:      answering("json", noOutcomes, ""), // its calls have no deadline
		check:     answering("check", noOutcomes, "the ext_authz filter's http_service.server_uri.timeout"),
		extAuthz:  answering("ext_authz", fromAccessLog, "the ext_authz filter's grpc_service.timeout"),
		extProc: answering("ext_proc", fromStream,
			"the ext_proc filter's message_timeout, and "+timeoutKey+" in its grpc_service.initial_metadata"),
		accessLog: protocol{name: "access_log"},
		quota:     protocol{name: "quota", calls: m.Calls("quota"), skipsDropped: true},
	}
}

// A requestError says why a request cannot be used.
type requestError struct {
	cause string // for metrics, and as the reason of a refusal
	text  string
}

func (e *requestError) Error() string { return e.text }

// causeOf names, for metrics, why a request cannot be used.
func causeOf(err error) string {
	if known, ok := errors.AsType[*requestError](err); ok {
		return known.cause
	}
	return "garbled"
}

// countBadRequest counts a request that was malformed or past a limit. The cause must be a constant.
func (s *Server) countBadRequest(p *protocol, cause string) {
	s.config.Metrics.BadRequest(p.name, cause)
}

// malformed counts a request that could not be decoded, and returns the error for its caller.
func (s *Server) malformed(p *protocol, err error) error {
	s.countBadRequest(p, causeOf(err))
	return status.Error(codes.InvalidArgument, err.Error())
}
