package descriptors

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/ext-limiter/ext-limiter/descriptors/internal/problem"
)

const descriptorAdvice = `write key=value,key=value, and a value with a comma as key="a,b"`

// ParseDescriptor reads "k=v,k=v". A key or value that holds a comma goes in double quotes.
func ParseDescriptor(text string) ([]Entry, error) {
	var entries []Entry
	for rest, more := text, true; more; {
		rest = strings.TrimLeft(rest, " ")
		key, afterKey, hasValue := cutField(rest, "=")
		if !hasValue || rest[0] != '"' && (key == "" || strings.Contains(key, ",")) {
			return nil, fmt.Errorf("%s is not a descriptor; %s", problem.Quote(text), descriptorAdvice)
		}
		var value string
		value, rest, more = cutField(afterKey, ",")
		entries = append(entries, Entry{key, value})
	}
	return entries, nil
}

// cutField is [strings.Cut] for text whose first field may be quoted.
func cutField(text, separator string) (field, rest string, found bool) {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil || quoted[0] != '"' {
		return strings.Cut(text, separator)
	}
	rest, found = strings.CutPrefix(text[len(quoted):], separator)
	if !found && rest != "" { // the quotes are only part of the field
		return strings.Cut(text, separator)
	}
	field, _ = strconv.Unquote(quoted)
	return field, rest, found
}

// FormatDescriptor is the reverse of ParseDescriptor. Its result is printable UTF-8.
func FormatDescriptor(entries []Entry) string {
	steps := make([]string, len(entries))
	for i, e := range entries {
		steps[i] = formatKey(e.Key) + "=" + formatValue(e.Value)
	}
	return strings.Join(steps, ",")
}

func formatKey(key string) string     { return cmp.Or(quoteIfUnclear(key, `",=~ `), `""`) }
func formatValue(value string) string { return quoteIfUnclear(value, `",`) }

// quoteIfUnclear quotes text that would otherwise be ambiguous or hard to see.
func quoteIfUnclear(text, special string) string {
	hidden := func(r rune) bool { return r == utf8.RuneError || !strconv.IsPrint(r) }
	if strings.ContainsAny(text, special) || strings.ContainsFunc(text, hidden) || strings.TrimSpace(text) != text {
		return strconv.Quote(text)
	}
	return text
}
