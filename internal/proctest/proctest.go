// Package proctest runs the outside programs that tests need. A process ends
// with its test, and a failed test shows what the process last wrote.
package proctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// shownOnFailure is how many bytes of a process's output a failed test prints.
const shownOnFailure = 4000

// Process is a running program.
type Process struct {
	t       testing.TB
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Start starts cmd with its output going to [Process.Log].
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v (`make test` installs what the tests need)", err)
	}
	p := &Process{t: t, cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the result stays in cmd.ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		text := p.Log()
		if _, report, found := strings.Cut(text, "WARNING: DATA RACE"); found {
			t.Errorf("data race in %s:%s", cmd, report)
		} else if t.Failed() {
			t.Logf("%s\n%s", cmd, text[max(0, len(text)-shownOnFailure):])
		}
	})
	return p
}

// Log returns all that the process has written.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		p.t.Error(err)
	}
	return string(text)
}

// Signal sends sig to the process.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Errorf("%v to %s: %v", sig, p.cmd, err)
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Kill ends the process with no chance to clean up, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// Wait waits for the process to end and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	Eventually(p.t, p.cmd.String()+" to exit", p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Await is [Eventually] for a condition that the process has to bring about:
// it gives up as soon as the process ends.
func (p *Process) Await(what string, cond func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool {
		p.t.Helper()
		exited := p.Exited()
		if cond() {
			return true
		}
		if exited {
			p.t.Fatalf("waiting for %s: %s ended with %v", what, p.cmd.Path, p.cmd.ProcessState)
		}
		return false
	})
}

// AwaitLog waits until the process has written text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	p.Await("a log line with "+text, func() bool { return strings.Contains(p.Log(), text) })
}
