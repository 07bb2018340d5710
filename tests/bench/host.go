package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
)

const loopback = "127.0.0.1"

// loadCore is where the load generator and Envoy run.
func loadCore() string { return strconv.Itoa(runtime.NumCPU() - 1) }

// host owns the processes and files of one trial. When one process ends, all do.
type host struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	dir     string // where the processes run
	running sync.WaitGroup
}

func newHost(ctx context.Context, dir string) *host {
	ctx, cancel := context.WithCancelCause(ctx)
	return &host{ctx: ctx, cancel: cancel, dir: dir}
}

// write replaces a file in one step, so that a watcher never reads half of it.
func (h *host) write(name string, text []byte) error {
	draft, path := filepath.Join(h.dir, "draft"), filepath.Join(h.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(draft, text, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// spawn starts a program on the given cores, and waits until it listens on
// port. Its environment is env alone, so that the shell's cannot tune it.
func (h *host) spawn(cores, port string, env []string, program string, args ...string) (pid int, err error) {
	if program, err = exec.LookPath(program); err != nil {
		return 0, err
	}
	if program, err = filepath.Abs(program); err != nil {
		return 0, err
	}
	log, err := os.CreateTemp(h.dir, "log")
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.CommandContext(h.ctx, "setpriv", append([]string{"--pdeathsig", "KILL", "taskset", "--cpu-list", cores, program}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = h.dir, slices.Concat(env, []string{"PATH=" + os.Getenv("PATH")}), log, log
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	h.running.Go(func() {
		_ = cmd.Wait() // the result stays in cmd.ProcessState
		text, _ := os.ReadFile(log.Name())
		h.cancel(fmt.Errorf("%s ended with %v: %s", filepath.Base(program), cmd.ProcessState, text[max(0, len(text)-400):]))
	})
	return cmd.Process.Pid, h.await(func() error {
		conn, err := net.Dial("tcp", address(port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// await retries until try succeeds, a process ends, or patience runs out.
func (h *host) await(try func() error) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		if err := context.Cause(h.ctx); err != nil {
			return err
		}
	}
}

// stop kills the processes and waits until they are gone.
func (h *host) stop() {
	h.cancel(nil)
	h.running.Wait()
}

// freePort returns a port that nothing listens on, from below the range that
// the kernel hands out, so that no connection takes it first.
func freePort() (port string) {
	for range 100 {
		port = strconv.Itoa(11000 + rand.IntN(21000))
		if l, err := net.Listen("tcp", address(port)); err == nil {
			l.Close()
			break
		}
	}
	return port
}

func address(port string) string { return net.JoinHostPort(loopback, port) }

// peakResident returns the sum of the processes' highest resident sizes, in MB.
func peakResident(pids []int) (float64, error) {
	var kib float64
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return 0, err
		}
		n, err := number(string(status), "VmHWM")
		if err != nil {
			return 0, err
		}
		kib += n
	}
	return kib * 1024 / 1e6, nil
}

// field returns the rest of the line that starts with "name:".
func field(text, name string) string {
	if m := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*?)\s*$`).FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// number returns the number that a field starts with.
func number(text, name string) (n float64, err error) {
	if _, err := fmt.Sscan(field(text, name), &n); err != nil {
		return 0, fmt.Errorf("reading %s: %w", name, err)
	}
	return n, nil
}
