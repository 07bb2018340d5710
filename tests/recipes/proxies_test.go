package recipes

import (
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const otherProxies page = "recipes/other-proxies.md"

// proxyConfig returns a config from the page, with the test's own addresses in it.
func (s site) proxyConfig(name string, listen string) string {
	_, port, _ := strings.Cut(listen, ":")
	ports := strings.NewReplacer(":10000", ":"+port, "127.0.0.1:8080", s.limiter.HTTP, "127.0.0.1:8000", s.upstream.Addr)
	return ports.Replace(otherProxies.file(s.t, name))
}

// startProxy runs a program in a folder of its own that has its config, until it listens.
func (s site) startProxy(listen, configName, config string, command ...string) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = s.t.TempDir()
	cmd.Env = append(os.Environ(), "HOME="+cmd.Dir)
	rig.WriteFile(s.t, filepath.Join(cmd.Dir, configName), config)
	proctest.Start(s.t, cmd).Await(command[0]+" to listen", func() bool {
		conn, err := net.Dial("tcp", listen)
		return err == nil && conn.Close() == nil
	})
}

func (s site) nginx() (addr string) {
	addr = proctest.FreeAddr(s.t).String()
	// It must write nothing outside its folder.
	config := replace(s.t, s.proxyConfig("nginx.conf", addr), "http {", `http {
		access_log off; client_body_temp_path body; proxy_temp_path proxy;
		fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;`)
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx" // which is on no user's PATH
	}
	s.startProxy(addr, "nginx.conf", config,
		program, "-p", ".", "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off; pid nginx.pid;")
	return addr
}

func (s site) envoyOverHTTP() (addr string) { return s.envoyOf(otherProxies).Addr }

func TestOneLimitIsSharedExactlyByEnvoyOverGRPCAndHTTPAndNginx(t *testing.T) {
	t.Parallel()
	s := startSite(t, otherProxies.file(t, "rules.yaml"))
	proxies := []string{s.envoy(shipped("ext_authz")).Addr, s.envoyOverHTTP(), s.nginx()}
	for i, remaining := range []string{"29", "28", "27"} {
		wantHeader(t, newClient(t, proxies[i], 2).want(http.StatusOK, "/search?q=a"), "X-RateLimit-Remaining", remaining)
	}
	got := together(90, func(i int) rig.Response { return newClient(t, proxies[i%3], 2).get("/search") })
	if want := map[int]int{200: 27, 429: 63}; !maps.Equal(got, want) || len(s.upstream.Arrivals()) != 30 {
		t.Errorf("got %v and %d at the upstream, want %v and 30", got, len(s.upstream.Arrivals()), want)
	}
}

func TestNginxAndEnvoyOverHTTP(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(site) string{"nginx": site.nginx, "Envoy": site.envoyOverHTTP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, visitor := testProxy(t, start)
			s.limiter.Kill()
			visitor.want(http.StatusOK, "/search")
		})
	}
}

// Out of ports for new connections, nginx would take the limiter for down, and admit.
func TestNginxKeepsItsConnectionThroughRefusals(t *testing.T) {
	t.Parallel()
	s := startSite(t, replace(t, otherProxies.file(t, "rules.yaml"), "limit: 30", "limit: 1")+"response: {body: json}\n")
	var connections atomic.Int64
	counter := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.limiter.HTTP}))
	counter.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	counter.Start()
	defer counter.Close()
	s.limiter.HTTP = counter.Listener.Addr().String()

	visitor := newClient(t, s.nginx(), 2)
	visitor.want(http.StatusOK, "/search")
	for range 5 {
		visitor.want(http.StatusTooManyRequests, "/search")
	}
	if got := connections.Load(); got != 1 {
		t.Errorf("nginx made %d connections, want 1", got)
	}
}

