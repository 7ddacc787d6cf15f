// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// Hint returns a hint such as ` (did you mean "x"?)`, or "" if no known name is near.
func Hint(name string, known []string) string {
	if near := Nearest(name, known); near != "" {
		return fmt.Sprintf(" (did you mean %q?)", near)
	}
	return ""
}

// Nearest returns the first of the known names that are nearest to name, or "" if none is near.
func Nearest(name string, known []string) (near string) {
	name = strings.ToLower(name)
	limit := min(len(name)/3+2, maxEdits)
	for _, candidate := range known {
		if max(len(name)-len(candidate), len(candidate)-len(name)) >= limit {
			continue
		}
		if distance := editDistance(name, strings.ToLower(candidate), limit); distance < limit {
			near, limit = candidate, distance
		}
	}
	return near
}

// Resembles reports whether a key is the wanted one, or a slip of the hand away from it.
func Resembles(key, wanted string) bool {
	const limit = 3
	return len(key) > len(wanted)/2+1 && len(key) < len(wanted)+limit &&
		editDistance(strings.ToLower(key), strings.ToLower(wanted), limit) < limit && strings.EqualFold(key[:1], wanted[:1])
}

// maxEdits is the least distance at which two names are never taken for one another.
const maxEdits = 6

// editDistance is Levenshtein's, up to a limit of at most maxEdits. It follows only
// the diagonals within the limit, so its cost does not grow with the square of the lengths.
func editDistance(a, b string, limit int) int {
	const middle, unreached = maxEdits + 1, -maxEdits * 2
	// reach[middle+d] is the longest prefix of a that so many edits turn into a prefix of b which is d longer.
	var reach [2*middle + 1]int
	for i := range reach {
		reach[i] = unreached
	}
	reach[middle] = -1
	for edits := range limit {
		before := reach
		for d := max(-edits, -len(a)); d <= min(edits, len(b)); d++ {
			i := min(max(before[middle+d]+1, before[middle+d-1], before[middle+d+1]+1), len(a), len(b)-d)
			for i < len(a) && i+d < len(b) && a[i] == b[i+d] {
				i++
			}
			reach[middle+d] = i
			if i == len(a) && i+d == len(b) {
				return edits
			}
		}
	}
	return limit
}
