package engine

import (
	"cmp"
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Usage is where the subject of one entry stands with one rule.
type Usage struct {
	Rule  *Rule
	Entry int // index into Call.Entries

	// For a window these are hits, and for a concurrency rule slots. For a pacer
	// Limit is the rate, Used the hits that time has yet to pay for, and Remaining
	// those that could go ahead at once. With Redis, Used includes other replicas' leases.
	Limit, Used, Remaining int64

	// Reset is how long it is until room returns, a lockout ends or a breaker sends its probes.
	Reset time.Duration

	LockedOut bool
	Breaker   BreakerState
}

// Usage returns the usage of every rule that a call would meet, and spends
// nothing. With a store it waits for current figures, for at most the call's
// StoreTimeout. If they do not come, it gives those last seen, and current is false.
func (e *Engine) Usage(now time.Time, call *Call) (usages []Usage, current bool) {
	reader := usageReader{judge: judge{engine: e, call: call}}
	withoutStore := e.ledger.Do(now, cmp.Or(call.StoreTimeout, DefaultStoreTimeout), &reader)
	return reader.usages, !withoutStore
}

// usageReader is the [ledger.Job] of [Engine.Usage].
type usageReader struct {
	judge  judge
	usages []Usage
}

func (u *usageReader) Run(tx *ledger.Tx) {
	tx.RequireFreshViews()
	u.judge.tx = tx
	u.usages = u.usages[:0]
	u.judge.eachRule(func(r *Rule) {
		// A mirrored rule never waits for the store, but this reading of it must.
		exact := *r
		if exact.Share == Mirror {
			exact.Share = Exact
		}
		usage := r.Control.usage(&u.judge, &exact)
		usage.Rule = r
		usage.Entry = u.judge.entryIndex
		u.usages = append(u.usages, usage)
	})
}

// eachRule turns to each entry, and visits the rules that apply to it.
func (j *judge) eachRule(visit func(r *Rule)) {
	for i := range j.call.Entries {
		j.selectEntry(i)
		if j.entry.Resource == nil {
			continue
		}
		for _, r := range j.entry.Resource.rules {
			if r.IsBreaker() && r != j.entry.SkipRule || j.applies(r) {
				visit(r)
			}
		}
	}
}

func (w *Window) usage(j *judge, r *Rule) Usage {
	usage := Usage{Limit: w.limitFor(j, r)}
	subject := j.countedSubject(r)
	if w.Lockout > 0 {
		lockout := w.lockoutOf(j.tx, r, subject)
		last := lockout.last()
		if left := last.left(w, j.tx.Now); left > 0 {
			return Usage{Limit: usage.Limit, Used: lockout.hitsOf(last), Reset: left, LockedOut: true}
		}
		subject = subjectSince(subject, last.began)
	}
	if w.WarmUp.Over > 0 {
		usage.Limit = int64(w.WarmUp.rateAsStored(j.tx, r.row(j.limitedSubject(r)), usage.Limit))
	}

	use := windowUse{layout: &w.layout}
	w.layout.initOp(&use.op, j.tx, r.saltedRow(subject, r.counter.salt))
	use.taken = j.tx.Peek(&use.op)
	usage.Used = use.taken.Used
	usage.Remaining = max(usage.Limit-usage.Used, 0)
	usage.Reset = use.timeUntilRoom(usage.Used+1-usage.Limit, j.tx.Now)
	return usage
}

func (p *Pacer) usage(j *judge, r *Rule) Usage {
	row := r.row(j.limitedSubject(r))
	rate := float64(j.limitOf(r, p.Limit))
	if rate == 0 {
		return Usage{}
	}
	if p.WarmUp.Over > 0 {
		rate = p.WarmUp.rateAsStored(j.tx, row, int64(rate))
	}

	// The bucket is full again once the last place is a whole burst in the past.
	burst := max(p.Burst, 1)
	lastPlace := j.tx.Read(new(row.withTTL(p.Per))).At(0)
	untilFull := max(lastPlace+p.timeFor(burst, rate)-j.tx.Now, 0)
	const roundingSlack = 1e-6 // of a hit, since each place is rounded to a nanosecond
	used := int64(math.Ceil(float64(untilFull)*rate/float64(p.Per) - roundingSlack))
	return Usage{Limit: int64(rate), Used: used, Remaining: max(burst-used, 0), Reset: time.Duration(untilFull)}
}

// rateAsStored is the rate of a warm-up for a reader, which stores no tokens.
func (w *WarmUp) rateAsStored(tx *ledger.Tx, row rowName, limit int64) float64 {
	ramp := w.ramp(limit)
	tokens, _ := ramp.storedTokens(tx, row)
	return ramp.rate(tokens)
}

func (c *Concurrency) usage(j *judge, r *Rule) Usage {
	subject := j.countedSubject(r)
	limit := c.currentLimit(j, r, subject)
	used := c.inFlight(j.tx, r.row(subject))
	return Usage{Limit: limit, Used: used, Remaining: max(limit-used, 0)}
}

func (b *Breaker) usage(j *judge, r *Rule) Usage {
	switch j.forced(r) {
	case ForcedOpen:
		return Usage{Breaker: StateOpen}
	case ForcedClosed:
		return Usage{Breaker: StateClosed}
	}
	usage := Usage{Breaker: b.inspect(j.tx, r, j.subject).Breaker}
	if usage.Breaker == StateOpen {
		c := circuit{b, j.tx, r.row(j.subject)}
		usage.Reset = c.timeUntilProbes(c.afterProbes(c.storedGeneration(), true))
	}
	return usage
}