// testProxy checks what must hold behind every proxy. It returns a client that is over its limit.
func testProxy(t *testing.T, start func(site) string) (site, client) {
	rules := replace(t, otherProxies.file(t, "rules.yaml"), "limit: 30", "limit: 1")
	rules = replace(t, rules, "    - [path, remote_address]\n", "    - [path, remote_address]\n    - [path]\n")
	s := startSite(t, rules+"  - {key: path, value: /fragile, degrade: [{error_count: 1, open_for: 1h}]}\n")
	proxy := start(s)

	visitor := newClient(t, proxy, 2)
	visitor.want(http.StatusOK, "/search")
	refusal := visitor.want(http.StatusTooManyRequests, "/search")
	wantHeader(t, refusal, "Retry-After", `\d+`)
	wantHeader(t, refusal, "X-RateLimit-Limit", "1")
	newClient(t, proxy, 3).want(http.StatusOK, "/search")
	visitor.want(http.StatusForbidden, "/other", rig.StatusHeader+": 403")
	wantNoWayAround(s, visitor)

	// Calls over gRPC open the breaker, and then it holds for this proxy too.
	overGRPC := newClient(t, s.envoy(shipped("ext_proc")).Addr, 2)
	rig.Eventually(t, "the breaker to open", func() bool {
		return overGRPC.get("/fragile", rig.StatusHeader+": 500").Status == http.StatusServiceUnavailable
	})
	wantHeader(t, visitor.want(http.StatusServiceUnavailable, "/fragile"), "Retry-After", `\d+`)
	return s, visitor
}

// wantNoWayAround has a client that is over its limit for /search try to choose another path, address or status.
func wantNoWayAround(s site, visitor client) {
	arrivals := len(s.upstream.Arrivals())
	for _, target := range []string{
		"/search?refuse=403", "/search?refuse=200", "/search?/../other", "//search", "/other/../search", "/%73earch", "http://shop.test/search",
	} {
		visitor.want(http.StatusTooManyRequests, target)
	}
	for _, header := range []string{
		"X-Forwarded-Uri: /other", "X-Forwarded-Host: other.test", "X-Forwarded-Method: PUT", "X-Original-Uri: /other",
		"X-Forwarded-For: 192.0.2.1", "X-Forwarded-For: 192.0.2.1,\r\nX-Forwarded-For: 192.0.2.2", "X-Real-Ip: 192.0.2.1",
		"X-Envoy-Original-Path: /other", "X-Envoy-Expected-Rq-Timeout-Ms: 1", "X-Envoy-Upstream-Rq-Timeout-Ms: 1",
		"X-Limiter-Refused: degrade",
	} {
		visitor.want(http.StatusTooManyRequests, "/search", header)
	}

	// These may upset the check itself. Any refusal will do.
	visitor.get("/search/%zz/..")
	for _, header := range []string{
		"Connection: X-Forwarded-For, X-Forwarded-Uri", "Connection: upgrade\r\nUpgrade: websocket", "Expect: nothing", "X-Odd: a\x01b",
	} {
		visitor.get("/search", header)
	}
	if got := len(s.upstream.Arrivals()) - arrivals; got != 0 {
		s.t.Errorf("%d requests over the limit reached the upstream", got)
	}
}

func TestRepeatingAHeaderGivesNoFreshCountThroughEnvoyOverHTTP(t *testing.T) {
	t.Parallel()
	s := startSite(t, "domain: shop\nauthz: {descriptors: [[header.x-user]]}\ndescriptors: [{key: header.x-user, flow: [{limit: 1, per: 1h}]}]")
	envoy := s.envoyOf(otherProxies, rig.Edit{Old: "{exact: x-forwarded-for}", New: "{exact: x-forwarded-for}, {exact: x-user}"})
	visitor := newClient(t, envoy.Addr, 2)
	visitor.want(http.StatusOK, "/", "X-User: ann")
	visitor.want(http.StatusTooManyRequests, "/", "X-User: ann", "X-User: again")
}

func TestEnvoyOverHTTPTellsItsTimeout(t *testing.T) {
	t.Parallel()
	s := startSite(t, "domain: shop\nauthz: {descriptors: [[path]]}\ndescriptors: [{key: path, flow: [{limit: 1, per: 1m, queue: 5m}]}]")
	visitor := newClient(t, s.envoyOverHTTP(), 2)
	visitor.want(http.StatusOK, "/")
	visitor.want(http.StatusTooManyRequests, "/")
	s.limiter.AwaitLog("server_uri.timeout")
}
