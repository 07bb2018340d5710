package engine

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// rowName is enough to find a row of the ledger, and small enough to be passed in registers.
type rowName struct {
	key       Key
	group     uint64
	share     Share
	permanent bool
}

// row names the row in which a rule keeps its state for a subject.
func (r *Rule) row(subject Key) rowName { return r.saltedRow(subject, r.salt) }

func (r *Rule) saltedRow(subject, salt Key) rowName {
	row := rowName{key: subject.With(salt), group: uint64(r.id), share: r.Share}
	switch {
	case subject == r.resource || r.related != nil:
		// The row of a whole resource. Callers cannot multiply those, so they need never be evicted.
		row.permanent = true
	case !r.globalKeys:
		row.key = row.key.With(r.resource)
	}
	return row
}

// withTTL returns the row, to be kept for at least ttl.
func (n rowName) withTTL(ttl time.Duration) ledger.Row {
	return ledger.Row{Key: n.key, TTL: ttl, Share: n.share, Group: n.group, Permanent: n.permanent}
}

// part names one of the further rows of a rule that needs several. The numbers
// are in stored keys, so add new parts only at the end.
type part uint64

const (
	partFinished    part = (iota + 1) << 8 // calls that ended, for a breaker or a latency target
	partBad                                // a breaker's failed or slow calls, or their total latency; the hits that a window has confirmed
	partSlowStreak                         // arrivals in a row that found a breaker's mean too slow
	partProbes                             // a breaker's probes, in flight and passed
	partProbeFailed                        // when a probe last failed
	partTokens                             // a warm-up's stored tokens
	partPassed                             // hits that a warm-up passed, by second
	partUnmetDemand                        // hits that a warm-up refused or delayed, by second
	partLockout                            // when a window's last lockout began
	partLastBad                            // when a call last had a status that a window counts, by the limit that admitted it
	partClaims                             // what has been done for one call whose ticket travels as text
	partLockedHits                         // the count that led to a lockout
	partReset                              // when a row was last reset
	partDurations                          // how long the calls of a concurrency rule last
	partTimedSlots                         // the slots that it gives out while the store is down
)

// part names one of the rule's further rows.
func (n rowName) part(p part) rowName { return n.generationPart(p, 0) }

// generationPart names a further row that a breaker has for each generation.
func (n rowName) generationPart(p part, g generation) rowName {
	n.key = n.key.With(Key{Hi: uint64(g), Lo: uint64(p)})
	return n
}
