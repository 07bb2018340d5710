package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 760
	barStart   = 220
	longestBar = 470
	lineHeight = 22
)

// chart draws the CPU per decision of the headline rows as SVG, on one scale.
func chart(results []result) []byte {
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return !r.headline || r.err != nil })
	var most float64
	for _, r := range results {
		most = max(most, r.figures[cpu])
	}

	var body []byte
	y := lineHeight + 6
	for i, r := range results {
		if i == 0 || r.workload != results[i-1].workload {
			y += lineHeight * 3 / 2
			body = fmt.Appendf(body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(r.workload))
		}
		y += lineHeight
		colour := "#8c959f"
		if strings.HasPrefix(r.server.name, "ext-limiter") {
			colour = "#0969da"
		} else if r.server.stateless {
			colour = "#d0d7de"
		}
		length := longestBar * r.figures[cpu] / most
		body = fmt.Appendf(body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barStart-8, y, html.EscapeString(r.server.name))
		body = fmt.Appendf(body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, barStart, y-13, length, colour)
		body = fmt.Appendf(body, `<text x="%.1f" y="%d">%.1f</text>`+"\n", barStart+length+6, y, r.figures[cpu])
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" fill="white"/>
<text x="16" y="28" font-size="15">Server CPU per decision in microseconds, Redis included. Less is better.</text>
%s</svg>
`, chartWidth, y+lineHeight, body)
}
