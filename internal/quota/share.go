package quota

import (
	"math"
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	milli = 1000.0 // claims are in thousandths

	// evenPart is how much of the spare rate, and of the burst, is divided evenly
	// and not by demand. It is what a quiet proxy has when load shifts to it.
	evenPart = 0.8
	// A report that shows a rise may cover as little as one part in riseFactor of it.
	// So much more is set aside, but no more than risePart of the room.
	riseFactor = 8
	risePart   = 0.8
	// floorPart of an overloaded limit is divided evenly, so that no share is zero.
	floorPart = 0.01

	// A window has no burst of its own. It gets burstPart of what it admits in its period, or in
	// shortestAverage if that is longer. With the lag between shares, that overshoots by about a tenth.
	shortestAverage = 10 * time.Second
	burstPart       = 0.09
)

// An allowance is a token bucket: a whole limit, or a share of one.
type allowance struct {
	rate  float64 // tokens a second
	burst float64 // the most that are saved up
}

func (a allowance) times(factor float64) allowance {
	return allowance{rate: a.rate * factor, burst: a.burst * factor}
}

// allowanceOf returns a budget as an average rate.
func allowanceOf(budget *engine.Budget) allowance {
	period := budget.Rule.Span()
	if pacer, isPacer := budget.Rule.Control.(*engine.Pacer); isPacer {
		period = pacer.Per
	}
	whole := allowance{rate: float64(budget.Limit) / period.Seconds(), burst: float64(budget.Burst)}
	if budget.Burst == 0 {
		whole.burst = whole.rate * max(period, shortestAverage).Seconds() * burstPart
	}
	return whole
}

// A crowd is some members of a pool, or one. It is an [engine.Claim] in requests a second.
type crowd struct{ members, demand, rise, fall float64 }

func crowdOf(c engine.Claim) crowd {
	return crowd{members: float64(c.Members), demand: float64(c.Demand) / milli, rise: float64(c.Rise) / milli, fall: float64(c.Fall) / milli}
}

// claimOf returns the claim of one member, whose demand has just made that change.
func claimOf(demand, change float64) engine.Claim {
	change = min(max(change, -demand/2), demand) // a fall may be over, so the member keeps half
	return engine.Claim{Members: 1, Demand: int64(math.Ceil(demand * milli)), Rise: int64(max(change, 0) * milli), Fall: int64(max(-change, 0) * milli)}
}

// partByDemand returns the fraction of all's demand that is c's.
func (c crowd) partByDemand(all crowd) float64 {
	if all.demand == 0 {
		return c.members / all.members
	}
	return c.demand / all.demand
}

// shareOf returns the part of a limit that goes to some of all its members. The shares add up to the limit.
//
// With room, each has its demand and a part of the rest. Without, all are refused
// in the same proportion. Of 200 a second:
//
//	demand  112  21   7      320  60  20
//	share   138  39  24      159  30  11
//
// A report shows only part of a shift in load. So where demand has just risen, it is
// taken to rise further: first into the room, and then at the cost of those whose demand has fallen.
func shareOf(limit allowance, some, all crowd) allowance {
	ofRise := some.rise / max(all.rise, 1/milli)
	ofFall := some.fall / max(all.fall, 1/milli)
	furtherRise := riseFactor * all.rise
	room := limit.rate - all.demand
	fromRoom := min(furtherRise, risePart*max(room, 0))
	some.demand += min(furtherRise-fromRoom, all.fall) * (ofRise - ofFall)

	evenly := some.members / all.members
	byDemand := some.partByDemand(all)
	weight := evenPart*evenly + (1-evenPart)*byDemand
	share := allowance{burst: limit.burst * weight}

	if room <= floorPart*limit.rate {
		share.rate = limit.rate * (floorPart*evenly + (1-floorPart)*byDemand)
		return share
	}
	share.rate = some.demand + fromRoom*ofRise + (room-fromRoom)*weight
	return share
}
