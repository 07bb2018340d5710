// Package activity remembers what the rules have done: totals for each rule, which
// become metrics, and the last ten minutes with callers' values, for the status page.
//
// Recording a call allocates nothing. Whatever callers send, and however many
// rules there are, memory and the number of series stay bounded, and only short
// copies of a request's texts are kept.
package activity

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// Config is what a [Recorder] records.
type Config struct {
	Rules  func() *descriptors.Set // the rules in force
	Engine *engine.Engine
	Shadow bool  // the service admits every call, so each refusal is only a would-be one
	Hits   *Hits // if set, it counts too
}

// A Recorder is the record of one service. It is safe for concurrent use.
type Recorder struct {
	config Config

	unknownDomainCalls, callsWithoutStore atomic.Uint64

	rules, details, domains, sources *table
	byID                             atomic.Pointer[map[engine.RuleID]*series] // a shortcut into rules

	heaviest       sketch
	refusedKeys    topK
	gaugedKeys     topK // the keys whose state the gauges show
	unmatched      topK
	tooShort       topK
	unknownDomains topK
	seed           maphash.Seed
	wiringFaults   wiringFaults

	mu        sync.Mutex                    // taken before a table's or a topK's, and never by a call
	listedSet weak.Pointer[descriptors.Set] // what listed was made from; a reload may free it
	listed    map[labels]listedRule         // replaced, never changed
	histories map[*series]*history
}

// New returns a record that starts at zero. Call [Recorder.Run] to keep it current.
func New(config Config) *Recorder {
	r := &Recorder{
		config:         config,
		rules:          newTable(labels{domain: Overflow, rule: Overflow}),
		details:        newTable(labels{domain: Overflow, rule: Overflow, value: Overflow}),
		domains:        newTable(labels{domain: Overflow}),
		sources:        newTable(labels{domain: Overflow, value: Overflow}),
		heaviest:       newSketch(),
		refusedKeys:    newTopK(maxKeys),
		gaugedKeys:     newTopK(maxKeys),
		unmatched:      newTopK(maxMisses),
		tooShort:       newTopK(maxMisses),
		unknownDomains: newTopK(maxMisses),
		seed:           maphash.MakeSeed(),
	}
	r.syncRulesLocked()
	return r
}

// CallsWithoutStore returns how many calls were decided without Redis.
func (r *Recorder) CallsWithoutStore() uint64 { return r.callsWithoutStore.Load() }

// Run calls [Recorder.Tick] every [Step], until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	ticks := time.Tick(Step)
	for {
		select {
		case now := <-ticks:
			r.Tick(now)
		case <-ctx.Done():
			return
		}
	}
}

// Tick ends a step of the history, and forgets what has gone quiet.
func (r *Recorder) Tick(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()

	idle := func(s *series) bool { return s.idle(now) }
	if r.config.Rules().Len() > maxSeries {
		if dropped := r.dropRulesLocked(idle); dropped > 0 {
			r.listedSet = weak.Pointer[descriptors.Set]{} // list the rules again, so that byID forgets these too
		}
	}
	r.syncRulesLocked()
	r.details.drop(idle)
	r.sources.drop(idle)

	for _, top := range []topK{r.refusedKeys, r.gaugedKeys, r.unmatched, r.tooShort, r.unknownDomains} {
		top.endStep()
	}
	r.sampleLocked()
}
