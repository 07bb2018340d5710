package main

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// What becomes of a call, from the bottom of a bar to its top.
const (
	passed = iota
	waited
	failed
	refused
	fates
)

type bar [fates]int

// The edges of the plot.
const left, right, top, bottom = 48.0, 704.0, 84.0, 244.0

// A picture brings its own background, so it can be read whatever the page's is.
const head = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 728 280" width="728" height="280" role="img">
<title>%s</title>
<style>
text { font: 13px sans-serif; fill: #24292f; }
.rule { font: bold 14px monospace; }
.back { fill: #fff; } line { stroke: #b6bec7; }
.f0 { fill: #2f6fd0; } .f1 { fill: #1a9e8f; } .f2 { fill: #c2185b; } .f3 { fill: #f3c98b; }
@media (prefers-color-scheme: dark) {
text { fill: #e6edf3; } .back { fill: #161b22; } line { stroke: #59636e; }
.f0 { fill: #58a6ff; } .f1 { fill: #3fd0b8; } .f2 { fill: #ff6b9d; } .f3 { fill: #86622a; }
}
</style>
<rect class="back" width="728" height="280" rx="6"/>
<text class="rule" x="16" y="24">%[1]s</text>
`

type canvas struct{ bytes.Buffer }

func (c *canvas) text(x, y float64, anchor string, text any) {
	fmt.Fprintf(c, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=%q>%v</text>\n", x, y, anchor, text)
}

func (c *canvas) line(x1, y1, x2, y2 float64) {
	fmt.Fprintf(c, "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"/>\n", x1, y1, x2, y2)
}

func (c *canvas) box(fate int, x, y, width, height float64) {
	fmt.Fprintf(c, "<rect class=\"f%d\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"/>\n", fate, x, y, width, height)
}

func draw(p picture, bars []bar) []byte {
	tallest := 0
	for _, b := range bars {
		tallest = max(tallest, b[passed]+b[waited]+b[failed]+b[refused])
	}
	length := time.Duration(len(bars)) * p.bar
	x := func(t time.Duration) float64 { return left + (right-left)*float64(t)/float64(length) }
	y := func(calls int) float64 { return bottom - (bottom-top)*float64(calls)/float64(tallest) }

	var c canvas
	fmt.Fprintf(&c, head, p.list+": ["+p.rule+"]")
	c.legend(p.bar, bars)
	for calls := 0; calls <= tallest; calls += tick(tallest, 5) {
		c.line(left, y(calls), right, y(calls))
		c.text(left-8, y(calls)+4, "end", calls)
	}
	for t := time.Duration(0); t <= length; t += time.Duration(tick(int(length/second), 10)) * second {
		c.text(x(t), bottom+20, "middle", fmt.Sprint(int(t/second), " s"))
	}
	var start time.Duration
	for _, ph := range p.phases {
		c.text(x(start+ph.length/2), top-8, "middle", ph.caption)
		start += ph.length
		c.line(x(start), top-22, x(start), bottom)
	}
	for i, b := range bars {
		below := 0
		for fate, calls := range b {
			if calls > 0 {
				c.box(fate, x(time.Duration(i)*p.bar), y(below+calls), x(p.bar)-left-1, y(below)-y(below+calls))
			}
			below += calls
		}
	}
	c.WriteString("</svg>\n")
	return c.Bytes()
}

func (c *canvas) legend(per time.Duration, bars []bar) {
	c.text(16, 48, "start", fmt.Sprint("Calls per ", per))
	x := 160.0
	for fate, name := range [fates]string{"passed", "passed after a wait", "passed and failed", "refused"} {
		if slices.ContainsFunc(bars, func(b bar) bool { return b[fate] > 0 }) {
			c.box(fate, x, 37, 12, 12)
			c.text(x+18, 48, "start", name)
			x += float64(44 + 7*len(name))
		}
	}
}

// tick returns a round step that divides span into at most most parts.
func tick(span, most int) int {
	for scale := 1; ; scale *= 10 {
		for _, step := range []int{scale, 2 * scale, 5 * scale} {
			if span <= step*most {
				return step
			}
		}
	}
}
