//go:build e2e

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ext-limiter/ext-limiter/internal/proctest"
	"github.com/ext-limiter/ext-limiter/tests/rig"
)

const (
	// nodeIP is where containers reach the tests and the API server.
	nodeIP       = "10.96.1.1"
	serviceRange = "10.96.0.0/24"
	bridgeMask   = "/16" // covers both

	// image is built from the Dockerfile.
	image = "localhost/ext-limiter:e2e"
	// hostImage stands in for the images that cannot be pulled. It runs this machine's programs.
	hostImage = "localhost/host:e2e"
)

// node runs containers.
type node struct {
	named int // how many names it has given out
}

func startNode(t *testing.T) *node {
	t.Helper()
	run(t, "ip", "link", "add", "bridge0", "type", "bridge")
	run(t, "ip", "address", "add", nodeIP+bridgeMask, "dev", "bridge0")
	run(t, "ip", "link", "set", "bridge0", "up")

	goRoot := run(t, "go", "env", "GOROOT")
	goModules := run(t, "go", "env", "GOMODCACHE")
	goCache := run(t, "go", "env", "GOCACHE")
	configurePodman(t)
	importHostImage(t)
	// The Dockerfile runs as it is written, but with this machine's Go in place of the golang image.
	run(t, "buildah", "build", "--isolation", "chroot", "--pull=never", "--from", hostImage, "--tag", image,
		"--build-arg", "VERSION=e2e", "--volume", "/usr:/usr:ro", "--volume", goRoot+":/go/root:ro",
		"--volume", goModules+":/go/pkg/mod", "--volume", goCache+":/go/cache", rig.Path())
	return &node{}
}

// configurePodman keeps podman and buildah away from the machine's own settings, images and containers.
func configurePodman(t *testing.T) {
	t.Helper()
	podman, err := exec.LookPath("podman")
	if err != nil {
		t.Fatal(err)
	}
	settings, err := filepath.Abs("testdata/podman")
	if err != nil {
		t.Fatal(err)
	}
	home := t.TempDir()
	err = os.CopyFS(filepath.Join(home, ".config/containers"), os.DirFS(settings))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home) // for policy.json
	t.Setenv("CONTAINERS_CONF", filepath.Join(settings, "containers.conf"))
	t.Setenv("CONTAINERS_STORAGE_CONF", filepath.Join(settings, "storage.conf"))
	t.Setenv("CONTAINERS_HELPER_BINARY_DIR", filepath.Join(filepath.Dir(podman), "../lib/podman"))
}

// importHostImage makes an image that is whole once the machine's /usr is mounted in it.
// Its variables are for Go, and its working folder is that of the redis image.
func importHostImage(t *testing.T) {
	t.Helper()
	root := t.TempDir()
	run(t, "install", "-D", "-m", "644", "/etc/ssl/certs/ca-certificates.crt", root+"/etc/ssl/certs/ca-certificates.crt")
	run(t, "install", "-d", "-m", "1777", root+"/tmp", root+"/data")
	run(t, "ln", "-s", "usr/bin", "usr/lib", "usr/lib64", root)
	archive := filepath.Join(t.TempDir(), "root.tar")
	run(t, "tar", "-C", root, "-cf", archive, ".")
	run(t, "podman", "import", "--change", "ENV PATH=/go/root/bin:/usr/bin", "--change", "ENV GOPATH=/go",
		"--change", "ENV GOCACHE=/go/cache", "--change", "ENV GOPROXY=off",
		"--change", "WORKDIR /data", archive, hostImage)
}

func (n *node) newName() string {
	n.named++
	return fmt.Sprint("e2e", n.named)
}

// addNetwork makes a network namespace with an address on the bridge, and returns podman's name for it.
func (n *node) addNetwork(t *testing.T, ip string) string {
	t.Helper()
	name := n.newName()
	run(t, "ip", "netns", "add", name)
	run(t, "ip", "link", "add", name, "up", "master", "bridge0", "type", "veth", "peer", "name", "eth0", "netns", name)
	t.Cleanup(func() { run(t, "ip", "link", "delete", name) })
	run(t, "ip", "-netns", name, "address", "add", ip+bridgeMask, "dev", "eth0")
	run(t, "ip", "-netns", name, "link", "set", "eth0", "up")
	run(t, "ip", "-netns", name, "link", "set", "lo", "up")
	return "ns:/run/netns/" + name
}

// container is a running container. Its process is podman, which passes on its output, signals and exit code.
type container struct {
	*proctest.Process
	name string
}

// runContainer takes the arguments of `podman run`.
func (n *node) runContainer(t *testing.T, args ...string) container {
	t.Helper()
	name := n.newName()
	cmd := exec.Command("podman", "run", "--name", name, "--pull", "never", "--http-proxy=false", "--read-only-tmpfs=false")
	cmd.Args = append(cmd.Args, args...)
	c := container{proctest.Start(t, cmd), name}
	t.Cleanup(func() { c.remove(t) })
	return c
}

// remove kills the container if it still runs.
func (c container) remove(t *testing.T) {
	t.Helper()
	run(t, "podman", "rm", "--force", "--time", "0", c.name)
}

// wantConfined asks the kernel whether the container runs as the user, with no capabilities and a read-only root.
func (c container) wantConfined(t *testing.T, user string) {
	t.Helper()
	proc := "/proc/" + run(t, "podman", "inspect", "--format", "{{.State.Pid}}", c.name)
	state := rig.ReadFile(t, proc+"/status") + rig.ReadFile(t, proc+"/mounts")
	for _, want := range []string{"Uid:\t" + user + "\t", "Gid:\t" + user + "\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", " / overlay ro,"} {
		if !strings.Contains(state, want) {
			t.Errorf("the container's process lacks %q:\n%s", want, state)
		}
	}
}
