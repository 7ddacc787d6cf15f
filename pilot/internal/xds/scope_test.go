package xds

import (
	"fmt"
	"slices"
	"testing"
)

func TestAScopeHasOneName(t *testing.T) {
	for text, valid := range map[string]bool{"scope.63.https.443.a.b": true, "scope.64.http.80": false, "scope.07.http.80": false, "7.http.80": false, "http.80": false} {
		if _, ok := ParseScopeName(text); ok != valid {
			t.Errorf("%s is taken: %t", text, ok)
		}
	}
}

func TestNumberedHostsSpreadOverAllScopes(t *testing.T) {
	const hosts = 5000
	var counts [NumScopes]int
	for i := range hosts {
		scope, _ := ScopeOf(fmt.Sprintf("pr-%d.preview.example.com", i))
		counts[scope]++
	}
	if least, most := slices.Min(counts[:]), slices.Max(counts[:]); least == 0 || most > 3*hosts/NumScopes {
		t.Errorf("the scopes have between %d and %d hosts", least, most)
	}
}
