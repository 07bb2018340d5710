package files

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// pollEvery is how often Watch lists the files, and so how long they must stay
	// unchanged before they load. Polling, unlike file system events, also sees a
	// link swapped anywhere on the path, and works on mounts that send no events.
	pollEvery = 200 * time.Millisecond

	// retryEvery is how often files that could not be read are tried again.
	retryEvery = time.Second

	// Files that never stop changing load after loadAnywayAfter if each change replaces
	// a whole file. Otherwise one may be half written, and after reportAfter that is a failure.
	loadAnywayAfter = 5 * time.Second
	reportAfter     = 30 * time.Second
)

// Watch reloads the files once they have changed and then stopped changing, until ctx ends.
func (s *Source) Watch(ctx context.Context) {
	w := watcher{Source: s}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollEvery):
			w.poll()
		}
	}
}

// watcher is what Watch remembers from one poll to the next.
type watcher struct {
	*Source
	previous     listing
	waitingSince time.Time // when it saw a change that is not yet loaded; zero if there is none
	reported     bool      // that the wait has lasted too long
}

func (w *watcher) poll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inForce.isPipe() {
		return
	}
	found := list(w.path)
	// A report that the files keep changing stands until a load ends, even if they change back.
	if found.same(w.last.files) && !w.reported {
		w.waitingSince = time.Time{}
		w.retryLocked(found)
	} else {
		w.loadChangeLocked(found)
	}
	w.previous = found
}

func (w *watcher) loadChangeLocked(found listing) {
	if w.waitingSince.IsZero() {
		w.waitingSince = time.Now()
	}
	waited := time.Since(w.waitingSince)
	ready := found.same(w.previous) || waited >= loadAnywayAfter && found.onlyReplacedSince(w.previous)
	if ready && w.loadLocked(found) {
		w.waitingSince = time.Time{}
		w.reported = false
		if w.last.err != nil {
			w.live.Fail(origin, w.last.err)
		}
		return
	}
	if waited >= reportAfter && !w.reported {
		w.reported = true
		w.live.Fail(origin, fmt.Errorf("%s: the files have not stopped changing for %v; write each under a hidden name, and then rename it", w.path, reportAfter))
	}
}

// retryLocked loads unchanged files again if what failed them may have passed:
// an error in reading, or a conflict with the rules of another origin.
func (w *watcher) retryLocked(found listing) {
	failure := w.last.err
	if failure == nil {
		return
	}
	_, wasUnreadable := errors.AsType[*readError](failure)
	othersChanged := !w.live.Status().Loaded.Equal(w.last.loadedBefore)
	due := othersChanged || wasUnreadable && time.Since(w.last.ended) >= retryEvery
	if !due || !w.loadLocked(found) {
		return
	}
	if err := w.last.err; err != nil && err.Error() != failure.Error() { // the same failure is reported once
		w.live.Fail(origin, err)
	}
}
