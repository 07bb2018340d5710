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

	// Each change costs the proxy a copy of its table, and a bucket a part of a token.
	// So a share stands until it is off by this much: when its bucket reports, and in between.
	toleranceOnReport = 0.02
	toleranceOnTick   = 0.1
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
	tolerance := toleranceOnTick
	if b.reported {
		tolerance = toleranceOnReport
	}
	b.reported = false
	b.isLeaseRenewed = false
	b.mustRefill = false

	if !next.Refill && next.isNear(b.sent, tolerance) {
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

func (a Assignment) isNear(other Assignment, tolerance float64) bool {
	return a.Action == other.Action &&
		math.Abs(a.Rate-other.Rate) <= tolerance*other.Rate &&
		math.Abs(float64(a.Burst-other.Burst)) <= max(toleranceOnTick*float64(other.Burst), 1)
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

	switch {
	case b.isBlocked || leased.burst == 0:
		return Assignment{ID: b.id, Action: DenyAll}
	case share == unlimited && leased == unlimited:
		return Assignment{ID: b.id, Action: AllowAll}
	case leased.burst <= share.burst:
		// The lease is the tokens. Only a renewal may set them, since some have been used since the last.
		return b.meter(leased.within(share), b.isLeaseRenewed)
	}
	// Until the next report, the share must not hand out more than is leased.
	share.rate = min(share.rate, (leased.burst-share.burst)/b.demand.interval.Seconds())
	return b.meter(share, b.mustRefill)
}

func (b *bucket) meter(a allowance, refill bool) Assignment {
	return Assignment{ID: b.id, Action: Meter, Rate: a.rate, Burst: max(int64(math.Round(a.burst)), 1), Refill: refill}
}

func (a allowance) within(other allowance) allowance {
	return allowance{rate: min(a.rate, other.rate), burst: min(a.burst, other.burst)}
}
