package deploy_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
)

// The patch in the docs changes only the image. tests/dropin runs the binary with the sample's command and variables.
func TestPatchForIstiosSample(t *testing.T) {
	patch := example(t, "docs/kubernetes.md", "spec:")
	container := decode[appsv1.Deployment](t, toJSON(t, patch)).Spec.Template.Spec.Containers[0]
	if container.Name != "ratelimit" || container.Image == "" || len(container.Command)+len(container.Args)+len(container.Env) > 0 {
		t.Errorf("the patch does not just name an image: %+v", container)
	}
}
