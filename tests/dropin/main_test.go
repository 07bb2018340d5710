// Package dropin_test runs the binary as envoyproxy/ratelimit is run: under its name, with its variables and no arguments.
package dropin_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// service is the binary, run as ratelimit.
type service struct {
	*proctest.Process
	grpc, http, admin string

	t testing.TB
}

// launch starts the binary with nothing in its environment but variables and free loopback ports.
func launch(t testing.TB, variables string, args ...string) *service {
	t.Helper()
	link := filepath.Join(t.TempDir(), "ratelimit")
	if err := os.Symlink(rig.Binary(), link); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(link, args...)
	listenAt := func(prefix string) string {
		addr := proctest.FreeAddr(t).String()
		host, port, _ := net.SplitHostPort(addr)
		cmd.Env = append(cmd.Env, prefix+"HOST="+host, prefix+"PORT="+port)
		return addr
	}
	s := &service{grpc: listenAt("GRPC_"), http: listenAt(""), admin: listenAt("DEBUG_"), t: t}
	cmd.Env = append(cmd.Env, strings.Fields(variables)...)
	s.Process = proctest.Start(t, cmd)
	return s
}

// health returns the status of /healthcheck, or 0 if the port is closed.
func (s *service) health() int {
	response, err := http.Get("http://" + s.http + "/healthcheck")
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (s *service) awaitHealth(status int) {
	s.t.Helper()
	s.Await("the health check to give "+http.StatusText(status), func() bool { return s.health() == status })
}

func (s *service) awaitText(url, text string) {
	s.t.Helper()
	s.Await(url+" to have "+text, func() bool { return strings.Contains(rig.Get(s.t, "http://"+url).Body, text) })
}

func (s *service) wantLog(parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(s.Log(), part) {
			s.t.Errorf("the log lacks %q:\n%s", part, s.Log())
		}
	}
}

// shopFolder writes shopRules where Istio's sample mounts its rules, and returns the variables that say so.
func shopFolder(t *testing.T) (variables string) {
	t.Helper()
	root := t.TempDir()
	folder := filepath.Join(root, "ratelimit", "config")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	rig.WriteFile(t, filepath.Join(folder, "config.yaml"), shopRules)
	return " RUNTIME_ROOT=" + root + " RUNTIME_SUBDIRECTORY=ratelimit "
}

// avoidTheEndOf keeps the next steps, which take less than margin, inside one window.
func avoidTheEndOf(window, margin time.Duration) {
	if left := time.Until(time.Now().Truncate(window).Add(window)); left < margin {
		time.Sleep(left)
	}
}
