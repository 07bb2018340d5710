package deploy_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// helmTemplate returns the manifests of the release "limits". An error has Helm's message.
func helmTemplate(t *testing.T, flags ...string) (string, error) {
	t.Helper()
	onPath, _ := exec.LookPath("helm") // empty if there is none
	helm := cmp.Or(os.Getenv("HELM"), onPath, rig.Path(".tools/helm/bin/helm"))
	command := exec.CommandContext(t.Context(), helm, append([]string{"template", "limits", rig.Path("envoy/chart")}, flags...)...)
	var message strings.Builder
	command.Stderr = &message
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("helm, which `make tools` installs: %w\n%s", err, &message)
	}
	return string(text), nil
}

func renderChart(t *testing.T, flags ...string) manifests {
	t.Helper()
	text, err := helmTemplate(t, flags...)
	if err != nil {
		t.Fatal(err)
	}
	m := manifests{}
	m.addAll(t, text)
	return m
}

func TestManifestsAreGeneratedFromTheChart(t *testing.T) {
	t.Parallel()
	fresh := t.TempDir()
	output, err := exec.CommandContext(t.Context(), "make", "-C", rig.Path(), "manifests", "MANIFESTS="+fresh).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// Helm's versions differ in their blank lines.
	output, err = exec.CommandContext(t.Context(), "diff", "-ruBb", rig.Path("envoy/kubernetes"), fresh).CombinedOutput()
	if err != nil {
		t.Errorf("envoy/kubernetes is stale, so run `make manifests`: %v\n%s", err, output)
	}
}

// A Deployment's selector cannot change, so `kubectl apply` over an installation would fail.
func TestSelectorsStayAsReleased(t *testing.T) {
	t.Parallel()
	m := readManifests(t)
	for _, name := range []string{"ext-limiter", "redis"} {
		selector := find[appsv1.Deployment](t, m, "Deployment/"+name).Spec.Selector
		if !maps.Equal(selector.MatchLabels, map[string]string{"app": name}) || selector.MatchExpressions != nil {
			t.Errorf("%s selects %v", name, selector)
		}
	}
}

// reaches reports whether a policy lets a pod of another namespace connect to a port.
func reaches(policy *networkingv1.NetworkPolicy, namespace string, pod labels.Set, port int32) bool {
	isPort := func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntVal == port }
	isPeer := func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] == namespace &&
			labels.SelectorFromSet(peer.PodSelector.MatchLabels).Matches(pod)
	}
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		coversPort := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, isPort)
		coversPeer := len(rule.From) == 0 || slices.ContainsFunc(rule.From, isPeer)
		return coversPort && coversPeer
	})
}

func TestOnlyGatewaysMaySpend(t *testing.T) {
	t.Parallel()
	policy := find[networkingv1.NetworkPolicy](t, readManifests(t), "NetworkPolicy/ext-limiter")
	istio := labels.Set{"istio": "ingressgateway"}
	for _, c := range []struct {
		namespace string
		pod       labels.Set
		want      []int32
	}{
		{"istio-system", istio, []int32{8081, 9090}},
		{"envoy-gateway-system", labels.Set{"app.kubernetes.io/name": "envoy"}, []int32{8081, 9090}},
		{"istio-system", labels.Set{"app": "istiod"}, []int32{9090}},
		{"shop", istio, []int32{9090}},
	} {
		open := slices.DeleteFunc([]int32{6070, 8080, 8081, 9090}, func(port int32) bool {
			return !reaches(policy, c.namespace, c.pod, port)
		})
		if !slices.Equal(open, c.want) {
			t.Errorf("%v in %s reaches the ports %v, want %v", c.pod, c.namespace, open, c.want)
		}
	}
}

func TestRedisKeepsItsDataWhenKilled(t *testing.T) {
	t.Parallel()
	m := readManifests(t)
	pod := m.pod(t, "redis").Spec
	find[corev1.PersistentVolumeClaim](t, m, "PersistentVolumeClaim/"+pod.Volumes[0].PersistentVolumeClaim.ClaimName)

	redis := redistest.Start(t, pod.Containers[0].Args...)
	redis.Client().Set(t.Context(), "spent", "7", 0)
	redis.Restart()
	rig.Eventually(t, "the key to come back", func() bool { return redis.Client().Get(t.Context(), "spent").Val() == "7" })
}

