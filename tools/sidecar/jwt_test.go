//go:build interop

package sidecar

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

var unauthorized = withStatus(http.StatusUnauthorized)

// issuer signs tokens with one key.
type issuer struct {
	t    *testing.T
	name string
	key  jose.JSONWebKey
}

func newIssuer(t *testing.T, name string, algorithm jose.SignatureAlgorithm) issuer {
	key := jose.JSONWebKey{Algorithm: string(algorithm), Key: []byte(rand.Text() + rand.Text())}
	var err error
	switch algorithm {
	case jose.RS256:
		key.Key, err = rsa.GenerateKey(rand.Reader, 2048)
	case jose.ES256:
		key.Key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case jose.EdDSA:
		_, key.Key, err = ed25519.GenerateKey(nil)
	}
	lab.Must(t, err)
	return issuer{t, name, key}
}

func (i issuer) jwks() string {
	key := i.key
	if key.Algorithm != string(jose.HS256) {
		key = key.Public()
	}
	text, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key}})
	lab.Must(i.t, err)
	return string(text)
}

// rule is a JWT rule with inline keys, and some more fields.
func (i issuer) rule(fields string) string {
	return fmt.Sprintf("{issuer: %q, jwks: %q, %s}", i.name, i.jwks(), fields)
}

// token has some more claims, which are written as members of a JSON object.
func (i issuer) token(subject string, claims ...string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(i.key.Algorithm), Key: i.key.Key}, nil)
	lab.Must(i.t, err)
	signed, err := signer.Sign([]byte("{" + strings.Join(append(claims, fmt.Sprintf(`"iss": %q, "sub": %q`, i.name, subject)), ", ") + "}"))
	lab.Must(i.t, err)
	token, err := signed.CompactSerialize()
	lab.Must(i.t, err)
	return token
}

// bearing calls web with a token in the usual place.
func (p *pod) bearing(token string, headers ...string) call {
	return p.get("http://web/", append(headers, "Authorization", "Bearer "+token)...)
}

// jwtRules applies the RequestAuthentication of the app web.
func (s *scene) jwtRules(rules ...string) {
	s.t.Helper()
	s.istio("RequestAuthentication", "web", "{selector: {matchLabels: {app: web}}, jwtRules: [%s]}", strings.Join(rules, ", "))
}

// serve answers on one more port of a pod until the test ends.
func (p *pod) serve(port int, handler http.HandlerFunc) *http.Server {
	server, listener := &http.Server{Handler: handler}, p.Listen(port)
	go server.Serve(listener) //nolint:errcheck // It ends as its listener is closed.
	return server
}

