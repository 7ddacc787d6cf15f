package ir

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// HTTPMatch is met by a request that meets all of its parts. The zero value matches every request.
type HTTPMatch struct {
	Name string
	Caller
	RequestMatch
}

// Caller is the part of a match that the control plane checks, since it knows who asks for the routes.
type Caller struct {
	// Port is the one that was dialled.
	Port      uint16
	Namespace string
	Labels    model.Labels
	// Gateways, unless empty, replace those of the RouteSet.
	Gateways Gateways
}

// RequestMatch is the part of a match that the client checks.
type RequestMatch struct {
	Path       TextMatch
	IgnoreCase bool
	// Headers has the method, the scheme and the authority too, as pseudo-headers.
	Headers model.List[HeaderMatch]
	Query   model.List[QueryMatch]
	// StatPrefix names the statistics of the requests that match.
	StatPrefix string
}

// AuthorityHeader is the only name for a request's host.
const AuthorityHeader = ":authority"

// HeaderMatch needs a header to be present and to match. Inverted, it needs the
// header to be present and not to match or, with AnyText, to be absent.
type HeaderMatch struct {
	// Name is in lower case.
	Name string
	TextMatch
	Invert bool
	// MissingIsEmpty lets an inverted match on a value take a missing header for an empty one.
	MissingIsEmpty bool
}

// QueryMatch needs a query parameter to be present and to match.
type QueryMatch struct {
	Name string
	TextMatch
}

// Under returns a delegate's match together with the one that leads to it.
// It reports false if the delegate's path is not known to be within the other's.
func (m RequestMatch) Under(parent RequestMatch) (RequestMatch, bool) {
	if m.Path.Kind == AnyText {
		m.Path, m.IgnoreCase = parent.Path, parent.IgnoreCase
	}
	m.Headers, m.Query = parent.Headers.Concat(m.Headers), parent.Query.Concat(m.Query)
	m.StatPrefix = cmp.Or(m.StatPrefix, parent.StatPrefix)
	return m, parent.Path.Covers(m.Path, nil)
}

// Request is what a match looks at. Headers has the pseudo-headers too, and names in lower case.
type Request struct {
	Path           string
	Headers, Query map[string]string
}

// Matches reports whether a request meets all conditions, as Envoy reads them.
func (m RequestMatch) Matches(request Request) bool {
	path, text := m.Path, request.Path
	if m.IgnoreCase && path.Kind != Regex {
		path.Value, text = strings.ToLower(path.Value), strings.ToLower(text)
	}
	for header := range m.Headers.All() {
		value, present := request.Headers[header.Name]
		if header.Kind == AnyText && present == header.Invert {
			return false
		}
		if header.Kind != AnyText && (!present && !header.MissingIsEmpty || header.Matches(value, nil) == header.Invert) {
			return false
		}
	}
	for query := range m.Query.All() {
		if value, present := request.Query[query.Name]; !present || !query.Matches(value, nil) {
			return false
		}
	}
	return path.Matches(text, nil)
}

// AsksAuthority reports whether the match depends on how its host was dialled.
func (m RequestMatch) AsksAuthority() bool {
	for header := range m.Headers.All() {
		if header.Name == AuthorityHeader {
			return true
		}
	}
	return false
}

var headerName = regexp.MustCompile("^:?[-!#$%&'*+.^_`|~0-9a-zA-Z]+$")

// IsHeaderName reports whether name is an HTTP token, or a pseudo-header.
func IsHeaderName(name string) bool { return headerName.MatchString(name) }
