// Package envoy generates the resources of a stock Envoy.
//
// Envoy can do nearly all that the model says, but rejects a whole route table for one field that it
// cannot use. The lowering finds such a field, and has its route answer with status 500, so that no
// request goes on to a later route that was not meant for it.
package envoy

import (
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// Lowering implements resolve.Lowering.
type Lowering struct{}

// Action implements resolve.Lowering.
func (Lowering) Action(rule resolve.RouteRule) resolve.RouteRule {
	return lowerAction(rule, common.Notes{})
}

// Match implements resolve.Lowering.
func (Lowering) Match(rule resolve.RouteRule, _ string) []resolve.RouteRule {
	var complete bool
	rule.Match, complete = lowerMatch(rule.Match, common.Notes{})
	if !complete {
		rule = unusable(rule)
	}
	return []resolve.RouteRule{rule}
}

// Size implements resolve.Lowering. An action is measured as it is built, so a new field needs no estimate.
func (Lowering) Size(rule resolve.RouteRule) int {
	size := common.RuleSize(rule) + len(rule.Match.StatPrefix)
	plain := rule.HTTPAction == ir.HTTPAction{Timeout: rule.Timeout, Retry: rule.Retry} && rule.Retry.Get() == ir.DefaultRetry
	if plain && rule.Mirrors.Empty() && !rule.Hash.IsSet() && !editsTargets(rule) {
		return size
	}
	rule.Match = ir.RequestMatch{}
	return size + proto.Size(Route(rule, 0))
}

// Policy implements resolve.Lowering.
func (Lowering) Policy(policy ir.TrafficPolicy) ir.TrafficPolicy { return policy }

// Review lowers all parts of an object, for the sake of the notes.
func Review(object ir.Object, n common.Notes) {
	set, ok := object.(*ir.RouteSet)
	if !ok {
		return
	}
	for i := range set.HTTP {
		route, n := &set.HTTP[i], n.Item("spec.http", i)
		for j, match := range route.Matches {
			lowerMatch(match.RequestMatch, n.Item("match", j))
		}
		lowerAction(common.Unresolved(route), n)
	}
}

const cannotUse = "Envoy cannot use it: "

func lowerAction(rule resolve.RouteRule, n common.Notes) resolve.RouteRule {
	if field, err := checkAction(rule); err != nil {
		n.Warn(field, cannotUse+err.Error(), "Envoy answers the route's requests with status 500")
		return unusable(rule)
	}
	rule.CORS = lowerCORS(rule.CORS, n)
	switch {
	case rule.Answers():
		return resolve.RouteRule{Name: rule.Name, HTTPAction: rule.HTTPAction}
	case !editsTargets(rule): // Otherwise those of one cluster may differ.
		rule.Targets = common.MergeTargets(rule.Targets)
	}
	return rule
}

func editsTargets(rule resolve.RouteRule) bool {
	for target := range rule.Targets.All() {
		if target.Headers.IsSet() {
			return true
		}
	}
	return false
}

// unusable returns the rule as one that forwards nothing.
func unusable(rule resolve.RouteRule) resolve.RouteRule {
	action := ir.HTTPAction{Fault: rule.Fault, DirectResponse: ir.Some(ir.DirectResponse{Status: http.StatusInternalServerError})}
	return resolve.RouteRule{Name: rule.Name, Match: rule.Match, HTTPAction: action}
}

// lowerMatch leaves out what Envoy cannot check. The match is then not complete, but wider than the rule's.
func lowerMatch(match ir.RequestMatch, n common.Notes) (lowered ir.RequestMatch, complete bool) {
	const effect = "Envoy answers the requests that meet the rest of the match with status 500"
	complete = true
	usable := func(text *ir.TextMatch, n common.Notes) bool {
		err := lowerText(text)
		if err != nil {
			complete = false
			n.Warn("regex", cannotUse+err.Error(), effect)
		}
		return err == nil
	}
	if !usable(&match.Path, n.At("uri")) {
		match.Path = ir.TextMatch{}
	}
	var headers []ir.HeaderMatch
	for i, header := range match.Headers.Slice() {
		if strings.HasPrefix(header.Name, "@") {
			complete = false
			n.Item("headers", i).Warn("", "pilotd does not route by a JWT's claims", effect)
		} else if usable(&header.TextMatch, n.Item("headers", i)) {
			headers = append(headers, header)
		}
	}
	var query []ir.QueryMatch
	for i, parameter := range match.Query.Slice() {
		if parameter.Name == "" || len(parameter.Name) > maxQueryName {
			complete = false
			n.Warn("queryParams", fmt.Sprintf("Envoy needs names of 1 to %d bytes", maxQueryName), effect)
		} else if usable(&parameter.TextMatch, n.Item("queryParams", i)) {
			query = append(query, parameter)
		}
	}
	match.IgnoreCase = match.IgnoreCase && match.Path.Kind != ir.Regex
	match.Headers, match.Query = model.ListOf(headers...), model.ListOf(query...)
	return match, complete
}