// The client has no sidecar, so each call is on a new connection, and meets web's latest filters.
func TestRequestAuthentication(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	client := s.start(podSpec{Name: "client", Unmeshed: true}, podSpec{Name: "web"})[0]
	bare := client.get("http://web/")
	a, b := newIssuer(t, "https://a.example/realm", jose.RS256), newIssuer(t, "b@example.com", jose.ES256)
	c, d := newIssuer(t, "c", jose.EdDSA), newIssuer(t, "d", jose.HS256)
	forged := newIssuer(t, b.name, jose.ES256).token("x")

	t.Run("a token must be valid, and may be missing", func(t *testing.T) {
		s.jwtRules(a.rule("audiences: [web]"), b.rule("forwardOriginalToken: true"), c.rule(""), d.rule(""))
		forWeb, expired := a.token("x", `"aud": ["other", "web"]`), fmt.Sprint(`"exp": `, time.Now().Add(-time.Hour).Unix())
		verdicts{
			[]call{
				bare, client.bearing(forWeb), client.bearing(b.token("x")), client.bearing(c.token("x")), client.bearing(d.token("x")),
				client.get("http://web/?access_token=" + forWeb), client.get("http://web/", "Authorization", "Basic eDp5"), client.tcp("web:9000"),
			},
			[]call{
				client.bearing("deadbeef"), client.bearing(forged), client.bearing(b.token("x", expired)),
				client.bearing(newIssuer(t, "stranger", jose.ES256).token("x")), client.get("http://web/?access_token=" + forged),
			},
		}.await(t, unauthorized)
		expectOf(t, 1, client.bearing(a.token("x", `"aud": "other"`)), withStatus(http.StatusForbidden))
		expectOf(t, 1, client.bearing(forWeb), sawHeader("Authorization", ""))
		kept := b.token("x")
		expectOf(t, 1, client.bearing(kept), sawHeader("Authorization", "Bearer "+kept))
	})

	t.Run("other places, and a required token", func(t *testing.T) {
		elsewhere := b.rule(`fromHeaders: [{name: x-token, prefix: "Token "}], fromParams: [t], fromCookies: [session]`)
		s.jwtRules(elsewhere, c.rule(""))
		in := func(token string) []call {
			return []call{client.get("http://web/", "x-token", "Token "+token), client.get("http://web/?t=" + token), client.get("http://web/", "Cookie", "session="+token)}
		}
		verdicts{append(in(b.token("x")), bare), append(in(forged), client.bearing(c.token("x"), "x-token", "Token "+forged))}.await(t, unauthorized)

		s.jwtRules(elsewhere, c.rule("presence: REQUIRED"), c.rule("presence: REQUIRED"))
		preflight := client.send(http.MethodOptions, "http://web/", "", "Origin", "https://a.example", "Access-Control-Request-Method", "GET")
		verdicts{
			[]call{client.bearing(c.token("x")), client.bearing(c.token("x"), "x-token", "Token "+b.token("x")), preflight},
			append(in(b.token("x")), bare),
		}.await(t, unauthorized)
		verdicts{[]call{client.tcp("web:9000")}, []call{client.tcp("web:9002")}}.await(t, refused)
	})

	t.Run("claims are copied to headers, which no caller can set", func(t *testing.T) {
		s.jwtRules(b.rule(""), c.rule("outputPayloadToHeader: x-payload, outputClaimToHeaders: [{header: x-team, claim: org.team}]"))
		claimed, token := []string{"x-team", "root", "x-payload", "e30"}, c.token("x", `"org": {"team": "blue"}`)
		expectOf(t, 1, client.bearing(token, claimed...), sawHeader("x-team", "blue"), each("the payload alone", func(o outcome) bool {
			payload, _ := base64.RawURLEncoding.DecodeString(o.Header.Get("x-payload"))
			return strings.Contains(string(payload), "blue") && len(o.Header.Values("x-team")) == 1
		}))
		for _, spoof := range []call{
			client.get("http://web/", claimed...), client.bearing(b.token("x"), claimed...),
			client.send(http.MethodOptions, "http://web/", "", append(claimed, "Origin", "https://a.example", "Access-Control-Request-Method", "GET")...),
		} {
			expectOf(t, 1, spoof, sawHeader("x-team", ""), sawHeader("x-payload", ""))
		}
		expectOf(t, 1, client.bearing(c.token("x"), claimed...), sawHeader("x-team", ""))
	})

	t.Run("policies test tokens", func(t *testing.T) {
		s.jwtRules(a.rule("spaceDelimitedClaims: [roles]"), b.rule(""))
		s.tryRules(t, tokenCases(client, a, b))
	})

	t.Run("bad keys refuse only their issuer's tokens", func(t *testing.T) {
		s.jwtRules(b.rule(""), `{issuer: c, jwks: '{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "AQ"}]}'}`, "{issuer: d, jwks: nonsense}")
		verdicts{[]call{bare, client.bearing(b.token("x"))}, []call{client.bearing(a.token("x")), client.bearing(c.token("x")), client.bearing(d.token("x"))}}.await(t, unauthorized)
		expectFindings(t, "not an OKP key that Envoy can use", "it is not a JSON object")
	})

	t.Run("one that cannot be served denies every request", func(t *testing.T) {
		s.jwtRules(b.rule("outputClaimToHeaders: [{header: host, claim: sub}]"))
		verdicts{[]call{client.tcp("web:9000")}, []call{bare, client.bearing(b.token("x"))}}.await(t, denied)
		expectFindings(t, "the sidecars and gateways that it selects deny every HTTP request")
		s.Delete("RequestAuthentication", "web")
		expectOf(t, 1, client.bearing("deadbeef"), answered)
	})
}

