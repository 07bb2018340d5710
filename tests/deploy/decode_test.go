// Package deploy_test holds the Kubernetes and Istio manifests to their real
// types, and runs what they configure. It is a module of its own, so that those
// types stay out of the product's dependencies.
package deploy_test

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strict "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// resource is an Istio resource. Its spec is a protobuf message that decodes
// itself leniently, so [decodeProto] has to do that.
type resource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

// manifests holds every manifest, decoded, by "kind/name".
type manifests map[string]any

func readManifests(t *testing.T) manifests {
	t.Helper()
	m := manifests{}
	for _, folder := range []string{"kubernetes", "istio"} {
		files, err := filepath.Glob(rig.Path("envoy", folder, "*.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			m.addAll(t, rig.ReadFile(t, file))
		}
	}
	return m
}

func (m manifests) addAll(t *testing.T, documents string) {
	t.Helper()
	for document := range strings.SplitSeq(documents, "\n---\n") {
		m.add(t, toJSON(t, document))
	}
}

func (m manifests) add(t *testing.T, text []byte) {
	t.Helper()
	var r resource
	if err := json.Unmarshal(text, &r); err != nil {
		t.Fatal(err)
	}
	var object any
	switch kind := r.APIVersion + " " + r.Kind; kind {
	case " ": // only comments
		return
	case "v1 PersistentVolumeClaim":
		object = decode[corev1.PersistentVolumeClaim](t, text)
	case "monitoring.coreos.com/v1 PodMonitor", "monitoring.coreos.com/v1 PrometheusRule":
		object = decode[resource](t, text)
	case "v1 Namespace":
		object = decode[corev1.Namespace](t, text)
	case "v1 ConfigMap":
		object = decode[corev1.ConfigMap](t, text)
	case "v1 Service":
		object = decode[corev1.Service](t, text)
	case "apps/v1 Deployment":
		object = decode[appsv1.Deployment](t, text)
	case "policy/v1 PodDisruptionBudget":
		object = decode[policyv1.PodDisruptionBudget](t, text)
	case "networking.k8s.io/v1 NetworkPolicy":
		object = decode[networkingv1.NetworkPolicy](t, text)
	case "networking.istio.io/v1alpha3 EnvoyFilter":
		object = decodeProto(t, decode[resource](t, text).Spec, &networking.EnvoyFilter{})
	default:
		t.Fatalf("no type to decode %s into", kind)
	}
	m[r.Kind+"/"+r.Name] = object
}

func find[T any](t *testing.T, m manifests, kindAndName string) *T {
	t.Helper()
	object, found := m[kindAndName].(*T)
	if !found {
		t.Fatalf("the manifests have no %s", kindAndName)
	}
	return object
}

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	converted, err := yaml.YAMLToJSONStrict([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return converted
}

// decode is as strict as the API server: it refuses unknown and repeated fields, and minds letter case.
func decode[T any](t *testing.T, text []byte) *T {
	t.Helper()
	object := new(T)
	if faults, err := strict.UnmarshalStrict(text, object); err != nil || faults != nil {
		t.Fatalf("%T: %v", object, errors.Join(append(faults, err)...))
	}
	return object
}

// decodeProto refuses unknown fields, also inside a typed_config.
func decodeProto[M proto.Message](t *testing.T, text []byte, message M) M {
	t.Helper()
	if err := protojson.Unmarshal(text, message); err != nil {
		t.Fatalf("%T: %v", message, err)
	}
	return message
}

func encodeProto(t *testing.T, message proto.Message) []byte {
	t.Helper()
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
