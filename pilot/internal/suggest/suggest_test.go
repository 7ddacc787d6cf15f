package suggest

import (
	"testing"

	"pgregory.net/rapid"
)

func TestEditDistanceAgreesWithTheFullTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching("[abc]{0,9}")
		a, b, limit := text.Draw(t, "a"), text.Draw(t, "b"), rapid.IntRange(0, maxEdits).Draw(t, "limit")
		table := map[[2]int]int{}
		for i := range len(a) + 1 {
			for j := range len(b) + 1 {
				switch {
				case i == 0 || j == 0:
					table[[2]int{i, j}] = i + j
				case a[i-1] == b[j-1]:
					table[[2]int{i, j}] = table[[2]int{i - 1, j - 1}]
				default:
					table[[2]int{i, j}] = 1 + min(table[[2]int{i - 1, j - 1}], table[[2]int{i - 1, j}], table[[2]int{i, j - 1}])
				}
			}
		}
		if got, want := editDistance(a, b, limit), min(limit, table[[2]int{len(a), len(b)}]); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	})
}
