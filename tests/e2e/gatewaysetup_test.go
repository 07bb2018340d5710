//go:build e2e

package e2e_test

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	gatewayNamespace = "envoy-gateway-system"
	// Envoy Gateway moves the listener's port 80 to one that needs no privilege.
	envoyURL      = "http://127.0.0.1:10080"
	envoyAdminURL = "http://127.0.0.1:19000"
)

// gateway is Envoy Gateway with what it deploys: Envoy, and our image as the rate limit service.
type gateway struct {
	*cluster
	controller, envoy, ratelimit *pod
	upstream                     *rig.Upstream
}

func (n *node) startGateway(t *testing.T) *gateway {
	t.Helper()
	g := &gateway{cluster: n.startCluster(t), upstream: startUpstream(t)}
	program := lookPath(t, "envoy-gateway")
	installGatewayChart(t)
	run(t, program, "certgen", "--disable-topology-injector") // the Job in the chart's hook
	apply(t, rig.ReadFile(t, "testdata/gateway.yaml"))
	apply(t, rig.ReadFile(t, "testdata/policies.yaml"))

	g.startRedisPod(t, "redis-system", "deployment/redis")
	g.controller = g.startPod(t, podConfig{namespace: gatewayNamespace, workload: "deployment/envoy-gateway", program: program})
	g.ratelimit = g.startPod(t, podConfig{namespace: gatewayNamespace, workload: "deployment/envoy-ratelimit"})
	var envoy string
	await(t, g.controller.Process, "Envoy's Deployment", func() bool {
		envoy = run(t, "kubectl", "get", "deployments", "--namespace", gatewayNamespace, "--selector", "app.kubernetes.io/name=envoy", "--output", "name")
		return envoy != ""
	})
	g.envoy = g.startPod(t, podConfig{namespace: gatewayNamespace, workload: envoy, program: rig.EnvoyBinary(), onNode: true})
	g.awaitMetric(t, "ext_limiter_redis_up 1")
	g.awaitAdmitted(t, "/headers", "x-user", "first") // Envoy has reached the rate limit service
	return g
}

// installGatewayChart installs the chart in Envoy Gateway's module, with its CRDs.
func installGatewayChart(t *testing.T) {
	t.Helper()
	chart := filepath.Join(moduleFolder(t, "ENVOY_GATEWAY_SOURCE"), "charts/gateway-helm")
	run(t, "helm", "install", "eg", chart, "--namespace", gatewayNamespace, "--create-namespace", "--no-hooks",
		"--values", filepath.Join(chart, "values.tmpl.yaml"),
		"--values", rig.Path("envoy/gateway/values.yaml"), "--values", "testdata/gateway-values.yaml")
}

// startUpstream makes the rig's upstream reachable at the node's address, since a Backend cannot be on loopback.
func startUpstream(t *testing.T) *rig.Upstream {
	t.Helper()
	upstream := rig.StartUpstream(t)
	listener, err := net.Listen("tcp", nodeIP+":8000")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream.Addr})}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
	return upstream
}

func lookPath(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("%v (`make e2e` installs it)", err)
	}
	return path
}

// awaitMetric waits until the rate limit service shows a line where Envoy Gateway has Prometheus look.
func (g *gateway) awaitMetric(t *testing.T, line string) {
	t.Helper()
	g.ratelimit.awaitMetric(t, "19001", line)
}

// envoyHas reports whether one of Envoy's counters, of those that match a regular expression, has ever counted.
func envoyHas(t *testing.T, pattern string) bool {
	t.Helper()
	return rig.Get(t, envoyAdminURL+"/stats?usedonly&filter="+url.QueryEscape(pattern)).Body != ""
}

// wantStatuses sends a request through Envoy for each status.
func wantStatuses(t *testing.T, want, path string, headers ...string) {
	t.Helper()
	wantSequence(t, path+" "+strings.Join(headers, " "), want, func() int { return rig.Get(t, envoyURL+path, headers...).Status })
}
