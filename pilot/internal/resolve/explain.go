package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// ServiceOf returns the service that a route configuration is for, or nil.
func (r Resolver) ServiceOf(route xds.ClusterName) *model.Service {
	service, _ := r.serviceOrPod(route.Host, route.Port)
	return service
}

// VirtualServiceVerdicts says which of a host's VirtualServices the client gets, and why not the others.
func (r Resolver) VirtualServiceVerdicts(route xds.ClusterName) (verdicts []report.Verdict) {
	p := r.Catalog.HostConfig(route.Host)
	winner, _ := p.onPort(r.Client, route.Port).virtualServiceFor(r.Client)
	for rule := range p.virtualServices.all() {
		verdict := report.Verdict{Rule: rule.Ref.String()}
		switch {
		case rule == winner:
			if !r.hasRouteIn(p, rule, route.Port) {
				verdict.LostBecause = "none of its routes is for this client and port"
			}
		case !p.exportsRoutes(rule, r.Client.Namespace()):
			verdict.LostBecause = notExported(r.Client)
		case !p.mesh.importsOn(r.Client, rule.Ref.Namespace, route.Host, route.Port):
			verdict.LostBecause = "the client's Sidecar does not import it"
		case rule.pattern != winner.pattern:
			verdict.LostBecause = "its host " + rule.pattern + " is less specific"
		default:
			verdict.LostBecause = "only one applies, and " + nameOf(winner.Object) + " comes first by namespace or age"
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

func (r Resolver) hasRouteIn(p HostConfig, root virtualService, port uint16) bool {
	for b := range p.branches(root) {
		if b.selects(r.Client, port) {
			return true
		}
	}
	return false
}

// DestinationRuleVerdicts says which of a cluster's DestinationRules the client gets, and why not the others.
func (r Resolver) DestinationRuleVerdicts(name xds.ClusterName) (verdicts []report.Verdict) {
	to, ok := r.destination(name)
	if !ok {
		return nil
	}
	p := to.host
	winners := p.destinationRulesFor(r.Client, to.service.Namespace)
	for rule := range p.destinationRules.all() {
		verdict := report.Verdict{Rule: rule.Ref.String()}
		switch namespace := rule.Ref.Namespace; {
		case slices.Contains(winners, rule):
		case !p.appliesTo(rule, r.Client) && rule.spec.GetWorkloadSelector() != nil:
			verdict.LostBecause = "its workloadSelector does not select the client"
		case !p.appliesTo(rule, r.Client):
			verdict.LostBecause = notExported(r.Client)
		case namespace != r.Client.Namespace() && namespace != to.service.Namespace && namespace != p.mesh.rootNamespace():
			verdict.LostBecause = "it is not in the client's namespace, the service's or the root"
		case len(winners) > 0 && namespace == winners[0].Ref.Namespace:
			verdict.LostBecause = "its host " + rule.pattern + " is less specific"
		default:
			verdict.LostBecause = "the client's namespace comes first, then the service's, then the root"
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

func notExported(client *model.TrackedProxy) string {
	return "it is not exported to namespace " + client.Namespace()
}

// WhyUnknown says why a target has no listener. Hosts holds every service's host, for a suggestion.
func (r Resolver) WhyUnknown(target string, hosts []string) string {
	host, port, ok := xds.SplitTarget(target)
	if !ok {
		return "it is not of the form HOST or HOST:PORT"
	}
	candidates := r.candidateHosts(host)
	if headless, _ := r.pod(r.podHost(host), 0); headless != nil {
		candidates = append(candidates, headless.Host)
	}
	for _, candidate := range candidates {
		p, service := r.Catalog.HostConfig(candidate), r.service(candidate)
		switch {
		case len(p.services) == 0:
		case p.ServiceFor(r.Client) == nil:
			return candidate + " is not exported to namespace " + r.Client.Namespace()
		case service == nil:
			return candidate + " is an alias that leads round in a circle"
		case !p.mesh.imports(r.Client, service.Namespace, service.Host):
			return "the client's Sidecar does not import " + service.Host
		case port != 0 && !r.importsPort(service, port):
			return "the client's Sidecar does not import this port of " + service.Host
		case len(service.Ports) == 0 && service.Resolution != model.Alias:
			return service.Host + " has no ports"
		default:
			ports := make([]string, len(service.Ports))
			for i, port := range service.Ports {
				ports[i] = strconv.Itoa(int(port.Number))
			}
			return "name one of the ports of " + service.Host + ": " + cmp.Or(strings.Join(ports, ", "), "any, as it is an alias")
		}
	}
	// The suffix that most hosts share would make any two look near.
	suffix := ".svc." + r.Domain
	var known, namesakes []string
	for _, other := range slices.Sorted(slices.Values(hosts)) {
		if known = append(known, strings.TrimSuffix(other, suffix)); strings.HasPrefix(other, host+".") {
			namesakes = append(namesakes, known[len(known)-1])
		}
	}
	hint := suggest.Hint(strings.TrimSuffix(r.candidateHosts(host)[0], suffix), known)
	if len(namesakes) > 0 {
		hint = fmt.Sprintf(" (did you mean %q?)", namesakes[0])
	}
	return "no service or VirtualService has this name" + hint
}

// Explain describes a rule in words.
func (r RouteRule) Explain() report.Route {
	route := report.Route{Name: r.Name, Match: r.Match.String()}
	var total float64
	for target := range r.Targets.All() {
		total += float64(target.Weight)
	}
	for target := range r.Targets.All() {
		route.Targets = append(route.Targets, report.Target{Cluster: target.Cluster.String(), Percent: 100 * float64(target.Weight) / total})
	}
	add := func(applies bool, format string, args ...any) {
		if applies {
			route.Policy = append(route.Policy, fmt.Sprintf(format, args...))
		}
	}
	conditions, _ := config.RetryConditions(r.Retries.GetRetryOn())
	retries, delay, abort := min(r.Retries.GetAttempts(), config.MaxRetries), r.Fault.GetDelay(), r.Fault.GetAbort()
	if r.ForEnvoy {
		var statuses []uint32
		conditions, statuses = config.EnvoyRetryConditions(r.Retries.GetRetryOn())
		if retries = r.Retries.GetAttempts(); len(statuses) > 0 {
			conditions += fmt.Sprint(" ", statuses)
		}
		add(r.HTTP.Redirect != nil, "redirected")
		add(r.HTTP.DirectResponse != nil, "answered with HTTP status %d", r.HTTP.DirectResponse.GetStatus())
		add(r.HTTP.Rewrite != nil, "rewritten")
		add(r.HTTP.Headers != nil || !r.HTTP.TargetHeaders.Empty(), "headers edited")
		add(r.Retries.GetPerTryTimeout() != nil, "timeout %s for each try", r.Retries.GetPerTryTimeout().AsDuration())
	}
	add(r.FailWith != 0, "every call fails, in place of HTTP status %d", r.FailWith)
	add(r.Timeout > 0, "timeout %s", r.Timeout)
	add(retries == 1 && conditions != "", "1 retry on %s", conditions)
	add(retries > 1 && conditions != "", "%d retries on %s", retries, conditions)
	add(retries == 0 || conditions == "", "no retries")
	add(delay.GetFixedDelay() != nil, "%v%% delayed by %s", DelayPercent(delay), delay.GetFixedDelay().AsDuration())
	if share := abort.GetPercentage().GetValue(); r.FailWith == 0 {
		add(abort.GetGrpcStatus() != "", "%v%% aborted with %s", share, abort.GetGrpcStatus())
		add(abort.GetHttpStatus() != 0, "%v%% aborted with HTTP status %d", share, abort.GetHttpStatus())
	}
	return route
}

func (m Match) String() string {
	var conditions []string
	if m.Path.Kind != AnyText {
		conditions = append(conditions, "path "+m.Path.describe(false)+map[bool]string{true: " in any case"}[m.IgnoreCase])
	}
	for header := range m.Headers.All() {
		conditions = append(conditions, "header "+header.Name+" "+header.describe(header.Invert))
	}
	for query := range m.Query.All() {
		conditions = append(conditions, "query parameter "+query.Name+" "+query.describe(false))
	}
	return cmp.Or(strings.Join(conditions, " and "), "any call")
}

func (m TextMatch) describe(inverted bool) string {
	verbs := [...][2]string{
		AnyText: {"is present", "is absent"}, Exact: {"is", "is not"}, Prefix: {"starts with", "does not start with"},
		Suffix: {"ends with", "does not end with"}, Regex: {"matches", "does not match"},
	}[m.Kind]
	verb := verbs[0]
	if inverted {
		verb = verbs[1]
	}
	if m.Kind == AnyText {
		return verb
	}
	return verb + " " + strconv.Quote(m.Value)
}

func (b Balancer) String() string {
	return [...]string{"round robin", "least request", "weighted by utilization", "ring hash", "random", "maglev"}[b]
}
