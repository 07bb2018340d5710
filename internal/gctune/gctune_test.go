package gctune

import (
	"log/slog"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

const mb = 1 << 20

func TestHeadroomFollowsScanningCost(t *testing.T) {
	for name, c := range map[string]struct {
		heap     heap
		min, max uint64
	}{
		"before any collection": {heap{}, 47 * mb, 48 * mb},
		"idle":                  {heap{live: 2 * mb, scannable: mb, roots: mb / 2}, 45 * mb, 46 * mb},
		"a million keys":        {heap{live: 62 * mb, scannable: 2 * mb, roots: mb / 2}, 26 * mb, 28 * mb},
		"many rules":            {heap{live: 100 * mb, scannable: 80 * mb, roots: mb}, 240 * mb, 300 * mb},
		"10 GB of keys":         {heap{live: 10_000 * mb, scannable: mb}, 20 * mb, 101 * mb},
	} {
		p := uint64(c.heap.percent())
		goal := max(c.heap.live+(c.heap.live+c.heap.roots)*p/100, runtimeFloor*p/100)
		if headroom := goal - c.heap.live; headroom < c.min || headroom > c.max {
			t.Errorf("%s: headroom is %d MB, want %d to %d", name, headroom/mb, c.min/mb, c.max/mb)
		}
	}
}

func read(name string) uint64 {
	s := []metrics.Sample{{Name: name}}
	metrics.Read(s)
	return s[0].Value.Uint64()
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
		if headroom = read("/gc/heap/goal:bytes") - read("/gc/heap/live:bytes"); headroom > 17*mb && headroom < 26*mb {
			runtime.KeepAlive(table)
			return
		}
	}
	t.Errorf("headroom stayed at %d MB, want about 20", headroom/mb)
}