func TestYourOwnRedisWithAPasswordFromASecret(t *testing.T) {
	const password = "a/b+c=@%#?"
	redis := redistest.Start(t)
	err := redis.Client().ConfigSet(t.Context(), "requirepass", password).Err()
	if err != nil {
		t.Fatal(err)
	}
	m := renderChart(t, "--set", "redis.url="+redis.URL(), "--set", "redis.passwordSecret.name=login")
	for name := range m {
		if strings.Contains(name, "redis") {
			t.Errorf("the chart still has %s", name)
		}
	}

	for _, variable := range m.pod(t, "limits").Spec.Containers[0].Env {
		switch {
		case variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef.Name == "login":
			t.Setenv(variable.Name, password)
		case variable.Name == "EXT_LIMITER_REDIS":
			t.Setenv(variable.Name, variable.Value)
		}
	}
	rig.StartLimiter(t, "domain: shop").AwaitMetric(1, "ext_limiter_redis_up")
}

func TestEveryOptionAtOnce(t *testing.T) {
	t.Parallel()
	m := renderChart(t, "--values", "testdata/every-option.yaml")
	pod := m.pod(t, "limits")
	if pod.Spec.PriorityClassName != "high" || pod.Labels["team"] != "edge" || pod.Spec.Volumes[0].ConfigMap.Name != "my-rules" {
		t.Errorf("the pod lacks an option: %+v", pod)
	}
	if len(find[corev1.Service](t, m, "Service/limits").Spec.Ports) != 2 {
		t.Error("the Service lacks the HTTP port")
	}
	if !slices.Contains(m.pod(t, "limits-redis").Spec.Containers[0].Args, "--requirepass") {
		t.Error("Redis asks for no password")
	}
	if !bytes.Contains(find[resource](t, m, "PodMonitor/limits").Spec, []byte(`"port":"metrics"`)) {
		t.Error("the PodMonitor does not scrape the metrics port")
	}

	alerts := decode[any](t, toJSON(t, rig.ReadFile(t, rig.Path("envoy/monitoring/alerts.yml"))))
	if !reflect.DeepEqual(decode[any](t, find[resource](t, m, "PrometheusRule/limits").Spec), alerts) {
		t.Error("the PrometheusRule differs from envoy/monitoring/alerts.yml")
	}
}

func TestValuesInTheDocs(t *testing.T) {
	t.Parallel()
	values := filepath.Join(t.TempDir(), "values.yaml")
	const page = "docs/kubernetes.md"
	rig.WriteFile(t, values, example(t, page, "networkPolicy:")+example(t, page, "redis:")+example(t, page, "podMonitor:"))
	m := renderChart(t, "--values", values)
	find[resource](t, m, "PrometheusRule/limits")
	if !reaches(find[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/limits"), "edge", labels.Set{"app": "my-gateway"}, 8081) {
		t.Error("the gateway cannot call")
	}
}

func TestRulesFromAFileArriveWhole(t *testing.T) {
	t.Parallel()
	const rules = "\ufeff# {{ a comment }}\r\ndomain: a\r\n---\r\ndomain: b\r\n"
	file := filepath.Join(t.TempDir(), "rules.yaml")
	rig.WriteFile(t, file, rules)
	data := find[corev1.ConfigMap](t, renderChart(t, "--set-file", "rules="+file), "ConfigMap/limits-rules").Data
	if !maps.Equal(data, map[string]string{"gateway.yaml": rules}) {
		t.Errorf("got %q", data)
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for setting, name := range map[string]string{
		"replica=3":                  "replica",
		"replicas=0":                 "replicas",
		`redis.url="redis:6379"`:     "url",
		`redis.maxMemory="384Mi"`:    "maxMemory",
		`rules=""`:                   "rules",
		"networkPolicy.clients=[]":   "clients", // which Kubernetes would read as everyone
		"networkPolicy.clients=null": "clients",
	} {
		_, err := helmTemplate(t, "--set-json", setting)
		if err == nil || !strings.Contains(err.Error(), "schema") || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}
