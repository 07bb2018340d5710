//go:build e2e

package e2e_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const redisReady = "Ready to accept connections"

// podConfig names a workload in the cluster, and says how to run it here.
type podConfig struct {
	namespace string
	workload  string // such as "deployment/envoy"
	// program is the path of the program that stands in for another project's image.
	program string
	// moreArgs come after the workload's own.
	moreArgs []string
	// onNode puts the pod in the tests' own network namespace, so that they reach it on loopback.
	onNode bool
}

// pod is the first container of a workload, run as a kubelet would: with its command, variables, volumes
// and security context. Its address is that of its Service, so it needs no kube-proxy.
type pod struct {
	container
	ip string

	node     *node
	args     []string // of `podman run`
	readyURL string   // empty if the readiness probe is not HTTP
}

// startPod starts a pod and waits until it is ready.
func (c *cluster) startPod(t *testing.T, config podConfig) *pod {
	t.Helper()
	c.awaitObject(t, config.namespace, config.workload)
	template := get[workload](t, "--namespace", config.namespace, config.workload).Spec.Template
	spec := template.Spec.Containers[0]

	p := &pod{node: c.node, ip: "127.0.0.1"}
	network := "host"
	c.writeHosts(t)
	if !config.onNode {
		s := c.awaitService(t, config.namespace, template.Metadata.Labels)
		addEndpoint(t, s, spec)
		p.ip = s.Spec.ClusterIP
		network = c.addNetwork(t, p.ip)
	}
	variables := environment(t, config.namespace, spec)
	p.args = slices.Concat(
		[]string{"--network", network, "--volume", c.hosts + ":/etc/hosts:ro"},
		securityFlags(template.Spec),
		c.accountFlags(t, config.namespace, template.Spec),
		volumeFlags(t, config.namespace, template.Spec),
		variables.flags(),
		imageFlags(t, config, spec),
		variables.expand(spec.Args),
		config.moreArgs,
	)
	probe := spec.ReadinessProbe.HTTPGet
	if probe != nil {
		p.readyURL = "http://" + p.ip + ":" + spec.number(probe.Port) + probe.Path
	}
	p.start(t)
	return p
}

// startRedisPod starts a pod of the redis image, with this machine's Redis and that image's defaults.
func (c *cluster) startRedisPod(t *testing.T, namespace, workload string) *pod {
	t.Helper()
	p := c.startPod(t, podConfig{
		namespace: namespace, workload: workload, program: lookPath(t, "redis-server"),
		moreArgs: []string{"--protected-mode", "no"},
	})
	p.AwaitLog(redisReady)
	return p
}

// start runs a new container for the pod, and waits until it is ready.
func (p *pod) start(t *testing.T) {
	t.Helper()
	p.container = p.node.runContainer(t, p.args...)
	if p.readyURL != "" {
		await(t, p.Process, p.readyURL+" to answer 200", func() bool { return answersOK(p.readyURL) })
	}
}

// awaitMetric waits until the pod's metrics have a line.
func (p *pod) awaitMetric(t *testing.T, port, line string) {
	t.Helper()
	await(t, p.Process, "the metric "+line, func() bool {
		return strings.Contains(rig.Get(t, "http://"+p.ip+":"+port+"/metrics").Body, line+"\n")
	})
}

func services(t *testing.T) []service {
	t.Helper()
	return get[struct{ Items []service }](t, "services", "--all-namespaces").Items
}

// awaitService returns the Service that leads to a pod with the labels.
func (c *cluster) awaitService(t *testing.T, namespace string, labels map[string]string) (found service) {
	t.Helper()
	await(t, c.api, fmt.Sprint("a Service that selects ", labels), func() bool {
		for _, s := range services(t) {
			if s.Metadata.Namespace == namespace && s.Spec.ClusterIP != "None" && s.selects(labels) {
				found = s
				return true
			}
		}
		return false
	})
	return found
}

// writeHosts gives every Service its names. It writes in place, so that running containers see them too.
func (c *cluster) writeHosts(t *testing.T) {
	t.Helper()
	var hosts strings.Builder
	hosts.WriteString("127.0.0.1 localhost\n")
	for _, s := range services(t) {
		for _, suffix := range []string{"", ".NS", ".NS.svc", ".NS.svc.cluster.local", ".NS.svc.cluster.local."} {
			fmt.Fprintln(&hosts, s.Spec.ClusterIP, s.Metadata.Name+strings.Replace(suffix, "NS", s.Metadata.Namespace, 1))
		}
	}
	err := os.WriteFile(c.hosts, []byte(hosts.String()), 0o644)
	if err != nil {
		t.Fatal(err)
	}
}

