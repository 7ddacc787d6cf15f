package istio

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (t translator) routeSet(spec *networking.VirtualService) *ir.RouteSet {
	set := &ir.RouteSet{
		Source: t.source, Hosts: spec.GetHosts(), Gateways: t.gatewayNames(spec.GetGateways()), ExportTo: spec.GetExportTo(),
		HTTP: eachAt("spec.http", spec.GetHttp(), t.httpRoute), TLS: each(spec.GetTls(), t.tlsRoute), TCP: each(spec.GetTcp(), t.tcpRoute),
	}
	set.Attachments = attachments(set)
	return set
}

func (t translator) httpRoute(path string, route *networking.HTTPRoute) ir.HTTPRoute {
	return ir.HTTPRoute{
		Name:    route.GetName(),
		Matches: eachAt(path+".match", route.GetMatch(), t.httpMatch),
		Destinations: each(route.GetRoute(), func(to *networking.HTTPRouteDestination) ir.WeightedDestination {
			return ir.WeightedDestination{Destination: destination(to.GetDestination()), Weight: uint32(to.GetWeight()), Headers: optional(to.GetHeaders(), headerEdits)}
		}),
		Delegate: optional(route.GetDelegate(), func(delegate *networking.Delegate) ir.ObjectName {
			return ir.ObjectName{Namespace: cmp.Or(delegate.GetNamespace(), t.source.Ref.Namespace), Name: delegate.GetName()}
		}),
		Mirrors:    t.mirrors(path, route),
		HTTPAction: httpAction(route),
	}
}

func destination(to *networking.Destination) ir.Destination {
	return ir.Destination{Host: to.GetHost(), Subset: to.GetSubset(), Port: uint16(to.GetPort().GetNumber())}
}

// mirrors lists the older, single mirror last.
func (t translator) mirrors(path string, route *networking.HTTPRoute) []ir.Mirror {
	const all = 100
	mirrors := each(route.GetMirrors(), func(policy *networking.HTTPMirrorPolicy) ir.Mirror {
		return mirror(policy.GetDestination(), wrapped(policy.GetPercentage()).Or(all))
	})
	if route.GetMirror() == nil {
		return mirrors
	}
	t.writtenAs(path, model.ItemPath(".mirrors", len(mirrors)), ".mirror")
	t.writtenAs(path, model.ItemPath(".mirrors", len(mirrors))+".destination", ".mirror")
	whole := wrapped(route.GetMirrorPercent()).Or(all) //nolint:staticcheck // Older rules have it.
	return append(mirrors, mirror(route.GetMirror(), wrapped(route.GetMirrorPercentage()).Or(float64(whole))))
}

func mirror(to *networking.Destination, percent float64) ir.Mirror {
	if !portFits(to) {
		percent = 0
	}
	return ir.Mirror{Destination: destination(to), Percent: percent}
}

func portFits(to *networking.Destination) bool { return to.GetPort().GetNumber() <= math.MaxUint16 }

func (t translator) httpMatch(path string, match *networking.HTTPMatchRequest) ir.HTTPMatch {
	var query []ir.QueryMatch
	for i, name := range slices.Sorted(maps.Keys(match.GetQueryParams())) {
		t.writtenAs(path, model.ItemPath(".queryParams", i), ".queryParams."+name)
		query = append(query, ir.QueryMatch{Name: name, TextMatch: textMatch(match.GetQueryParams()[name])})
	}
	return ir.HTTPMatch{
		Name: match.GetName(), Caller: t.caller(match),
		RequestMatch: ir.RequestMatch{
			Path: textMatch(match.GetUri()).AsPath(), IgnoreCase: match.GetIgnoreUriCase(),
			Headers: t.headerMatches(path, match), Query: model.ListOf(query...), StatPrefix: match.GetStatPrefix(),
		},
	}
}

func (t translator) headerMatches(path string, match *networking.HTTPMatchRequest) model.List[ir.HeaderMatch] {
	var headers []ir.HeaderMatch
	add := func(field, name string, value *networking.StringMatch, without bool) {
		header := ir.HeaderMatch{Name: strings.ToLower(name), TextMatch: textMatch(value), Invert: without}
		if header.Name == "host" {
			header.Name = ir.AuthorityHeader
		}
		header.MissingIsEmpty = without && header.Kind != ir.AnyText
		t.writtenAs(path, model.ItemPath(".headers", len(headers)), "."+field)
		headers = append(headers, header)
	}
	addPseudo := func(field string, value *networking.StringMatch) {
		if value != nil {
			add(field, ":"+field, value, false)
		}
	}
	addPseudo("method", match.GetMethod())
	addPseudo("scheme", match.GetScheme())
	addPseudo("authority", match.GetAuthority())
	for _, name := range slices.Sorted(maps.Keys(match.GetHeaders())) {
		add("headers."+name, name, match.GetHeaders()[name], false)
	}
	for _, name := range slices.Sorted(maps.Keys(match.GetWithoutHeaders())) {
		add("withoutHeaders."+name, name, match.GetWithoutHeaders()[name], true)
	}
	return model.ListOf(headers...)
}

// textMatch knows Istio's several ways to ask only for presence.
func textMatch(match *networking.StringMatch) ir.TextMatch {
	switch m := match.GetMatchType().(type) {
	case *networking.StringMatch_Exact:
		return ir.TextMatch{Kind: ir.Exact, Value: m.Exact}
	case *networking.StringMatch_Prefix:
		if m.Prefix != "" {
			return ir.TextMatch{Kind: ir.Prefix, Value: m.Prefix}
		}
	case *networking.StringMatch_Regex:
		if m.Regex != "*" {
			return ir.TextMatch{Kind: ir.Regex, Value: m.Regex}
		}
	}
	return ir.TextMatch{}
}

// callerMatch is what the matches of all three protocols have in common.
type callerMatch interface {
	GetPort() uint32
	GetSourceNamespace() string
	GetSourceLabels() map[string]string
	GetGateways() []string
}

func (t translator) caller(match callerMatch) ir.Caller {
	return ir.Caller{
		Port: uint16(match.GetPort()), Namespace: match.GetSourceNamespace(), Labels: model.NewLabels(match.GetSourceLabels()), Gateways: t.gatewayNames(match.GetGateways()),
	}
}

func (t translator) tlsRoute(route *networking.TLSRoute) ir.StreamRoute {
	return ir.StreamRoute{
		Matches: each(route.GetMatch(), func(match *networking.TLSMatchAttributes) ir.StreamMatch {
			return ir.StreamMatch{Caller: t.caller(match), SNIHosts: match.GetSniHosts(), DestinationSubnets: match.GetDestinationSubnets()}
		}),
		Destinations: each(route.GetRoute(), streamDestination),
	}
}

func (t translator) tcpRoute(route *networking.TCPRoute) ir.StreamRoute {
	return ir.StreamRoute{
		Matches: each(route.GetMatch(), func(match *networking.L4MatchAttributes) ir.StreamMatch {
			return ir.StreamMatch{Caller: t.caller(match), DestinationSubnets: match.GetDestinationSubnets(), SourceSubnet: match.GetSourceSubnet()}
		}),
		Destinations: each(route.GetRoute(), streamDestination),
	}
}

func streamDestination(to *networking.RouteDestination) ir.WeightedDestination {
	return ir.WeightedDestination{Destination: destination(to.GetDestination()), Weight: uint32(to.GetWeight())}
}
