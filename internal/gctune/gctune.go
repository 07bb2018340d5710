// Package gctune fits the service into its memory. It shares out the memory
// limit (see [Limit]), and gives the garbage collector headroom that follows the
// load and the cost of a collection, not the size of the heap.
//
// A percentage is wrong at both ends: with few keys the heap is tiny and the
// collector runs all the time, and with millions it doubles a table that holds
// no pointers and costs nothing to mark. GOGC, GOMEMLIMIT and the container's
// memory limit all take precedence over that headroom.
package gctune

import (
	"context"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Start tunes the collector now, and after every collection until ctx ends.
// It returns the memory limit.
func Start(ctx context.Context, log *slog.Logger) Limit {
	limit, err := memlimit.Set()
	if err != nil {
		log.Debug("found no container memory limit", "error", err)
	}
	if os.Getenv("GOGC") == "" {
		meter := garbageMeter{since: measure()}
		afterEachCollection(ctx, func() {
			now := measure()
			debug.SetGCPercent(now.percent(meter.update(now)))
		})
	}
	return Limit(limit)
}

// afterEachCollection calls f now, and after every collection until ctx ends.
// f must not block.
func afterEachCollection(ctx context.Context, f func()) {
	if ctx.Err() != nil {
		return
	}
	f()
	// The next collection finds this object unreachable.
	runtime.AddCleanup(new(*byte), func(f func()) { afterEachCollection(ctx, f) }, f)
}

// read returns one of the runtime's figures.
func read(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func measure() heap {
	h := heap{
		at:        time.Now(),
		allocated: read("/gc/heap/allocs:bytes"),
		live:      read("/gc/heap/live:bytes"),
		scannable: read("/gc/scan/heap:bytes"),
		roots:     read("/gc/scan/stack:bytes") + read("/gc/scan/globals:bytes"),
	}
	// The runtime's figure includes the garbage made since the collection. Left
	// in, it would let headroom earn more headroom.
	objects := read("/memory/classes/heap/objects:bytes")
	garbage := objects - min(objects, h.live)
	h.scannable -= min(h.scannable, garbage)
	return h
}
