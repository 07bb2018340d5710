package descriptors

import (
	"errors"
	"net/netip"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is a value with *, a regex or a cidr: one of its first three fields is set.
type pattern struct {
	pieces  []string // the text around the stars
	regex   *regexp.Regexp
	network netip.Prefix

	needs []string // text that every match of the regex holds, in some letter case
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
	return &pattern{regex: regex, needs: requiredText(tree)}, err
}

// requiredText returns literals that every match of re holds, give or take the case of ASCII letters.
func requiredText(re *syntax.Regexp) []string {
	var found []string
	switch {
	case re.Op == syntax.OpLiteral:
		return strings.FieldsFunc(string(re.Rune), func(r rune) bool {
			// These match other bytes too: broken UTF-8, or a letter outside ASCII such as the Kelvin sign.
			return r == utf8.RuneError || re.Flags&syntax.FoldCase != 0 && (r > unicode.MaxASCII || strings.ContainsRune("kKsS", r))
		})
	case re.Op == syntax.OpConcat, re.Op == syntax.OpCapture, re.Op == syntax.OpPlus, re.Op == syntax.OpRepeat && re.Min > 0:
		for _, sub := range re.Sub {
			found = append(found, requiredText(sub)...)
		}
	}
	return found
}

// literals returns text that every value that matches holds.
func (p *pattern) literals() []string {
	if p.regex != nil {
		return p.needs
	}
	return p.pieces
}

// matches is for a regex or a value with stars; networks are looked up, not tried.
func (p *pattern) matches(value string) bool {
	if p.regex != nil {
		return p.regex.MatchString(value)
	}
	last := len(p.pieces) - 1
	value, ok := strings.CutPrefix(value, p.pieces[0])
	if ok {
		value, ok = strings.CutSuffix(value, p.pieces[last])
	}
	for i := 1; ok && i < last; i++ {
		_, value, ok = strings.Cut(value, p.pieces[i])
	}
	return ok
}

// parseNetwork reads a network, or an address as the network of itself alone.
func parseNetwork(text string) (netip.Prefix, bool) {
	text = strings.TrimSpace(text)
	if addr, ok := parseAddress(text); ok {
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	network, err := netip.ParsePrefix(text)
	if network.Addr().Is4In6() && network.Bits() >= 96 {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network.Masked(), err == nil
}

// parseAddress reads an IP address, with or without a port, and drops what
// makes one host look like two: a zone, or IPv4 written as IPv6.
func parseAddress(text string) (netip.Addr, bool) {
	if inside, bracketed := strings.CutPrefix(text, "["); bracketed {
		text, _, _ = strings.Cut(inside, "]")
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	text, _, _ = strings.Cut(text, "%")
	// The error of ParseAddr allocates, so plain text does not get that far.
	if !strings.ContainsAny(text, ".:") || strings.Trim(text, "0123456789abcdefABCDEF.:") != "" {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap(), err == nil
}
