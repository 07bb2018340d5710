package descriptors

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// Limits on YAML, far above what rules need, that keep a small file from taking much time or memory.
const (
	maxNesting = 128       // levels of maps and lists
	maxAliased = 2_000_000 // values that aliases add to a set; each 64 bytes of text counts as one more

	// The parser takes about 200 bytes for each value of a file. There are at
	// most two for each of these marks, and 100,000 rules have about 900,000.
	valueMarks = ",:-?[{"
	maxMarks   = 3_000_000
)

// documents yields the documents of a file that are within the limits and not empty.
func (d *decoder) documents(text []byte) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		marks := 0
		for _, mark := range []byte(valueMarks) {
			marks += bytes.Count(text, []byte{mark})
		}
		if marks > maxMarks {
			d.faultAt(Position{d.file, 1, 1}, "more than %d of the marks %s in one file; split it", maxMarks, valueMarks)
			return
		}
		stream := yaml.NewDecoder(mannerlyReader{bytes.NewReader(text), d.manners})
		for {
			var document yaml.Node
			if err := stream.Decode(&document); err != nil {
				if !errors.Is(err, io.EOF) {
					d.syntaxFault(text, err)
				}
				return
			}
			for _, n := range document.Content {
				if !isNull(n) && d.withinLimits(n, 1, nil) && !yield(n) {
					return
				}
			}
		}
	}
}

// withinLimits walks n as its aliases expand it; alias is the one that led here, if any.
func (d *decoder) withinLimits(n *yaml.Node, depth int, alias *yaml.Node) bool {
	d.step()
	if alias == nil && n.Kind == yaml.AliasNode {
		alias = n
	}
	n = resolve(n)
	if alias != nil {
		if d.aliased += 1 + len(n.Value)/64; d.aliased > maxAliased {
			d.fault(alias, "aliases expand to more than %d values; repeat less through them", maxAliased)
			return false
		}
	}
	if depth > maxNesting {
		d.fault(n, "nested more than %d levels deep, or an alias contains itself; flatten it", maxNesting)
		return false
	}
	for _, child := range n.Content {
		if !d.withinLimits(child, depth+1, alias) {
			return false
		}
	}
	return true
}

func (d *decoder) syntaxFault(text []byte, err error) {
	bad, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		bad = &yaml.LoadError{Message: err.Error()}
	}
	at, message := Position{d.file, max(bad.Mark.Line, 1), max(bad.Mark.Column, 1)}, bad.Message
	if bad.Stage == yaml.ReaderStage { // it knows only the offset
		before := text[:min(bad.Mark.Index, len(text))]
		at.Line, at.Column = 1+bytes.Count(before, []byte("\n")), len(before)-bytes.LastIndexByte(before, '\n')
		d.faultAt(at, "not valid YAML: %s; save the file as UTF-8 text", message)
		return
	}
	if start := bad.ContextMark.Line; start != 0 && start != at.Line {
		message += fmt.Sprintf(" %s from line %d", bad.ContextMsg, start)
	}
	d.faultAt(at, "not valid YAML: %s; %s", message, syntaxMend(message, linesUpTo(text, at.Line)))
}

// syntaxMend guesses the cause of a syntax error, which often lies a little before it.
func syntaxMend(message, lines string) string {
	has := func(expression string) bool { return regexp.MustCompile(expression).MatchString(lines) }
	switch {
	case strings.Contains(message, "anchor"):
		return "quote a value that starts with *"
	case strings.Contains(message, "escape"):
		return "put text with backslashes in single quotes"
	case has(`(?m)^ *//`):
		return "start comments with #, not //"
	case has("(?m)^```"):
		return "remove the ``` lines"
	case has(`(?m)^ *\t`):
		return "indent with spaces, not tabs"
	case has(`\x{A0}`):
		return "replace the no-break space (U+00A0) in or above this line with a plain one"
	}
	return "check the indentation, and quote text that holds any of : # * [ ] { }"
}

// linesUpTo returns a line and the few before it.
func linesUpTo(text []byte, last int) string {
	var lines []byte
	for line := range bytes.Lines(text) {
		if last--; 0 <= last && last < 4 {
			lines = append(lines, line...)
		}
	}
	return string(lines)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// pairs returns the keys and values of a map in turn, with aliases and merge
// keys resolved. It reports and leaves out a key that is repeated or not text.
func (d *decoder) pairs(n *yaml.Node) []*yaml.Node {
	pairs := make([]*yaml.Node, 0, len(n.Content))
	seen := map[string]*yaml.Node{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		switch first := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.fault(key, "a key must be text; if this is a template, render it first")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case first != nil:
			d.fault(key, "%s is repeated from line %d; keep one, or start a new item with - or a new document with ---", quote(key.Value), first.Line)
		default:
			seen[key.Value] = key
			pairs = append(pairs, key, value)
		}
	}
	for _, m := range merged {
		if m = resolve(m); m.Kind != yaml.MappingNode {
			d.fault(m, "<< can only merge maps")
			continue
		}
		for more := d.pairs(m); len(more) > 0; more = more[2:] {
			if seen[more[0].Value] == nil {
				seen[more[0].Value] = more[0]
				pairs = append(pairs, more[:2]...)
			}
		}
	}
	return pairs
}
