package gctune

import (
	"log/slog"
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

const mb = 1 << 20

func TestHeadroomFollowsLoadAndScanningCost(t *testing.T) {
	const callBytes = 5 << 10
	small := heap{live: 2 * mb, scannable: mb, roots: mb / 2}
	millionKeys := heap{live: 62 * mb, scannable: 2 * mb, roots: mb / 2}
	for name, c := range map[string]struct {
		heap           heap
		callsPerSecond float64
		min, max       uint64
	}{
		"before any collection":         {heap{}, 0, 5 * mb, 6 * mb},
		"quiet":                         {small, 5000, 5 * mb, 6 * mb},
		"half busy":                     {small, 26_000, 22 * mb, 24 * mb},
		"busy":                          {small, 100_000, 45 * mb, 46 * mb},
		"a million keys, busy":          {millionKeys, 100_000, 11 * mb, 12 * mb},
		"many rules, busy":              {heap{live: 100 * mb, scannable: 80 * mb, roots: mb}, 100_000, 158 * mb, 160 * mb},
		"many rules, quiet":             {heap{live: 100 * mb, scannable: 80 * mb, roots: mb}, 5000, 116 * mb, 118 * mb},
		"a large reload":                {heap{live: 300 * mb, scannable: 280 * mb, roots: mb}, 100_000, 138 * mb, 145 * mb},
		"ten million keys, busy":        {heap{live: 600 * mb, scannable: 2 * mb}, 100_000, 36 * mb, 38 * mb},
		"ten million keys, at least 1%": {heap{live: 600 * mb, scannable: 2 * mb}, 0, 6 * mb, 7 * mb},
	} {
		percent := uint64(c.heap.percent(c.callsPerSecond * callBytes))
		goal := max(c.heap.live+(c.heap.live+c.heap.roots)*percent/100, runtimeFloor*percent/100)
		headroom := goal - c.heap.live
		if headroom < c.min || headroom > c.max {
			t.Errorf("%s: headroom is %d MB, want %d to %d", name, headroom/mb, c.min/mb, c.max/mb)
		}
	}
}

func TestLoadIsTheGarbageOfALongEnoughSpan(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	meter := garbageMeter{since: heap{at: start}}
	for _, step := range []struct {
		what            string
		at              time.Duration
		allocated, live uint64
		want            float64
	}{
		{"start-up", 10 * time.Millisecond, 12, 10, 0},
		{"what stays is no garbage", time.Second, 15, 10, 5},
		{"load sets in", 1010 * time.Millisecond, 25, 10, 5},
		{"it lasts", 1250 * time.Millisecond, 115, 10, 400},
		{"what dies later is no load", 11250 * time.Millisecond, 125, 2, 1},
	} {
		got := meter.update(heap{at: start.Add(step.at), allocated: step.allocated * mb, live: step.live * mb})
		if got != step.want*mb {
			t.Errorf("%s: %v MB a second, want %v", step.what, got/mb, step.want)
		}
	}
}

func TestGOGCWins(t *testing.T) {
	t.Setenv("GOGC", "77")
	defer debug.SetGCPercent(debug.SetGCPercent(77))
	Start(t.Context(), slog.New(slog.DiscardHandler))
	if got := read("/gc/gogc:percent"); got != 77 {
		t.Errorf("GOGC became %d", got)
	}
}

func TestPointerFreeTableEarnsNoHeadroom(t *testing.T) {
	t.Setenv("GOGC", "")
	Start(t.Context(), slog.New(slog.DiscardHandler))
	table := make([]uint64, 200*mb/8)
	var headroom uint64
	for range 500 {
		runtime.GC()
		time.Sleep(10 * time.Millisecond) // the runtime runs cleanups in its own time
		headroom = read("/gc/heap/goal:bytes") - read("/gc/heap/live:bytes")
		if read("/gc/heap/live:bytes") >= 200*mb && headroom < 10*mb {
			runtime.KeepAlive(table)
			return
		}
	}
	t.Errorf("headroom stayed at %d MB, want under 10", headroom/mb)
}
