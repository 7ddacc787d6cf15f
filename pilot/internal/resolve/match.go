package resolve

import (
	"regexp"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// TextKind is a way to match text.
type TextKind uint8

// The ways to match.
const (
	AnyText TextKind = iota
	Exact
	Prefix
	Suffix
	Regex
)

// TextMatch is a condition on a path, a header's value or a name. The zero value matches anything.
type TextMatch struct {
	Kind  TextKind
	Value string
}

// HeaderMatch needs a header to be present and to match. Inverted, it needs the
// header to be present and not to match or, with AnyText, to be absent. Those
// are the meanings that gRPC's implementations agree on. To Envoy, an inverted
// match on a value takes a missing header for an empty one.
type HeaderMatch struct {
	Name string
	TextMatch
	Invert bool
}

// QueryMatch needs a query parameter to be present and to match.
type QueryMatch struct {
	Name string
	TextMatch
}

// Match is what a client checks of a call. The zero value matches every call.
type Match struct {
	Path       TextMatch
	IgnoreCase bool
	Headers    model.List[HeaderMatch]
	// Query is only for Envoy.
	Query model.List[QueryMatch]
}

func textMatch(match *networking.StringMatch) TextMatch {
	switch {
	case config.MatchesAnything(match):
		return TextMatch{}
	case match.GetPrefix() != "":
		return TextMatch{Prefix, match.GetPrefix()}
	case match.GetRegex() != "":
		return TextMatch{Regex, match.GetRegex()}
	default:
		return TextMatch{Exact, match.GetExact()}
	}
}

// expressions keeps regular expressions compiled, for a caller that tries them often. It may be nil.
type expressions map[string]*regexp.Regexp

func (x expressions) match(expression, text string) bool {
	compiled, known := x[expression]
	if !known {
		if compiled, _ = regexp.Compile("^(?:" + expression + ")$"); x != nil {
			x[expression] = compiled
		}
	}
	return compiled != nil && compiled.MatchString(text)
}

func (m TextMatch) matches(text string, compiled expressions) bool {
	switch m.Kind {
	case Exact:
		return text == m.Value
	case Prefix:
		return strings.HasPrefix(text, m.Value)
	case Suffix:
		return strings.HasSuffix(text, m.Value)
	case Regex:
		return compiled.match(m.Value, text)
	default:
		return true
	}
}

// covers reports whether m is known to match all that other does.
func (m TextMatch) covers(other TextMatch, compiled expressions) bool {
	return m.Kind == AnyText || m == other || other.Kind == Exact && m.matches(other.Value, compiled) ||
		m.Kind == Prefix && other.Kind == Prefix && m.matches(other.Value, compiled)
}

func pathMatch(match *networking.HTTPMatchRequest) TextMatch {
	return anyPath(textMatch(match.GetUri()))
}

func anyPath(path TextMatch) TextMatch {
	if path == (TextMatch{Prefix, "/"}) {
		return TextMatch{}
	}
	return path
}

// selects applies the conditions that only the control plane can check. A nil match has none.
func selects(match *networking.HTTPMatchRequest, client *model.TrackedProxy, port uint16) bool {
	return (match.GetPort() == 0 || match.GetPort() == uint32(port)) &&
		(match.GetSourceNamespace() == "" || client.In(match.GetSourceNamespace())) &&
		client.Matches(match.GetSourceLabels())
}

// narrowPath returns a delegate's path or else its root's, and whether that is within the root's.
func narrowPath(root, own *networking.HTTPMatchRequest) (path TextMatch, ignoreCase, within bool) {
	path, ignoreCase = pathMatch(own), own.GetIgnoreUriCase()
	if path.Kind == AnyText {
		path, ignoreCase = pathMatch(root), root.GetIgnoreUriCase()
	}
	return path, ignoreCase, pathMatch(root).covers(path, nil)
}

// narrow returns, for gRPC, the alternatives that together match what both a root's match
// and its delegate's do. Either may be nil. There are none if no call can meet
// them, or if the delegate's path is not within the root's, which Istio forbids.
func narrow(root, own *networking.HTTPMatchRequest, authority string) []Match {
	path, ignoreCase, within := narrowPath(root, own)
	if !reachable(root, authority) || !reachable(own, authority) || !within {
		return nil
	}
	alternatives := [][]HeaderMatch{nil}
	require := func(oneOf ...HeaderMatch) {
		var next [][]HeaderMatch
		for _, headers := range alternatives {
			for _, header := range oneOf {
				next = append(next, append(slices.Clip(headers), header))
			}
		}
		alternatives = next
	}
	for _, match := range [...]*networking.HTTPMatchRequest{root, own} {
		for c := range conditionsOf(match) {
			absent := HeaderMatch{Name: c.header, Invert: true}
			switch {
			case c.verdict(authority) == met:
			case c.isPath() && path.covers(c.TextMatch, nil):
				path, ignoreCase = anyPath(c.TextMatch), false
			case c.isPath():
				if !anyPath(c.TextMatch).covers(path, nil) {
					return nil
				}
			case !c.without:
				require(HeaderMatch{Name: c.header, TextMatch: c.TextMatch})
			case c.Kind == AnyText:
				require(absent)
			case c.matches("", nil): // Istio takes a missing header for an empty one.
				require(HeaderMatch{c.header, c.TextMatch, true})
			case len(alternatives) >= config.MaxRoutes:
				return nil
			default:
				require(absent, HeaderMatch{c.header, c.TextMatch, true})
			}
		}
	}
	matches := make([]Match, len(alternatives))
	for i, headers := range alternatives {
		matches[i] = Match{Path: path, IgnoreCase: ignoreCase && path.Kind != Regex, Headers: model.ListOf(headers...)}
	}
	return matches
}
