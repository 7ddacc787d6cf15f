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

func TestNumberedHostsSpreadOverTheScopes(t *testing.T) {
	const hosts = 5000
	for _, format := range []string{"pr-%d.preview.example.com", "www.shop%d.example", "app-%[1]d.team-%[1]d.example.com"} {
		var counts [NumScopes]int
		for i := range hosts {
			scope, _ := ScopeOf(fmt.Sprintf(format, i))
			counts[scope]++
		}
		if most := slices.Max(counts[:]); most > hosts/20 {
			t.Errorf("one scope has %d of %d hosts like %s", most, hosts, format)
		}
	}
}
