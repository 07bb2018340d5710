//go:build e2e

package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
)

const shopRules = `
domain: shop
descriptors:
  - key: user
    rate_limit: {unit: year, requests_per_unit: 3}
`

// testImage runs the image with its own entrypoint and user.
func (n *node) testImage(t *testing.T) {
	rules := folder(t, map[string]string{"shop.yaml": shopRules})

	t.Run("has the version that it was built with", func(t *testing.T) {
		version := run(t, "podman", "run", "--rm", "--network=none", image, "--version")
		if !strings.Contains(version, "e2e") {
			t.Errorf("got version %q, want e2e", version)
		}
	})
	t.Run("serves on a read-only root", func(t *testing.T) {
		c := n.serveImage(t, "--volume="+rules+":/etc/ext-limiter:ro")
		c.wantConfined(t, "65532")
		wantAnswers(t, "200 200 200 429")
		c.stop(t)
	})
	t.Run("keeps counts in a volume", func(t *testing.T) {
		flags := []string{"--volume=" + rules + ":/etc/ext-limiter:ro", "--volume=counts:/var/lib/ext-limiter"}
		first := n.serveImage(t, flags...)
		wantAnswers(t, "200 200")
		first.stop(t)
		n.serveImage(t, flags...)
		wantAnswers(t, "200 429")
	})
	t.Run("finds its rules by the variables of ratelimit", func(t *testing.T) {
		n.startRedis(t)
		n.serveImage(t, "--volume="+rules+":/data/ratelimit/config:ro", "--env=RUNTIME_ROOT=/data", "--env=RUNTIME_SUBDIRECTORY=ratelimit",
			"--env=USE_STATSD=false", "--env=REDIS_SOCKET_TYPE=tcp", "--env=REDIS_URL=127.0.0.1:6379")
		wantAnswers(t, "200 200 200 429")
	})
}

func (n *node) serveImage(t *testing.T, flags ...string) container {
	t.Helper()
	args := append([]string{"--network=host", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges"}, flags...)
	c := n.runContainer(t, append(args, image)...)
	await(t, c.Process, "the image to be healthy", func() bool { return answersOK("http://127.0.0.1:8080/healthcheck") })
	return c
}

func (n *node) startRedis(t *testing.T) {
	t.Helper()
	c := n.runContainer(t, "--network=host", "--volume=/usr:/usr:ro", hostImage, "redis-server")
	c.AwaitLog(redisReady)
}

// stop sends the signal that container runtimes stop with, and wants a clean exit.
func (c container) stop(t *testing.T) {
	t.Helper()
	c.Signal(syscall.SIGTERM)
	code := c.Wait()
	if code != 0 {
		t.Errorf("the container exited with %d on SIGTERM", code)
	}
}

// wantAnswers makes a call to /json for each status.
func wantAnswers(t *testing.T, want string) {
	t.Helper()
	const call = `{"domain": "shop", "descriptors": [{"entries": [{"key": "user", "value": "alice"}]}]}`
	wantSequence(t, "/json", want, func() int {
		response, err := http.Post("http://127.0.0.1:8080/json", "application/json", strings.NewReader(call))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	})
}

// wantSequence calls send for each status in want, such as "200 429".
func wantSequence(t *testing.T, what, want string, send func() int) {
	t.Helper()
	var statuses []string
	for range strings.FieldsSeq(want) {
		statuses = append(statuses, fmt.Sprint(send()))
	}
	got := strings.Join(statuses, " ")
	if got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}
