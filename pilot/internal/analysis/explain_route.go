package analysis

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// What each kind of client does with a direct response.
const (
	grpcAnswer  = "every call fails, in place of HTTP status %d"
	envoyAnswer = "answered with HTTP status %d"
)

func explainTargets(targets model.List[resolve.Target]) []report.Target {
	var total float64
	for target := range targets.All() {
		total += float64(target.Weight)
	}
	shares := []report.Target{}
	for target := range targets.All() {
		shares = append(shares, report.Target{Cluster: target.Cluster.String(), Percent: 100 * float64(target.Weight) / total})
	}
	return shares
}

func explainStream(rule resolve.StreamRule, protocol model.Protocol) report.Route {
	match := "any connection"
	if protocol.MayBeHTTP() {
		match += " that is not HTTP"
	}
	if rule.Destination.IsValid() {
		match += " to " + rule.Destination.String()
	}
	if rule.ServerName != "" {
		match += " with the server name " + rule.ServerName
	}
	return report.Route{Match: match, Targets: explainTargets(rule.Targets), Policy: []string{"passed on whole"}}
}

// explainRule describes in words a rule that has been lowered for its client.
func explainRule(rule resolve.RouteRule, answer string) report.Route {
	route := report.Route{Name: rule.Name, Match: describeMatch(rule.Match), Targets: explainTargets(rule.Targets)}
	add := func(applies bool, text string) {
		if applies {
			route.Policy = append(route.Policy, text)
		}
	}
	retry, delay, abort := rule.Retry.Get(), rule.Fault.Get().Delay.Get(), rule.Fault.Get().Abort.Get()
	conditions := strings.Join(retry.On.Slice(), ",")
	add(rule.DirectResponse.IsSet(), fmt.Sprintf(answer, rule.DirectResponse.Get().Status))
	add(rule.Redirect.IsSet(), "redirected")
	add(rule.Rewrite.IsSet(), "rewritten")
	add(rule.Headers.IsSet(), "headers edited")
	add(rule.CORS.IsSet(), "CORS")
	for mirror := range rule.Mirrors.All() {
		add(true, fmt.Sprintf("%v%% mirrored to %s", mirror.Percent, mirror.Cluster))
	}
	add(rule.Timeout.Get() > 0, fmt.Sprintf("timeout %s", rule.Timeout.Get()))
	add(retry.Attempts == 0, "no retries")
	add(retry.Attempts == 1, "1 retry on "+conditions)
	add(retry.Attempts > 1, fmt.Sprintf("%d retries on %s", retry.Attempts, conditions))
	add(delay.Fixed > 0, fmt.Sprintf("%v%% delayed by %s", delay.Percent, delay.Fixed))
	add(!rule.Answers() && abort.GRPCStatus != "", fmt.Sprintf("%v%% aborted with %s", abort.Percent, abort.GRPCStatus))
	add(!rule.Answers() && abort.HTTPStatus != 0, fmt.Sprintf("%v%% aborted with HTTP status %d", abort.Percent, abort.HTTPStatus))
	return route
}

func describeMatch(m ir.RequestMatch) string {
	var conditions []string
	if m.Path.Kind != ir.AnyText {
		conditions = append(conditions, "path "+describeText(m.Path, false))
		if m.IgnoreCase {
			conditions[0] += " in any case"
		}
	}
	for header := range m.Headers.All() {
		conditions = append(conditions, "header "+header.Name+" "+describeText(header.TextMatch, header.Invert))
	}
	for query := range m.Query.All() {
		conditions = append(conditions, "query parameter "+query.Name+" "+describeText(query.TextMatch, false))
	}
	return cmp.Or(strings.Join(conditions, " and "), "any call")
}

var verbs = map[ir.TextKind]struct{ plain, inverted string }{
	ir.AnyText: {"is present", "is absent"}, ir.Exact: {"is", "is not"}, ir.Prefix: {"starts with", "does not start with"},
	ir.Segments: {"is or is under", "is not under"}, ir.Suffix: {"ends with", "does not end with"}, ir.Regex: {"matches", "does not match"},
}

func describeText(m ir.TextMatch, inverted bool) string {
	verb := verbs[m.Kind].plain
	if inverted {
		verb = verbs[m.Kind].inverted
	}
	if m.Kind == ir.AnyText {
		return verb
	}
	return verb + " " + strconv.Quote(m.Value)
}
