// Package doors tests the three shipped Envoy configs from the outside: what
// clients get, and what reaches the upstream.
package doors

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// The doors, by the names of their configs.
const (
	rateLimit = "ratelimit"
	extAuthz  = "ext_authz"
	extProc   = "ext_proc"
)

func allDoors() []string    { return []string{rateLimit, extAuthz, extProc} }
func ticketDoors() []string { return []string{rateLimit, extAuthz} }
func authzDoors() []string  { return []string{extAuthz, extProc} }

// each runs a subtest for every name, all at once. They mostly wait, and
// t.Parallel would run only as many as there are cores.
func each(t *testing.T, names []string, test func(t *testing.T, name string)) {
	var running sync.WaitGroup
	for _, name := range names {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	running.Wait()
}

// shop starts a rule file with the descriptors that the rate limit config builds.
const shop = `
domain: shop
authz:
  descriptors:
    - [path]
    - [{key: tenant, from: header.x-tenant, default: anonymous}]
    - [{key: limiter.priority, from: header.x-priority, default: "false"}]
`

// stack is Envoy with a shipped config, the limiter and an upstream.
type stack struct {
	t        testing.TB
	limiter  *rig.Limiter
	envoy    *rig.Envoy
	upstream *rig.Upstream
	server   *httptest.Server // the upstream's listener
	client   *http.Client
}

func start(t testing.TB, door, rules string, edits ...rig.Edit) *stack {
	t.Helper()
	return connect(t, door, []*rig.Limiter{rig.StartLimiter(t, rules, "--drain", "0s")}, edits...)
}

func connect(t testing.TB, door string, limiters []*rig.Limiter, edits ...rig.Edit) *stack {
	t.Helper()
	s := &stack{t: t, limiter: limiters[0], upstream: rig.StartUpstream(t)}
	s.server = serve(t, misbehaving(s.upstream))
	s.envoy = startEnvoy(t, door, limiters, s.server, edits...)
	s.client = newClient(t)
	return s
}

func startEnvoy(t testing.TB, door string, limiters []*rig.Limiter, upstream *httptest.Server, edits ...rig.Edit) *rig.Envoy {
	t.Helper()
	return rig.StartEnvoy(t, rig.EnvoyConfig{
		File: "envoy/" + door + ".yaml", Edits: edits, Limiters: limiters, Upstream: upstream.Listener.Addr().String(),
	})
}

// newClient speaks HTTP/2, which gRPC needs and which holds many requests on few sockets.
func newClient(t testing.TB) *http.Client {
	transport := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 8}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

func serve(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server
}

// Request headers that make the upstream answer in ways a status cannot express.
const (
	startBody = "x-test-start-body" // send the headers before any delay or hold
	resetBody = "x-test-reset-body" // send the headers, then reset the stream
)

func misbehaving(upstream http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		has := func(header string) bool { return r.Header.Get(header) != "" }
		if has(startBody) || has(resetBody) {
			_, _ = io.WriteString(w, "the start")
			_ = http.NewResponseController(w).Flush()
			w = httptest.NewRecorder()
		}
		upstream.ServeHTTP(w, r)
		if has(resetBody) {
			panic(http.ErrAbortHandler)
		}
	})
}

// do sends a request with the given header names and values, in turn. If no
// response comes, its status is 0.
func (s *stack) do(ctx context.Context, path string, headers ...string) rig.Response {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.envoy.Addr+path, nil)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	res, err := s.client.Do(req)
	if err != nil {
		return rig.Response{}
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body) // some tests cut it short
	return rig.Response{Status: res.StatusCode, Header: res.Header, Body: string(body)}
}

func (s *stack) get(path string, headers ...string) rig.Response {
	return s.do(s.t.Context(), path, headers...)
}

func (s *stack) want(t testing.TB, status int, path string, headers ...string) rig.Response {
	t.Helper()
	res := s.get(path, headers...)
	if res.Status != status {
		t.Errorf("GET %s %q: status %d, want %d", path, headers, res.Status, status)
	}
	return res
}

// hold returns once the upstream has a request that it will not answer before
// its Release. The client gives up on abort.
func (s *stack) hold(path string, headers ...string) (response <-chan rig.Response, abort func()) {
	s.t.Helper()
	before := len(s.upstream.Arrivals())
	ctx, abort := context.WithCancel(s.t.Context())
	done := make(chan rig.Response, 1)
	go func() { done <- s.do(ctx, path, append(headers, rig.HoldHeader, "yes")...) }()
	rig.Eventually(s.t, "the request to reach the upstream", func() bool { return len(s.upstream.Arrivals()) > before })
	return done, abort
}

// atOnce runs n copies of request and waits for them.
func atOnce(n int, request func()) {
	var running sync.WaitGroup
	for range n {
		running.Go(request)
	}
	running.Wait()
}

// broken reports whether a breaker gave the response.
func broken(res rig.Response) bool {
	return res.Status == http.StatusServiceUnavailable && res.Header.Get("Retry-After") != ""
}

// Metrics that many tests read.
const (
	outcomes       = "ext_limiter_outcomes_total"
	inFlight       = "ext_limiter_in_flight"
	ignoredTickets = "ext_limiter_ignored_tickets_total"
	badRequests    = "ext_limiter_bad_requests_total"
	wiringFaults   = "ext_limiter_wiring_faults_total"
)

// before puts lines into a config ahead of the line that starts with next, at its indentation.
func before(indent int, next, lines string) rig.Edit {
	return rig.Edit{Old: next, New: strings.ReplaceAll(strings.TrimSpace(lines)+"\n"+next, "\n", "\n"+strings.Repeat(" ", indent))}
}

// laterFilter adds an HTTP filter between the door and the router.
func laterFilter(filter string) rig.Edit {
	return before(18, "- name: envoy.filters.http.router", filter)
}

// refuseHeader makes the filter of [refusingFilter] answer 503.
const refuseHeader = "x-test-refuse"

// refuser is a filter that answers requests with [refuseHeader] itself.
const refuser = `
- name: refuse
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault
    headers: [{name: ` + refuseHeader + `, present_match: true}]
    abort: {http_status: 503, percentage: {numerator: 100}}`

func refusingFilter() rig.Edit { return laterFilter(refuser) }

// impatientRoute makes Envoy give up on /impatient after 100 ms.
func impatientRoute() rig.Edit {
	return before(24, "- match: {prefix: /}", "- {match: {prefix: /impatient}, route: {cluster: upstream, timeout: 0.1s}}")
}

// signsOfLifeEvery changes how often Envoy logs a request that is in flight.
func signsOfLifeEvery(interval string) rig.Edit {
	return rig.Edit{Old: "access_log_flush_interval: 1s", New: "access_log_flush_interval: " + interval}
}

// http2Upstream is the change that the configs ask for in front of a gRPC server.
func http2Upstream() rig.Edit {
	return rig.Edit{Old: "{http_protocol_options: {}}", New: "{http2_protocol_options: {}}"}
}

func allowWebSockets() rig.Edit {
	return before(16, "http_filters:", "upgrade_configs: [{upgrade_type: websocket}]")
}

// checkTimeout changes how long Envoy waits for the limiter.
func checkTimeout(door, timeout string) []rig.Edit {
	edits := []rig.Edit{{Old: "timeout: 1s", New: "timeout: " + timeout}}
	if door == extProc {
		edits = append(edits, rig.Edit{Old: "value: 1s", New: "value: " + timeout})
	}
	return edits
}
