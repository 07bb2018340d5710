package descriptors

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/throttle"
)

// Live holds the rules in force. Sources of rules feed it through [Live.Apply],
// each under its own origin, and the rules in force are those of all origins
// together. Rules that do not load never replace them.
//
// It is safe for concurrent use, and readers never wait for a load.
type Live struct {
	log     *slog.Logger
	current atomic.Pointer[version]
	status  atomic.Pointer[Status]

	mu      sync.Mutex         // one load at a time
	inForce map[string][]Input // by origin
	errs    map[string]error   // by origin: why its last load failed

	publishing sync.Mutex // taken after mu, and never held during a load
}

// maxLoggedWarnings bounds each kind of warning that one load logs.
const maxLoggedWarnings = 20

// version is a set for as long as it is in force.
type version struct {
	set      *Set
	replaced chan struct{}
}

// Status says how loading has gone.
type Status struct {
	Tried    time.Time // the last attempt to load
	Err      error     // why the last load of an origin failed, or nil
	Loaded   time.Time // when the rules in force were loaded
	Reloads  uint64    // good ones, not counting each origin's first load
	Failures uint64
}

// NewLive returns a holder with no rules.
func NewLive(log *slog.Logger) *Live {
	l := &Live{log: log, inForce: map[string][]Input{}, errs: map[string]error{}}
	l.current.Store(&version{set: newSet(), replaced: make(chan struct{})})
	l.status.Store(&Status{})
	return l
}

// Current returns the rules in force.
func (l *Live) Current() *Set { return l.current.Load().set }

// Subscribe returns the rules in force, and a channel that is closed when
// others replace them or [Live.SetOverrides] changes them. Call it again then. A slow subscriber delays nobody.
func (l *Live) Subscribe() (set *Set, replaced <-chan struct{}) {
	current := l.current.Load()
	return current.set, current.replaced
}

// Status returns how loading has gone.
func (l *Live) Status() Status { return *l.status.Load() }

// Apply replaces the rules of one origin. If they do not load, nothing changes,
// and the source decides whether to give up or to call [Live.Fail].
func (l *Live) Apply(origin string, inputs ...Input) error {
	l.mu.Lock()
	defer l.mu.Unlock()

	next := maps.Clone(l.inForce)
	next[origin] = inputs
	var all []Input
	for _, name := range slices.Sorted(maps.Keys(next)) {
		all = append(all, next[name]...)
	}
	var pace *throttle.Throttle
	if len(l.inForce) > 0 { // until then there are no calls to make room for
		pace = new(throttle.Throttle)
	}
	set, err := build(all, pace)
	if err != nil {
		return err
	}

	status := l.Status()
	if _, reloaded := l.inForce[origin]; reloaded {
		status.Reloads++
		l.log.Info("rules reloaded", "domains", len(set.domains), "rules", set.Len())
	}
	l.inForce = next
	delete(l.errs, origin)
	status.Tried = time.Now()
	status.Loaded = status.Tried
	status.Err = l.errLocked()
	before := l.Current()
	l.publish(func(old *Set) *Set { return set.withLiveOverrides(old.liveOverrides) })
	l.status.Store(&status)
	l.warnOfLostCounts(before, set, pace)
	l.logWarnings(set.warnings(status.Loaded, pace))
	l.warnOfLostOverrides(status.Loaded)
	return nil
}

// SetOverrides replaces all the overrides that are not from files, and takes the list over.
// They hold at once, even during a load, and outlast reloads. One that fails
// [Set.CheckOverride] is kept, since the rules that it needs may yet be loaded.
func (l *Live) SetOverrides(overrides []Override) {
	table := newOverrideTable(overrides, nil)
	l.publish(func(old *Set) *Set { return old.withLiveOverrides(table) })
}

// publish puts in force what next makes of the set in force.
func (l *Live) publish(next func(old *Set) *Set) {
	l.publishing.Lock()
	defer l.publishing.Unlock()

	old := l.current.Load()
	l.current.Store(&version{set: next(old.set), replaced: make(chan struct{})})
	close(old.replaced)
}

func (l *Live) logWarnings(warnings []Warning) {
	for _, w := range warnings[:min(len(warnings), maxLoggedWarnings)] {
		l.log.Warn("a rule may not do what it seems to say", "at", w.At.String(), "warning", w.Message)
	}
	if more := len(warnings) - maxLoggedWarnings; more > 0 {
		l.log.Warn("there are more warnings about the rules; ext-limiter check lists them", "more", more)
	}
}

// warnOfLostOverrides logs the overrides of [Live.SetOverrides] that a load has left with no effect.
func (l *Live) warnOfLostOverrides(now time.Time) {
	set := l.Current()
	logged := 0
	for _, o := range set.liveOverrides.list {
		if !o.InForce(now) || logged == maxLoggedWarnings {
			continue
		}
		if err := set.CheckOverride(o); err != nil {
			l.log.Warn("an override has no effect under the new rules; end it, or set it again", "id", o.ID, "cause", err)
			logged++
		}
	}
}

// Fail logs that an origin's latest rules are not in force, and shows that in the status.
func (l *Live) Fail(origin string, err error) {
	l.fail(origin, err, "rules not reloaded; the last good ones stay in force")
}

// FailWithoutRules is [Live.Fail] for a source that has no earlier rules in force.
func (l *Live) FailWithoutRules(origin string, err error) {
	l.fail(origin, err, "rules not loaded; none from this source are in force")
}

func (l *Live) fail(origin string, err error, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()

	l.log.Error(message, "error", err)
	l.errs[origin] = err
	status := l.Status()
	status.Tried = time.Now()
	status.Err = l.errLocked()
	status.Failures++
	l.status.Store(&status)
}

// Recover ends an origin's failure without a load.
func (l *Live) Recover(origin string) {
	l.mu.Lock()
	defer l.mu.Unlock()

	delete(l.errs, origin)
	status := l.Status()
	status.Err = l.errLocked()
	l.status.Store(&status)
}

func (l *Live) errLocked() error {
	var errs []error
	for _, origin := range slices.Sorted(maps.Keys(l.errs)) {
		errs = append(errs, l.errs[origin])
	}
	return errors.Join(errs...)
}
