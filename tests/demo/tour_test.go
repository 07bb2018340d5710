package demo_test

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/tests/rig"
)

// step is one command of the tour, with the output that the tour shows.
type step struct{ command, shown string }

// readTour returns the tour's steps by heading.
func readTour(t *testing.T) map[string][]step {
	console := regexp.MustCompile("(?s)```console\n\\$ (.*?)\n(.*?)```")
	tour := map[string][]step{}
	for section := range strings.SplitSeq(rig.ReadFile(t, rig.Path("docs/tour.md")), "\n## ") {
		heading, _, _ := strings.Cut(section, "\n")
		for _, block := range console.FindAllStringSubmatch(section, -1) {
			tour[heading] = append(tour[heading], step{block[1], block[2]})
		}
	}
	return tour
}

func (d demo) followsTour(t *testing.T) {
	const last = "Redis stops"
	tour := readTour(t)
	for _, heading := range []string{"Pacing", "Warm-up", last} {
		if tour[heading] == nil {
			t.Fatalf("the tour has no steps under %q", heading)
		}
	}
	t.Run("with Redis", func(t *testing.T) {
		for heading, steps := range tour {
			if heading != last {
				t.Run(heading, func(t *testing.T) {
					t.Parallel()
					d.follow(t, heading, steps)
				})
			}
		}
	})
	t.Run(last, func(t *testing.T) { d.follow(t, last, tour[last]) })
}

func (d demo) follow(t *testing.T, heading string, steps []step) {
	for i, s := range steps {
		if i > 0 {
			// A reader is slower still. Meanwhile outcomes reach the replicas, and they notice an outage.
			time.Sleep(time.Second)
		}
		got := d.inContainer("limiter-1", d.run(t, s.command))
		t.Logf("$ %s\n%s", s.command, got)
		switch heading {
		case "Warm-up":
			checkWarmUp(t, s.shown, got)
		case "Pacing":
			checkPacing(t, s.shown, got)
			fallthrough
		default:
			if clock().ReplaceAllString(got, "") != clock().ReplaceAllString(s.shown, "") {
				t.Fatalf("the tour shows:\n%s", s.shown)
			}
		}
	}
}

// run runs a command in a shell, with the demo's ports in place of the published ones.
func (d demo) run(t *testing.T, command string) string {
	published := map[string]string{}
	for name, s := range d.services {
		for _, p := range s.Ports {
			published["localhost:"+p.Published] = d.standIns(name, "port")[p.Target]
		}
	}
	command = regexp.MustCompile(`localhost:\d+`).ReplaceAllStringFunc(command, func(address string) string {
		if published[address] == "" {
			t.Fatalf("the demo has nothing on %s", address)
		}
		return published[address]
	})
	cmd := exec.Command("bash", "-o", "pipefail", "-c", command)
	cmd.Env = append(os.Environ(), "no_proxy=*")
	return output(t, cmd)
}

func clock() *regexp.Regexp { return regexp.MustCompile(`\d\d:\d\d:\d\d\.\d`) }

// checkPacing wants the arrivals spread over as long as the tour shows, give or take one turn.
func checkPacing(t *testing.T, shown, got string) {
	spread := func(text string) time.Duration {
		times := clock().FindAllString(text, -1)
		if times == nil {
			t.Fatal("nothing reached the upstream")
		}
		// The pattern leaves nothing to fail on.
		first, _ := time.Parse(time.TimeOnly, times[0])
		last, _ := time.Parse(time.TimeOnly, times[len(times)-1])
		const day = 24 * time.Hour
		return (last.Sub(first) + day) % day
	}
	if (spread(got) - spread(shown)).Abs() > 500*time.Millisecond {
		t.Errorf("the arrivals span %v, and in the tour %v", spread(got), spread(shown))
	}
}

// checkWarmUp wants as many arrivals as the tour shows, and its first and highest
// rates give or take two. The rest depends on where in a second the command starts.
func checkWarmUp(t *testing.T, shown, got string) {
	type climb struct{ total, first, highest int }
	measure := func(text string) (c climb) {
		var counts []int
		for _, row := range regexp.MustCompile(`(\d+) 200 from upstream`).FindAllStringSubmatch(text, -1) {
			n, _ := strconv.Atoi(row[1]) // digits only
			counts = append(counts, n)
			c.total += n
		}
		if len(counts) < 2 {
			t.Fatal("the arrivals have no whole second")
		}
		c.first, c.highest = counts[1], slices.Max(counts)
		return c
	}
	near := func(a, b int) bool { return max(a-b, b-a) <= 2 }
	if g, s := measure(got), measure(shown); g.total != s.total || !near(g.first, s.first) || !near(g.highest, s.highest) {
		t.Errorf("got %+v, and the tour shows %+v", g, s)
	}
}
