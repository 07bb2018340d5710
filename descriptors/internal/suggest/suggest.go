// Package suggest finds the word that a misspelt one was meant to be.
package suggest

import (
	"iter"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// maxLength bounds the words that are compared, since that takes quadratic time.
const maxLength = 256

// Closest returns the candidate that word most likely misspells, if any is close.
// It allows about one edit for every four letters, and at most three.
// Of equally close candidates, the first in the alphabet wins.
func Closest(word string, candidates iter.Seq[string]) (best string, found bool) {
	if len(word) > maxLength {
		return "", false
	}
	typed := letters(word)
	allowed := min((len(typed)+1)/4, 3)
	fewest := allowed
	for candidate := range candidates {
		if len(candidate) > maxLength {
			continue
		}
		meant := letters(candidate)
		edits := fewest + 1
		if max(len(typed)-len(meant), len(meant)-len(typed)) <= fewest {
			edits = editDistance(typed, meant)
		}
		if extends(word, candidate) || extends(candidate, word) {
			edits = min(edits, allowed)
		}
		if edits < fewest || edits == fewest && (!found || candidate < best) {
			best, found = candidate, true
			fewest = edits
		}
	}
	return best, found
}

// extends reports whether long is short with more words, as shadow_mode is of shadow.
func extends(long, short string) bool { return strings.HasPrefix(long, short+"_") }

// letters drops what people spell in several ways: letter case, the encoding of accents, spaces, hyphens and underscores.
func letters(text string) []rune {
	var kept []rune
	for _, r := range norm.NFKC.String(text) {
		if unicode.IsGraphic(r) && !unicode.IsSpace(r) && r != '_' && r != '-' {
			kept = append(kept, unicode.ToLower(r))
		}
	}
	return kept
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b []rune) int {
	// The last three rows of the usual table, in which row[j] is the distance to b[:j].
	row := make([]int, len(b)+1)
	previous := make([]int, len(b)+1)
	beforePrevious := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		beforePrevious, previous, row = previous, row, beforePrevious
		row[0] = i + 1
		for j := range b {
			row[j+1] = 1 + min(previous[j], previous[j+1], row[j])
			if a[i] == b[j] {
				row[j+1] = previous[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], 1+beforePrevious[j-1])
			}
		}
	}
	return row[len(b)]
}
