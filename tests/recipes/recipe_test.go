// Package recipes runs the pages of docs/recipes: their rules and configs are
// taken from the pages, and put in front of real proxies.
package recipes

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A page is a file under docs.
type page string

// file returns the block that follows a line that starts with `name`.
func (p page) file(t *testing.T, name string) string {
	t.Helper()
	block := regexp.MustCompile("(?ms)^`" + regexp.QuoteMeta(name) + "`[^\n]*:\n\n```\\w+\n(.*?)^```")
	found := block.FindStringSubmatch(rig.ReadFile(t, rig.Path("docs", string(p))))
	if found == nil {
		t.Fatalf("%s has no %s", p, name)
	}
	return found[1]
}

// save writes the named blocks into a new folder, and returns it.
func (p page) save(t *testing.T, names ...string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for _, name := range names {
		rig.WriteFile(t, filepath.Join(dir, name), p.file(t, name))
	}
	return dir
}

// runCommands runs a page's usage and reset commands against a replica, and returns what they print.
func (p page) runCommands(t *testing.T, l *rig.Limiter) (printed string) {
	t.Helper()
	commands := regexp.MustCompile(`(?m)^ext-limiter ((?:usage|reset) .*)$`)
	for _, command := range commands.FindAllStringSubmatch(rig.ReadFile(t, rig.Path("docs", string(p))), -1) {
		output, code := rig.Run(t, append(strings.Fields(command[1]), "--admin", l.Admin)...)
		if code != 0 {
			t.Errorf("%s: exit code %d:\n%s", command[0], code, output)
		}
		printed += output
	}
	return printed
}

func wantPrinted(t *testing.T, printed, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(printed) {
		t.Errorf("the commands printed\n%swant %q", printed, pattern)
	}
}

// A site is a limiter, and the upstream that its proxies protect.
type site struct {
	t        *testing.T
	limiter  *rig.Limiter
	upstream *rig.Upstream
}

func startSite(t *testing.T, rules string, flags ...string) site {
	t.Helper()
	return site{t, rig.StartLimiter(t, rules, flags...), rig.StartUpstream(t)}
}

// patientChecks lets Envoy's checks take as long as a busy machine needs.
func patientChecks() rig.Edit { return rig.Edit{Old: "timeout: 1s", New: "timeout: 20s"} }

// envoy starts an Envoy with a config file.
func (s site) envoy(file string, edits ...rig.Edit) *rig.Envoy {
	s.t.Helper()
	edits = append(edits, patientChecks())
	return rig.StartEnvoy(s.t, rig.EnvoyConfig{File: file, Edits: edits, Limiters: []*rig.Limiter{s.limiter}, Upstream: s.upstream.Addr})
}

// envoyOf starts an Envoy with the config on a page.
func (s site) envoyOf(p page, edits ...rig.Edit) *rig.Envoy {
	s.t.Helper()
	return s.envoy(filepath.Join(p.save(s.t, "envoy.yaml"), "envoy.yaml"), edits...)
}

// flushLogs stops an Envoy, which is when it writes what its access logs have buffered.
func flushLogs(envoy *rig.Envoy) {
	envoy.Signal(syscall.SIGTERM)
	envoy.Wait()
}

// shipped returns the place of the config for one of Envoy's gRPC filters.
func shipped(filter string) string { return rig.Path("envoy", filter+".yaml") }

// eachFilter runs a parallel subtest for each of Envoy's gRPC filters.
func eachFilter(t *testing.T, test func(t *testing.T, filter string)) {
	for _, filter := range []string{"ratelimit", "ext_authz", "ext_proc"} {
		t.Run(filter, func(t *testing.T) {
			t.Parallel()
			test(t, filter)
		})
	}
}

// A client sends requests to a proxy, exactly as they are written.
type client struct {
	t     *testing.T
	proxy string // host:port
	from  net.IP
}

// newClient returns a client with the address 127.0.0.n. Envoy puts its own address in the place of 127.0.0.1.
func newClient(t *testing.T, proxy string, n byte) client {
	return client{t, proxy, net.IPv4(127, 0, 0, n)}
}

// get sends a request with header lines such as "X-Tenant: a". It may be called from any goroutine.
func (c client) get(target string, headers ...string) rig.Response {
	c.t.Helper()
	response, err := c.exchange("GET " + target + " HTTP/1.1\r\n" + strings.Join(append(headers, "Host: shop.test"), "\r\n") + "\r\n\r\n")
	if err != nil {
		c.t.Errorf("GET %s %q: %v", target, headers, err)
	}
	return response
}

func (c client) exchange(request string) (rig.Response, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: c.from}}
	conn, err := dialer.Dial("tcp", c.proxy)
	if err != nil {
		return rig.Response{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute)) // fails only on a closed connection
	if _, err := io.WriteString(conn, request); err != nil {
		return rig.Response{}, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return rig.Response{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return rig.Response{Status: response.StatusCode, Header: response.Header, Body: string(body)}, err
}

func (c client) want(status int, target string, headers ...string) rig.Response {
	c.t.Helper()
	response := c.get(target, headers...)
	if response.Status != status {
		c.t.Errorf("GET %s %.200q: status %d, want %d", target, headers, response.Status, status)
	}
	return response
}

// together sends n requests at once, and counts the statuses of their responses.
func together(n int, request func(i int) rig.Response) map[int]int {
	statuses := make([]int, n)
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { statuses[i] = request(i).Status })
	}
	running.Wait()
	counts := map[int]int{}
	for _, status := range statuses {
		counts[status]++
	}
	return counts
}

func wantHeader(t *testing.T, response rig.Response, name, pattern string) {
	t.Helper()
	got := strings.Join(response.Header.Values(name), " | ")
	if !regexp.MustCompile("^" + pattern + "$").MatchString(got) {
		t.Errorf("a %d has %s: %q, want %q", response.Status, name, got, pattern)
	}
}

// replace is strings.ReplaceAll for text that must be there.
func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	if !strings.Contains(text, old) {
		t.Fatalf("no %q to replace in\n%s", old, text)
	}
	return strings.ReplaceAll(text, old, with)
}