func tokenCases(client *pod, a, b issuer) map[string]ruleCase {
	with := func(tokens ...string) (probes []probe) {
		for _, token := range tokens {
			probes = append(probes, func(headers ...string) call { return client.bearing(token, headers...) })
		}
		return probes
	}
	none := client.probe(http.MethodGet, "http://web/")
	principal := func(field, value string) string { return fmt.Sprintf("from: [{source: {%s: [%q]}}]", field, value) }
	when := func(key, value string) string { return fmt.Sprintf("{key: %q, values: [%q]}", key, value) }
	ann, amy, otherAnn := a.token("ann"), a.token("amy"), b.token("ann")
	return map[string]ruleCase{
		"any token":   {rule: principal("requestPrincipals", "*"), match: with(ann, otherAnn), other: []probe{none}},
		"no token":    {rule: principal("notRequestPrincipals", "*"), match: []probe{none}, other: with(ann)},
		"a principal": {rule: principal("requestPrincipals", a.name+"/ann"), match: with(ann), other: with(amy, otherAnn)},
		"an issuer":   {rule: principal("requestPrincipals", a.name+"/*"), match: with(ann, amy), other: with(otherAnn)},
		"a prefix":    {rule: principal("requestPrincipals", a.name+"/an*"), match: with(ann), other: with(amy, otherAnn)},
		"a subject":   {when: when("request.auth.principal", "*/ann"), match: with(ann, otherAnn), other: with(amy)},
		"audiences": {when: when("request.auth.audiences", "web"),
			match: with(a.token("x", `"aud": "web"`), a.token("x", `"aud": ["db", "web"]`)), other: with(ann)},
		"presenter": {when: when("request.auth.presenter", "app*"), match: with(a.token("x", `"azp": "app-1"`)), other: with(ann)},
		"a nested claim": {when: when("request.auth.claims[org][teams]", "blue"),
			match: with(a.token("x", `"org": {"teams": ["red", "blue"]}`)), other: with(a.token("x", `"teams": "blue"`))},
		"scope": {when: when("request.auth.claims[scope]", "write"),
			match: with(b.token("x", `"scope": "read write"`)), other: with(b.token("x", `"scope": "read"`))},
		"spaceDelimitedClaims": {when: when("request.auth.claims[roles]", "admin"),
			match: with(a.token("x", `"roles": "user admin"`)), other: with(b.token("x", `"roles": "user admin"`))},
	}
}

func TestFetchedKeys(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	client := s.start(podSpec{Name: "client", Unmeshed: true}, podSpec{Name: "web"})[0]
	const port = 8600
	url := "http://" + client.Addr(port)
	first, second, discovered := newIssuer(t, "a", jose.ES256), newIssuer(t, "a", jose.ES256), newIssuer(t, url+"/realm", jose.ES256)
	byFirst, bySecond, byDiscovered := client.bearing(first.token("x")), client.bearing(second.token("x")), client.bearing(discovered.token("x"))

	s.jwtRules(fmt.Sprintf(`{issuer: a, jwksUri: "%s/keys"}`, url), fmt.Sprintf("{issuer: %q}", discovered.name))
	verdicts{[]call{client.get("http://web/")}, []call{byFirst, byDiscovered}}.await(t, unauthorized)
	expectFindings(t, url+"/keys: connect: connection refused", "sidecars refuse this issuer's tokens until there are keys")

	var current atomic.Pointer[issuer]
	current.Store(&first)
	server := client.serve(port, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=1")
		fmt.Fprint(w, map[string]string{
			"/keys": current.Load().jwks(), "/realm/.well-known/openid-configuration": `{"jwks_uri": "` + url + `/certs"}`, "/certs": discovered.jwks(),
		}[r.URL.Path])
	})
	verdicts{[]call{byFirst, byDiscovered}, []call{bySecond}}.await(t, unauthorized)

	current.Store(&second)
	rotated := verdicts{[]call{bySecond, byDiscovered}, []call{byFirst}}
	rotated.await(t, unauthorized)

	lab.Must(t, server.Close())
	expectFindings(t, "sidecars keep the last keys")
	rotated.await(t, unauthorized)
}
