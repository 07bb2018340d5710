package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

// table prints results as Markdown, a group at a time.
type table struct {
	out       io.Writer
	start     time.Time
	results   []result
	standings map[standing]int
	failures  int
}

func (t *table) open(s *settings) {
	t.start, t.standings = time.Now(), map[standing]int{}
	cpus, _ := os.ReadFile("/proc/cpuinfo") // not every processor gives its name
	fmt.Fprintf(t.out, "%d cores of %s, %s, seed %d. Medians of %d rounds of %v.\n",
		runtime.NumCPU(), cmp.Or(field(string(cpus), "model name"), runtime.GOARCH), runtime.Version(), s.seed, s.rounds, s.duration)
	fmt.Fprintf(t.out, "Unless a row says otherwise, 4 connections have 32 calls in flight each (4x32), and the server and its Redis share core 0. "+
		"The load and Envoy run on core %s. CPU is per decision. It and memory include Redis, and in the rows through Envoy CPU includes Envoy.\n\n", loadCore())
	t.line("Workload", "Server", "CPU, µs", "Per second", "p50, ms", "p99, ms", "Peak, MB", "Also", "Targets")
	fmt.Fprintln(t.out, "|---|---|--:|--:|--:|--:|--:|---|---|")
}

func (t *table) add(group []result) {
	t.results = append(t.results, group...)
	for _, r := range group {
		var columns [memory + 1]string
		var also, targets []string
		for m := range metrics {
			switch value, measured := r.figures[m]; {
			case !measured || r.err != nil:
			case m <= memory:
				columns[m] = fmt.Sprintf(m.style().format, value)
			default:
				also = append(also, m.describe(value))
			}
		}
		if r.err != nil {
			t.failures++
			also = []string{"**failed**: " + strings.Join(strings.Fields(strings.ReplaceAll(r.err.Error(), "|", " ")), " ")}
		}
		for _, target := range r.targets {
			standing, text := target.judge(r, group)
			t.standings[standing]++
			targets = append(targets, fmt.Sprintf("%s: %s", standing, text))
		}
		t.line(slices.Concat([]string{r.workload, r.server.name}, columns[:], []string{strings.Join(also, "; "), strings.Join(targets, "<br>")})...)
	}
}

// close sums up. A missed target is a finding, but a row that failed is an error.
func (t *table) close() error {
	fmt.Fprintf(t.out, "\nTargets: %d met, %d missed, %d not measured. The run took %v.\n",
		t.standings[met], t.standings[missed], t.standings[unmeasured], time.Since(t.start).Round(time.Second))
	if t.failures > 0 {
		return fmt.Errorf("%d of %d rows failed", t.failures, len(t.results))
	}
	return nil
}

func (t *table) line(cells ...string) { fmt.Fprintln(t.out, "|", strings.Join(cells, " | "), "|") }
