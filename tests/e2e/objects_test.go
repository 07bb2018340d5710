//go:build e2e

package e2e_test

import (
	"encoding/json"
	"strconv"
)

// The parts of Kubernetes objects that it takes to run a container.

type metadata struct {
	Name, Namespace string
	Labels          map[string]string
}

// workload is a Deployment or a StatefulSet.
type workload struct {
	Spec struct {
		Template struct {
			Metadata metadata
			Spec     podSpec
		}
	}
}

type podSpec struct {
	ServiceAccountName           string
	AutomountServiceAccountToken bool
	SecurityContext              securityContext
	Containers                   []containerSpec
	Volumes                      []volume
}

type containerSpec struct {
	Image         string
	Command, Args []string
	Env           []variable
	Ports         []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts   []struct{ Name, MountPath string }
	ReadinessProbe struct {
		HTTPGet *struct {
			Path string
			Port port
		}
	}
	SecurityContext securityContext
}

type securityContext struct {
	RunAsUser, RunAsGroup    int
	ReadOnlyRootFilesystem   bool
	AllowPrivilegeEscalation bool
	Capabilities             struct{ Drop []string }
}

type variable struct {
	Name, Value string
	ValueFrom   struct {
		FieldRef     struct{ FieldPath string }
		SecretKeyRef struct{ Name, Key string }
	}
}

type volume struct {
	Name      string
	ConfigMap struct{ Name string }
	Secret    struct{ SecretName string }
}

type configMap struct{ Data map[string]string }

type secret struct{ Data map[string][]byte }

type service struct {
	Metadata metadata
	Spec     struct {
		ClusterIP string
		Selector  map[string]string
		Ports     []struct {
			Name       string
			TargetPort port
		}
	}
}

// selects reports whether the Service leads to a pod with the labels.
func (s service) selects(labels map[string]string) bool {
	for key, value := range s.Spec.Selector {
		if labels[key] != value {
			return false
		}
	}
	return len(s.Spec.Selector) > 0
}

// port is a number, or the name of a container's port.
type port = json.RawMessage

// number returns the number of a port, or a name that the container lacks as it is.
func (c containerSpec) number(p port) string {
	for _, named := range c.Ports {
		if strconv.Quote(named.Name) == string(p) {
			return strconv.Itoa(named.ContainerPort)
		}
	}
	return string(p)
}
