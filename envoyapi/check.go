package envoyapi

import (
	"net/http"
	"strings"

	"github.com/ext-limiter/ext-limiter/internal/decision"
)

const checkPath = "/check"

// The headers that stand in for dynamic metadata, which HTTP does not have.
const (
	refusedHeader    = "X-Limiter-Refused"     // "flow" or "degrade"
	shadowRuleHeader = "X-Limiter-Shadow-Rule" // only on a 200, which proxies do not relay to the client
)

// badForwarding is the wiring fault of a proxy that does not describe its request as /check needs.
const badForwarding = "bad_forwarding"

// routeCheck sends /check and all below it to check, and the rest to others.
// A ServeMux would clean the end client's path, and redirect /check/../json.
func routeCheck(check, others http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, found := strings.CutPrefix(r.RequestURI, checkPath)
		if found && (rest == "" || rest[0] == '/' || rest[0] == '?') {
			check.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	})
}

// serveCheck is external authorization over HTTP: 200 admits, and all else refuses.
func (s *Server) serveCheck(w http.ResponseWriter, r *http.Request) {
	defer s.recoverCall(func(message string) { http.Error(w, message, http.StatusInternalServerError) })
	c := s.newCall(&s.protocols.check)
	defer s.release(c)
	c.traceHeaders.HTTP = r.Header

	proxy := proxyOf(r)
	if err := c.http.readForwarded(r, proxy); err != nil {
		s.countBadRequest(c.protocol, causeOf(err))
		// nginx shows nobody the body.
		s.reportMisconfig(misconfig{fault: badForwarding, protocol: c.protocol}, "a proxy's checks are refused: "+err.Error())
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if proxy == envoyProxy && c.http.Path == "/" && r.Header.Get(forwardedURI) != "" {
		s.reportMisconfig(misconfig{fault: badForwarding, protocol: c.protocol},
			"a proxy sends "+forwardedURI+" to /check/, so all its requests count as the path /; remove the last slash from its address")
	}

	s.begin(c, proxy.deadline(r))
	size := c.http.size()
	c.message.memory, c.message.dropped = s.reserve(c.protocol, size, int64(size))
	if c.message.dropped != nil {
		s.refuseUnchecked(c, c.message.dropped)
	} else if s.decideHTTP(r.Context(), c) != nil {
		http.Error(w, "the caller left", http.StatusRequestTimeout)
		return
	}
	writeCheckAnswer(w, proxy, &c.result)
}

func writeCheckAnswer(w http.ResponseWriter, proxy proxyKind, result *decision.Result) {
	setHeaders(w, result.Headers())
	if !result.Refused() {
		if rule := result.ShadowRule(); rule != "" {
			w.Header().Set(shadowRuleHeader, quotable(rule))
		}
		return
	}
	w.Header().Set(refusedHeader, result.Verdict.String())
	w.WriteHeader(proxy.refusalStatus(result))
	// nginx reads no body, and so closes a connection on which one comes.
	if proxy != nginxProxy {
		_, _ = w.Write(result.Body()) // fails only if the caller has left
	}
}

// refusalStatus returns a status that the proxy takes for a refusal, and not for a failure of the check.
func (p proxyKind) refusalStatus(result *decision.Result) int {
	switch p {
	case envoyProxy:
		return http.StatusTooManyRequests // on a 5xx, failure_mode_allow would admit the request
	case nginxProxy:
		return http.StatusForbidden
	}
	return result.HTTPStatus()
}
