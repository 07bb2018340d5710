// Package quota divides limits among proxies that enforce them on their own, and
// report afterwards what they allowed and denied. It knows no protocol, reads
// no clock and starts no goroutine.
//
// The words used here:
//   - a [Stream] is one proxy's connection for one domain;
//   - a bucket is one descriptor on one stream, and gets an [Assignment];
//   - a pool is all that spend from one count of one rule, on this replica;
//   - a member is a bucket's part in a pool. A bucket is a member once for each limit that it meets.
//
// A rate is divided into shares that follow demand (share.go). The replicas tell
// each other their pools' demand through the engine, so each can work out its own
// members' shares. A long window is instead spent through leases, which its
// ordinary count pays for ahead (lease.go). Envoy has one token bucket for all
// of a bucket's limits, so a short lease and a rate have to be combined (ration.go).
package quota

import (
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	// MaxBuckets is how many buckets of one stream get a share. Envoy copies
	// its table for each new bucket, and stalls when it has many more.
	MaxBuckets = 10_000
	// MaxIDBytes is the size of the largest bucket id that gets a share.
	MaxIDBytes = 1024

	// TickInterval is how often [Divider.Tick] is due. Shares add up to more than their limit for about so long after a change.
	TickInterval = 200 * time.Millisecond
	// A tick reads the store for each pool. With many pools some ticks are left out, so that each has this much time.
	timePerPool = 200 * time.Microsecond
	longestTick = time.Second
)

// Config is what a [Divider] works with.
type Config struct {
	Rules  func() *descriptors.Set
	Engine *engine.Engine
	Shadow bool // count, but allow everything

	OnTraffic func(now time.Time, traffic *Traffic) // for each bucket that reports requests
	OnFault   func(Fault)
}

// A Divider holds the streams of one replica. It is not safe for concurrent use.
type Divider struct {
	config   Config
	rules    *descriptors.Set // as of the last tick
	tickedAt time.Time
	streams  map[*Stream]struct{}
	pools    map[engine.Key]*pool

	// What the next call of Answer has to deal with.
	dueBuckets []*bucket
	duePools   []*pool

	request descriptors.Request
	match   descriptors.Match
}

// A Stream is the buckets of one proxy.
type Stream struct {
	domain  string
	deliver func([]Assignment)
	buckets map[string]*bucket
	outbox  []Assignment
}

// Usage is what a proxy reports of one bucket.
type Usage struct {
	ID      string // the same in each report
	Entries []descriptors.Entry

	Allowed, Denied int64         // since the last report
	Elapsed         time.Duration // since then, roughly; zero for a new bucket
}

// New returns a divider with no streams.
func New(config Config) *Divider {
	return &Divider{config: config, streams: map[*Stream]struct{}{}, pools: map[engine.Key]*pool{}}
}

// Open adds a stream. deliver is given its assignments, and must not block.
func (d *Divider) Open(domain string, deliver func([]Assignment)) *Stream {
	s := &Stream{domain: domain, deliver: deliver, buckets: map[string]*bucket{}}
	d.streams[s] = struct{}{}
	return s
}

// Close removes a stream whose proxy has left. Its shares go to the others.
func (d *Divider) Close(now time.Time, s *Stream) {
	for _, b := range s.buckets {
		d.remove(now, b)
	}
	delete(d.streams, s)
}

// Stop returns the unused part of every lease, and ends the use of the divider. It leaves
// the claims to lapse, since the proxies keep their shares until they reach another replica.
func (d *Divider) Stop(now time.Time) {
	accounts := make([]*engine.Account, 0, len(d.pools))
	for _, p := range d.pools {
		for m := range p.members {
			m.payUp(now)
		}
		accounts = append(accounts, &p.account)
	}
	d.config.Engine.Settle(now, accounts)
}

