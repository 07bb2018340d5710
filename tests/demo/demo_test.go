// Package demo_test runs the demo as `make demo` does, and holds it to the
// tour and to the compose file.
package demo_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestDemo(t *testing.T) {
	d := startDemo(t)
	t.Run("runs what compose would", d.matchesCompose)
	t.Run("demands the admin token", d.demandsToken)
	t.Run("follows the tour", d.followsTour)
}

// demo is a running `demo up`, on free ports.
type demo struct {
	*proctest.Process
	services map[string]service
}

func startDemo(t *testing.T) demo {
	t.Helper()
	bin := t.TempDir()
	output(t, exec.Command("go", "build", "-o", bin, rig.Path("envoy/demo")))
	for name, path := range map[string]string{"ext-limiter": rig.Binary(), "envoy": rig.EnvoyBinary()} {
		if err := os.Symlink(path, filepath.Join(bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(filepath.Join(bin, "demo"), "up", "--any-ports")
	cmd.Dir = rig.Path()
	cmd.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"))
	d := demo{proctest.Start(t, cmd), composeConfig(t)}
	t.Cleanup(func() {
		d.Signal(syscall.SIGINT)
		if code := d.Wait(); code != 0 {
			t.Errorf("the demo exited with %d on Ctrl-C", code)
		}
		for name := range d.services {
			if len(d.said(name, `\$ .*`)) != len(d.said(name, `stopped: .*`)) {
				t.Errorf("the demo left %s running", name)
			}
		}
	})
	d.AwaitLog("| Ready.")
	return d
}

// said returns the submatches of each line that the demo printed for a service.
func (d demo) said(service, pattern string) [][]string {
	return regexp.MustCompile(`(?m)^`+service+` +\| `+pattern+`$`).FindAllStringSubmatch(d.Log(), -1)
}

// standIns returns what took the place of each of a service's ports or mounts.
func (d demo) standIns(service, kind string) map[string]string {
	found := map[string]string{}
	for _, match := range d.said(service, kind+` (\S+) is (.+)`) {
		found[match[1]] = match[2]
	}
	return found
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, text, &stderr)
	}
	return string(text)
}
