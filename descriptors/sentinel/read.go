package sentinel

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ext-limiter/ext-limiter/descriptors"
)

// Sentinel's JSON parser allows comments and trailing commas. Each pattern
// matches strings first, so that it never looks inside one.
var (
	comment       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|//.*|/\*(?s:.*?)\*/`)
	trailingComma = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|,\s*[\]}]`)
)

// eachObject calls convert for each rule in the files, and returns the faults of all of them.
func eachObject(files []descriptors.File, convert func(*object)) error {
	var faults []error
	for _, file := range files {
		faults = append(faults, readFile(file, convert))
	}
	return errors.Join(faults...)
}

func readFile(file descriptors.File, convert func(*object)) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file.Text)
	if err != nil || !utf8.Valid(text) {
		return fmt.Errorf("%s: this is not UTF-8; save it as UTF-8", file.Name)
	}
	text = standardJSON(text)
	switch trimmed := bytes.TrimSpace(text); {
	case len(trimmed) == 0 || string(trimmed) == "null":
		return nil
	case trimmed[0] == '{':
		text = fmt.Appendf(nil, "[%s]", text)
	}

	var list []json.RawMessage
	if err := json.Unmarshal(text, &list); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("%s:%d: this is not JSON: %w", file.Name, 1+newlines(text[:syntax.Offset]), err)
		}
		return fmt.Errorf(`%s: expected a list of rules, as in [{"resource": "api", "count": 10}]`, file.Name)
	}

	var faults []error
	line := 1
	for i, raw := range list {
		start := bytes.Index(text, raw)
		line += newlines(text[:start])
		if o, ok := newObject(raw); ok {
			convert(o)
			for _, fault := range o.faults {
				faults = append(faults, fmt.Errorf("%s:%d: rule %d%s: %s", file.Name, line, i+1, o.title, fault))
			}
		} else {
			faults = append(faults, fmt.Errorf("%s:%d: rule %d: expected an object in braces", file.Name, line, i+1))
		}
		line += newlines(raw)
		text = text[start+len(raw):]
	}
	return errors.Join(faults...)
}

// standardJSON removes comments and trailing commas, and keeps every line in its place.
func standardJSON(text []byte) []byte {
	text = comment.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return append(bytes.Repeat([]byte("\n"), newlines(match)), ' ')
	})
	return trailingComma.ReplaceAllFunc(text, func(match []byte) []byte {
		return bytes.TrimPrefix(match, []byte(","))
	})
}

func newlines(text []byte) int { return bytes.Count(text, []byte("\n")) }
