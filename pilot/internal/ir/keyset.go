package ir

import (
	"net/url"
	"strings"
)

// KeySet is the keys that were last fetched for the JWTProviders that have one KeysAt.
type KeySet struct {
	*Source
	Location KeyLocation
	// JWKS is empty if the issuer has no key that can be used.
	JWKS string
}

// KeyLocation is where an issuer publishes its keys.
type KeyLocation struct {
	URL string
	// Discovery means that URL is that of an OpenID configuration, which names the keys' own.
	Discovery bool
}

func (l KeyLocation) String() string {
	if l.Discovery {
		return "jwks_uri of " + l.URL
	}
	return l.URL
}

// KeysAt reports false if the keys are inline, or if there is no telling where they are.
func (p *JWTProvider) KeysAt() (KeyLocation, bool) {
	location := KeyLocation{URL: p.JWKSURI}
	if p.JWKSURI == "" {
		location = KeyLocation{URL: strings.TrimSuffix(p.Issuer, "/") + "/.well-known/openid-configuration", Discovery: true}
	}
	return location, p.JWKS == "" && IsWebURL(location.URL)
}

// IsWebURL reports whether text is an absolute http or https URL.
func IsWebURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Hostname() != ""
}
