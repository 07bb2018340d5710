package quota

import (
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

// Traffic is the requests of one bucket in one report. It is valid only during [Config.OnTraffic].
type Traffic struct {
	Domain          string
	Match           *descriptors.Match
	Allowed, Denied int64
	Rules           []RuleTraffic
}

// RuleTraffic is one rule's part in some [Traffic].
type RuleTraffic struct {
	Check       engine.Check // its Rule, Entry, Key, Limit and Remaining
	Refused     int64        // a proxy does not say why it denied, so the tightest rule is blamed
	WouldRefuse int64        // an estimate, in shadow mode
}

// A FaultKind is a way in which a limit does not hold as it is written.
type FaultKind uint8

// The kinds of fault.
const (
	RuleNotEnforced FaultKind = iota // [Fault.Gap] says what of which rule
	LimitTooSmall                    // Gap.Rule has fewer hits than members
	TooManyBuckets                   // see [MaxBuckets]
	IDTooLong                        // see [MaxIDBytes]
)

// A Fault is one sign that a limit does not hold as it is written.
type Fault struct {
	Kind   FaultKind
	Domain string
	Gap    engine.Gap
}

// account charges a report's requests to the bucket's pools, and passes them on. d.match must be the bucket's.
func (d *Divider) account(now time.Time, b *bucket, usage *Usage) {
	traffic := Traffic{Domain: b.stream.domain, Match: &d.match, Allowed: usage.Allowed, Denied: usage.Denied}
	unblamed := usage.Denied
	for _, block := range b.blocks {
		rule := RuleTraffic{Check: checkOf(&block, 0)}
		if d.enforces(block) {
			rule.Refused = unblamed
			unblamed = 0
		} else {
			rule.WouldRefuse = usage.Allowed
		}
		traffic.Rules = append(traffic.Rules, rule)
	}

	tightest := b.tightest(now)
	for _, m := range b.members {
		rule := RuleTraffic{Check: checkOf(&m.budget, m.pool.account.Used)}
		if m == tightest {
			rule.Refused = unblamed
		}
		if !m.isEnforced {
			rule.WouldRefuse = m.wouldRefuse(now, usage.Allowed)
		}
		if m.pool.isLeased {
			m.spend(usage.Allowed - rule.WouldRefuse)
		} else {
			m.pool.unbilled.add(now, usage.Allowed-rule.WouldRefuse, b.demand.interval)
		}
		if m.isTooSmall() {
			d.config.OnFault(Fault{Kind: LimitTooSmall, Domain: traffic.Domain, Gap: engine.Gap{Rule: m.budget.Rule}})
		}
		traffic.Rules = append(traffic.Rules, rule)
	}
	d.config.OnTraffic(now, &traffic)
}

func checkOf(budget *engine.Budget, used int64) engine.Check {
	return engine.Check{
		Rule: budget.Rule, Entry: budget.Entry, Key: budget.Subject,
		Limit: budget.Limit, Remaining: max(budget.Rule.Capacity(budget.Limit)-used, 0),
	}
}

// tightest returns the enforced member that has had the fewest hits to give since the last report, or nil.
func (b *bucket) tightest(now time.Time) (tightest *member) {
	var fewest float64
	for _, m := range b.members {
		if !m.isEnforced || m.claim.Members == 0 {
			continue
		}
		hits := float64(m.lease.Hits + m.lease.prepaid.Hits)
		if !m.pool.isLeased {
			share := m.share(now)
			hits = share.burst + share.rate*now.Sub(b.reportedAt).Seconds()
		}
		if tightest == nil || hits < fewest {
			tightest = m
			fewest = hits
		}
	}
	if tightest == nil && len(b.members) > 0 { // its assignment came from another replica
		return b.members[0]
	}
	return tightest
}

// wouldRefuse estimates how many of the allowed hits a rule in shadow mode had no room for.
func (m *member) wouldRefuse(now time.Time, allowed int64) int64 {
	account := &m.pool.account
	if m.pool.isLeased {
		return max(allowed-max(m.budget.Limit-account.Used-account.Spent, 0), 0)
	}
	if m.claim.Members == 0 {
		return 0
	}
	share := m.share(now)
	room := share.rate * now.Sub(m.bucket.reportedAt).Seconds()
	if m.bucket.demand.rate <= share.rate { // so it had saved up
		room += share.burst
	}
	return int64(max(float64(allowed)-room, 0))
}

// isTooSmall reports whether the limit has less than one hit for each member, in its period or in [shortestAverage].
func (m *member) isTooSmall() bool {
	hits := max(float64(m.budget.Limit), m.limit.rate*shortestAverage.Seconds())
	return hits < m.pool.all().members
}
