package envoyapi

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// oneLogin admits a single POST to shop.test/login from 192.0.2.7, and limits nothing else.
const oneLogin = `
authz: {hosts: [shop.test], descriptors: [[method, path, remote_address]]}
descriptors:
  - {key: method, value: POST, descriptors: [{key: path, value: /login, descriptors: [{key: remote_address, value: 192.0.2.7, flow: [{limit: 1, per: 1h}]}]}]}
`

// How the two forms begin, for that request.
const (
	envoyLogin     = "POST /check/login HTTP/1.1\nHost: shop.test\n"
	forwardedLogin = " HTTP/1.1\nHost: limiter\nX-Forwarded-Method: POST\nX-Forwarded-Host: shop.test\nX-Forwarded-Uri: /login\n"
	fromClient     = "X-Forwarded-For: 192.0.2.7\n"
)

func parseRequest(head string) (*http.Request, error) {
	return http.ReadRequest(bufio.NewReader(strings.NewReader(head + "\n")))
}

// askCheck sends the head of a request, as it is on the wire, to the HTTP port.
func (f *fixture) askCheck(head string) *httptest.ResponseRecorder {
	f.t.Helper()
	request, err := parseRequest(head)
	if err != nil {
		f.t.Fatal(err)
	}
	w := httptest.NewRecorder()
	f.Handler().ServeHTTP(w, request)
	return w
}

func TestNothingThatAClientAddsGetsPastCheck(t *testing.T) {
	f := serveRules(t, oneLogin)
	if w := f.askCheck(envoyLogin + fromClient); w.Code != http.StatusOK || w.Header().Get("X-RateLimit-Remaining") != "0" {
		t.Fatalf("the first request got %d with %v", w.Code, w.Header())
	}
	envoyAsks := func(target string) string { return strings.Replace(envoyLogin, "/login", target, 1) + fromClient }
	for head, want := range map[string]int{
		envoyLogin + fromClient + "X-Forwarded-Uri: /\nX-Forwarded-Method: GET\nX-Forwarded-Host: other\n": 429,
		envoyLogin + "X-Forwarded-For: 198.51.100.1, 192.0.2.7\n":                                          429,
		envoyLogin + "X-Forwarded-For: 198.51.100.1\n" + fromClient:                                        429,
		envoyLogin + "X-Forwarded-For: [::ffff:192.0.2.7]:4711\n":                                          429,

		envoyAsks("/login?refuse=403"): 429,
		envoyAsks("//login"):           429,
		envoyAsks("/../login"):         429,
		envoyAsks("/a/%2e%2e/%6cogin"): 429,
		envoyAsks("/../json"):          200,

		"GET /check" + forwardedLogin + fromClient:                                429,
		"GET /check?" + forwardedLogin + fromClient:                               429,
		"GET /check?refuse=200&domain=other" + forwardedLogin + fromClient:        429,
		"GET /check?refuse=403" + forwardedLogin + fromClient:                     403,
		"GET /check" + forwardedLogin + fromClient + "X-Forwarded-Uri: /\n":       400,
		"GET /check" + forwardedLogin + fromClient + "X-Real-Ip: 198.51.100.1\n":  429,
		"GET /check" + forwardedLogin + "X-Forwarded-For: 192.0.2.7, elsewhere\n": 400,
		"GET /checkout" + forwardedLogin + fromClient:                             404,
	} {
		if w := f.askCheck(head); w.Code != want {
			t.Errorf("%sgot %d, want %d", head, w.Code, want)
		}
	}
}

func TestCheckNamesTheSettingOfAMissingHeader(t *testing.T) {
	f := serveRules(t, oneLogin)
	whole := "GET /check" + forwardedLogin + fromClient
	for head, want := range map[string]string{
		envoyLogin: "allowed_headers",
		strings.Replace(whole, "-Method", "-Other", 1): "proxy_set_header X-Forwarded-Method $request_method",
		strings.Replace(whole, "-Host", "-Other", 1):   "proxy_set_header X-Forwarded-Host $host",
		strings.Replace(whole, "-Uri", "-Other", 1):    "proxy_set_header X-Forwarded-Uri $request_uri",
		strings.Replace(whole, "-For:", "-Other:", 1):  "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for",
	} {
		if w := f.askCheck(head); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%sgot %d %s; want 400 and %q", head, w.Code, w.Body, want)
		}
	}
	f.expectMetric(`bad_requests_total{cause="bad_forwarding",door="check"} 5`)
	if got := strings.Count(f.logged.String(), badForwarding); got != 1 {
		t.Errorf("%d warnings, want 1:\n%s", got, f.logged)
	}
}

