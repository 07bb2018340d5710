package deploy_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/ext-limiter/ext-limiter/internal/redistest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// The patch in the docs leaves the variables of Istio's sample in place, and its rules where they are.
func TestPatchForIstiosSample(t *testing.T) {
	block := regexp.MustCompile("(?s)```yaml\n(spec:.*?)```").FindStringSubmatch(rig.ReadFile(t, rig.Path("docs/kubernetes.md")))
	if block == nil {
		t.Fatal("docs/kubernetes.md has no patch")
	}
	container := decode[appsv1.Deployment](t, toJSON(t, block[1])).Spec.Template.Spec.Containers[0]

	t.Setenv("LOG_LEVEL", "debug")
	t.Setenv("REDIS_URL", "redis:6379")
	t.Setenv("RUNTIME_ROOT", "/data")
	t.Setenv("RUNTIME_SUBDIRECTORY", "ratelimit")
	rules, redis := t.TempDir(), redistest.Start(t)
	project(t, rules, map[string]string{
		"config.yaml": "{domain: ratelimit, descriptors: [{key: PATH, rate_limit: {unit: year, requests_per_unit: 1}}]}",
	})
	command := strings.Join(slices.Concat(container.Command, container.Args), " ")
	flags, serves := strings.CutPrefix(command, "ext-limiter serve --rules /data/ratelimit/config ")
	if !serves {
		t.Fatalf("%q does not serve the sample's mount", command)
	}
	replica := rig.Serve(t, rules, strings.Fields(strings.ReplaceAll(flags, "redis:6379", redis.Addr))...)
	replica.AwaitMetric(1, "ext_limiter_redis_up")

	const request = `{"domain": "ratelimit", "descriptors": [{"entries": [{"key": "PATH", "value": "/"}]}]}`
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		response, err := http.Post("http://"+replica.HTTP+"/json", "application/json", strings.NewReader(request))
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("got %d, want %d", response.StatusCode, want)
		}
	}
}
