package gatewayapi

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// These are the CRDs' limits, for files.
const maxRules, maxPerRule, maxWeight = 16, 64, 1_000_000

// ruleBuilder makes the rules of one route.
type ruleBuilder struct {
	Translator
	Outcome
	object Object
	inMesh bool
	set    *ir.RouteSet
	// hosts holds each backend once.
	hosts   []string
	regexes istio.RegexBudget
	// unresolved and invalid are the first of their sort.
	unresolved, invalid Fault
}

func (t Translator) rules(object Object, inMesh bool) *ruleBuilder {
	b := &ruleBuilder{Translator: t, object: object, inMesh: inMesh, set: &ir.RouteSet{Source: new(object.Source), Merges: true}}
	switch route := object.Resource.(type) {
	case *v1.HTTPRoute:
		b.set.MissingIsError = true
		rules := route.Spec.Rules
		if len(rules) == 0 {
			rules = []v1.HTTPRouteRule{{}}
		}
		for i, rule := range rules {
			b.addHTTPRule(i, rule, func() ([]ir.HTTPMatch, Fault) { return eachMatch(rule.Matches, b.httpMatch) })
		}
	case *v1.GRPCRoute:
		for i, rule := range route.Spec.Rules {
			b.addHTTPRule(i, asHTTPRule(rule), func() ([]ir.HTTPMatch, Fault) { return eachMatch(rule.Matches, b.grpcMatch) })
		}
	case *v1.TLSRoute:
		for i, rule := range route.Spec.Rules {
			b.set.TLS = append(b.set.TLS, b.streamRule(i, rule.BackendRefs))
		}
	case *v1.TCPRoute:
		for i, rule := range route.Spec.Rules {
			b.set.TCP = append(b.set.TCP, b.streamRule(i, rule.BackendRefs))
		}
	}
	return b
}

func (b *ruleBuilder) streamRule(index int, backends []v1.BackendRef) (route ir.StreamRoute) {
	for i, backend := range backends {
		if weight := weightOf(backend); weight > 0 {
			to := b.destination(model.ItemPath(model.ItemPath("spec.rules", index)+".backendRefs", i), backend.BackendObjectReference)
			route.Destinations = append(route.Destinations, ir.WeightedDestination{Destination: to, Weight: weight})
		}
	}
	return route
}

func weightOf(backend v1.BackendRef) uint32 {
	return uint32(min(max(ptr.Deref(backend.Weight, 1), 0), maxWeight))
}

// asHTTPRule returns all of a rule but its matches.
func asHTTPRule(rule v1.GRPCRouteRule) v1.HTTPRouteRule {
	filters := func(own []v1.GRPCRouteFilter) (all []v1.HTTPRouteFilter) {
		for _, f := range own {
			all = append(all, v1.HTTPRouteFilter{
				Type: v1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier, ResponseHeaderModifier: f.ResponseHeaderModifier,
				RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
			})
		}
		return all
	}
	same := v1.HTTPRouteRule{Name: rule.Name, Filters: filters(rule.Filters), SessionPersistence: rule.SessionPersistence}
	for _, backend := range rule.BackendRefs {
		same.BackendRefs = append(same.BackendRefs, v1.HTTPBackendRef{BackendRef: backend.BackendRef, Filters: filters(backend.Filters)})
	}
	return same
}

// addHTTPRule has a rule that cannot be carried out fail its requests, which must not go on to a rule that lacks its filters.
func (b *ruleBuilder) addHTTPRule(index int, rule v1.HTTPRouteRule, matchesOf func() ([]ir.HTTPMatch, Fault)) {
	path, ref := model.ItemPath("spec.rules", index), b.object.Source.Ref
	matches, fault := matchesOf()
	if index >= maxRules || len(matches)+len(rule.BackendRefs)+len(rule.Filters) > 2*maxPerRule {
		fault = unsupported("a route may have %d rules, each with %d matches, filters and backends", maxRules, 2*maxPerRule)
	}
	if fault.exists() {
		b.invalid = cmp.Or(b.invalid, Fault{fault.Reason, "Dropped Rule " + path + ": " + fault.Message})
		b.report(b.object, path, fault, "the rule is left out")
		return
	}
	b.nameFields(index)
	route := ir.HTTPRoute{Name: ref.Namespace + "." + ref.Name + "." + or(rule.Name, path[len("spec.rules["):len(path)-1]), Matches: matches}
	if fault := cmp.Or(b.applyFilters(&route, path, rule.Filters), b.applyBackends(&route, path, rule.BackendRefs), applyTimeouts(&route, rule)); fault.exists() {
		b.invalid = cmp.Or(b.invalid, Fault{fault.Reason, "Dropped Rule " + path + ", whose requests fail: " + fault.Message})
		b.report(b.object, path, fault, "the requests that it matches fail")
		route = ir.HTTPRoute{Name: route.Name, Matches: matches}
	}
	if rule.SessionPersistence != nil {
		b.Findings = append(b.Findings, b.object.Source.Finding(model.Warning, path+".sessionPersistence", "pilotd does not act on it", "it is ignored"))
	}
	b.set.HTTP = append(b.set.HTTP, route)
}

// rulesInOrder is the WrittenAs of every route that has lost no rule.
var rulesInOrder = func() map[string]string {
	paths := map[string]string{}
	for i := range maxRules {
		paths[model.ItemPath("spec.http", i)] = model.ItemPath("spec.rules", i)
	}
	return paths
}()

