package descriptors

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// parseScalar sets target from text. If it cannot, it says what to write instead.
// Text is kept byte for byte; all else may be quoted, padded and in any letter case.
func parseScalar(k *keyword, text string, target any) (wanted string) {
	word := strings.ToLower(strings.TrimSpace(text))
	switch target := target.(type) {
	case *string:
		*target = text
	case *unitText:
		*target = unitText(word)
	case *bool:
		*target = slices.Contains([]string{"true", "yes", "on", "y"}, word)
		if !*target && !slices.Contains([]string{"false", "no", "off", "n"}, word) {
			return "true or false"
		}
	case *int64:
		n, ok := parseWhole(word)
		if !ok || !k.allows(float64(n)) {
			return fmt.Sprintf("a whole number from %.0f to %.0f", k.min, k.max)
		}
		*target = n
	case *float64:
		x, err := strconv.ParseFloat(word, 64)
		if err != nil || !k.allows(x) {
			if k.above {
				return fmt.Sprintf("a number above %.0f and at most %.0f, such as %g", k.min, k.max, k.min+0.5)
			}
			return fmt.Sprintf("a number from %.0f to %.0f, such as %g", k.min, k.max, k.min+0.5)
		}
		*target = x
	case *time.Duration:
		span, ok := parseDuration(word)
		if !ok || strings.HasSuffix(text, "M") { // which may mean months
			return "a duration with its unit, such as 250ms, 30s, 5m, 12h or 7d"
		}
		if !k.allows(float64(span)) {
			return fmt.Sprintf("a duration from %s to %s", formatDuration(time.Duration(k.min)), formatDuration(engine.MaxDuration))
		}
		*target = span
	case *engine.Share:
		i := slices.Index(shareNames(), word)
		if i < 0 {
			return either(shareNames())
		}
		*target = engine.Share(i)
	case *engine.StatusRange:
		r := parseStatuses(word)
		if r.Min < 100 || r.Max < r.Min || r.Max > 599 {
			return "HTTP statuses such as 429, 5xx or 502-504"
		}
		*target = r
	}
	return ""
}

func shareNames() []string {
	return []string{engine.Exact: "exact", engine.Mirror: "mirror", engine.Local: "local"}
}

func unitNames() []string {
	var names []string
	for _, u := range []Unit{Second, Minute, Hour, Day, Week, Month, Year} {
		names = append(names, u.String())
	}
	return names
}

func (t unitText) unit() Unit {
	for u := Second; u <= Week; u++ {
		if u.String() == string(t) {
			return u
		}
	}
	return NoUnit
}

// parseWhole reads the integers of YAML 1.1, and 1e+06 and 5.0 as programs
// print them. It refuses 1.000, which is a thousand to some and one to others.
func parseWhole(text string) (int64, bool) {
	text = strings.ReplaceAll(text, "_", "")
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n, true
	}
	x, err := strconv.ParseFloat(text, 64)
	plain := strings.Contains(text, "e") || strings.HasSuffix(text, ".0")
	return int64(x), err == nil && plain && x == math.Trunc(x) && math.Abs(x) <= engine.MaxLimit
}

// parseDuration is [time.ParseDuration], with days in front.
func parseDuration(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(text, " ", "")
	days, rest, found := strings.Cut(text, "d")
	if !found {
		span, err := time.ParseDuration(text)
		return span, err == nil
	}
	n, err := strconv.ParseFloat(days, 64)
	if err != nil || !(n >= 0) {
		return 0, false
	}
	// Past the longest duration, only being too long matters.
	span := time.Duration(min(n*float64(day), float64(2*engine.MaxDuration)))
	more, err := time.ParseDuration("0s" + rest)
	return span + min(more, engine.MaxDuration), err == nil
}

// formatDuration writes a duration as a rule file would, in the largest unit that divides it.
func formatDuration(span time.Duration) string {
	for i, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second} {
		if span >= unit && span%unit == 0 {
			return strconv.FormatInt(int64(span/unit), 10) + "dhms"[i:i+1]
		}
	}
	return strings.Replace(span.String(), "µ", "u", 1)
}

// parseStatuses reads 429, 5xx or 502-504. What is not a number comes out as zero.
func parseStatuses(text string) engine.StatusRange {
	first, last, isRange := strings.Cut(text, "-")
	if class, isClass := strings.CutSuffix(text, "xx"); isClass {
		first, last = class+"00", class+"99"
	} else if !isRange {
		last = first
	}
	var r engine.StatusRange
	r.Min, _ = strconv.Atoi(first)
	r.Max, _ = strconv.Atoi(last)
	return r
}