// addEndpoint lists the pod as the Service's endpoint, which is where Envoy Gateway looks for it.
func addEndpoint(t *testing.T, s service, spec containerSpec) {
	t.Helper()
	var ports []string
	for _, p := range s.Spec.Ports {
		ports = append(ports, fmt.Sprintf("{name: %q, port: %s}", p.Name, spec.number(p.TargetPort)))
	}
	apply(t, fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, namespace: %[2]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
endpoints: [{addresses: [%[3]s], conditions: {ready: true}}]
ports: [%[4]s]`, s.Metadata.Name, s.Metadata.Namespace, s.Spec.ClusterIP, strings.Join(ports, ", ")))
}

func securityFlags(spec podSpec) (flags []string) {
	own := spec.Containers[0].SecurityContext
	user := cmp.Or(own.RunAsUser, spec.SecurityContext.RunAsUser)
	if user != 0 {
		flags = append(flags, fmt.Sprintf("--user=%d:%d", user, cmp.Or(own.RunAsGroup, spec.SecurityContext.RunAsGroup)))
	}
	if own.ReadOnlyRootFilesystem {
		flags = append(flags, "--read-only")
	}
	if !own.AllowPrivilegeEscalation {
		flags = append(flags, "--security-opt=no-new-privileges")
	}
	for _, capability := range own.Capabilities.Drop {
		flags = append(flags, "--cap-drop="+capability)
	}
	return flags
}

// accountFlags lets a pod that asks for it call the API server as its service account.
func (c *cluster) accountFlags(t *testing.T, namespace string, spec podSpec) []string {
	t.Helper()
	if !spec.AutomountServiceAccountToken {
		return nil
	}
	account := folder(t, map[string]string{
		"token":     run(t, "kubectl", "create", "token", "--namespace", namespace, spec.ServiceAccountName),
		"ca.crt":    rig.ReadFile(t, c.caFile),
		"namespace": namespace,
	})
	return []string{
		"--volume=" + account + ":/var/run/secrets/kubernetes.io/serviceaccount:ro",
		"--env=KUBERNETES_SERVICE_HOST=" + nodeIP,
		"--env=KUBERNETES_SERVICE_PORT=" + apiPort,
	}
}

// volumeFlags mounts ConfigMaps and Secrets as they are now. Any other volume is
// a folder that starts empty and outlasts the pod's containers.
func volumeFlags(t *testing.T, namespace string, spec podSpec) (flags []string) {
	t.Helper()
	volumes := map[string]volume{}
	for _, v := range spec.Volumes {
		volumes[v.Name] = v
	}
	for _, mount := range spec.Containers[0].VolumeMounts {
		v := volumes[mount.Name]
		var files map[string]string
		switch {
		case v.ConfigMap.Name != "":
			files = get[configMap](t, "--namespace", namespace, "configmap", v.ConfigMap.Name).Data
		case v.Secret.SecretName != "":
			files = readSecret(t, namespace, v.Secret.SecretName)
		default:
			empty := t.TempDir()
			run(t, "chmod", "777", empty)
			flags = append(flags, "--volume="+empty+":"+mount.MountPath)
			continue
		}
		flags = append(flags, "--volume="+folder(t, files)+":"+mount.MountPath+":ro")
	}
	return flags
}

func readSecret(t *testing.T, namespace, name string) map[string]string {
	t.Helper()
	values := map[string]string{}
	for key, value := range get[secret](t, "--namespace", namespace, "secret", name).Data {
		values[key] = string(value)
	}
	return values
}

// imageFlags ends with the image. Ours runs under whatever name the workload gives it.
func imageFlags(t *testing.T, config podConfig, spec containerSpec) []string {
	t.Helper()
	if config.program != "" {
		return []string{"--volume=/usr:/usr:ro", "--volume=" + config.program + ":/program:ro", "--entrypoint=/program", hostImage}
	}
	if !strings.Contains(spec.Image, "ext-limiter:") {
		t.Fatalf("%s has the image %s, which is not ours", config.workload, spec.Image)
	}
	if spec.Command == nil {
		return []string{image}
	}
	command, _ := json.Marshal(spec.Command) // strings always encode
	return []string{"--entrypoint=" + string(command), image}
}

// variables is a container's environment.
type variables map[string]string

func environment(t *testing.T, namespace string, spec containerSpec) variables {
	t.Helper()
	fields := map[string]string{"metadata.namespace": namespace, "metadata.name": "pod"}
	values := variables{}
	for _, v := range spec.Env {
		values[v.Name] = cmp.Or(v.Value, fields[v.ValueFrom.FieldRef.FieldPath])
		reference := v.ValueFrom.SecretKeyRef
		if reference.Name != "" {
			values[v.Name] = readSecret(t, namespace, reference.Name)[reference.Key]
		}
	}
	return values
}

func (v variables) flags() (flags []string) {
	for name, value := range v {
		flags = append(flags, "--env="+name+"="+value)
	}
	return flags
}

// expand replaces each $(NAME) in a container's arguments.
func (v variables) expand(args []string) (expanded []string) {
	for _, arg := range args {
		for name, value := range v {
			arg = strings.ReplaceAll(arg, "$("+name+")", value)
		}
		expanded = append(expanded, arg)
	}
	return expanded
}
