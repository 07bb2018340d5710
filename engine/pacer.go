package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/engine/ledger"
)

// Pacer spaces hits evenly, Per/Limit apart. With Burst it is a token bucket.
type Pacer struct {
	noOutcome
	notRelatable

	Limit  int64         // zero refuses every call
	Per    time.Duration // default 1s
	Queue  time.Duration // the longest wait; zero refuses a call that comes early
	Burst  int64         // hits that idle time may earn
	WarmUp WarmUp
}

// A pacer counts in whole nanoseconds since the epoch, which bounds it at both ends.
const (
	// longestSpan is the longest that a token bucket may take to fill. Its credit is
	// subtracted from the time of day, and must leave a time after the epoch.
	longestSpan = 2 * MaxDuration

	// Each call's time is rounded, by up to 1 ns. Where burst and queue add up to
	// accurateSpan, it takes 10,000 calls in one instant to be off by
	// roundingTolerance. A shorter span is an error if one hit is off by more.
	accurateSpan      = time.Millisecond
	roundingTolerance = 0.01
)

func (p *Pacer) String() string {
	text := fmt.Sprintf("%d per %s, paced", p.Limit, FormatDuration(p.Per))
	if p.Burst > 0 {
		text += fmt.Sprintf(", burst %d", p.Burst)
	}
	if p.Queue > 0 {
		text += ", queue " + FormatDuration(p.Queue)
	}
	return text + p.WarmUp.describe()
}

func (p *Pacer) clone() Control { return shallowCopy(p) }

func (p *Pacer) setDefaults() {
	setDefault(&p.Per, DefaultPer)
	p.WarmUp.setDefaults()
}

func (p *Pacer) validate(r *Rule, problems *RuleError) {
	problems.checkNumber("limit", p.Limit, 0, MaxLimit)
	problems.checkDuration("per", p.Per, time.Millisecond)
	problems.checkDuration("queue", p.Queue, 0)
	problems.checkNumber("burst", p.Burst, 0, MaxLimit)
	p.WarmUp.validate(Period{Duration: p.Per}, problems)
	if r.Relate != "" {
		problems.add("relate", "relate cannot go with queue or burst; use a window")
	}
	if len(problems.Problems) == 0 && p.Limit > 0 {
		p.validateFillTime(problems)
		p.validateRounding(problems)
	}
}

func (p *Pacer) validateFillTime(problems *RuleError) {
	slowestRate := float64(p.Limit)
	if p.WarmUp.Over > 0 {
		slowestRate = max(slowestRate/p.WarmUp.ColdFactor, 1)
	}
	largestBurst := math.Floor(float64(longestSpan) * slowestRate / float64(p.Per))
	if float64(p.Burst) > largestBurst {
		problems.add("burst", "a burst of %d takes over 20 years to fill at this rate; lower burst to %.0f or less, or raise limit",
			p.Burst, largestBurst)
	}
}

func (p *Pacer) validateRounding(problems *RuleError) {
	perHit := float64(p.Per) / float64(p.Limit)
	span := float64(p.Queue) + perHit*float64(p.Burst)
	rounded := float64(p.timeFor(1, float64(p.Limit)))
	if span == 0 || span >= float64(accurateSpan) || math.Abs(rounded-perHit) <= roundingTolerance*perHit {
		return
	}
	const cause = "hits %.3g ns apart are too close to pace accurately; "
	if p.Burst == 0 {
		problems.add("queue", cause+"raise queue to %s or more, or lower limit", perHit, FormatDuration(accurateSpan))
		return
	}
	leastBurst := math.Floor(float64(accurateSpan)/perHit) + 1
	problems.add("burst", cause+"raise burst to %.0f or more, or lower limit", perHit, leastBurst)
}

func (p *Pacer) identity() string { return "pacer " + p.Per.String() }

func (p *Pacer) traits() traits {
	t := traits{kind: "pacer", per: Period{Duration: p.Per}, isRate: true, warmsUp: p.WarmUp.Over > 0}
	if p.Queue > 0 {
		t.costPerHit = float64(p.Per) / float64(max(p.Limit, 1))
	}
	return t
}

func (p *Pacer) capacity(int64) int64 { return p.Burst }

func (p *Pacer) inspect(tx *ledger.Tx, r *Rule, subject Key) State {
	return State{Warmth: p.WarmUp.warmth(tx, r.row(subject), p.Limit)}
}

func (p *Pacer) decide(j *judge, r *Rule) {
	if !j.applies(r) {
		return
	}
	pacer, check, rate := p.addCheck(j, r)
	if !j.asksAdmission() {
		pacer.account(j, check, rate)
		return
	}
	pacer.takePlace(j, check, rate)
	if pacer.WarmUp.Over > 0 {
		j.recordDemand(check)
	}
}

