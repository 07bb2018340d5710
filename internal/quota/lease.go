package quota

import (
	"math"
	"slices"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	// longWindow is the shortest window that is leased. A shorter one would be over before its reports.
	longWindow = time.Minute

	// A lease is the largest of these, as far as the member's part of the room allows:
	leasedIntervals = 2.5 // its demand for so many reports, or its even part of the rule's average rate
	roomPerLease    = 16  // its even part of one in so many of the room
	smallestLease   = 20
	// Load may shift to any member. So each also holds the demand of this many
	// average members for one report, up to half of its even part of the room.
	shiftedMembers = 3

	// noBucket is before every window.
	noBucket = math.MinInt64
)

func isLong(rule *engine.Rule) bool {
	_, isWindow := rule.Control.(*engine.Window)
	return isWindow && rule.Span() >= longWindow
}

// A lease is the hits that a member may still allow, which its window has counted already.
type lease struct {
	engine.Lease
	prepaid engine.Lease // what was taken off it by a guess, ahead of its report
	refill  float64      // the hits a second that the member may add, should no report be answered
	wanted  int64        // in the current round
	isSized bool         // at least once
}

func (l *lease) isSpent() bool { return l.isSized && l.Hits == 0 }

// leaseSize returns how many hits a member should hold, of the room that is its own or nobody's.
func leaseSize(room int64, limit allowance, interval time.Duration, one, all crowd, isIdle bool) int64 {
	evenRoom := float64(room) / all.members
	rate := max(one.demand, limit.rate/all.members)
	forShift := min(all.demand*min(shiftedMembers/all.members, 1)*interval.Seconds(), evenRoom/2)
	wanted := max(rate*leasedIntervals*interval.Seconds(), forShift, evenRoom/roomPerLease, smallestLease)
	if isIdle { // rounded down, so that the last hits go where they are used
		return int64(min(wanted, evenRoom))
	}
	return min(int64(math.Ceil(min(wanted, max(evenRoom, float64(room)*one.partByDemand(all))))), room)
}

// spend pays for hits that the proxy has allowed: from the lease, and past that from the window.
// What was prepaid for more than these goes back.
func (m *member) spend(hits int64) {
	prepaid := m.lease.prepaid
	m.lease.prepaid = engine.Lease{}
	if hits < prepaid.Hits {
		prepaid.Hits -= hits
		m.pool.account.Returned = append(m.pool.account.Returned, prepaid)
		return
	}
	hits -= prepaid.Hits
	covered := min(hits, m.lease.Hits)
	m.lease.Hits -= covered
	m.pool.account.Spent += hits - covered
}

// prepay takes hits off the lease that have yet to be reported.
func (l *lease) prepay(hits int64) {
	hits = min(hits, l.Hits)
	l.Hits -= hits
	if l.prepaid.Hits == 0 {
		l.prepaid.Bucket = l.Bucket
	}
	l.prepaid.Hits += hits
}

// void ends a lease that its window no longer counts. Nothing of it may go back.
func (l *lease) void() {
	l.Hits = 0
	l.prepaid.Bucket = noBucket
}

// payUp ends the lease of a member that leaves.
func (m *member) payUp(now time.Time) {
	m.lease.prepay(m.bucket.probablyAllowed(now))
	m.giveBack(m.lease.Hits)
}

func (m *member) giveBack(hits int64) {
	if hits == 0 {
		return
	}
	account := &m.pool.account
	account.Returned = append(account.Returned, engine.Lease{Bucket: m.lease.Bucket, Hits: hits})
	account.Used = max(account.Used-hits*m.pool.roomDivisor(), 0)
	m.lease.Hits -= hits
}

// renewLeases resizes the leases of the due buckets, with one take for each pool.
// If a take does not fit, another replica was quicker, and the next tick tries again.
func (d *Divider) renewLeases(now time.Time) {
	var renewed []*member
	for _, b := range d.dueBuckets {
		// A renewal sets the proxy's tokens, so it must bring all of the bucket's leases up to date.
		if !slices.ContainsFunc(b.members, (*member).needsRenewal) {
			continue
		}
		b.guessSpending(now)
		b.isLeaseRenewed = true
		for _, m := range b.members {
			if m.pool.isLeased {
				m.resize()
				renewed = append(renewed, m)
			}
		}
	}

	var giving, taking []*engine.Account
	for _, p := range d.duePools {
		if len(p.account.Returned) > 0 {
			giving = append(giving, &p.account)
		}
		if p.account.Wanted > 0 {
			taking = append(taking, &p.account)
		}
	}
	d.config.Engine.Settle(now, giving)
	d.config.Engine.Lease(now, taking)

	for _, m := range renewed {
		granted := m.pool.account.Granted
		if m.lease.wanted > 0 && granted.Hits > 0 {
			m.lease.Bucket = granted.Bucket
			m.lease.Hits += m.lease.wanted
		}
	}
	for _, account := range taking {
		account.Used += account.Granted.Hits
		account.Wanted = 0
	}
}

// needsRenewal reports whether the lease is to be resized. Between reports
// nobody knows how much of it is left, so that takes a good reason.
func (m *member) needsRenewal() bool {
	hasRoomAgain := m.isEnforced && !m.bucket.isBlocked && m.lease.Hits == 0 && m.freeHits() > 0
	return m.pool.isLeased && (m.bucket.reported || m.bucket.isOutdated || m.isLeaseVoid() || hasRoomAgain)
}

// freeHits returns how many more hits this replica may lease under the member's limit. It is negative past the limit.
func (m *member) freeHits() int64 {
	return (m.budget.Limit - m.pool.account.Used) / m.pool.roomDivisor()
}

// roomDivisor is one, unless the store is away. Then each replica has an even part of the room.
func (p *pool) roomDivisor() int64 {
	if p.account.Offline {
		return p.account.Replicas
	}
	return 1
}

// isLeaseVoid reports whether the window no longer counts the lease: it has moved on, or its count is lost.
func (m *member) isLeaseVoid() bool {
	account := &m.pool.account
	return m.lease.Hits > 0 && (m.lease.Bucket < account.FirstBucket || account.Used < m.lease.Hits)
}

// resize gives back what the member holds too much, or notes what it wants more.
func (m *member) resize() {
	b, account := m.bucket, &m.pool.account
	switch {
	case m.isLeaseVoid():
		m.lease.void()
	case m.lease.Bucket != account.Bucket: // hits count from when they are used, not from when they were leased
		m.giveBack(m.lease.Hits)
	}

	all := m.pool.all()
	if account.Offline {
		all = m.pool.local()
	}
	room := max(m.freeHits()-account.Wanted+m.lease.Hits, 0)
	size := int64(0)
	if m.isEnforced && !b.isBlocked {
		isIdle := b.demand.isKnown && b.demand.rate == 0
		size = leaseSize(room, m.limit, b.demand.interval, crowdOf(m.claim), all, isIdle)
	}
	m.giveBack(max(m.lease.Hits-size, 0))
	m.lease.wanted = size - m.lease.Hits
	m.lease.refill = float64(room-size) / all.members / max(m.budget.Rule.Span(), AssignmentLife).Seconds()
	m.lease.isSized = true

	if m.lease.wanted > 0 && (account.Wanted == 0 || m.budget.Limit > account.Budget.Limit) {
		account.Budget = m.budget // the take must fit under the highest limit of those that it is for
	}
	account.Wanted += m.lease.wanted
}
