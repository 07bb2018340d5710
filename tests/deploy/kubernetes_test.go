package deploy_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func (m manifests) pod(t *testing.T, name string) corev1.PodTemplateSpec {
	t.Helper()
	return find[appsv1.Deployment](t, m, "Deployment/"+name).Spec.Template
}

// containerPort returns the number of the port that a Service or a probe names.
func containerPort(t *testing.T, container corev1.Container, name intstr.IntOrString) int32 {
	t.Helper()
	i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == name.String() })
	if i < 0 {
		t.Fatalf("%s has no port named %s", container.Name, &name)
	}
	return container.Ports[i].ContainerPort
}

func TestSelectorsFindTheirPods(t *testing.T) {
	m := readManifests(t)
	policy := find[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/redis").Spec
	for name, selectors := range map[string][]labels.Set{
		"ext-limiter": {
			find[policyv1.PodDisruptionBudget](t, m, "PodDisruptionBudget/ext-limiter").Spec.Selector.MatchLabels,
			find[networkingv1.NetworkPolicy](t, m, "NetworkPolicy/ext-limiter").Spec.PodSelector.MatchLabels,
			policy.Ingress[0].From[0].PodSelector.MatchLabels,
		},
		"redis": {policy.PodSelector.MatchLabels},
	} {
		deployment, service := find[appsv1.Deployment](t, m, "Deployment/"+name), find[corev1.Service](t, m, "Service/"+name)
		pod := deployment.Spec.Template
		for _, selector := range append(selectors, deployment.Spec.Selector.MatchLabels, service.Spec.Selector) {
			if len(selector) == 0 || !selector.AsSelector().Matches(labels.Set(pod.Labels)) {
				t.Errorf("%v does not single out the pods of %s", selector, name)
			}
		}
		find[corev1.Namespace](t, m, "Namespace/"+deployment.Namespace)
		if service.Namespace != deployment.Namespace {
			t.Errorf("the Service and Deployment of %s are in different namespaces", name)
		}
		for _, port := range service.Spec.Ports {
			containerPort(t, pod.Spec.Containers[0], port.TargetPort)
		}
	}
}

func TestContainerListensOnItsPorts(t *testing.T) {
	help, _ := rig.Run(t, "serve", "--help")
	container := readManifests(t).pod(t, "ext-limiter").Spec.Containers[0]
	for _, port := range container.Ports {
		address := fmt.Sprint(":", port.ContainerPort)
		isDefault := strings.Contains(help, fmt.Sprintf("--%s=%q", port.Name, address))
		isSet := slices.Contains(container.Env, corev1.EnvVar{Name: "EXT_LIMITER_" + strings.ToUpper(port.Name), Value: address})
		if !isDefault && !isSet {
			t.Errorf("nothing listens on the port %s, %d", port.Name, port.ContainerPort)
		}
	}
}

// startPods runs Redis and the replicas with the arguments, variables and
// ConfigMap of their Deployments.
func (m manifests) startPods(t *testing.T) []*rig.Limiter {
	t.Helper()
	redis := redistest.Start(t, m.pod(t, "redis").Spec.Containers[0].Args...)
	service := find[corev1.Service](t, m, "Service/redis")
	deployment := find[appsv1.Deployment](t, m, "Deployment/ext-limiter").Spec
	container, volume := deployment.Template.Spec.Containers[0], deployment.Template.Spec.Volumes[0]

	rules := t.TempDir()
	project(t, rules, find[corev1.ConfigMap](t, m, "ConfigMap/"+volume.ConfigMap.Name).Data)
	here := strings.NewReplacer(
		container.VolumeMounts[0].MountPath, rules,
		":9090", "127.0.0.1:0",
		fmt.Sprintf("%s:%d", service.Name, service.Spec.Ports[0].Port), redis.Addr)
	for _, variable := range container.Env {
		t.Setenv(variable.Name, here.Replace(variable.Value))
	}
	if container.Args[0] != "serve" || container.VolumeMounts[0].Name != volume.Name {
		t.Fatal("the container does not serve the ConfigMap's volume")
	}

	var replicas []*rig.Limiter
	for range *deployment.Replicas {
		replicas = append(replicas, rig.Serve(t, os.Getenv("EXT_LIMITER_RULES"), container.Args[1:]...))
	}
	return replicas
}

// project writes a ConfigMap's files as the kubelet does: into a hidden folder,
// which one symbolic link then makes current.
func project(t *testing.T, mount string, data map[string]string) {
	t.Helper()
	must := func(err error) {
		if err != nil && !os.IsExist(err) {
			t.Fatal(err)
		}
	}
	version, err := os.MkdirTemp(mount, "..version")
	must(err)
	for name, text := range data {
		rig.WriteFile(t, filepath.Join(version, name), text)
	}
	must(os.Symlink(filepath.Base(version), filepath.Join(mount, "..data_tmp")))
	must(os.Rename(filepath.Join(mount, "..data_tmp"), filepath.Join(mount, "..data")))
	for name := range data {
		must(os.Symlink(filepath.Join("..data", name), filepath.Join(mount, name)))
	}
}

func TestPodLife(t *testing.T) {
	m := readManifests(t)
	container := m.pod(t, "ext-limiter").Spec.Containers[0]
	replica := m.startPods(t)[0]
	passes := func(probe *corev1.Probe) bool {
		address := map[string]string{"http": replica.HTTP}[probe.HTTPGet.Port.String()]
		return rig.Get(t, "http://"+address+probe.HTTPGet.Path).Status == http.StatusOK
	}
	if !passes(container.StartupProbe) || !passes(container.ReadinessProbe) || !passes(container.LivenessProbe) {
		t.Error("a serving replica fails a probe")
	}
	replica.AwaitMetric(2, "ext_limiter_redis_replicas")

	project(t, replica.Rules, map[string]string{"gateway.yaml": "{domain: gateway, system: {flow: [{limit: 1}]}}"})
	replica.AwaitMetric(1, "ext_limiter_rules")

	replica.Signal(syscall.SIGTERM)
	replica.Await("readiness to fail while the port still answers", func() bool { return !passes(container.ReadinessProbe) })
}
