package engine

import (
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Key names a subject, such as one user, in a fixed size.
type Key = ledger.Key

// KeyOf returns the key for text. Nobody can find two texts with one key.
func KeyOf(text []byte) Key { return ledger.KeyOf(text) }

// NoDeadline is the MaxWait of a call that can wait as long as its rules allow.
const NoDeadline time.Duration = math.MaxInt64

// Call is one request for admission to all of its entries at once.
type Call struct {
	Entries []Entry

	Origin   string // who calls
	Entrance string // which way the call came in
	Priority bool

	MaxWait      time.Duration // a call that would have to wait longer is refused; see NoDeadline
	StoreTimeout time.Duration // how long to wait for the store before deciding without it; default DefaultStoreTimeout

	// Resumes promises a call of [Engine.Resume] if the decision says MustResume. A call
	// then holds no slot, probe or further turn while it waits. Otherwise it takes all at once.
	Resumes bool
	// MayQueue, if set, says whether the call may wait in a pacer's queue, which it names
	// as [Decision.Queue] does. It must not call the engine.
	MayQueue func(queue Key) bool

	// ReportsOutcome promises that this engine will hear how the call ended, so its
	// concurrency rules need never give way for lack of outcomes.
	ReportsOutcome bool
	// NoOutcome says that no engine will hear it. The call then skips the rules that
	// need an outcome, except an open breaker, a lockout and a limit of zero.
	NoOutcome bool
}

// Entry is a call's use of one resource.
type Entry struct {
	Resource *Resource // nil has no rules, which matters only with Quota
	Key      Key       // the subject whose counts apply; zero means the resource as a whole
	Hits     uint64    // zero asks admission for one
	Use      Use

	// Quota entries refuse the call only when the flow rules of all of them do.
	Quota bool
	// SkipRule is a rule of the resource that is neither checked nor charged.
	SkipRule *Rule
	// Overrides change rules of the resource for this entry. The first for a rule counts.
	Overrides []Override
}

// Use is what an entry does with its hits.
type Use uint8

// The uses. Read, Report and Refund touch only windows and pacers.
const (
	Admit      Use = iota // spend the hits if the call is admitted
	AdmitSpent            // as Admit, but a Postpaid window charges them in any case
	Read                  // spend nothing; refused by a window past its limit, an empty bucket or a full queue
	Report                // the hits are already spent: charge them, even past the limit
	Refund                // take the hits back, never below zero
)

func (u Use) asksAdmission() bool { return u == Admit || u == AdmitSpent }

// Outcome is how an admitted call ended.
type Outcome struct {
	Latency time.Duration // without the decision's wait
	Status  int           // the HTTP status, if one was seen
	Failed  bool          // a failure whatever the status
	Unsent  bool          // it never went upstream, or shows nothing of it: breakers ignore it

	// Abandoned says that the caller left before the response began. The upstream
	// needed at least Latency, so the call counts only if that is slow. With no
	// Status, its hits stay in a window with CountIf.
	Abandoned bool
	// Untimed says that Latency includes time that the caller took, as in an
	// unfinished upload. So the call counts only if that is not slow.
	Untimed bool
	// Lost says that the call goes on unseen. Its hits stay in a window with CountIf.
	Lost bool
}
