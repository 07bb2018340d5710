//go:build e2e

package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	// release is the commit of the first release.
	release          = "f74379a"
	limiterNamespace = "ext-limiter"
)

// testKubernetes holds the manifests and the chart to the API server's validation, and runs what the chart deploys.
func (n *node) testKubernetes(t *testing.T) {
	c := n.startCluster(t)

	t.Run("the manifests apply over the released ones", func(t *testing.T) {
		apply(t, releasedManifests(t))
		warnUnlessRestricted(t, limiterNamespace)
		applyFolder(t, "envoy/kubernetes")
		// Nothing of the release is left in a Deployment: it is what a first install makes.
		for _, name := range []string{"deployment/ext-limiter", "deployment/redis"} {
			upgraded := specOf(t, name)
			run(t, "kubectl", "delete", "--namespace", limiterNamespace, name)
			applyFolder(t, "envoy/kubernetes")
			fresh := specOf(t, name)
			if upgraded != fresh {
				t.Errorf("after an upgrade, %s is\n%s\nand after a first install\n%s", name, upgraded, fresh)
			}
		}
	})

	t.Run("the Istio files pass Istio's CRDs", func(t *testing.T) {
		addCRDs(t, filepath.Join(moduleFolder(t, "ISTIO_API_SOURCE"), "kubernetes/customresourcedefinitions.gen.yaml"))
		run(t, "kubectl", "create", "namespace", "istio-system")
		applyFolder(t, "envoy/istio")
	})

	t.Run("the chart installs and upgrades to every option", func(t *testing.T) {
		crds := filepath.Join(moduleFolder(t, "PROMETHEUS_OPERATOR_SOURCE"), "example/prometheus-operator-crd")
		addCRDs(t, filepath.Join(crds, "monitoring.coreos.com_podmonitors.yaml"))
		addCRDs(t, filepath.Join(crds, "monitoring.coreos.com_prometheusrules.yaml"))
		installChart(t, "options")
		installChart(t, "options", "--values", rig.Path("tests/deploy/testdata/every-option.yaml"))
		run(t, "kubectl", "get", "--namespace", "options", "podmonitor/ext-limiter", "prometheusrule/ext-limiter")
		run(t, "helm", "uninstall", "ext-limiter", "--namespace", "options")
		run(t, "kubectl", "get", "--namespace", "options", "persistentvolumeclaim/ext-limiter-redis")
	})

	t.Run("the chart's pods keep counts through a restart of both", func(t *testing.T) {
		const namespace = "shop"
		rules := folder(t, map[string]string{"shop.yaml": shopRules})
		installChart(t, namespace, "--set-file", "rules="+rules+"/shop.yaml", "--set", "redis.passwordSecret.name=login")
		run(t, "kubectl", "create", "secret", "generic", "login", "--namespace", namespace, "--from-literal", "password=p@ss/w:rd %1")
		redis := c.startRedisPod(t, namespace, "deployment/ext-limiter-redis")
		limiter := c.startPod(t, podConfig{namespace: namespace, workload: "deployment/ext-limiter", onNode: true})
		limiter.wantConfined(t, "65532")
		limiter.awaitMetric(t, "9090", "ext_limiter_redis_up 1")
		wantAnswers(t, "200 200")

		limiter.stop(t)
		redis.stop(t)
		redis.start(t)
		redis.AwaitLog(redisReady)
		limiter.start(t)
		limiter.awaitMetric(t, "9090", "ext_limiter_redis_up 1")
		wantAnswers(t, "200 429")
	})
}

func applyFolder(t *testing.T, dir string) {
	t.Helper()
	run(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "--filename", rig.Path(dir))
}

func addCRDs(t *testing.T, file string) {
	t.Helper()
	run(t, "kubectl", "apply", "--server-side", "--filename", file)
	run(t, "kubectl", "wait", "crds", "--all", "--for", "condition=Established")
}

func releasedManifests(t *testing.T) string {
	t.Helper()
	var files []string
	for _, name := range []string{"ext-limiter", "redis", "rules"} {
		files = append(files, run(t, "git", "show", release+":envoy/kubernetes/"+name+".yaml"))
	}
	return strings.Join(files, "\n---\n")
}

func specOf(t *testing.T, workload string) string {
	t.Helper()
	return run(t, "kubectl", "get", "--namespace", limiterNamespace, workload, "--output", "jsonpath={.spec}")
}

// warnUnlessRestricted has the API server warn of any pod that falls short of the strictest Pod Security Standard.
func warnUnlessRestricted(t *testing.T, namespace string) {
	t.Helper()
	apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+namespace+", labels: {pod-security.kubernetes.io/warn: restricted}}", "--server-side")
}

// installChart installs or upgrades our chart. It tries the same with kubectl first, since Helm only prints warnings.
func installChart(t *testing.T, namespace string, flags ...string) {
	t.Helper()
	warnUnlessRestricted(t, namespace)
	args := append([]string{"ext-limiter", rig.Path("envoy/chart"), "--namespace", namespace}, flags...)
	apply(t, run(t, "helm", append([]string{"template"}, args...)...), "--server-side", "--force-conflicts", "--dry-run=server")
	run(t, "helm", append([]string{"upgrade", "--install"}, args...)...)
}
