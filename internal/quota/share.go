package quota

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	// evenPart is how much of the spare rate, and of the burst, is divided evenly
	// and not by demand. It is what a quiet proxy has when load shifts to it.
	evenPart = 0.75
	// floorPart of an overloaded limit is divided evenly, so that no share is zero.
	floorPart = 0.01

	// A window has no burst of its own. It gets a tenth of what it admits in its
	// period, or in this time if that is longer. That bounds the overshoot.
	shortestAverage = 10 * time.Second
	burstPart       = 0.1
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

// A crowd is some members of a pool, or one.
type crowd struct {
	demand  float64 // requests a second
	members float64
}

func crowdOf(claim engine.Claim) crowd {
	return crowd{demand: float64(claim.Demand) / 1000, members: float64(claim.Members)}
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
//	share   139  38  23      159  30  11
func shareOf(limit allowance, some, all crowd) allowance {
	evenly := some.members / all.members
	byDemand := some.partByDemand(all)
	weight := evenPart*evenly + (1-evenPart)*byDemand

	share := allowance{burst: limit.burst * weight}
	spare := limit.rate - all.demand
	if spare > floorPart*limit.rate {
		share.rate = some.demand + spare*weight
	} else {
		share.rate = limit.rate * (floorPart*evenly + (1-floorPart)*byDemand)
	}
	return share
}
