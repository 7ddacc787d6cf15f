package grpc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// gRPC chooses a route before its transport adds any header, so a client can match only the
// application's metadata (gRFC A28). What a match asks of the rest is decided here.

const pathHeader = ":path"

// fixedHeaders are the same in every call. The scheme is the one that a sidecar sees, as TLS is the mesh's business.
var fixedHeaders = map[string]string{":method": "POST", ":scheme": "http", "content-type": "application/grpc", "te": "trailers"}

// LowerMatch returns the alternatives that together match the calls which a match does, for calls with an authority,
// or with some if that is "". There are none if no call can meet it, or if there would be too many.
func LowerMatch(match ir.RequestMatch, authority string) []ir.RequestMatch {
	if !reachable(match, authority, common.Notes{}) {
		return nil
	}
	if match.Path.Kind == ir.Segments { // gRPC has no such match.
		whole, below := match, match
		whole.Path, below.Path = ir.TextMatch{Kind: ir.Exact, Value: match.Path.Value}, ir.TextMatch{Kind: ir.Prefix, Value: match.Path.Value + "/"}
		return append(LowerMatch(whole, authority), LowerMatch(below, authority)...)
	}
	path, ignoreCase := match.Path, match.IgnoreCase
	alternatives := [][]ir.HeaderMatch{nil}
	require := func(oneOf ...ir.HeaderMatch) {
		var next [][]ir.HeaderMatch
		for _, headers := range alternatives {
			for _, header := range oneOf {
				next = append(next, append(slices.Clip(headers), header))
			}
		}
		alternatives = next
	}
	for header := range match.Headers.All() {
		missingMatches := header.MissingIsEmpty && !header.Matches("", nil)
		header.MissingIsEmpty = false // gRPC's implementations agree only on a header that is present.
		switch {
		case verdictOn(header, authority) == met:
		case isPath(header) && path.Covers(header.TextMatch, nil):
			path, ignoreCase = header.AsPath(), false
		case isPath(header):
			if !header.AsPath().Covers(path, nil) {
				return nil
			}
		case !missingMatches:
			require(header)
		case len(alternatives) >= ir.MaxRoutes:
			return nil
		default:
			require(ir.HeaderMatch{Name: header.Name, Invert: true}, header)
		}
	}
	matches := make([]ir.RequestMatch, len(alternatives))
	for i, headers := range alternatives {
		matches[i] = ir.RequestMatch{Path: path, IgnoreCase: ignoreCase && path.Kind != ir.Regex, Headers: model.ListOf(headers...)}
	}
	return matches
}

// Reachable reports whether any gRPC call can meet a match.
func Reachable(match ir.RequestMatch) bool { return reachable(match, "", common.Notes{}) }

// reachable notes the parts of a match that no call meets, or that cannot be checked.
func reachable(match ir.RequestMatch, authority string, n common.Notes) bool {
	const (
		neverMatches = "no call matches, except through Envoy"
		hidden       = "gRPC does not route by binary headers, or by those that its transport adds"
	)
	common.Drop(n, &match.StatPrefix, "statPrefix", "gRPC keeps no statistics by route", "in gRPC clients "+ignored)
	canMatch := match.Query.Empty()
	common.Drop(n, &match.Query, "queryParams", "a gRPC call has no query", neverMatches)
	for i, header := range match.Headers.Slice() {
		n, possible := n.Item("headers", i), verdictOn(header, authority) != unmet
		canMatch = canMatch && possible
		switch {
		case unseen(header) && header.Invert:
			n.Warn("", hidden, "gRPC clients' calls match whether they have it or not")
		case unseen(header):
			n.Warn("", hidden, neverMatches)
		case possible:
		case header.Name == ":method":
			n.Warn("", "every gRPC call is a POST", neverMatches)
		case fixedHeaders[header.Name] != "":
			n.Warn("", fmt.Sprintf("every gRPC call is routed as having %s %q", header.Name, fixedHeaders[header.Name]), neverMatches)
		default:
			n.Warn("", "every gRPC call has this header", neverMatches)
		}
	}
	return canMatch
}

// verdict is what pilotd can tell of a condition on a header.
type verdict uint8

const (
	upToClient verdict = iota
	met
	unmet
)

func verdictOf(holds bool) verdict {
	if holds {
		return met
	}
	return unmet
}

// verdictOn decides for calls with an authority. If that is "", conditions on it count as met.
func verdictOn(header ir.HeaderMatch, authority string) verdict {
	value, fixed := fixedHeaders[header.Name]
	switch {
	case header.Name == ir.AuthorityHeader:
		return verdictOf(authority == "" || header.Matches(authority, nil) != header.Invert)
	case fixed:
		return verdictOf(header.Matches(value, nil) != header.Invert)
	case header.Kind == ir.AnyText && (header.Name == pathHeader || header.Name == "user-agent"):
		return verdictOf(!header.Invert)
	case unseen(header):
		return verdictOf(header.Invert)
	default:
		return upToClient
	}
}

// isPath reports whether the condition is a path match in other words.
func isPath(header ir.HeaderMatch) bool { return header.Name == pathHeader && !header.Invert }

// unseen reports whether neither pilotd nor the client knows the header when the route is chosen. It counts as absent.
func unseen(header ir.HeaderMatch) bool {
	switch _, fixed := fixedHeaders[header.Name]; header.Name {
	case pathHeader, "user-agent":
		return header.Kind != ir.AnyText && !isPath(header)
	case "grpc-timeout", "grpc-encoding", "grpc-accept-encoding":
		return true
	default:
		return !fixed && header.Name != ir.AuthorityHeader && isHidden(header.Name)
	}
}

// isHidden reports whether gRPC keeps a header from routing.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ":") || strings.HasSuffix(name, "-bin")
}
