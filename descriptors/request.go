package descriptors

import (
	"time"

	"github.com/ext-limiter/ext-limiter/engine"
)

// Request is what a caller asks about.
type Request struct {
	Domain      string
	Hits        uint32 // zero means one
	Descriptors []Descriptor
}

// Descriptor is one thing that a request uses, such as a route or a user.
type Descriptor struct {
	Entries []Entry

	Hits    uint64 // with HasHits, replaces the request's; zero only reads
	HasHits bool
	Refund  bool

	Override Override
}

// Entry is one level of a descriptor.
type Entry struct{ Key, Value string }

// FirstValue returns the value of the first entry with that key, if there is one.
func FirstValue(entries []Entry, key string) (string, bool) {
	for _, e := range entries {
		if e.Key == key {
			return e.Value, true
		}
	}
	return "", false
}

// The keys of entries that describe the whole call. Matching skips them.
const (
	OriginKey   = "limiter.origin"
	EntranceKey = "limiter.entrance"
	PriorityKey = "limiter.priority"
	ReportKey   = "limiter.report"
)

// PathKey is the key of an entry that holds a request's path as its client spelt
// it. [Set.Match] rewrites the entry to the key "path" and the one spelling that
// the authz source of that name has.
const PathKey = "limiter.path"

func describesCall(key string) bool {
	return key == OriginKey || key == EntranceKey || key == PriorityKey || key == ReportKey
}

// Override is a limit that a descriptor brings along, in place of any rule.
type Override struct {
	Limit      uint32
	Unit       Unit   // zero: no override
	Multiplier uint32 // how many units the limit spans; zero means one
}

// Unit is the period of a rate_limit. The numbers are those of Envoy's enum.
type Unit uint8

// The units.
const (
	NoUnit Unit = iota
	Second
	Minute
	Hour
	Day
	Month
	Year
	Week
)

// UnitOf returns the unit that is exactly p, or NoUnit.
func UnitOf(p engine.Period) Unit {
	for u := Second; u <= Week; u++ {
		if u.times(1) == p {
			return u
		}
	}
	return NoUnit
}

func (u Unit) String() string {
	if u > Week {
		u = NoUnit
	}
	return [...]string{"unknown", "second", "minute", "hour", "day", "month", "year", "week"}[u]
}

const day = 24 * time.Hour

// times returns the period of n units, cut to the longest that the engine takes.
func (u Unit) times(n uint32) engine.Period {
	within := func(length time.Duration) int64 { return min(int64(n), int64(engine.MaxDuration/length)) }
	switch u {
	case Week:
		return engine.Period{Weeks: int(within(7 * day))}
	case Month:
		return engine.Period{Months: int(within(366 * day / 12))}
	case Year:
		return engine.Period{Months: 12 * int(within(366*day))}
	}
	length := [...]time.Duration{Second: time.Second, Minute: time.Minute, Hour: time.Hour, Day: day}[u]
	return engine.Period{Duration: time.Duration(within(length)) * length}
}
