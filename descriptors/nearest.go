package descriptors

import (
	"iter"
	"strings"
	"unicode"
)

// nearest returns the candidate that word most likely misspells, if any is near.
func nearest(word string, candidates iter.Seq[string]) (best string, found bool) {
	const longest = 256 // the distance takes quadratic time
	if len(word) > longest {
		return "", false
	}
	typed := letters(word)
	least := min((len(typed)+1)/4, 3)
	for candidate := range candidates {
		if len(candidate) > longest {
			continue
		}
		meant := letters(candidate)
		edits := least + 1
		if max(len(typed)-len(meant), len(meant)-len(typed)) <= least {
			edits = distance(typed, meant)
		}
		if strings.HasPrefix(word, candidate+"_") || strings.HasPrefix(candidate, word+"_") { // shadow, shadow_mode
			edits = min(edits, min((len(typed)+1)/4, 3))
		}
		if edits < least || edits == least && (!found || candidate < best) {
			best, found, least = candidate, true, edits
		}
	}
	return best, found
}

// letters leaves out what people spell in several ways: case, spaces and the joints between words.
func letters(text string) []rune {
	var kept []rune
	for _, r := range text {
		if unicode.IsGraphic(r) && !unicode.IsSpace(r) && r != '_' && r != '-' {
			kept = append(kept, unicode.ToLower(r))
		}
	}
	return kept
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			row[j+1] = 1 + min(old[j], old[j+1], row[j])
			if a[i] == b[j] {
				row[j+1] = old[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], 1+older[j-1])
			}
		}
	}
	return row[len(b)]
}
