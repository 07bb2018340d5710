package main

import "strings"

// parsePairs reads a list such as "a=1,b=2". It returns no error, which might quote a secret.
func parsePairs(text, separator string) (pairs map[string]string, ok bool) {
	pairs = map[string]string{}
	for _, pair := range splitList(text) {
		key, value, found := strings.Cut(pair, separator)
		if !found || key == "" {
			return nil, false
		}
		pairs[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return pairs, true
}

// splitList splits at commas, and drops the spaces around each item and the empty items.
func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if trimmed := strings.TrimSpace(item); trimmed != "" {
			items = append(items, trimmed)
		}
	}
	return items
}