// nameFields lets the Findings about the next route of the model name the fields of the rule that the user wrote.
func (b *ruleBuilder) nameFields(rule int) {
	if next := len(b.set.HTTP); next == rule {
		b.set.WrittenAs = rulesInOrder
	} else {
		paths := map[string]string{model.ItemPath("spec.http", next): model.ItemPath("spec.rules", rule)}
		for i := range next {
			path := model.ItemPath("spec.http", i)
			paths[path] = b.set.WrittenAs[path]
		}
		b.set.WrittenAs = paths
	}
}

func unsupported(format string, args ...any) Fault {
	return FaultOf(v1.RouteReasonUnsupportedValue, format, args...)
}

func (b *ruleBuilder) applyBackends(route *ir.HTTPRoute, path string, backends []v1.HTTPBackendRef) Fault {
	for i, backend := range backends {
		to := ir.WeightedDestination{Destination: b.destination(model.ItemPath(path+".backendRefs", i), backend.BackendObjectReference), Weight: weightOf(backend.BackendRef)}
		for _, filter := range backend.Filters {
			if !editHeaders(&to.Headers, filter) {
				return unsupported("a backend's filters can only edit headers, and this is a %.40s", filter.Type)
			}
		}
		if to.Weight > 0 {
			route.Destinations = append(route.Destinations, to)
		}
	}
	return Fault{}
}

// destination has no host if the reference itself is at fault. Whether a host exists is for resolution to tell each client.
func (b *ruleBuilder) destination(field string, ref v1.BackendObjectReference) (to ir.Destination) {
	from := b.object.Source.Ref
	id := model.ObjectID{Kind: or(ref.Kind, "Service"), Namespace: or(ref.Namespace, from.Namespace), Name: string(ref.Name)}
	host, group := b.hostOf(id.Namespace, id.Name), or(ref.Group, "")
	isHost := group == "networking.istio.io" && id.Kind == "Hostname"
	if isHost {
		host = id.Name
	}
	var fault Fault
	switch service := b.Service(host); {
	case !isHost && (group != "" || id.Kind != "Service"):
		fault = FaultOf(v1.RouteReasonInvalidKind, "expected a Service, or a Hostname of networking.istio.io, found %s", describe(id))
	case !isPort(ptr.Deref(ref.Port, 0)):
		fault = FaultOf(v1.RouteReasonBackendNotFound, "%s needs a port", describe(id))
	case !b.inMesh && (!isHost && !b.permits(from, id) || !b.mayCall(host)):
		fault = FaultOf(v1.RouteReasonRefNotPermitted, "no ReferenceGrant lets it refer to %s, or to what that is another name for", describe(id))
	default:
		if service != nil {
			host = service.Host // It is the same text, and in memory anyway.
		}
		to = ir.Destination{Host: host, Port: uint16(*ref.Port)}
		if !slices.Contains(b.hosts, host) {
			b.hosts = append(b.hosts, host)
		}
		if service == nil {
			fault = FaultOf(v1.RouteReasonBackendNotFound, "there is no %s", describe(id))
		} else if _, has := service.Port(to.Port); !has && service.Resolution != model.Alias {
			fault = FaultOf(v1.RouteReasonBackendNotFound, "%s has no port %d", describe(id), to.Port)
		}
	}
	b.unresolved = cmp.Or(b.unresolved, fault)
	b.report(b.object, field, fault, "its share of the traffic fails")
	return to
}

// mayCall lets neither a Service's hostname nor an ExternalName for it stand in for the grant that the Service would need.
func (b *ruleBuilder) mayCall(host string) bool {
	for range model.MaxAliasHops {
		name, rest, _ := strings.Cut(strings.TrimSuffix(strings.ToLower(host), "."), ".")
		namespace, inCluster := strings.CutSuffix(rest, ".svc."+b.Domain)
		if inCluster && !b.permits(b.object.Source.Ref, model.ObjectID{Kind: "Service", Namespace: namespace, Name: name}) {
			return false
		}
		service := b.Service(host)
		if service == nil || service.Resolution != model.Alias {
			break
		}
		host = service.AliasFor
	}
	return true
}

// The API has a request retried whenever its connection fails.
var connectionFaults = []string{"connect-failure", "refused-stream", "reset"}

func applyTimeouts(route *ir.HTTPRoute, rule v1.HTTPRouteRule) (fault Fault) {
	duration := func(text *v1.Duration) (none ir.Optional[time.Duration]) {
		if text == nil {
			return none
		}
		value, err := time.ParseDuration(string(*text))
		if err != nil || value < 0 {
			fault = unsupported("expected a duration such as 1s, found %.40q", *text)
		}
		if value <= 0 {
			return none
		}
		return ir.Some(value)
	}
	timeouts := ptr.Deref(rule.Timeouts, v1.HTTPRouteTimeouts{})
	route.Timeout = duration(timeouts.Request)
	retry, perTry := ir.DefaultRetry, duration(timeouts.BackendRequest)
	if written := rule.Retry; written != nil {
		conditions := slices.Clone(connectionFaults)
		for _, code := range written.Codes {
			conditions = append(conditions, strconv.Itoa(int(code)))
		}
		retry = ir.Retry{Attempts: uint32(min(max(ptr.Deref(written.Attempts, 2), 0), math.MaxUint16)), On: model.ListOf(conditions...), Backoff: duration(written.Backoff)}
	}
	if retry.Attempts == 0 {
		route.Timeout = cmp.Or(perTry, route.Timeout)
	} else {
		retry.PerTryTimeout = perTry
	}
	if retry != ir.DefaultRetry {
		route.Retry = ir.Some(retry)
	}
	return fault
}