// Traefik and Caddy send an empty host for an HTTP/1.0 request that has none.
func TestCheckLimitsARequestWithNoHost(t *testing.T) {
	f := serveRules(t, strings.Replace(oneLogin, "hosts: [shop.test], ", "", 1))
	head := "GET /check" + strings.Replace(forwardedLogin, " shop.test", "", 1) + fromClient
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		if w := f.askCheck(head); w.Code != want {
			t.Errorf("got %d %s, want %d", w.Code, w.Body, want)
		}
	}
}

func TestCheckWarnsOfASlashAfterItsAddress(t *testing.T) {
	f := serveRules(t, oneLogin)
	f.askCheck("GET /check/" + forwardedLogin + fromClient)
	if !strings.Contains(f.logged.String(), "remove the last slash") {
		t.Errorf("no warning in:\n%s", f.logged)
	}
}

func TestCheckCountsTrustedHopsFromTheProxysPeer(t *testing.T) {
	f := serveRules(t, strings.Replace(oneLogin, "hosts:", "trusted_hops: 1, hosts:", 1))
	for i, want := range []int{200, 429} {
		head := fmt.Sprintf("%sX-Forwarded-For: 198.51.100.%d, 192.0.2.7, 10.0.0.%d\n", envoyLogin, i, i)
		if w := f.askCheck(head); w.Code != want {
			t.Errorf("%sgot %d, want %d", head, w.Code, want)
		}
	}
}

// nginx writes "unix:" for a peer on a Unix socket.
func TestCheckTakesAPeerOnAUnixSocketForLoopback(t *testing.T) {
	for forwardedFor, rules := range map[string]string{
		"198.51.100.1, 192.0.2.7, unix:":    strings.Replace(oneLogin, "hosts:", "trusted_hops: 1, hosts:", 1),
		"192.0.2.7\nX-Forwarded-For: unix:": strings.Replace(oneLogin, "hosts:", "trusted_hops: 1, hosts:", 1),
		"192.0.2.7, unix:/run/front.sock":   strings.Replace(oneLogin, "192.0.2.7", "127.0.0.1", 1),
		"unix:":                             strings.Replace(oneLogin, "192.0.2.7", "127.0.0.1", 1),
	} {
		f := serveRules(t, rules)
		for _, want := range []int{http.StatusOK, http.StatusForbidden} {
			w := f.askCheck("GET /check?refuse=403" + forwardedLogin + "X-Forwarded-For: " + forwardedFor + "\n")
			if w.Code != want {
				t.Errorf("%q: got %d, want %d", forwardedFor, w.Code, want)
			}
		}
	}
}

func TestAHostThatNoDomainListsIsCountedAndLoggedOnce(t *testing.T) {
	f := serveRules(t, oneLogin)
	f.askCheck(envoyLogin + fromClient)
	if strings.Contains(f.logged.String(), "authz.hosts") {
		t.Errorf("a warning for a listed host:\n%s", f.logged)
	}
	for range 2 {
		f.askCheck(strings.Replace(envoyLogin, "shop.test", "other.test", 1) + fromClient)
	}
	f.expectMetric("unknown_domain_total 2")
	if log := f.logged.String(); strings.Count(log, "authz.hosts") != 1 || strings.Contains(log, "other.test") {
		t.Errorf("the log is\n%s", log)
	}
}

func TestCheckSkipsRulesThatNeedOutcomes(t *testing.T) {
	f := serveRules(t, "authz: {descriptors: [[path]]}\ndescriptors: [{key: path, flow: [{concurrency: 1}, {limit: 1, per: 1h, count_if: [401]}]}]")
	for range 3 {
		if w := f.askCheck(envoyLogin + fromClient); w.Code != http.StatusOK {
			t.Errorf("got %d", w.Code)
		}
	}
	f.expectMetric(`wiring_faults_total{fault="rule_skipped"} 3`)
}

func TestCheckWaitsNoLongerThanEnvoyDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serveRules(t, "authz: {descriptors: [[path]]}\ndescriptors: [{key: path, flow: [{limit: 1, queue: 1m}]}]")
		const timeout = "X-Envoy-Expected-Rq-Timeout-Ms: 200\n"
		f.askCheck(envoyLogin + fromClient)
		if w := f.askCheck(envoyLogin + fromClient + timeout); w.Code != http.StatusTooManyRequests {
			t.Errorf("Envoy got %d, want a refusal", w.Code)
		}
		start := time.Now()
		w := f.askCheck("GET /check" + forwardedLogin + fromClient + timeout)
		if held := time.Since(start); w.Code != http.StatusOK || held != time.Second {
			t.Errorf("with a client's timeout: got %d after %v, want 200 after 1s", w.Code, held)
		}
	})
}

