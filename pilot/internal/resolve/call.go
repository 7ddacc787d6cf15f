package resolve

import (
	"iter"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// gRPC chooses a route before its transport adds any header, so a client can match only the
// application's metadata (gRFC A28). What a match asks of the rest is decided here.

const (
	authorityHeader = ":authority"
	pathHeader      = ":path"
)

// fixedHeaders are the same in every call. The scheme is the one that a sidecar sees, as TLS is the mesh's business.
var fixedHeaders = map[string]string{":method": "POST", ":scheme": "http", "content-type": "application/grpc", "te": "trailers"}

// condition is what one field of a match asks of one header.
type condition struct {
	field, header string
	TextMatch
	without bool
}

// conditionsOf yields all of a match's conditions but its uri and query, in a fixed order.
func conditionsOf(match *networking.HTTPMatchRequest) iter.Seq[condition] {
	return func(yield func(condition) bool) {
		one := func(field, header string, value *networking.StringMatch, without bool) bool {
			if header = strings.ToLower(header); header == "host" {
				header = authorityHeader
			}
			return yield(condition{field, header, textMatch(value), without})
		}
		pseudo := func(field string, value *networking.StringMatch) bool {
			return value == nil || one(field, ":"+field, value, false)
		}
		each := func(field string, headers map[string]*networking.StringMatch, without bool) bool {
			for _, name := range slices.Sorted(maps.Keys(headers)) {
				if !one(field+name, name, headers[name], without) {
					return false
				}
			}
			return true
		}
		_ = pseudo("method", match.GetMethod()) && pseudo("scheme", match.GetScheme()) && pseudo("authority", match.GetAuthority()) &&
			each("headers.", match.GetHeaders(), false) && each("withoutHeaders.", match.GetWithoutHeaders(), true)
	}
}

// verdict is what pilotd can tell of a condition.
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

// verdict decides for calls with an authority. If that is "", conditions on it count as met.
func (c condition) verdict(authority string) verdict {
	value, fixed := fixedHeaders[c.header]
	switch {
	case c.header == authorityHeader:
		return verdictOf(authority == "" || c.matches(authority, nil) != c.without)
	case fixed:
		return verdictOf(c.matches(value, nil) != c.without)
	case c.Kind == AnyText && (c.header == pathHeader || c.header == "user-agent"):
		return verdictOf(!c.without)
	case c.isPath():
		return upToClient
	case c.unseen():
		return verdictOf(c.without)
	default:
		return upToClient
	}
}

// isPath reports whether the condition is a uri match in other words.
func (c condition) isPath() bool { return c.header == pathHeader && !c.without }

// unseen reports whether neither pilotd nor the client knows the header when the route is chosen. It counts as absent.
func (c condition) unseen() bool {
	switch _, fixed := fixedHeaders[c.header]; c.header {
	case pathHeader, "user-agent":
		return c.Kind != AnyText && !c.isPath()
	case "grpc-timeout", "grpc-encoding", "grpc-accept-encoding":
		return true
	default:
		return !fixed && c.header != authorityHeader && config.HiddenHeader(c.header)
	}
}

// reachable reports whether a gRPC call with an authority, or with some if that is "", can meet a match.
func reachable(match *networking.HTTPMatchRequest, authority string) bool {
	for c := range conditionsOf(match) {
		if c.verdict(authority) == unmet {
			return false
		}
	}
	return len(match.GetQueryParams()) == 0
}

// asksAuthority reports whether a match depends on how its host was dialled.
func asksAuthority(match *networking.HTTPMatchRequest) bool {
	for c := range conditionsOf(match) {
		if c.header == authorityHeader {
			return true
		}
	}
	return false
}

// routeName gives a target routes of its own if a rule tells it from the host's full name.
func (r Resolver) routeName(name xds.ClusterName, target string) xds.ClusterName {
	if target == name.Authority() {
		return name
	}
	p := r.Catalog.HostConfig(name.Host)
	for _, rules := range [...]iter.Seq[virtualService]{p.virtualServices.all(), maps.Values(p.delegates)} {
		for rule := range rules {
			for _, route := range rule.spec.GetHttp() {
				if slices.ContainsFunc(route.GetMatch(), asksAuthority) {
					name.Member = target
					return name
				}
			}
		}
	}
	return name
}
