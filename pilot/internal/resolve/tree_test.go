package resolve

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Every earlier version must go on answering as a map did at its time.
func TestTreeAgreesWithAMap(t *testing.T) {
	keys := rapid.StringOfN(rapid.RuneFrom([]rune("ab")), 0, 7, -1)
	rapid.Check(t, func(t *rapid.T) {
		trees, plain := []tree[string]{{}}, []map[string]bool{{}}
		for _, key := range rapid.SliceOfN(keys, 0, 200).Draw(t, "edits") {
			next := maps.Clone(plain[len(plain)-1])
			next[key] = !next[key]
			trees, plain = append(trees, trees[len(trees)-1].with(key, key, next[key])), append(plain, next)
		}
		asked := keys.Draw(t, "asked")
		for i, version := range trees {
			var under, along []string
			for _, key := range slices.Sorted(maps.Keys(plain[i])) {
				if plain[i][key] && strings.HasPrefix(key, asked) {
					under = append(under, key)
				}
				if plain[i][key] && strings.HasPrefix(asked, key) {
					along = slices.Insert(along, 0, key)
				}
			}
			if got := slices.Collect(version.under(asked)); !slices.Equal(got, under) {
				t.Fatalf("version %d has %q under %q, want %q", i, got, asked, under)
			}
			if got := slices.Collect(version.along(asked)); !slices.Equal(got, along) {
				t.Fatalf("version %d has %q along %q, want %q", i, got, asked, along)
			}
		}
	})
}

func TestKeysFromTheEndAreInTheOrderOfTheirReverses(t *testing.T) {
	keys := rapid.StringOfN(rapid.RuneFrom([]rune("aaaaaaab")), 0, 20, -1)
	rapid.Check(t, func(t *rapid.T) {
		a, b := keys.Draw(t, "a"), keys.Draw(t, "b")
		if got, want := (fromEnd{}).less(treeItem{key: a}, treeItem{key: b}), reversed(a) < reversed(b); got != want {
			t.Fatalf("%q before %q: %t, want %t", a, b, got, want)
		}
	})
}

func TestADraftLeavesItsOriginAloneAndIsFinalOnceFinished(t *testing.T) {
	fill := func(into tree[int], value int) tree[int] {
		for key := range 200 {
			into = into.with(strconv.Itoa(key), value, true)
		}
		return into
	}
	first := fill(tree[int]{}, 1)
	second := fill(first.asDraft(), 2).finished()
	third := fill(second, 3)
	for i, version := range []tree[int]{first, second, third} {
		if got := slices.Collect(version.under("")); !slices.Equal(got, slices.Repeat([]int{i + 1}, 200)) {
			t.Errorf("version %d has %v", i+1, got)
		}
	}
}
