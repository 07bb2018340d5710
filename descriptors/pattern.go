package descriptors

import (
	"errors"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is a value with *, a regex or a cidr: one of its first three fields is set.
type pattern struct {
	pieces  []string // the text around the stars
	regex   *regexp.Regexp
	network netip.Prefix

	clues []clue // until the patterns are indexed
	node  *node
}

func newRegex(text string) (*pattern, error) {
	if text == "" {
		return nil, errors.New("it is empty")
	}
	// Parsed alone first, so that it cannot close the group that anchors it.
	tree, err := syntax.Parse(text, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, errors.New(bad.Code.String() + ": " + bad.Expr)
	}
	regex, err := regexp.Compile(`^(?s:` + text + `)$`)
	return &pattern{regex: regex, clues: regexClues(tree)}, err
}

func newGlob(text string) *pattern {
	return &pattern{pieces: strings.Split(text, "*"), clues: cluesOf(text, func(r rune) bool { return r == '*' })}
}

// clue is literals of which a value must hold one to match, give or take the case of ASCII letters.
type clue []string

// cluesOf makes a clue of each stretch of text between runes that are no help.
func cluesOf(text string, useless func(rune) bool) []clue {
	var clues []clue
	for literal := range strings.FieldsFuncSeq(text, useless) {
		clues = append(clues, clue{literal})
	}
	return clues
}

func regexClues(re *syntax.Regexp) []clue {
	var clues []clue
	switch {
	case re.Op == syntax.OpLiteral:
		return cluesOf(string(re.Rune), func(r rune) bool {
			// These match other bytes too: broken UTF-8, or a letter outside ASCII such as the Kelvin sign.
			return r == utf8.RuneError || re.Flags&syntax.FoldCase != 0 && (r > unicode.MaxASCII || strings.ContainsRune("kKsS", r))
		})
	case re.Op == syntax.OpConcat, re.Op == syntax.OpCapture, re.Op == syntax.OpPlus, re.Op == syntax.OpRepeat && re.Min > 0:
		for _, sub := range re.Sub {
			clues = append(clues, regexClues(sub)...)
		}
	case re.Op == syntax.OpAlternate:
		var either clue
		for _, sub := range re.Sub {
			if clues = regexClues(sub); clues == nil {
				return nil
			}
			either = append(either, slices.MaxFunc(clues, func(a, b clue) int { return len(a[0]) - len(b[0]) })...)
		}
		return []clue{either}
	}
	return clues
}

// The patterns may read this many bytes of one request, which takes about
// 10 ms. Without a bound, a long value made of their clues would have
// each of them read it all, and Envoy admits a request whose answer is late.
const (
	maxPatternReads = 256 << 10
	globDiscount    = 16  // looking for plain text is at least this much quicker than a regex
	shortValue      = 128 // up to this length, counting what a regex really reads is not worth its cost
)

// scratch is the memory for matching one value.
type scratch struct {
	candidates bitset // of patterns
	seen       bitset // of literals
	reader     strings.Reader

	reads  int  // of the whole request
	gaveUp bool // a pattern went untried
}

func (s *scratch) exhausted() bool {
	s.gaveUp = s.reads > maxPatternReads
	return s.gaveUp
}

// matches is for a regex or a value with stars; networks are looked up, not tried.
func (p *pattern) matches(value string, s *scratch) bool {
	switch {
	case p.regex == nil:
		return p.globMatches(value, s)
	case len(value) <= shortValue:
		return p.regex.MatchString(value)
	case s.exhausted():
		return false
	}
	s.reader.Reset(value)
	matched := p.regex.MatchReader(&s.reader)
	s.reads += len(value) - s.reader.Len()
	return matched
}

func (p *pattern) globMatches(value string, s *scratch) bool {
	last := len(p.pieces) - 1
	value, ok := strings.CutPrefix(value, p.pieces[0])
	if ok {
		value, ok = strings.CutSuffix(value, p.pieces[last])
	}
	if ok && last > 1 && len(value) > shortValue {
		if s.exhausted() {
			return false
		}
		s.reads += len(value) / globDiscount
	}
	for i := 1; ok && i < last; i++ {
		_, value, ok = strings.Cut(value, p.pieces[i])
	}
	return ok
}
