package quota

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// recovery is the time that the other replicas get to renew their claims once the store is back.
const recovery = 3 * time.Second

// A pool is the members on this replica that spend from one count.
type pool struct {
	account  engine.Account
	isLeased bool
	members  map[*member]struct{}

	// The members' claims. Those of members that came from another replica are
	// kept out of the account while that replica's may still stand for them.
	returning engine.Claim

	// Without the store, the pool keeps to the fraction of the limit that it last had.
	fraction     float64
	offlineUntil time.Time

	unbilled backlog // of a rate
	isDue    bool
}

// A member is one bucket's part in a pool.
type member struct {
	bucket *bucket
	pool   *pool

	budget     engine.Budget // members of one pool differ in their limit if an override says so
	limit      allowance
	isEnforced bool

	claim       engine.Claim
	isReturning bool
	lease       lease
}

func (d *Divider) join(b *bucket, budget engine.Budget) *member {
	p := d.pools[budget.Count()]
	if p == nil {
		p = &pool{isLeased: isLong(budget.Rule), members: map[*member]struct{}{}}
		d.pools[budget.Count()] = p
	}
	m := &member{bucket: b, pool: p, isReturning: !b.returnedAt.IsZero()}
	p.members[m] = struct{}{}
	return m
}

func (d *Divider) leave(now time.Time, m *member) {
	m.payUp(now)
	m.setClaim(engine.Claim{})
	m.bucket.isOutdated = true
	delete(m.pool.members, m)
	d.markPoolDue(m.pool)
}

func (m *member) setBudget(budget engine.Budget, isEnforced bool) {
	if budget.Limit != m.budget.Limit || budget.Burst != m.budget.Burst || isEnforced != m.isEnforced {
		m.bucket.isOutdated = true
	}
	m.budget = budget
	m.limit = allowanceOf(&budget)
	m.isEnforced = isEnforced
	m.pool.account.Budget = budget
}

// setDemand brings the member's claim up to date. A newcomer is taken for an average member.
func (m *member) setDemand(now time.Time, demand, change float64) {
	p := m.pool
	if m.isReturning && p.hasForgotten(now, m.bucket.returnedAt) {
		m.setClaim(engine.Claim{})
		m.isReturning = false
	}
	switch {
	case m.bucket.demand.isKnown:
		m.setClaim(claimOf(demand, change))
	case m.claim.Members == 0 || m.bucket.isNew():
		m.setClaim(engine.Claim{})
		others := p.all()
		m.setClaim(claimOf(others.demand/max(others.members, 1), 0))
	}
}

func (m *member) setClaim(claim engine.Claim) {
	sum := &m.pool.account.Claim
	if m.isReturning {
		sum = &m.pool.returning
	}
	*sum = sum.Minus(m.claim).Plus(claim)
	m.claim = claim
}

// hasForgotten reports whether no other replica claims any more for a member that came here at that time.
func (p *pool) hasForgotten(now, returnedAt time.Time) bool {
	since := now.Sub(returnedAt)
	return since >= engine.ClaimLife || since >= engine.ClaimOverdue && !p.account.Lapsing
}

// local returns the members on this replica.
func (p *pool) local() crowd { return crowdOf(p.account.Claim.Plus(p.returning)) }

// all returns the members on every replica.
func (p *pool) all() crowd {
	others := p.account.Others
	others = others.Plus(p.returning.Minus(others)) // the larger, since the one may include the other
	return crowdOf(p.account.Claim.Plus(others))
}

// share returns the member's part of its limit.
func (m *member) share(now time.Time) allowance {
	p := m.pool
	if now.Before(p.offlineUntil) {
		return shareOf(m.limit.times(p.fraction), crowdOf(m.claim), p.local())
	}
	return shareOf(m.limit, crowdOf(m.claim), p.all())
}

func (d *Divider) markPoolDue(p *pool) {
	if !p.isDue {
		p.isDue = true
		d.duePools = append(d.duePools, p)
	}
}

// settlePools tells the engine what the due pools claim and have spent, and learns the same of other replicas.
func (d *Divider) settlePools(now time.Time) {
	accounts := make([]*engine.Account, len(d.duePools))
	for i, p := range d.duePools {
		p.account.Spent += p.unbilled.take(now, len(p.members) == 0)
		accounts[i] = &p.account
	}
	d.config.Engine.Settle(now, accounts)
	for _, p := range d.duePools {
		if len(p.members) > 0 {
			p.noteFraction(now)
			p.noteReset(now)
		}
	}
}

func (p *pool) noteFraction(now time.Time) {
	switch {
	case p.account.Offline:
		p.offlineUntil = now.Add(recovery)
		if p.fraction == 0 {
			p.fraction = 1 / float64(p.account.Replicas)
		}
	case !now.Before(p.offlineUntil):
		limit := allowanceOf(&p.account.Budget)
		p.fraction = shareOf(limit, p.local(), p.all()).rate / limit.rate
	}
}

// noteReset ends the members' leases, or fills their token buckets, if the count has been reset.
func (p *pool) noteReset(now time.Time) {
	if !p.account.WasReset {
		return
	}
	p.account.WasReset = false
	for m := range p.members {
		b := m.bucket
		b.guessSpending(now)
		b.isOutdated = true
		m.lease.void()
		if !p.isLeased {
			b.savings.refill()
			b.mustRefill = true
		}
	}
}

// closePools ends a round, and forgets the pools that have no members and nothing left to tell.
func (d *Divider) closePools() {
	for _, p := range d.duePools {
		p.isDue = false
		if len(p.members) == 0 {
			delete(d.pools, p.account.Budget.Count())
		}
	}
	d.duePools = nil
}
