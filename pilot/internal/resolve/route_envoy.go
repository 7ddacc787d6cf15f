package resolve

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// HTTPAction is what Envoy does with a request and gRPC cannot.
type HTTPAction struct {
	Redirect       *networking.HTTPRedirect
	DirectResponse *networking.HTTPDirectResponse
	Rewrite        *networking.HTTPRewrite
	Headers        *networking.Headers
	// TargetHeaders has an item for each of the rule's targets, or none.
	TargetHeaders model.List[*networking.Headers]
}

func (a HTTPAction) size() int {
	size := proto.Size(a.Redirect) + proto.Size(a.DirectResponse) + proto.Size(a.Rewrite) + proto.Size(a.Headers)
	for headers := range a.TargetHeaders.All() {
		size += proto.Size(headers)
	}
	return size
}

// unusable stands in for an action or a match that Envoy would reject.
var unusable = HTTPAction{DirectResponse: &networking.HTTPDirectResponse{Status: http.StatusInternalServerError}}

// forEnvoy replaces what a branch's rule approximates for gRPC.
func (r Resolver) forEnvoy(rule RouteRule, p HostConfig, b branch, dialledPort uint16) RouteRule {
	rule.ForEnvoy, rule.FailWith = true, 0
	inherited := &networking.HTTPRoute{
		Route: b.route.GetRoute(), Redirect: b.route.GetRedirect(),
		Rewrite: cmp.Or(b.route.GetRewrite(), b.rootRoute.GetRewrite()), Headers: cmp.Or(b.route.GetHeaders(), b.rootRoute.GetHeaders()),
	}
	if _, err := config.UnusableByEnvoy(inherited); err != nil {
		return rule.answering(unusable)
	}
	action := HTTPAction{Redirect: inherited.GetRedirect(), DirectResponse: b.route.GetDirectResponse(), Headers: inherited.GetHeaders()}
	if action.Redirect != nil || action.DirectResponse != nil {
		return rule.answering(action)
	}
	action.Rewrite = inherited.GetRewrite()
	if slices.ContainsFunc(b.route.GetRoute(), func(to *networking.HTTPRouteDestination) bool { return to.GetHeaders() != nil }) {
		// Destinations of one cluster may differ in their headers, so they are not merged.
		var targets []Target
		var headers []*networking.Headers
		for _, weighted := range b.route.GetRoute() {
			if weighted.GetWeight() == 0 && len(b.route.GetRoute()) > 1 {
				continue
			}
			target := Target{xds.BlackHole, max(uint32(weighted.GetWeight()), 1)}
			if to, ok := r.destinationOf(p, b.owner, weighted.GetDestination(), dialledPort); ok {
				target.Cluster = to.name
			}
			targets, headers = append(targets, target), append(headers, weighted.GetHeaders())
		}
		rule.Targets, action.TargetHeaders = model.ListOf(targets...), model.ListOf(headers...)
	}
	rule.HTTP = action
	return rule
}

// answering returns the rule as one that forwards nothing.
func (r RouteRule) answering(action HTTPAction) RouteRule {
	return RouteRule{ForEnvoy: true, Name: r.Name, Match: r.Match, Fault: r.Fault, HTTP: action}
}

// rulesFor returns the rule once for each alternative of the branch's match.
func (r RouteRule) rulesFor(b branch, authority string) (rules []RouteRule) {
	if !r.ForEnvoy {
		for _, r.Match = range narrow(b.rootMatch, b.match, authority) {
			rules = append(rules, r)
		}
		return rules
	}
	path, ignoreCase, within := narrowPath(b.rootMatch, b.match)
	if !within {
		return nil
	}
	// What Envoy cannot check is left out, so the match is wider than the rule's, and must forward nothing.
	complete := true
	usable := func(text *TextMatch) bool {
		var err error
		if text.Kind == Regex {
			text.Value, err = config.EnvoyRegex(text.Value)
		}
		complete = complete && err == nil
		return err == nil
	}
	if !usable(&path) {
		path = TextMatch{}
		if root := pathMatch(b.rootMatch); root.Kind == Prefix {
			path, ignoreCase = root, b.rootMatch.GetIgnoreUriCase()
		}
	}
	var headers []HeaderMatch
	var query []QueryMatch
	for _, match := range [...]*networking.HTTPMatchRequest{b.rootMatch, b.match} {
		for c := range conditionsOf(match) {
			if usable(&c.TextMatch) {
				headers = append(headers, HeaderMatch{c.header, c.TextMatch, c.without})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(match.GetQueryParams())) {
			if text := textMatch(match.GetQueryParams()[name]); !config.IsQueryName(name) {
				complete = false
			} else if usable(&text) {
				query = append(query, QueryMatch{name, text})
			}
		}
	}
	r.Match = Match{Path: path, IgnoreCase: ignoreCase && path.Kind != Regex, Headers: model.ListOf(headers...), Query: model.ListOf(query...)}
	if !complete {
		r = r.answering(unusable)
	}
	return []RouteRule{r}
}
