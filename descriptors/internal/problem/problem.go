// Package problem collects what is wrong with a set of rules, so that one load reports all of it.
package problem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// MaxProblems bounds the report on a generated file that is wrong throughout.
const MaxProblems = 1000

// Position is where something was written. Rules that do not come from text have only a File, which names their source.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// IsZero reports whether p names no place.
func (p Position) IsZero() bool { return p == Position{} }

// Compare orders positions by file, line and column.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column))
}

// List is the problems of one load. The zero value is empty.
type List struct {
	found     map[Problem]bool
	positions map[Position]bool
	truncated bool
}

// Problem is one thing that is wrong, and where.
type Problem struct {
	At      Position
	Message string
}

// Add notes a problem. A message says what is wrong and then, after a semicolon, how to fix it.
// One that is added several times, as YAML aliases cause, is reported once.
func (l *List) Add(at Position, format string, args ...any) {
	if len(l.found) >= MaxProblems {
		l.truncated = true
		return
	}
	if l.found == nil {
		l.found = map[Problem]bool{}
		l.positions = map[Position]bool{}
	}
	l.found[Problem{at, fmt.Sprintf(format, args...)}] = true
	l.positions[at] = true
}

// Has reports whether a problem has been noted at that position.
func (l *List) Has(at Position) bool { return l.positions[at] }

// Sorted returns the problems in file order.
func (l *List) Sorted() []Problem {
	byPosition := func(a, b Problem) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Message, b.Message)) }
	return slices.SortedFunc(maps.Keys(l.found), byPosition)
}

// Err returns the problems in file order, one a line, or nil if there are none.
func (l *List) Err() error {
	var errs []error
	for _, p := range l.Sorted() {
		errs = append(errs, fmt.Errorf("%s: %s", p.At, p.Message))
	}
	if l.truncated {
		errs = append(errs, fmt.Errorf("there are more problems than these %d", MaxProblems))
	}
	return errors.Join(errs...)
}

// Quote shows text on one line, and cuts it if it is long. It escapes invisible characters,
// and accents that are apart from their letters, so that texts which differ look different.
func Quote(text string) string {
	const longest = 80
	quote := strconv.Quote
	if !norm.NFC.IsNormalString(text) {
		quote = strconv.QuoteToASCII
	}
	if len(text) > longest {
		return quote(strings.ToValidUTF8(text[:longest], "")) + "..."
	}
	return quote(text)
}

// OneOf writes words as "a, b or c".
func OneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
