package main

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	composeFile = "docker-compose.yml"
	entrance    = "envoy"

	startTimeout = time.Minute
	stopTimeout  = 5 * time.Second
)

type upCmd struct {
	AnyPorts bool `help:"Use free ports in place of the published ones."`
}

// Run starts the services and keeps them until it is interrupted. As under
// compose, one that stops later leaves the others running.
func (c upCmd) Run() error {
	services, err := readServices(composeFile, entrance)
	if err != nil {
		return err
	}
	h := host{network: network{}}
	for _, s := range services {
		if err := h.network.reserve(s, c.AnyPorts); err != nil {
			return err
		}
	}
	h.dir, err = os.MkdirTemp("", "ext-limiter-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(h.dir)
	defer h.running.Wait()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	for _, s := range services {
		if err := h.start(ctx, s); err != nil {
			return fmt.Errorf("starting %s: %w", s.Name, err)
		}
	}
	say("demo", "Ready. Follow docs/tour.md in another terminal. Ctrl-C stops the demo.")
	<-ctx.Done()
	return nil
}

// host runs services as processes of this machine.
type host struct {
	network network
	dir     string // the processes' working folder
	running sync.WaitGroup
}

// start runs s until ctx ends, and returns once it is healthy.
func (h *host) start(ctx context.Context, s service) error {
	ports := h.network[s.Name]
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		say(s.Name, "port %s is %s", port, ports[port].Addr())
	}
	command, err := h.network.translate(s.Name, s.Command)
	if err != nil {
		return err
	}
	args := strings.Fields(command)
	for _, volume := range s.Volumes {
		source, target, _ := strings.Cut(strings.TrimSuffix(volume, ":ro"), ":")
		path, err := h.mount(s, source)
		if err != nil {
			return err
		}
		say(s.Name, "mount %s is %s", target, path)
		for i := range args {
			args[i] = strings.Replace(args[i], target, path, 1)
		}
	}
	h.network.release(s.Name)
	alive, err := h.spawn(ctx, s, args)
	if err != nil {
		return err
	}
	return h.awaitHealth(alive, s)
}

// mount returns the path that stands in for a volume. A folder is used in place,
// so that edits reach the service. A file is copied, with its addresses translated.
func (h *host) mount(s service, source string) (string, error) {
	info, err := os.Stat(source)
	if err == nil && info.IsDir() {
		return filepath.Abs(source)
	}
	text, err := os.ReadFile(source)
	if err != nil {
		return "", err
	}
	translated, err := h.network.translate(s.Name, string(text))
	if err != nil {
		return "", err
	}
	path := filepath.Join(h.dir, s.Name+"-"+filepath.Base(source))
	return path, os.WriteFile(path, []byte(translated), 0o600)
}

// spawn starts a process and relays its output. The returned context ends with the process.
func (h *host) spawn(ctx context.Context, s service, args []string) (context.Context, error) {
	say(s.Name, "$ %s", strings.Join(args, " "))
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = h.dir
	cmd.Env = os.Environ()
	for name, value := range s.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	alive, exited := context.WithCancelCause(ctx)
	h.running.Go(func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			say(s.Name, "%s", lines.Text())
		}
		_ = cmd.Wait() // ProcessState says more
		say(s.Name, "stopped: %s", cmd.ProcessState)
		exited(fmt.Errorf("it stopped with %s", cmd.ProcessState))
	})
	return alive, nil
}

// awaitHealth repeats the health check of s until it passes.
func (h *host) awaitHealth(alive context.Context, s service) (err error) {
	check := slices.Clone(s.Healthcheck.Test[1:])
	for i := range check {
		check[i], err = h.network.translate(s.Name, check[i])
		if err != nil {
			return err
		}
	}
	if _, err := exec.LookPath(check[0]); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(alive, startTimeout, fmt.Errorf("%q has failed for %v", check, startTimeout))
	defer cancel()
	for exec.CommandContext(ctx, check[0], check[1:]...).Run() != nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

func say(name, format string, args ...any) {
	fmt.Printf("%-9s | %s\n", name, fmt.Sprintf(format, args...))
}
