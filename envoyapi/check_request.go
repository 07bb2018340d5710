package envoyapi

import (
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// A check mixes what the proxy says with what the end client sent, and proxies
// differ in which is which:
//
//	                   the proxy's own             the client's
//	/check/PATH?QUERY  the last X-Forwarded-For    QUERY, X-Forwarded-Method, -Host and -Uri
//	/check?QUERY       that, QUERY and the three   x-envoy-*
//
// So only the URL tells them apart, since no client can move its check from one
// form to the other. Each form reads nothing that is the client's in it.

// A proxyKind is a way to ask /check.
type proxyKind uint8

const (
	envoyProxy       proxyKind = iota // /check/PATH, with the request's own method and host
	forwardAuthProxy                  // /check, from Traefik or Caddy
	nginxProxy                        // /check?refuse=403
)

const (
	forwardedMethod = "X-Forwarded-Method"
	forwardedHost   = "X-Forwarded-Host"
	forwardedURI    = "X-Forwarded-Uri"
	forwardedFor    = "X-Forwarded-For"

	envoyTimeoutHeader = "X-Envoy-Expected-Rq-Timeout-Ms"
)

// nginx writes "unix:" in place of the address of a peer on a Unix socket. That peer is on the same host.
const (
	unixPeerPrefix = "unix:"
	loopback       = "127.0.0.1"
)

// proxyOf takes a request that [routeCheck] has let through. Any other query is
// ignored, because Caddy passes on the client's unless it is told not to.
func proxyOf(r *http.Request) proxyKind {
	switch {
	case strings.HasPrefix(r.RequestURI, checkPath+"/"):
		return envoyProxy
	case r.URL.RawQuery == "refuse=403":
		return nginxProxy
	}
	return forwardAuthProxy
}

// deadline returns when the proxy gives up, or zero if it does not say.
func (p proxyKind) deadline(r *http.Request) time.Time {
	if p != envoyProxy {
		return time.Time{}
	}
	ms, err := strconv.ParseUint(r.Header.Get(envoyTimeoutHeader), 10, 32)
	if err != nil || ms == 0 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(ms) * time.Millisecond)
}

// readForwarded fills h with the end client's request, of which r asks.
func (h *httpRequest) readForwarded(r *http.Request, proxy proxyKind) error {
	h.reset()
	if proxy == envoyProxy {
		h.Method = r.Method
		h.Host = r.Host
		h.Path = strings.TrimPrefix(r.RequestURI, checkPath)
	} else {
		h.Method = onlyValue(r.Header, forwardedMethod)
		h.Host = onlyValue(r.Header, forwardedHost)
		h.Path = onlyValue(r.Header, forwardedURI)
	}
	h.Peer = lastItem(r.Header[forwardedFor])
	if strings.HasPrefix(h.Peer, unixPeerPrefix) {
		// In the header too, since trusted_hops counts from the peer's place in it.
		forwarded := strings.Join(r.Header[forwardedFor], ",")
		r.Header.Set(forwardedFor, forwarded[:strings.LastIndex(forwarded, h.Peer)]+loopback)
		h.Peer = loopback
	}

	switch {
	case h.Method == "":
		return proxy.lacks(forwardedMethod, "one method", "$request_method")
	case proxy != envoyProxy && len(r.Header[forwardedHost]) != 1: // it is empty if the client named no host
		return proxy.lacks(forwardedHost, "one host", "$host")
	case !strings.HasPrefix(h.Path, "/") && h.Path != "*":
		return proxy.lacks(forwardedURI, "one path", "$request_uri")
	case !isAddress(h.Peer):
		return proxy.lacks(forwardedFor, "the client's address at its end", "$proxy_add_x_forwarded_for")
	}

	// The pseudo-headers are sources over gRPC too.
	h.Headers = append(h.Headers,
		descriptors.Entry{Key: ":method", Value: h.Method},
		descriptors.Entry{Key: ":authority", Value: h.Host},
		descriptors.Entry{Key: ":path", Value: h.Path})
	for name, values := range r.Header {
		key := strings.ToLower(name)
		for _, value := range values {
			h.Headers = appendBounded(h.Headers, descriptors.Entry{Key: key, Value: value})
		}
	}
	return nil
}

// lacks returns the error for a forwarded header that does not hold what it must.
func (p proxyKind) lacks(header, what, nginxVariable string) error {
	fix := "in nginx, add `proxy_set_header " + header + " " + nginxVariable + ";`. " +
		"Traefik's forwardAuth and Caddy's forward_auth send it by themselves. Envoy needs `path_prefix: /check`"
	if p == envoyProxy {
		fix = "in Envoy, set `use_remote_address: true`, and list x-forwarded-for in the ext_authz filter's allowed_headers"
	}
	return &requestError{cause: badForwarding, text: header + " must have " + what + "; " + fix}
}

// onlyValue reads a repeated header as absent, since one of its values may be the client's.
func onlyValue(header http.Header, name string) string {
	values := header[name]
	if len(values) != 1 {
		return ""
	}
	return values[0]
}

// lastItem returns the last item of a list with commas, which may span several headers.
func lastItem(values []string) string {
	if len(values) == 0 {
		return ""
	}
	last := values[len(values)-1]
	return strings.TrimSpace(last[strings.LastIndexByte(last, ',')+1:])
}

// isAddress accepts an IP address, with or without a port.
func isAddress(text string) bool {
	if _, err := netip.ParseAddr(text); err == nil {
		return true
	}
	_, err := netip.ParseAddrPort(text)
	return err == nil
}

// size returns how many bytes of text the request holds.
func (h *httpRequest) size() (bytes int) {
	for _, header := range h.Headers {
		bytes += len(header.Key) + len(header.Value)
	}
	return bytes
}
