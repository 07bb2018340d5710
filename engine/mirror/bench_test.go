package mirror_test

import (
	"log/slog"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
	"github.com/ext-limiter/ext-limiter/internal/redistest"
)

// BenchmarkExchange times batches of cold keys, from the client's side.
func BenchmarkExchange(b *testing.B) {
	for name, keys := range map[string]int{"known keys": 10_000, "new keys": 1 << 40} {
		b.Run(name, func(b *testing.B) {
			store := open(b, redistest.Start(b).URL(), slog.Default())
			connect(b, store)
			lane := newLane(store, 0)
			ops := make([]ledger.Op, 64)
			n := 0
			b.ReportAllocs()
			for b.Loop() {
				for i := range ops {
					n++
					ops[i] = ledger.Op{Row: row(strconv.Itoa(n%keys), time.Hour), Delta: 1, Limit: 1000, Kind: ledger.Take}
				}
				if _, err := lane.send(b.Context(), ops...); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(n), "ns/key")
		})
	}
}

type takeJob struct{ op ledger.Op }

func (j *takeJob) Run(tx *ledger.Tx) { tx.Take(&j.op) }

// BenchmarkNewKeys is the whole way of a call on a never-seen key, with 128 calls in flight.
func BenchmarkNewKeys(b *testing.B) {
	log := slog.New(slog.DiscardHandler)
	l := ledger.New(ledger.Config{MaxRows: 1 << 20, Store: open(b, redistest.Start(b).URL(), log), Clock: time.Now, Log: log})
	defer l.Start()()
	var calls atomic.Uint64
	b.SetParallelism(max(128/runtime.GOMAXPROCS(0), 1))
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		job := &takeJob{ledger.Op{Row: ledger.Row{TTL: time.Hour}, Kind: ledger.Take, Delta: 1, Limit: 1000}}
		for pb.Next() {
			job.op.Key = ledger.Key{Hi: calls.Add(1) * 0x9e3779b97f4a7c15, Lo: 1}
			l.Do(time.Now(), time.Second, job)
		}
	})
}
