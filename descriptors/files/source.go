// Package files reads rules from a file or a folder, and reloads them when they change.
package files

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// origin is the name under which a Source applies its rules.
const origin = "files"

// Load reads the rule file, or the folder of them, at path. The error lists every problem, one a line.
func Load(path string) (*descriptors.Set, error) {
	files, err := list(path).read(os.Open)
	if err != nil {
		return nil, err
	}
	set, err := descriptors.Parse(files...)
	return set, withPath(path, err)
}

// withPath names the path in the one error that has no position of its own.
func withPath(path string, err error) error {
	if errors.Is(err, descriptors.ErrNoDomain) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return err
}

// Source keeps a [descriptors.Live] up to date with the rule files at a path.
// An edit is loaded in the end, or else the status of the Live says why not.
type Source struct {
	path string
	live *descriptors.Live
	open openFunc

	mu      sync.Mutex // one reload at a time
	inForce listing
	last    attempt
}

// attempt is a load that came to an end.
type attempt struct {
	files        listing
	err          error
	ended        time.Time
	loadedBefore time.Time // when the rules that were in force at its start had been loaded
}

// Open loads the rules at path into live.
func Open(path string, live *descriptors.Live) (*Source, error) {
	s := &Source{path: path, live: live, open: os.Open}
	found := list(path)
	files, err := found.read(s.open)
	if err != nil {
		return nil, err
	}
	if err := s.applyLocked(found, files); err != nil {
		return nil, err
	}
	s.last = attempt{files: found}
	return s, nil
}

// Reload loads the files now. The log and [descriptors.Live.Status] say how it went.
func (s *Source) Reload() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loadLocked(list(s.path)) && s.last.err != nil {
		s.live.Fail(origin, s.last.err)
	}
}

// loadLocked loads the files that were found, and leaves the result in s.last.
// It gives up and returns false if they change while they are read. Once they
// are read, later changes are left for the next load, however long this one takes.
func (s *Source) loadLocked(found listing) (ended bool) {
	result := attempt{files: found, loadedBefore: s.live.Status().Loaded}
	if found.isPipe() {
		result.err = fmt.Errorf("%s: a pipe or device can be read only once; to reload rules, keep them in a file", s.path)
	} else {
		files, err := found.read(s.open)
		if !list(s.path).same(found) {
			return false
		}
		if err == nil {
			err = s.applyLocked(found, files)
		}
		result.err = err
	}
	result.ended = time.Now()
	s.last = result
	return true
}

func (s *Source) applyLocked(found listing, files []descriptors.File) error {
	if err := found.checkNoneEmptied(s.inForce); err != nil {
		return err
	}
	if err := s.live.Apply(origin, descriptors.Inputs(files)...); err != nil {
		return withPath(s.path, err)
	}
	s.inForce = found
	return nil
}
