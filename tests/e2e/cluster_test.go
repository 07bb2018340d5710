//go:build e2e

package e2e_test

import (
	"crypto/rand"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
)

const apiPort = "6443"

// cluster is a kube-apiserver with its etcd. It has no controllers, and the tests act as its node.
type cluster struct {
	*node
	api    *proctest.Process
	caFile string
	hosts  string // the containers' /etc/hosts, in place of the cluster's DNS
}

// startCluster points kubectl and Helm at a new cluster until the test ends.
func (n *node) startCluster(t *testing.T) *cluster {
	t.Helper()
	token := rand.Text()
	dir := folder(t, map[string]string{"tokens.csv": token + ",admin,admin,system:masters", "hosts": ""})
	c := &cluster{node: n, caFile: filepath.Join(dir, "apiserver.crt"), hosts: filepath.Join(dir, "hosts")}

	proctest.Start(t, exec.Command("etcd", "--data-dir", "/run/etcd-"+n.newName()))
	key := filepath.Join(dir, "accounts.key")
	run(t, "openssl", "genrsa", "-out", key, "2048")
	c.api = proctest.Start(t, exec.Command("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379",
		"--bind-address", nodeIP, "--advertise-address", nodeIP, "--secure-port", apiPort, "--cert-dir", dir,
		"--service-cluster-ip-range", serviceRange, "--token-auth-file", filepath.Join(dir, "tokens.csv"),
		"--authorization-mode", "RBAC", "--service-account-issuer", "https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file", key, "--service-account-signing-key-file", key))

	t.Setenv("KUBECONFIG", filepath.Join(dir, "kubeconfig"))
	run(t, "kubectl", "config", "set-cluster", "e2e", "--server", "https://"+nodeIP+":"+apiPort, "--certificate-authority", c.caFile)
	run(t, "kubectl", "config", "set-credentials", "admin", "--token", token)
	run(t, "kubectl", "config", "set-context", "e2e", "--cluster", "e2e", "--user", "admin")
	run(t, "kubectl", "config", "use-context", "e2e")
	await(t, c.api, "the API server to be ready", func() bool {
		return exec.Command("kubectl", "get", "--raw", "/readyz").Run() == nil
	})
	return c
}

// apply applies the text of manifests. An unknown field or a warning fails the test.
func apply(t *testing.T, manifests string, flags ...string) {
	t.Helper()
	cmd := exec.Command("kubectl", "apply", "--validate=strict", "--warnings-as-errors", "--filename", "-")
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stdin = strings.NewReader(manifests)
	output(t, cmd)
}

// get decodes what `kubectl get` returns.
func get[T any](t *testing.T, args ...string) T {
	t.Helper()
	text := run(t, "kubectl", append([]string{"get", "--output", "json"}, args...)...)
	var object T
	err := json.Unmarshal([]byte(text), &object)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// awaitObject waits until a controller has made an object, such as "deployment/envoy".
func (c *cluster) awaitObject(t *testing.T, namespace, object string) {
	t.Helper()
	await(t, c.api, object+" to exist", func() bool {
		return run(t, "kubectl", "get", "--namespace", namespace, "--ignore-not-found", object) != ""
	})
}
