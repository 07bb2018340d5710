package demo_test

import (
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// service is as `docker-compose config` prints it. Compose 1 prints commands,
// ports and volumes as strings, and Compose 2 spells them out.
type service struct {
	Image       string
	Build       struct{ Target string }
	Command     command
	Environment map[string]string
	Ports       []port
	Expose      []string
	Volumes     []volume
	Healthcheck struct{ Test []string }
}

type command []string

func (c *command) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return node.Decode((*[]string)(c))
	}
	*c = strings.Fields(node.Value)
	return nil
}

type port struct {
	HostIP            string `yaml:"host_ip"`
	Published, Target string
}

func (p *port) UnmarshalYAML(node *yaml.Node) error {
	type spelledOut port
	if parts := strings.Split(strings.TrimSuffix(node.Value, "/tcp"), ":"); len(parts) == 3 {
		*p = port{parts[0], parts[1], parts[2]}
		return nil
	}
	return node.Decode((*spelledOut)(p))
}

type volume struct{ Source, Target string }

func (v *volume) UnmarshalYAML(node *yaml.Node) error {
	type spelledOut volume
	if parts := strings.Split(node.Value, ":"); len(parts) == 3 {
		*v = volume{parts[0], parts[1]}
		return nil
	}
	return node.Decode((*spelledOut)(v))
}

func composeConfig(t *testing.T) map[string]service {
	t.Helper()
	text := output(t, exec.Command("docker-compose", "--file", rig.Path("docker-compose.yml"), "config"))
	var config struct{ Services map[string]service }
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		t.Fatal(err)
	}
	return config.Services
}

func TestComposeFile(t *testing.T) {
	pinned := regexp.MustCompile(`:v?\d+\.\d+\.\d+`)
	dockerfile := rig.ReadFile(t, rig.Path("Dockerfile"))
	for name, s := range composeConfig(t) {
		if !pinned.MatchString(s.Image) && !strings.Contains(dockerfile, " AS "+s.Build.Target+"\n") {
			t.Errorf("%s has neither a pinned image nor a stage of the Dockerfile", name)
		}
		if len(s.Healthcheck.Test) == 0 {
			t.Errorf("%s has no health check", name)
		}
		for _, p := range s.Ports {
			if p.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes port %s beyond loopback", name, p.Published)
			}
		}
		for _, v := range s.Volumes {
			if _, err := os.Stat(v.Source); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

// matchesCompose checks the ports, mounts and command that each process got.
func (d demo) matchesCompose(t *testing.T) {
	for name, s := range d.services {
		if name == "prometheus" || name == "grafana" {
			continue
		}
		ports := slices.Clone(s.Expose)
		for _, p := range s.Ports {
			ports = append(ports, p.Target)
		}
		slices.Sort(ports)
		if ran := slices.Sorted(maps.Keys(d.standIns(name, "port"))); !slices.Equal(ran, ports) {
			t.Errorf("%s ran with ports %v, want %v", name, ran, ports)
		}

		for _, v := range s.Volumes {
			path := d.standIns(name, "mount")[v.Target]
			if path != v.Source && d.inContainer(name, rig.ReadFile(t, path)) != anyInterface(rig.ReadFile(t, v.Source)) {
				t.Errorf("%s ran with %s, which differs from %s in more than addresses", name, path, v.Source)
			}
		}

		want := anyInterface(strings.Join(s.Command, " "))
		if ran := d.said(name, `\$ (.*)`); len(ran) != 1 || d.inContainer(name, ran[0][1]) != want {
			t.Errorf("%s ran %q, want %q but for addresses and paths", name, ran, want)
		}
	}
}

// demandsToken matters under Docker: without a token, a change through a published port gets 403.
func (d demo) demandsToken(t *testing.T) {
	for _, name := range []string{"limiter-1", "limiter-2"} {
		page := "http://" + d.standIns(name, "port")["6070"]
		token := d.services[name].Environment["EXT_LIMITER_ADMIN_TOKEN"]
		without := rig.Get(t, page).Status
		with := rig.Get(t, page, "Authorization", "Bearer "+token).Status
		if without != http.StatusUnauthorized || with != http.StatusOK {
			t.Errorf("%s answers %d without the compose file's token and %d with it, want 401 and 200", name, without, with)
		}
	}
}

// inContainer turns the addresses and paths in text back into those that a service's container would see.
func (d demo) inContainer(self, text string) string {
	for name := range d.services {
		host := name
		if name == self {
			host = "0.0.0.0"
		}
		for port, address := range d.standIns(name, "port") {
			spellings := regexp.MustCompile(strings.Replace(address, ":", `(\D+)`, 1) + `\b`)
			text = spellings.ReplaceAllString(text, host+"${1}"+port)
		}
	}
	for target, path := range d.standIns(self, "mount") {
		text = strings.ReplaceAll(text, path, target)
	}
	return text
}

// anyInterface drops the difference between a container's own addresses, which plain processes cannot keep.
func anyInterface(text string) string {
	return strings.ReplaceAll(text, "127.0.0.1", "0.0.0.0")
}
