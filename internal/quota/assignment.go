package quota

import (
	"math"
	"time"
)

const (
	// AssignmentLife is how long a proxy keeps to an assignment, and so how long limits outlast the service.
	AssignmentLife = 10 * time.Minute
	// renewAfter is when an assignment is sent again, although it has not changed.
	renewAfter = time.Minute
	// reunion is how long a share does not grow once its proxy has lost a stream. The
	// other proxies may have lost theirs too, and spend their shares unseen until they are back.
	reunion = 2 * usualInterval

	// Each change costs the proxy a copy of its table, and a bucket a part of a token.
	// So a share stands until it is off by this fraction.
	tolerance = 0.02
	// A small one also stands while it is off by less than slack a second, and by less than a quarter.
	slack = 0.4
	// burstTolerance is wider, since a burst is spent only once.
	burstTolerance = 0.05
)

// An Action is what a proxy is to do with a bucket's requests.
type Action uint8

// The actions.
const (
	AllowAll Action = iota + 1
	DenyAll
	Meter   // allow a request for each token
	Abandon // forget the bucket
)

// An Assignment tells a proxy how to treat one bucket, for [AssignmentLife].
type Assignment struct {
	ID     string
	Action Action

	// With Meter.
	Rate   float64 // tokens a second
	Burst  int64   // the most tokens; at least 1
	Refill bool    // start full; otherwise the bucket stays as full as it is, in proportion
}

// assign sends the bucket its assignment, if the proxy needs to hear it.
func (b *bucket) assign(now time.Time) {
	next := b.assignment(now)
	// Only demand may leave a share a little off. A limit that has changed is followed exactly.
	isGoodEnough := next.isNear(b.sent) && !b.isOutdated || next.equals(b.sent)
	b.reported = false
	b.isOutdated = false
	b.isLeaseRenewed = false
	b.mustRefill = false

	if !next.Refill && isGoodEnough {
		if now.Sub(b.sentAt) < renewAfter {
			return
		}
		next = b.sent
		next.Refill = false
	}
	b.sent = next
	b.sentAt = now
	b.stream.send(next)
}

func (a Assignment) equals(other Assignment) bool {
	return a.Action == other.Action && a.Rate == other.Rate && a.Burst == other.Burst
}

func (a Assignment) isNear(other Assignment) bool {
	return a.Action == other.Action &&
		math.Abs(a.Rate-other.Rate) <= max(tolerance*other.Rate, min(slack, other.Rate/4)) &&
		math.Abs(float64(a.Burst-other.Burst)) <= max(burstTolerance*float64(other.Burst), 1)
}

// assignment returns the one token bucket that keeps to all of the bucket's shares and leases.
func (b *bucket) assignment(now time.Time) Assignment {
	unlimited := allowance{rate: math.Inf(1), burst: math.Inf(1)}
	share, leased := unlimited, unlimited
	for _, m := range b.members {
		switch {
		case !m.isEnforced:
		case m.pool.isLeased:
			leased = leased.within(allowance{rate: m.lease.refill, burst: float64(m.lease.Hits)})
		default:
			share = share.within(m.share(now))
		}
	}

	if b.formerRate > 0 && now.Sub(b.returnedAt) < reunion && share != unlimited {
		share.rate = min(share.rate, b.formerRate)
	}

	b.savings.setShare(now, share)
	if b.isNew() && !b.returnedAt.IsZero() {
		b.inheritSavings(now)
	}
	b.isRationed = leased != unlimited && b.needsRation(share, leased)

	switch {
	case b.isBlocked || leased.burst == 0:
		return Assignment{ID: b.id, Action: DenyAll}
	case share == unlimited && leased == unlimited:
		return Assignment{ID: b.id, Action: AllowAll}
	case b.isRationed:
		return b.ration(share, leased)
	}
	return b.meter(share, b.mustRefill || b.isOwedTokens(now))
}

// isOwedTokens reports whether the bucket has run dry although its limits had plenty of room.
// Its burst is then refilled from what went unused, once a change in its demand has been seen whole.
func (b *bucket) isOwedTokens(now time.Time) bool {
	if !b.reported || !b.ranDry || b.isNew() || b.demand.change != 0 {
		return false
	}
	for _, m := range b.members {
		if !m.isEnforced || m.pool.isLeased {
			continue
		}
		unused := (m.limit.rate - m.pool.all().demand) * b.demand.interval.Seconds()
		if unused < m.limit.burst || now.Before(m.pool.offlineUntil) {
			return false
		}
	}
	return true
}

func (b *bucket) meter(a allowance, refill bool) Assignment {
	return Assignment{ID: b.id, Action: Meter, Rate: a.rate, Burst: max(int64(math.Round(a.burst)), 1), Refill: refill}
}

func (a allowance) within(other allowance) allowance {
	return allowance{rate: min(a.rate, other.rate), burst: min(a.burst, other.burst)}
}
