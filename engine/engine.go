// Package engine decides whether calls may pass. Flow rules ([Window], [Pacer],
// [Concurrency]) say how much may pass. Degrade rules ([Breaker]) stop calls to
// something that is failing. It knows neither Envoy nor rule files.
//
// Most programs need only [NewLimiter]. The [Engine] beneath it takes calls that
// enter several resources at once, and rules that change while it runs. It reads
// no clock to decide, and never sleeps: a [Decision] carries its wait.
//
// The words used here:
//   - a call asks for admission, and has an [Entry] for each [Resource] that it uses;
//   - the subject of an entry is whose counts apply, such as one user;
//   - the [Outcome] is how an admitted call ended, and its [Ticket] lists the rules that need to know;
//   - the store, usually Redis, is where replicas share their counts.
//
// The engine guarantees that:
//   - checking and counting are one step, so no race admits a call too many;
//   - a refused call consumes nothing but cost that was already spent;
//   - a backward step of the clock admits nothing extra;
//   - memory follows the live keys up to [Config.MaxKeys], and a flood of new
//     keys does not free one that is blocked.
//
// Each algorithm is written once, as ops on the rows of a [ledger.Ledger],
// which keeps them in memory or shares them through a store.
package engine

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Defaults for the zero values of [Config.MaxKeys] and [Call.StoreTimeout].
const (
	DefaultMaxKeys      = 4_000_000
	DefaultStoreTimeout = 250 * time.Millisecond
)

// Config is what an [Engine] is made from. The zero Config keeps state in memory.
type Config struct {
	MaxKeys int
	Store   ledger.Store
	Log     *slog.Logger
	Clock   func() time.Time // for the work that [Engine.Start] begins; default time.Now
}

// Stats describes an engine's keys and its link to the store.
type Stats = ledger.Stats

// Engine holds the state of rules, under their identity, so that rule sets can
// come and go without loss. It is safe for concurrent use.
type Engine struct {
	ledger *ledger.Ledger
	issuer uint64 // marks the tickets of this engine

	// These are used only inside a transaction.
	lastTicketID uint64
	lastReset    int64 // when any state was last reset

	// redeemed returns the IDs of recent tickets, in a table that is made on first use.
	redeemed func() *[rememberedTickets]atomic.Uint64
}

// New returns an engine with no state.
func New(c Config) *Engine {
	if c.MaxKeys <= 0 {
		c.MaxKeys = DefaultMaxKeys
	}
	if c.Clock == nil {
		c.Clock = time.Now
	}
	if c.Log == nil {
		c.Log = slog.Default()
	}
	return &Engine{
		ledger:       ledger.New(ledger.Config{MaxRows: c.MaxKeys, Store: c.Store, Clock: c.Clock, Log: c.Log}),
		issuer:       rand.Uint64(),
		lastTicketID: rand.Uint64(),
		redeemed:     sync.OnceValue(func() *[rememberedTickets]atomic.Uint64 { return new([rememberedTickets]atomic.Uint64) }),
	}
}

// Start begins to share state with the store, which it tries once before it
// returns, and to release the memory of expired keys. Stopping hands leases back,
// and stopping again does nothing.
//
// An engine without a store works unstarted, and reuses expired keys' memory.
func (e *Engine) Start() (stop func()) { return e.ledger.Start() }

// Stats returns the current figures.
func (e *Engine) Stats() Stats { return e.ledger.Stats() }

// Decide judges a call that arrives at now, and fills in d. It blocks only to
// ask the store, for at most the call's StoreTimeout.
func (e *Engine) Decide(now time.Time, call *Call, d *Decision) {
	d.judge.engine = e
	d.judge.call = call
	d.judge.decision = d
	d.judge.arrived = now
	d.judge.waited = 0
	d.judge.decided = progress{}
	d.WithoutStore = d.judge.transact(now)
}

// transact runs one transaction of a call's decision.
func (j *judge) transact(now time.Time) (withoutStore bool) {
	j.runs = 0
	withoutStore = j.engine.ledger.Do(now, cmp.Or(j.call.StoreTimeout, DefaultStoreTimeout), j)
	j.decision.WaitedForStore = j.runs > 1
	return withoutStore
}

// Finish records how the call with ticket t ended, and empties t. It never blocks.
func (e *Engine) Finish(now time.Time, t *Ticket, outcome Outcome) {
	if t.Empty() {
		return
	}
	e.finishExcept(now, t, outcome, func(*ledger.Tx, *ticketItem) bool { return false })
}

// State is a rule's state for one subject. Only the field for its kind is set.
type State struct {
	InFlight int64
	Warmth   float64 // from 0, cold, to 1
	Breaker  BreakerState
}

// Inspect returns the state of a rule for a subject, as this replica last saw it.
// The zero Key means the resource as a whole. Inspect never blocks, and changes
// nothing, whatever time it is given.
func (e *Engine) Inspect(now time.Time, r *Rule, subject Key) State {
	if subject == (Key{}) {
		subject = r.resource
	}
	var state State
	e.ledger.View(now, func(tx *ledger.Tx) { state = r.Control.inspect(tx, r, subject) })
	return state
}
