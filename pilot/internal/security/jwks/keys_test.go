package jwks

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

func jwk(t *testing.T, key jose.JSONWebKey) string {
	t.Helper()
	text, err := key.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func setOf(keys ...string) string { return `{"keys": [` + strings.Join(keys, ", ") + `]}` }

func TestUsable(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, _ := ecdsa.GenerateKey(elliptic.P521(), rand.Reader)
	_, edKey, _ := ed25519.GenerateKey(nil)
	byRSA, byEC := jwk(t, jose.JSONWebKey{Key: rsaKey, Algorithm: "PS256"}), jwk(t, jose.JSONWebKey{Key: ecKey})
	byEd, secret := jwk(t, jose.JSONWebKey{Key: edKey}), `{"kty": "oct", "k": "c2VjcmV0IQ=="}`
	for _, c := range []struct {
		text  string
		keys  int
		fault string
	}{
		{setOf(byRSA, byEC, byEd, secret), 4, ""},
		{setOf(byEd, `{"kty": "RSA", "use": "enc"}`), 1, ""},
		{setOf(byEd, `{"kty": "AKP"}`), 1, `keys[1]: expected a "kty"`},
		{setOf(strings.Replace(byRSA, `"AQAB"`, `"BQ"`, 1)), 0, "not an RSA key"},
		{setOf(strings.Replace(byRSA, "PS256", "HS256", 1)), 0, `"alg"`},
		{setOf(`{"kty": "RSA", "n": "AQAB", "e": "AQAB"}`), 0, "found 17"},
		{setOf(`{"kty": "EC", "x": "AQ", "y": "AQ"}`), 0, "not an EC key"},
		{setOf(strings.Replace(byEC, "P-521", "P-256", 1)), 0, "not an EC key"},
		{setOf(`{"kty": "OKP", "crv": "Ed25519", "x": "AQ"}`), 0, "not an OKP key"},
		{setOf(`{"kty": "oct", "k": "?"}`), 0, "base64url"},
		{setOf("null"), 0, `"kty"`},
		{setOf(), 0, "no key"},
		{byEd, 0, "list of"},
		{"<html>", 0, "list of"},
	} {
		set, fault := Usable(c.text)
		if strings.Count(set, `"kty"`) != c.keys || (fault == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(fault), c.fault) {
			t.Errorf("%.80s: got %.80s with %v, want %d keys with %q", c.text, set, fault, c.keys, c.fault)
		}
		if strings.Contains(set, `"d"`) {
			t.Errorf("a private key is in %s", set)
		}
	}
	one, _ := Usable(setOf(byRSA, byEC))
	if other, _ := Usable(setOf(byEC, byRSA, byEC)); one != other {
		t.Errorf("the order of the keys shows:\n%s\n%s", one, other)
	}
}
