package adminapi

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	// entriesPerRead keeps each hold of the ledger's lock as short as that of a large call.
	entriesPerRead = 32
	// readers overlap their round trips to Redis.
	readers = 4

	readTimeout = time.Second
)

// subject is a descriptor or a resource that an operator asks about.
type subject struct {
	descriptor, resource string              // one of them
	entries              []descriptors.Entry // of the descriptor

	// calls meet its rules. A resource has several if its rules are for different origins or entrances.
	calls []*engine.Call
}

// findSubjects returns the descriptors' subjects, or else the resource's.
func findSubjects(set *descriptors.Set, domain *descriptors.Domain, texts []string, resource string) ([]subject, error) {
	switch {
	case (len(texts) == 0) == (resource == ""):
		return nil, errors.New("give either a descriptor or a resource")
	case resource != "":
		found, err := findResource(set, domain, resource)
		return []subject{found}, err
	}
	subjects := make([]subject, len(texts))
	for i, text := range texts {
		entries, err := descriptors.ParseDescriptor(text)
		if err != nil {
			return nil, err
		}
		match := matchOne(set, domain, entries)
		if match.PastLimit != "" {
			return nil, fmt.Errorf("no call can have this descriptor: %s", match.PastLimit)
		}
		if !match.Results[0].Matched {
			why := set.Explain(time.Now(), domain.Name, [][]descriptors.Entry{entries}).String()
			return nil, newProblem(http.StatusNotFound, "the descriptor matches no entry: %s", strings.TrimSpace(why))
		}
		subjects[i] = subject{descriptor: descriptors.FormatDescriptor(entries), entries: entries, calls: []*engine.Call{&match.Call}}
	}
	return subjects, nil
}

func matchOne(set *descriptors.Set, domain *descriptors.Domain, entries []descriptors.Entry) *descriptors.Match {
	match := new(descriptors.Match)
	set.Match(time.Now(), &descriptors.Request{Domain: domain.Name, Descriptors: []descriptors.Descriptor{{Entries: entries}}}, match)
	return match
}

func findResource(set *descriptors.Set, domain *descriptors.Domain, name string) (subject, error) {
	resource, err := domain.FindResource(name)
	if err != nil {
		return subject{}, err
	}
	plain, err := set.ResourceCall(time.Now(), domain.Name, name)
	if err != nil {
		return subject{}, err
	}
	calls := []*engine.Call{plain}
	for _, rule := range resource.Rules {
		scoped := &engine.Call{Entries: plain.Entries, Origin: rule.Origin, Entrance: rule.Entrance}
		known := slices.ContainsFunc(calls, func(call *engine.Call) bool { return sameScope(call, scoped) })
		if !known && rule.Origin != engine.OtherOrigins { // each of those has its own count
			calls = append(calls, scoped)
		}
	}
	return subject{resource: name, calls: calls}, nil
}

func sameScope(a, b *engine.Call) bool { return a.Origin == b.Origin && a.Entrance == b.Entrance }

// reading is the usage of one rule by one subject.
type reading struct {
	engine.Usage
	entry *engine.Entry
}

func (r reading) isBlock() bool { return r.Rule.Label == descriptors.BlockedLabel }

func (r reading) isOverridden() bool {
	return slices.ContainsFunc(r.entry.Overrides, func(o engine.Override) bool { return o.Rule == r.Rule.ID() })
}

// isInUse reports whether the rule has a count, a lockout or a breaker that is not closed.
func (r reading) isInUse() bool {
	return r.Used > 0 || r.LockedOut || r.Rule.IsBreaker() && r.Breaker != engine.StateClosed
}

// isEverybodys is true of the rules of named resources and of system, but for those that count each origin apart.
func (r reading) isEverybodys() bool {
	return r.entry.Key == (engine.Key{}) && r.Rule.Origin != engine.OtherOrigins
}

// batch is calls of several subjects, joined so that they share a round trip to Redis.
type batch struct {
	call   engine.Call
	owners []int // for each entry, the index of its subject
	usages []engine.Usage
}

// read returns the readings of each subject, one for each rule. They are stale if Redis did not answer.
func (a *api) read(subjects []subject) (readings [][]reading, stale bool) {
	batches := joinCalls(subjects)
	var missed atomic.Bool
	var running sync.WaitGroup
	for first := range min(readers, len(batches)) {
		running.Go(func() {
			for i := first; i < len(batches); i += readers {
				var current bool
				batches[i].usages, current = a.Engine.Usage(time.Now(), &batches[i].call)
				missed.CompareAndSwap(false, !current)
			}
		})
	}
	running.Wait()

	readings = make([][]reading, len(subjects))
	for _, b := range batches {
		for _, usage := range b.usages {
			own := &readings[b.owners[usage.Entry]]
			if !slices.ContainsFunc(*own, func(r reading) bool { return r.Rule == usage.Rule }) {
				*own = append(*own, reading{usage, &b.call.Entries[usage.Entry]})
			}
		}
	}
	return readings, missed.Load()
}

func joinCalls(subjects []subject) []*batch {
	var batches []*batch
	var last *batch
	for i, s := range subjects {
		for _, call := range s.calls {
			if last == nil || len(last.owners) >= entriesPerRead || !sameScope(&last.call, call) {
				last = &batch{call: engine.Call{Origin: call.Origin, Entrance: call.Entrance, StoreTimeout: readTimeout}}
				batches = append(batches, last)
			}
			for _, entry := range call.Entries {
				last.call.Entries = append(last.call.Entries, entry)
				last.owners = append(last.owners, i)
			}
		}
	}
	return batches
}
