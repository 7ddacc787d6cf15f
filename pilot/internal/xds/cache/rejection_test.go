package cache

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

func TestWhichClustersARejectionIsAbout(t *testing.T) {
	const a, ab, c = "outbound|80||a", "outbound|80||a.b", "outbound|80||c"
	for message, want := range map[string][]string{
		"":                                      nil,
		`resource "` + ab + `": no provider`:    {ab},
		"cluster(s) " + a + ": no, " + ab + ".": {a, ab},
		"no provider":                           {a, ab, c},
		"outbound|80||other: no":                {a, ab, c},
		a + ": no, outbound|8...(truncated)":    {a, c},
	} {
		got := slices.Sorted(maps.Keys(blamedBy(ads.Verdict{Names: []string{a, ab, c}, Replaced: []string{c}, Rejection: message})))
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %s, want %s", message, strings.Join(got, " "), want)
		}
	}
}
