package envoyapi

import (
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// telling returns the check to show a caller, among those of the entries that
// owns picks: the one that refuses for longest, else the rate with least left.
// A shadow rule shows only where no rate is enforced. It may return nil.
func telling(checks []engine.Check, owns func(entry int) bool) *engine.Check {
	var best *engine.Check
	for i := range checks {
		c := &checks[i]
		if _, isRate := periodOf(c); (isRate || c.Refuses()) && owns(c.Entry) && (best == nil || tellsMore(c, best)) {
			best = c
		}
	}
	return best
}

func tellsMore(a, b *engine.Check) bool {
	switch {
	case a.Refuses() != b.Refuses():
		return a.Refuses()
	case a.Refuses():
		return a.Reset > b.Reset
	case a.Rule.Shadow != b.Rule.Shadow:
		return b.Rule.Shadow
	}
	return remaining(a) < remaining(b)
}

// periodOf returns the period of a check that is about a rate. c may be nil.
func periodOf(c *engine.Check) (_ engine.Period, ok bool) {
	if c != nil {
		switch control := c.Rule.Control.(type) {
		case *engine.Window:
			return control.Per, true
		case *engine.Pacer:
			return engine.Period{Duration: control.Per}, true
		}
	}
	return engine.Period{}, false
}

// remaining is none for a rate that had no room, even if a smaller call would fit.
func remaining(c *engine.Check) int64 {
	if c.Reason != engine.Admitted {
		return 0
	}
	return max(c.Remaining, 0)
}

// seconds rounds up: Envoy would truncate, and have clients retry too soon.
func seconds(d time.Duration) uint64 {
	return (uint64(max(d, 0)) + uint64(time.Second) - 1) / uint64(time.Second)
}

// quotable makes a rule's name safe between the quotes of a header value,
// where Envoy puts it unescaped.
func quotable(name string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r == 0x7f || r == '"' || r == '\\' {
			return '_'
		}
		return r
	}, name)
}