// addCheck starts the entry's check. It also returns the pacer and the rate that hold for the entry.
func (p *Pacer) addCheck(j *judge, r *Rule) (_ *Pacer, _ *Check, rate float64) {
	check := j.addCheck(r, j.limitedSubject(r))
	p = p.overridden(j, r)
	if p.WarmUp.Over == 0 {
		return p, check, float64(p.Limit)
	}
	return p, check, p.WarmUp.currentRate(j.tx, r.row(check.Key), p.Limit)
}

// overridden returns the pacer with the limit that holds for the current entry.
func (p *Pacer) overridden(j *judge, r *Rule) *Pacer {
	limit := j.limitOf(r, p.Limit)
	if limit == p.Limit {
		return p
	}
	j.pacer = *p
	j.pacer.Limit = limit
	return &j.pacer
}

// takePlace gives the entry the next place in the queue, at rate hits in each
// Per. The row holds one number, the time of the last place given out:
//
//	next = max(last, now - credit) + cost
//
// Cost is the time that the entry's hits take. Credit is the idle time that
// counts in its favour: that of Burst, and at least the cost, so that a call to
// an idle pacer never waits. The call goes ahead at next, or now if that is later.
//
// At 10 a second with a Burst of 2, cost is 100 ms and credit is 200 ms. Three
// calls that come together at 1000 ms get the places 900, 1000 and 1100 ms. Two
// go at once, and the third waits 100 ms if Queue allows.
func (p *Pacer) takePlace(j *judge, check *Check, rate float64) {
	check.Limit = int64(rate)
	if p.Limit == 0 || j.hits > max(p.Limit, p.Burst) {
		check.Reason = OverLimit
		check.Reset = p.Per
		check.NeverFits = true
		return
	}

	now := j.tx.Now
	cost := p.timeFor(j.hits, rate)
	credit := p.creditFor(j.hits, rate)
	queue := int64(p.Queue)
	if check.Rule.Reserve > 0 {
		queue -= j.reservedForPriority(check.Rule, queue+p.timeFor(p.Burst, rate))
	}
	longestWait := min(queue, int64(j.call.MaxWait))
	isCrowded := longestWait > 0 && j.call.MayQueue != nil && !check.Rule.Shadow && !j.call.MayQueue(check.queue())
	if isCrowded {
		longestWait = 0
	}

	take := ledger.Op{
		Row: check.Rule.row(check.Key).withTTL(p.lifetime(rate)), Kind: ledger.TakePlace,
		RaiseTo: max(now-credit, 1), Delta: cost, Limit: now + longestWait,
	}
	taken := j.tx.Take(&take)
	wait := taken.Used + cost - now // negative while credit is left
	if !taken.OK {
		p.explainRefusal(check, wait, queue, isCrowded)
		check.Reset = time.Duration(wait - longestWait)
		return
	}

	j.placeReturns = append(j.placeReturns, p.undo(&take, taken.Used))
	hitsLeft := int64(float64(max(longestWait-wait, 0)) * float64(j.hits) / float64(cost))
	check.Remaining = min(hitsLeft, max(p.Burst, check.Limit))
	check.Wait = time.Duration(max(wait, 0))
	check.Reset = time.Duration(max(wait+credit, 0))
	check.charged = j.hits
}

// undo returns the op that gives a place back. Of a queue, only the last place can
// be. Nobody waits at a bucket without one, so that takes its hits back as a refund.
func (p *Pacer) undo(take *ledger.Op, used int64) ledger.Op {
	if p.Queue > 0 || p.Burst == 0 {
		return take.Undo(used)
	}
	return ledger.Op{Row: take.Row, Kind: ledger.AddPlace, RaiseTo: take.RaiseTo + take.Delta, Delta: -take.Delta}
}

func (p *Pacer) explainRefusal(check *Check, wait, queue int64, isCrowded bool) {
	switch {
	case wait <= queue && isCrowded:
		check.Reason = TooManyHeld
	case wait <= queue:
		check.Reason = PastDeadline
		check.Wait = time.Duration(wait)
	case p.Queue > 0:
		check.Reason = QueueFull
	default:
		check.Reason = OverLimit
	}
}

// creditFor returns the idle time that counts in favour of a call with so many hits.
func (p *Pacer) creditFor(hits int64, rate float64) int64 {
	if p.Burst <= hits {
		return p.timeFor(hits, rate)
	}
	credit := p.timeFor(p.Burst, rate)
	return credit + credit>>50 // more than floating point can lose, so that the whole burst fits
}

// lifetime returns how long a place matters after it was given out.
func (p *Pacer) lifetime(rate float64) time.Duration {
	return p.Queue + time.Duration(p.timeFor(max(p.Burst, p.Limit), rate))
}

// timeFor returns the nanoseconds that some hits take. A token bucket rounds
// them down, so that hits which add up to its burst always fit.
func (p *Pacer) timeFor(hits int64, rate float64) int64 {
	span := min(float64(p.Per)*float64(hits)/rate, float64(longestSpan))
	if p.Burst == 0 {
		span = math.Round(span)
	}
	return max(int64(span), min(hits, 1))
}
