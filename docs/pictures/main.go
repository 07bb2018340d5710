// Command pictures draws the manual's pictures from simulate's output, into
// the current folder. A test fails when they no longer show what the engine does.
package main

//go:generate go run .

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/internal/simulate"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

// picture is one rule under traffic that changes in phases.
type picture struct {
	file       string
	list, rule string
	bar        time.Duration
	phases     []phase
}

type phase struct {
	caption   string
	length    time.Duration
	perSecond int
	fails     bool
}

func pictures() []picture {
	return []picture{
		{"window.svg", "flow", "{limit: 100}", 100 * ms, []phase{
			{"50 a second", 2 * second, 50, false},
			{"250 a second", 4 * second, 250, false},
			{"50 a second", 2 * second, 50, false},
		}},
		{"pacer.svg", "flow", "{limit: 100, queue: 500ms}", 100 * ms, []phase{
			{"50 a second", second, 50, false},
			{"200", 400 * ms, 200, false},
			{"50 a second", 1600 * ms, 50, false},
			{"250 a second", 2 * second, 250, false},
			{"50 a second", 2 * second, 50, false},
		}},
		{"warm-up.svg", "flow", "{limit: 100, warm_up: 10s}", second, []phase{
			{"150 a second", 16 * second, 150, false},
			{"10 a second", 14 * second, 10, false},
			{"150 a second", 15 * second, 150, false},
		}},
		{"breaker.svg", "degrade", "{error_ratio: 0.5, window: 4s, open_for: 5s}", 500 * ms, []phase{
			{"healthy upstream", 5 * second, 20, false},
			{"failing upstream", 10 * second, 20, true},
			{"healthy upstream", 9 * second, 20, false},
		}},
	}
}

func main() {
	for _, p := range pictures() {
		svg, err := p.svg()
		if err == nil {
			err = os.WriteFile(p.file, svg, 0o644)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

func (p picture) svg() ([]byte, error) {
	bars, err := p.simulate()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.file, err)
	}
	return draw(p, bars), nil
}

// simulate counts a call that passes in the bar in which its wait ends.
func (p picture) simulate() ([]bar, error) {
	text := fmt.Appendf(nil, "domain: shop\nsystem: {%s: [%s]}", p.list, p.rule)
	rules, err := descriptors.Parse(descriptors.File{Name: "rules", Text: text})
	if err != nil {
		return nil, err
	}

	type call struct {
		at    time.Duration
		fails bool
	}
	var (
		calls   []call
		end     time.Duration
		in, out bytes.Buffer
	)
	for _, ph := range p.phases {
		for at := end; at < end+ph.length-ms; at += second/time.Duration(ph.perSecond) + 1 {
			calls = append(calls, call{at, ph.fails})
			fmt.Fprintf(&in, `{"at": %q, "latency_ms": 20, "failed": %t, "request": {"domain": "shop", "descriptors": [{"entries": [{"key": "api"}]}]}}`+"\n",
				time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).Add(at).Format(time.RFC3339Nano), ph.fails)
		}
		end += ph.length
	}
	if _, err := simulate.Run(rules, 0, &in, &out); err != nil {
		return nil, err
	}

	bars := make([]bar, end/p.bar)
	answers := json.NewDecoder(&out)
	for _, c := range calls {
		var a simulate.Answer
		if err := answers.Decode(&a); err != nil {
			return nil, err
		}
		fate := passed
		switch {
		case a.Verdict != "pass":
			fate = refused
		case c.fails:
			fate = failed
		case a.WaitMS > 0:
			fate = waited
		}
		bars[(c.at+time.Duration(math.Round(a.WaitMS*float64(ms))))/p.bar][fate]++
	}
	return bars, nil
}
