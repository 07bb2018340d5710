// Package redistest starts real Redis servers on loopback for a test: one
// alone, a primary and its replica under Sentinel, or a Cluster. They keep
// nothing on disk, and end with the test.
package redistest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
)

// Server is one redis-server process.
type Server struct {
	*proctest.Process
	Addr string // host:port, the same after a restart

	t      testing.TB
	dir    string
	args   []string
	client *redis.Client
}

// Start starts a server and waits until it listens. The args are
// redis-server's, such as "--requirepass", "secret".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir(), args: args}
	// Sentinel refuses to run without a file to keep its state in.
	if err := os.WriteFile(filepath.Join(s.dir, "redis.conf"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.move()
	s.start()
	return s
}

// URL returns the value for --redis.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a connection with no credentials, which the test need not close.
func (s *Server) Client() *redis.Client { return s.client }

// Freeze stops the process and leaves its sockets open.
func (s *Server) Freeze() { s.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.Signal(syscall.SIGCONT) }

// Restart kills the server if it runs, and starts an empty one at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.start()
}

// move picks a new address for the next start.
func (s *Server) move() {
	s.Addr = proctest.FreeAddr(s.t).String()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	s.t.Cleanup(func() { client.Close() })
	s.client = client
}

func (s *Server) start() {
	s.t.Helper()
	host, port := s.hostPort()
	// A replica leaves the copy that it got from its primary behind.
	if err := os.RemoveAll(filepath.Join(s.dir, "dump.rdb")); err != nil {
		s.t.Fatal(err)
	}
	args := append([]string{"redis.conf"}, s.args...)
	cmd := exec.Command("redis-server", append(args, "--bind", host, "--port", port, "--save", "")...)
	cmd.Dir = s.dir
	s.Process = proctest.Start(s.t, cmd)
	s.Await("Redis to listen", func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		return err == nil && conn.Close() == nil
	})
}

func (s *Server) hostPort() (host, port string) {
	host, port, _ = strings.Cut(s.Addr, ":")
	return host, port
}

// Do runs a command, and fails the test if Redis refuses it.
func (s *Server) Do(command ...any) {
	s.t.Helper()
	if err := s.client.Do(s.t.Context(), command...).Err(); err != nil {
		s.t.Fatalf("%v: %v", command, err)
	}
}

// awaitReply waits until the reply to a command contains want.
func (s *Server) awaitReply(want string, command ...any) {
	s.t.Helper()
	s.Await(want+" on "+s.Addr, func() bool {
		reply, _ := s.client.Do(s.t.Context(), command...).Text() // no reply yet is not the one we want
		return strings.Contains(reply, want)
	})
}