// Report takes in the usage of some of a stream's buckets. Call [Divider.Answer] next.
func (d *Divider) Report(now time.Time, s *Stream, usages []Usage) {
	rules := d.config.Rules()
	for i := range usages {
		usage := &usages[i]
		b := s.buckets[usage.ID]
		switch {
		case b != nil:
		case len(usage.ID) > MaxIDBytes:
			d.turnAway(now, s, usage, IDTooLong)
			continue
		case len(s.buckets) >= MaxBuckets:
			d.turnAway(now, s, usage, TooManyBuckets)
			continue
		default:
			b = s.add(now, usage)
		}
		d.reportBucket(now, rules, b, usage)
	}
}

func (d *Divider) reportBucket(now time.Time, rules *descriptors.Set, b *bucket, usage *Usage) {
	gaps := d.matchBucket(now, rules, b)
	if usage.Allowed+usage.Denied > 0 {
		b.activeAt = now
		d.account(now, b, usage)
		for _, gap := range gaps {
			d.config.OnFault(Fault{Kind: RuleNotEnforced, Domain: b.stream.domain, Gap: gap})
		}
	} else {
		for _, m := range b.members {
			m.spend(0)
		}
	}
	b.demand.add(now, usage.Allowed+usage.Denied)
	b.savings.report(now, usage.Allowed)
	b.reportedAt = now
	b.guessedAt = now
	b.reported = true
	b.ranDry = usage.Denied > 0

	if b.mayBeAbandoned(now) {
		d.remove(now, b)
		b.stream.send(Assignment{ID: b.id, Action: Abandon})
		return
	}
	d.markDue(b)
}

// turnAway answers for a bucket that is past a limit, and keeps nothing of it.
// If any rule could refuse its requests, they are all refused until it falls idle.
func (d *Divider) turnAway(now time.Time, s *Stream, usage *Usage, why FaultKind) {
	if usage.Allowed+usage.Denied == 0 {
		s.send(Assignment{ID: usage.ID, Action: Abandon})
		return
	}
	d.config.OnFault(Fault{Kind: why, Domain: s.domain})
	budgets, _ := d.budgetsOf(now, d.config.Rules(), s.domain, usage.Entries)
	action := AllowAll
	if d.refusesUnchecked() || d.enforcesAny(budgets) {
		action = DenyAll
	}
	s.send(Assignment{ID: usage.ID, Action: action})
	d.config.OnTraffic(now, &Traffic{Domain: s.domain, Match: &d.match, Allowed: usage.Allowed, Denied: usage.Denied})
}

// Tick follows what has changed without a report: the rules, the other
// replicas' demand, and the room in windows. It ends with [Divider.Answer].
func (d *Divider) Tick(now time.Time) {
	rules := d.config.Rules()
	pause := min(time.Duration(len(d.pools))*timePerPool, longestTick) - TickInterval/2
	if rules == d.rules && now.Sub(d.tickedAt) < pause {
		return
	}
	d.tickedAt = now
	for s := range d.streams {
		for _, b := range s.buckets {
			if rules != d.rules {
				d.matchBucket(now, rules, b)
			}
			d.markDue(b)
		}
	}
	d.rules = rules
	d.Answer(now)
}

// Answer delivers the assignments that are due. It blocks only while the engine asks its store.
func (d *Divider) Answer(now time.Time) {
	for _, b := range d.dueBuckets {
		b.claim(now)
	}
	d.settlePools(now)
	for _, b := range d.dueBuckets {
		if b.isNew() { // only now is it known what an average member is
			b.claim(now)
		}
	}
	d.renewLeases(now)
	for _, b := range d.dueBuckets {
		b.isDue = false
		if !b.isRemoved {
			b.assign(now)
		}
	}
	d.dueBuckets = nil
	d.closePools()

	for s := range d.streams {
		if len(s.outbox) > 0 {
			s.deliver(s.outbox)
			s.outbox = nil
		}
	}
}

func (d *Divider) markDue(b *bucket) {
	if !b.isDue {
		b.isDue = true
		d.dueBuckets = append(d.dueBuckets, b)
	}
	for _, m := range b.members {
		d.markPoolDue(m.pool)
	}
}

func (s *Stream) send(a Assignment) { s.outbox = append(s.outbox, a) }
