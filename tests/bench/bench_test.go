package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/tests/load"
)

func allRows() []group { return (&settings{duration: time.Second}).groups() }

func TestEveryTargetHasOneYardstick(t *testing.T) {
	for _, g := range allRows() {
		for _, r := range g {
			for _, target := range r.targets {
				others := slices.DeleteFunc(slices.Clone(g), func(other row) bool { return !target.compares(r, other) })
				if relative := target.peer+target.base != ""; relative != (len(others) == 1) {
					t.Errorf("%s: %+v compares with %d rows", r.label(), target, len(others))
				}
			}
		}
	}
}

func TestEveryRowHasValidRules(t *testing.T) {
	for _, r := range slices.Concat(allRows()...) {
		share, _ := strings.CutPrefix(regexp.MustCompile("Redis (exact|mirror)").FindString(r.server.name), "Redis ")
		r.keys = min(r.keys, 10)
		text := (&trial{settings: &settings{}, row: r}).ruleFile(share, r.entries)
		if _, err := descriptors.Parse(descriptors.File{Name: "rules.yaml", Text: text}); err != nil {
			t.Errorf("%s: %v", r.label(), err)
		}
	}
}

func TestWrongAnswersFailARow(t *testing.T) {
	for name, tc := range map[string]struct {
		result        load.Result
		refused, good bool
	}{
		"all admitted":      {load.Result{OK: 5000}, false, true},
		"one refusal":       {load.Result{OK: 5000, OverLimit: 1}, false, false},
		"one error":         {load.Result{OK: 5000, Errors: 1}, false, false},
		"lost connection":   {load.Result{OK: 5000, Err: errors.New("reset")}, false, false},
		"no calls":          {load.Result{}, false, false},
		"a refill":          {load.Result{OK: 2, OverLimit: 5000}, true, true},
		"too many admitted": {load.Result{OK: 6, OverLimit: 5000}, true, false},
		"a lone admission":  {load.Result{OK: 1}, true, false},
	} {
		if err := expect(tc.result, tc.refused); (err == nil) != tc.good {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestKeysFollowTheRowAndTheSeed(t *testing.T) {
	distinct := func(keys int64, seeds ...uint64) int {
		seen := map[string]bool{}
		for _, seed := range seeds {
			trial := &trial{settings: &settings{seed: seed}, row: row{keys: keys, descriptors: 2}}
			for range 2 { // runs
				body := trial.bodies([]byte(placeholder+" "+placeholder), trial.draw())
				for n := range int64(500) {
					for value := range strings.FieldsSeq(string(body(n, nil))) {
						seen[value] = true
					}
					trial.sent++
				}
			}
		}
		return len(seen)
	}
	got := []int{distinct(1, 7), distinct(50, 7), distinct(50, 7, 7), distinct(50, 7, 8), distinct(neverSeen, 7)}
	if want := []int{1, 50, 50, 100, 2000}; !slices.Equal(got, want) {
		t.Errorf("distinct values: got %v, want %v", got, want)
	}
}

func TestEvenness(t *testing.T) {
	times := make([]float64, 101)
	for i := range times {
		times[i] = 3 + float64(i)/200
	}
	if perSecond, offBy := evenness(times); math.Abs(perSecond-200) > 1e-6 || offBy > 1e-6 {
		t.Errorf("even times: %v a second, off by %v ms", perSecond, offBy)
	}
	for i := range times { // the same rate, in bursts of five
		times[i] = 3 + float64(i/5*5)/200
	}
	if perSecond, offBy := evenness(times); math.Abs(perSecond-200) > 1 || offBy < 10 || offBy > 11 {
		t.Errorf("bursts: %v a second, off by %v ms", perSecond, offBy)
	}
}

func TestTableAndChart(t *testing.T) {
	ours, peer := server{name: "ours"}, server{name: "a <peer>"}
	targets := []target{below(cpu, 4, peer.name), below(p99, 2, peer.name), below(cpu, 2, "broken"), within(cpu, 1.2, "base"), atMost(slowest, 20)}
	results := []result{
		{row{workload: "w", server: ours, targets: targets, headline: true}, summarize([]sample{
			{cpu: 9, p99: 2, slowest: 1}, {cpu: 5, p99: 2, slowest: 30}, {cpu: 4, p99: 2, slowest: 1},
		}), nil},
		{row{workload: "w", server: peer, headline: true}, sample{cpu: 20, p99: 3}, nil},
		{row{workload: "w", server: server{name: "broken"}, headline: true}, sample{cpu: 99}, errors.New("wrong\nanswers")},
		{row{workload: "base", server: ours}, sample{cpu: 4}, nil},
	}
	var out strings.Builder
	table := table{out: &out}
	table.open(&settings{})
	table.add(results)
	if table.close() == nil {
		t.Error("a failed row is no error")
	}
	for _, want := range []string{
		"| w | ours | 5.00 |",
		"met: 4.00x less CPU than a <peer> (target 4x)",
		"**missed**: 1.50x less p99",
		"not measured: CPU against broken",
		`**missed**: 1.25x the CPU of "base"`,
		"**missed**: slowest call in a reload 30.0 ms (at most 20 ms)",
		"| w | broken |  |  |  |  |  | **failed**: wrong answers |",
		"1 met, 3 missed, 1 not measured",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}

	var svg struct {
		Shapes []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.NewDecoder(bytes.NewReader(chart(results))).Decode(&svg); err != nil {
		t.Fatal(err)
	}
	if bars := svg.Shapes[1:]; len(bars) != 2 || bars[0].Width != "117.5" || bars[1].Width != "470.0" {
		t.Errorf("bars: %v", bars)
	}
}
