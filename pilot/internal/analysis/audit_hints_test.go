package analysis

import (
	"slices"
	"testing"
)

func TestAHintDoesNotFollowTheOrderOfTheNames(t *testing.T) {
	names := []string{"cart", "card", "ledger"}
	for budget, want := range map[int]string{2: "", 3: ` (did you mean "card"?)`} {
		for first := range names {
			h := hints{candidates: budget}
			if got := h.suggest("carx", slices.Values(slices.Concat(names[first:], names[:first]))); got != want {
				t.Errorf("from %s on, with room for %d names: %q, want %q", names[first], budget, got, want)
			}
		}
	}
}
