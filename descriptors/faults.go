package descriptors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxFaults bounds the report on a generated file that is wrong throughout.
const maxFaults = 1000

// faults collects what is wrong with a set.
type faults struct {
	*manners // here because every stage of a load has the faults at hand

	file    string // the one being read
	found   map[fault]bool
	dropped bool

	unread map[*yaml.Node]bool // keys whose value was not read, so that more faults there would be echoes
}

type fault struct {
	at      Position
	message string
}

func (f *faults) position(n *yaml.Node) Position { return Position{f.file, n.Line, n.Column} }

func (f *faults) fault(n *yaml.Node, format string, args ...any) {
	if !f.unread[n] {
		f.faultAt(f.position(n), format, args...)
	}
}

// faultAt notes a fault once, however many aliases repeat it.
func (f *faults) faultAt(at Position, format string, args ...any) {
	if len(f.found) >= maxFaults {
		f.dropped = true
		return
	}
	f.found[fault{at, fmt.Sprintf(format, args...)}] = true
}

// err returns the faults in the order of the files, one a line, or nil.
func (f *faults) err() error {
	var sorted []fault
	for one := range f.found {
		sorted = append(sorted, one)
	}
	slices.SortFunc(sorted, func(a, b fault) int { return cmp.Or(a.at.compare(b.at), cmp.Compare(a.message, b.message)) })
	var errs []error
	for _, one := range sorted {
		errs = append(errs, fmt.Errorf("%s: %s", one.at, one.message))
	}
	if f.dropped {
		errs = append(errs, fmt.Errorf("there are more faults than these %d", maxFaults))
	}
	return errors.Join(errs...)
}

func (p Position) compare(q Position) int {
	return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Line, q.Line), cmp.Compare(p.Column, q.Column))
}

// quote shows text on one line, with what is invisible spelt out, and cut if it is long.
func quote(text string) string {
	const longest = 80
	if len(text) > longest {
		return strconv.Quote(strings.ToValidUTF8(text[:longest], "")) + "..."
	}
	return strconv.Quote(text)
}

// either writes "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
