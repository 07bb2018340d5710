package quota

import (
	"math"
	"time"
)

// Envoy keeps a share by itself, in a token bucket whose tokens are never set. That
// will do for as long as the bucket's leases cover all that the share could hand out.
//
// Otherwise the bucket is rationed. Each renewal of its leases sets its tokens, so
// this replica must know what the share has saved up, or the rate would not hold.
//
// Take a share of 1 a second with a burst of 100, a lease of 60, and reports 5 s apart:
//
//	saved  tokens  rate
//	100    60      0     the lease is the tighter
//	 58    58      0.4   both are reached by the next report
//	  3     3      1     the share is the tighter

// savings follows the token bucket of a share, by the reports. The zero value is full.
type savings struct {
	share    allowance
	earnedAt time.Time

	missing float64 // from a full bucket, at the last report
	earned  float64 // since then
	guessed float64 // spent since then
	unseen  float64 // by how much that was more than it had earned, at the last guess
}

func (s *savings) earn(now time.Time) {
	if !math.IsInf(s.share.rate, 1) && s.share.rate > 0 {
		s.earned += s.share.rate * now.Sub(s.earnedAt).Seconds()
	}
	s.earnedAt = now
}

func (s *savings) setShare(now time.Time, share allowance) {
	s.earn(now)
	s.share = share
}

// report takes in what the proxy has allowed. A token that was handed out early is owed, but no more.
func (s *savings) report(now time.Time, allowed int64) {
	s.earn(now)
	missing := min(max(s.missing+float64(allowed)-s.earned, 0), s.share.burst+1)
	if math.IsInf(s.share.rate, 1) {
		missing = 0
	}
	*s = savings{share: s.share, earnedAt: now, missing: missing}
}

func (s *savings) guess(now time.Time, hits int64) {
	s.earn(now)
	s.guessed += float64(hits)
	s.unseen = max(s.guessed-s.earned, 0)
}

// refill is for a reset. The next report will also have the hits from before it.
func (s *savings) refill() {
	s.missing = 0
	s.earned = s.guessed
	s.unseen = 0
}

// tokens returns what is saved up. It is negative if a token is owed.
func (s *savings) tokens() float64 { return max(s.share.burst-s.missing-s.unseen, -1) }

// inheritSavings is for a bucket that has come from another stream. It is taken to be as empty as its limits' own token buckets.
func (b *bucket) inheritSavings(now time.Time) {
	for _, m := range b.members {
		if m.isEnforced && m.budget.Burst > 0 {
			partUsed := min(float64(m.pool.account.Used)/float64(m.budget.Burst), 1)
			left := m.share(now).burst * (1 - partUsed)
			b.savings.missing = max(b.savings.missing, b.savings.share.burst-left)
		}
	}
}

// needsRation reports whether the share could hand out more than is leased, by the next report. A rationed bucket
// also stays so until its savings are full, since Envoy would scale its few tokens up to the whole burst.
func (b *bucket) needsRation(share, leased allowance) bool {
	mostByShare := share.burst + share.rate*b.demand.interval.Seconds()
	mayHaveFewTokens := b.isRationed || b.isNew()
	return leased.burst < mostByShare || mayHaveFewTokens && b.savings.tokens() < share.burst-1
}

// ration returns the token bucket that hands out no more by the next report than both the share and the lease allow.
func (b *bucket) ration(share, leased allowance) Assignment {
	interval := b.demand.interval.Seconds()
	saved := b.savings.tokens()
	total := min(leased.burst, saved+share.rate*interval)
	if total < 1 {
		return Assignment{ID: b.id, Action: DenyAll}
	}
	tokens := max(math.Floor(min(saved, total)), 1)
	rate := max((total-tokens)/interval, min(leased.rate, share.rate))
	// Only a renewal may set the tokens, since some have been used since the last.
	return b.meter(allowance{rate: rate, burst: tokens}, b.isLeaseRenewed)
}
