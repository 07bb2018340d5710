package descriptors

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// pollEvery is how often Watch looks at the files, and so how long they must
// rest before they load. Looking, unlike a subscription to events, also sees a
// link swapped anywhere on the way, and a mount that sends no events.
const pollEvery = 200 * time.Millisecond

// Source is the rules in force, which follow their files. A set that does not
// load, or that changed while it was read, never replaces them.
type Source struct {
	path    string
	log     *slog.Logger
	current atomic.Pointer[Set]
	status  atomic.Pointer[Status]

	mu      sync.Mutex // one reload at a time
	inForce listing
	tried   listing
}

// Status is how a Source has fared.
type Status struct {
	Tried    time.Time // the last attempt to load
	Err      error     // why that failed, or nil
	Loaded   time.Time // when the rules in force were loaded
	Reloads  uint64    // good ones, not counting the load at the start
	Failures uint64
}

// Open loads the rules at path.
func Open(path string, log *slog.Logger) (*Source, error) {
	files := listFiles(path)
	set, err := files.load(nil)
	if err != nil {
		return nil, err
	}
	s := &Source{path: path, log: log, inForce: files, tried: files}
	now := time.Now()
	s.current.Store(set)
	s.status.Store(&Status{Tried: now, Loaded: now})
	return s, nil
}

// Current returns the rules in force.
func (s *Source) Current() *Set { return s.current.Load() }

// Status returns how the source has fared. It does not wait for a reload.
func (s *Source) Status() Status { return *s.status.Load() }

// Watch reloads whenever the files have changed and come to rest, until ctx ends.
func (s *Source) Watch(ctx context.Context) {
	var before listing
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollEvery):
		}
		s.mu.Lock()
		files := listFiles(s.path)
		if files.same(before) && !files.same(s.tried) {
			s.reloadLocked(files)
		}
		s.mu.Unlock()
		before = files
	}
}

// Reload loads the files now. The log and Status say how it went.
func (s *Source) Reload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reloadLocked(listFiles(s.path))
}

func (s *Source) reloadLocked(files listing) {
	set, err := files.load(new(manners))
	if !listFiles(s.path).same(files) {
		return // Watch comes back when they rest
	}
	if err == nil {
		err = files.emptiedSince(s.inForce)
	}
	s.tried = files
	status := s.Status()
	status.Tried, status.Err = time.Now(), err
	if err != nil {
		status.Failures++
		s.log.Error("rules not reloaded; the last good ones stay in force", "error", err)
	} else {
		s.current.Store(set)
		s.inForce, status.Loaded = files, status.Tried
		status.Reloads++
		s.log.Info("rules reloaded", "domains", len(set.domains), "rules", set.Len())
	}
	s.status.Store(&status)
}

// emptiedSince catches "render > rules.yaml" between the shell's truncation and
// the first write, when the other files alone would be a valid set.
func (l listing) emptiedSince(before listing) error {
	for _, f := range l.files {
		if f.info.Size() == 0 && slices.ContainsFunc(before.files, func(old listed) bool { return old.path == f.path && old.info.Size() > 0 }) {
			return fmt.Errorf("%s:1:1: the file is now empty, as if half written; to drop its rules, delete it or leave a comment in it", f.path)
		}
	}
	return nil
}