func TestCheckRefusesHeadersThatThereIsNoMemoryFor(t *testing.T) {
	f := serveRules(t, oneLogin, func(c *Config) { c.MessageMemory = 3 * ordinaryMessageBytes })
	w := f.askCheck(envoyLogin + fromClient + "Cookie: " + strings.Repeat("x", ordinaryMessageBytes) + "\n")
	if w.Code != http.StatusTooManyRequests {
		t.Errorf("got %d", w.Code)
	}
	f.expectMetric(`bad_requests_total{cause="message_too_large",door="check"} 1`)
}

func TestCheckIsOffWhenClientsNeedCertificates(t *testing.T) {
	f := serveRules(t, oneLogin, func(c *Config) { c.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert} })
	for _, head := range []string{envoyLogin, "GET /check" + forwardedLogin} {
		if w := f.askCheck(head + fromClient); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "client certificates") {
			t.Errorf("%sgot %d %s", head, w.Code, w.Body)
		}
	}
}

// Whatever query and headers a client adds to a request that is over its limit, it is never admitted.
func FuzzForwardedHeaders(f *testing.F) {
	f.Add("refuse=403", "X-Forwarded-For: 198.51.100.1")
	f.Add("refuse=200#/..", "X-Forwarded-Uri: /\nx-forwarded-method: GET\nX-Forwarded-Host: other")
	f.Add("/../../json", "X-Forwarded-For: ,\nX-Envoy-Expected-Rq-Timeout-Ms: 1")
	server := serveRules(f, oneLogin)
	server.askCheck(envoyLogin + fromClient)
	handler := server.Handler()

	f.Fuzz(func(t *testing.T, query, headers string) {
		client, err := parseRequest("GET /?" + query + " HTTP/1.1\n" + headers + "\n")
		if err != nil {
			return
		}
		query = client.URL.RawQuery
		for head, statuses := range map[string]string{
			strings.Replace(envoyLogin, "/login", "/login?"+query, 1):                               "429",
			"GET /check" + strings.Replace(forwardedLogin, "/login", "/login?"+query, 1):            "429 400",
			"GET /check?refuse=403" + strings.Replace(forwardedLogin, "/login", "/login?"+query, 1): "403 400",
		} {
			request, err := parseRequest(head + fromClient)
			if err != nil {
				t.Fatal(err)
			}
			// The laxest proxy keeps the client's headers, and adds its own after them.
			for name, values := range client.Header {
				request.Header[name] = append(values, request.Header[name]...)
			}
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, request)
			if !strings.Contains(statuses, fmt.Sprint(w.Code)) {
				t.Errorf("%s%vgot %d, want %s", head, request.Header, w.Code, statuses)
			}
		}
	})
}

// BenchmarkHTTPPort has /check and /json parse, decide and answer the same
// call. The check also has the headers that a browser sends, which proxies pass on.
func BenchmarkHTTPPort(b *testing.B) {
	const (
		body    = `{"domain": "d", "descriptors": [{"entries": [{"key": "path", "value": "/login"}]}]}`
		browser = "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\nAccept: text/html\n" +
			"Accept-Language: en\nAccept-Encoding: gzip, br\nReferer: https://shop.test/\nCookie: session=0123456789abcdef\n"
	)
	handler := serveRules(b, "authz: {descriptors: [[path]]}\ndescriptors: [{key: path, flow: [{limit: 4000000000, per: 1h}]}]").Handler()
	for _, call := range []struct{ name, text string }{
		{"json", fmt.Sprintf("POST /json HTTP/1.1\nHost: limiter\nContent-Type: application/json\nContent-Length: %d\n\n%s", len(body), body)},
		{"check from Envoy", envoyLogin + fromClient + "\n"},
		{"check from nginx", "GET /check?refuse=403" + forwardedLogin + fromClient + browser + "\n"},
	} {
		b.Run(call.name, func(b *testing.B) {
			b.ReportAllocs()
			connection := bufio.NewReader(nil)
			for b.Loop() {
				connection.Reset(strings.NewReader(call.text))
				request, err := http.ReadRequest(connection)
				if err != nil {
					b.Fatal(err)
				}
				w := httptest.NewRecorder()
				handler.ServeHTTP(w, request)
				if w.Code != http.StatusOK {
					b.Fatal(w.Code, w.Body)
				}
			}
		})
	}
}
