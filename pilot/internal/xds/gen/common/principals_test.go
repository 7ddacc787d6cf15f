package common

import (
	"strings"
	"testing"
)

func TestPrincipalsUnderAnotherTrustDomain(t *testing.T) {
	mesh := RuleTranslator{TrustDomains: []string{"corp", "corp-old"}}
	for _, c := range []struct {
		principal string
		refuses   bool
		want      string
	}{
		{"cluster.local/ns/a/sa/b", false, "corp/ns/a/sa/b corp-old/ns/a/sa/b"},
		{"*-old/ns/a/sa/b", false, "corp/ns/a/sa/b *-old/ns/a/sa/b"},
		{"*/ns/a/sa/b", true, "*/ns/a/sa/b"},
		{"foreign/ns/a/sa/b", true, "foreign/ns/a/sa/b"},
		{"cluster.local/ns/a/*", false, "cluster.local/ns/a/*"},
		{"cluster.local/ns/a/*", true, "cluster.local/ns/a/* corp/ns/a/* corp-old/ns/a/*"},
	} {
		if got := strings.Join(mesh.principalAliases(c.principal, c.refuses), " "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
