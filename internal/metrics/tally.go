package metrics

import (
	"strings"
	"sync"
	"time"

	"github.com/ext-limiter/ext-limiter/descriptors"
	"github.com/ext-limiter/ext-limiter/engine"
)

const (
	maxSubjects = 1024 // places for refused keys, and for keys that have a gauge
	maxStrays   = 256  // places for unmatched descriptors, and for unknown domains
	maxValue    = 128  // bytes kept of any one text of a caller's
)

// tally remembers the heaviest and the latest of any number of things, in fixed
// memory. Each thing has four places that it may take. A newcomer wears down the
// lightest holder and replaces it at zero, so a flood of things seen once churns
// one place of the four and leaves the heavy ones be.
type tally []bucket

type bucket struct {
	mu     sync.Mutex
	places [4]place
}

type place struct {
	id     uint64
	weight int64
	count  uint64 // since it took the place; zero in an empty one
	last   int64  // Unix nanoseconds
	about
	text snippet
}

// about ties a thing to a rule. It is zero for a thing that matched none.
type about struct {
	series *series
	rule   *engine.Rule
	key    engine.Key
}

func newTally(places int) tally { return make(tally, places/len(bucket{}.places)) }

// note counts the thing whose hash is id. If that gives it a place, describe spells it.
func (t tally) note(now time.Time, id uint64, weight int64, a about, describe func(*snippet)) {
	b := &t[id%uint64(len(t))]
	b.mu.Lock()
	defer b.mu.Unlock()
	p := b.placeLocked(id)
	if p.id != id || p.count == 0 {
		if p.weight -= max(weight, 1); p.weight > 0 {
			return
		}
		p.id, p.weight, p.count, p.text.len = id, 0, 0, 0
		describe(&p.text)
	}
	p.weight += weight
	p.count++
	p.last = now.UnixNano()
	p.about = a // a reload may have changed it
}

// placeLocked returns the place of id or else the lightest, and of those the oldest.
func (b *bucket) placeLocked(id uint64) *place {
	lightest := &b.places[0]
	for i := range b.places {
		p := &b.places[i]
		if p.id == id {
			return p
		}
		if p.weight < lightest.weight || p.weight == lightest.weight && p.last < lightest.last {
			lightest = p
		}
	}
	return lightest
}

// each yields a copy of every place that is taken.
func (t tally) each(yield func(*place) bool) {
	for i := range t {
		t[i].mu.Lock()
		places := t[i].places
		t[i].mu.Unlock()
		for j := range places {
			if places[j].count > 0 && !yield(&places[j]) {
				return
			}
		}
	}
}

func (t tally) drop(gone func(*place) bool) {
	for i := range t {
		b := &t[i]
		b.mu.Lock()
		for j := range b.places {
			if p := &b.places[j]; p.count > 0 && gone(p) {
				*p = place{}
			}
		}
		b.mu.Unlock()
	}
}

// snippet is a copy of the start of a domain and its entries, each text after its length.
type snippet struct {
	len   int
	bytes [320]byte
}

const (
	ellipsis = "…"
	wasCut   = 0xff // follows a text that is not whole; no length is this great
)

func (s *snippet) add(text string) {
	room := len(s.bytes) - s.len - 2
	if room < 0 {
		return
	}
	n := copy(s.bytes[s.len+1:], text[:min(len(text), maxValue, room)])
	s.bytes[s.len] = byte(n)
	s.len += 1 + n
	if n < len(text) {
		s.bytes[s.len] = wasCut
		s.len++
	}
}

func (s *snippet) addEntry(e descriptors.Entry) {
	s.add(e.Key)
	s.add(e.Value)
}

// read returns what was added: first the domain, then the entries.
func (s *snippet) read() (domain string, entries []descriptors.Entry) {
	rest := string(s.bytes[:s.len])
	next := func() (text string) {
		if rest == "" {
			return ellipsis
		}
		end := 1 + int(rest[0])
		text, rest = rest[1:end], rest[end:]
		if rest != "" && rest[0] == wasCut {
			text, rest = text+ellipsis, rest[1:]
		}
		return text
	}
	domain = next()
	for rest != "" {
		entries = append(entries, descriptors.Entry{Key: next(), Value: next()})
	}
	return domain, entries
}

func clip(text string) string { return text[:min(len(text), maxValue)] }

// labelValue makes a caller's text fit to be a label. It allocates only to mend invalid UTF-8.
func labelValue(text string) string { return strings.ToValidUTF8(clip(text), "\uFFFD") }
