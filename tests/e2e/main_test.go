//go:build e2e

// Package e2e_test runs the image and the deployment files under the programs that users run them
// with: buildah, podman, kube-apiserver, Helm and Envoy Gateway. `make e2e` installs those and runs it.
//
// No kubelet runs. Kubernetes and Envoy Gateway only store Deployments, and the tests start a
// container for each (pod_test.go) on a private network (node_test.go).
package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
)

// isolatedVariable is set once the tests run in their own namespaces.
const isolatedVariable = "E2E_ISOLATED"

// TestMain starts the tests again in network, mount and process namespaces of their own. So the
// programs' fixed ports are closed to the outside, no image can be pulled, and nothing outlives the run.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) != "" {
		m.Run()
		return
	}
	// The shell stays as the first process, to collect the containers' orphans.
	const script = `mount -t tmpfs tmpfs /run && ip link set lo up && "$@"; exit`
	cmd := exec.Command("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script, "sh")
	cmd.Args = append(cmd.Args, os.Args...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "NO_PROXY=*", "no_proxy=*")
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	err := cmd.Run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "the tests, which need Linux and root, ended with:", err)
		os.Exit(1)
	}
}

func TestEndToEnd(t *testing.T) {
	n := startNode(t)
	t.Run("image", n.testImage)
	t.Run("Kubernetes", n.testKubernetes)
	t.Run("Envoy Gateway", n.testGateway)
}

// run runs a program to its end and returns its standard output. A failure fails the test.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	return output(t, exec.Command(program, args...))
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, text, &stderr)
	}
	return strings.TrimSpace(string(text))
}

// moduleFolder returns where the Go module that a variable names was downloaded to.
func moduleFolder(t *testing.T, variable string) string {
	t.Helper()
	dir := os.Getenv(variable)
	if dir == "" {
		t.Fatalf("%s is not set; run the tests with `make e2e`", variable)
	}
	return dir
}

// await polls cond until it holds, or until the process that should bring that about ends.
// It is more patient than [proctest.Process.Await], since these programs are slow to start.
func await(t *testing.T, p *proctest.Process, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(3 * time.Minute)
	for !cond() {
		if p.Exited() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// answersOK reports whether a URL answers 200.
func answersOK(url string) bool {
	response, err := http.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// folder writes files that any user may read, and returns where they are.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		err := os.WriteFile(dir+"/"+name, []byte(text), 0o644)
		if err != nil {
			t.Fatal(err)
		}
	}
	run(t, "chmod", "-R", "a+rX", dir)
	return dir
}
