package gatewayapi

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// RouteOutcome is that of a route of any kind. It is zero for one that does not exist, or has no parent of pilotd's.
type RouteOutcome struct {
	Outcome
	RouteStanding
}

// RouteStanding is all that a route adds to its own status, and to that of other objects. Routes that fare alike share its lists.
type RouteStanding struct {
	verdicts model.List[verdict]
	// Listeners and Gateways hold each that the route is attached to, once.
	Listeners model.List[AttachedListener]
	Gateways  model.List[model.ObjectID]
	// Backends holds each host that it leads those to, once.
	Backends []string
}

// verdict is how a route fares with one of pilotd's parents.
type verdict struct {
	// parent is an index of parentRefs.
	parent                       int
	refusal, unresolved, invalid Fault
}

// AttachedListener is a ServerName, with the Gateway or the ListenerSet that has it.
type AttachedListener struct {
	Owner  model.ObjectID
	Server string
}

// Parents returns an entry for each of pilotd's, given the spec that was translated.
func (s RouteStanding) Parents(spec *v1.CommonRouteSpec) (parents []v1.RouteParentStatus) {
	for v := range s.verdicts.All() {
		if v.parent >= len(spec.ParentRefs) { // A restored backup can give a generation another spec.
			continue
		}
		conditions := []metav1.Condition{v.refusal.Condition(accepted), v.unresolved.Condition(resolvedRefs)}
		if v.invalid.exists() && !v.refusal.exists() {
			conditions = append(conditions, v.invalid.warning(string(v1.RouteConditionPartiallyInvalid)))
		}
		parents = append(parents, v1.RouteParentStatus{ParentRef: spec.ParentRefs[v.parent], ControllerName: ControllerName, Conditions: conditions})
	}
	return parents
}

// RouteParts returns what all kinds of route have, or nil for another object. The status is the object's own.
func RouteParts(resource metav1.Object) (*v1.CommonRouteSpec, []v1.Hostname, *v1.RouteStatus) {
	switch route := resource.(type) {
	case *v1.HTTPRoute:
		return &route.Spec.CommonRouteSpec, route.Spec.Hostnames, &route.Status.RouteStatus
	case *v1.GRPCRoute:
		return &route.Spec.CommonRouteSpec, route.Spec.Hostnames, &route.Status.RouteStatus
	case *v1.TLSRoute:
		return &route.Spec.CommonRouteSpec, route.Spec.Hostnames, &route.Status.RouteStatus
	case *v1.TCPRoute:
		return &route.Spec.CommonRouteSpec, nil, &route.Status.RouteStatus
	default:
		return nil, nil, nil
	}
}

type routeBuilder struct {
	Translator
	RouteOutcome
	object    Object
	hostnames []v1.Hostname

	listeners   []AttachedListener
	attachments []ir.RouteAttachment
	gateways    []model.ObjectID
	services    []ir.Destination
}

// Route translates one of any kind.
func (t Translator) Route(id model.ObjectID) RouteOutcome {
	b := routeBuilder{Translator: t, object: t.Object(id)}
	spec, hostnames, _ := RouteParts(b.object.Resource)
	if spec == nil {
		return RouteOutcome{}
	}
	b.hostnames = hostnames
	// The mesh needs no ReferenceGrant, so its rules may differ from a gateway's.
	var rules [2]*ruleBuilder
	var verdicts []verdict
	for i, ref := range spec.ParentRefs {
		refusal, ours, inMesh := b.attach(ref)
		if !ours {
			continue
		}
		own := &rules[0]
		if inMesh {
			own = &rules[1]
		}
		if *own == nil {
			*own = t.rules(b.object, inMesh)
		}
		b.report(b.object, model.ItemPath("spec.parentRefs", i), refusal, "the route has no effect there")
		verdicts = append(verdicts, verdict{i, refusal, (*own).unresolved, (*own).invalid})
	}
	b.verdicts, b.Listeners, b.Gateways = model.ListOf(verdicts...), model.ListOf(b.listeners...), model.ListOf(b.gateways...)
	if len(b.attachments) > 0 {
		b.addForGateways(rules[0])
	}
	if len(b.services) > 0 {
		b.addForMesh(rules[1])
	}
	b.Findings = slices.Compact(model.SortFindings(b.Findings))
	return b.RouteOutcome
}

// anyHost leaves it to a route's attachments to say which hosts it is for.
var anyHost = []string{"*"}

func (b *routeBuilder) addForGateways(rules *ruleBuilder) {
	set := rules.set
	set.Hosts, set.Attachments = anyHost, b.attachments
	for _, gateway := range b.gateways {
		set.Gateways = append(set.Gateways, gatewayName(gateway))
	}
	b.Backends = rules.hosts
	b.Objects, b.Findings = append(b.Objects, set), append(b.Findings, rules.Findings...)
}

func (b *routeBuilder) addForMesh(rules *ruleBuilder) {
	set := rules.set
	set.Part, set.Services = "/mesh", b.services
	for _, service := range b.services {
		set.Hosts = append(set.Hosts, service.Host)
	}
	if len(set.HTTP)+len(set.TLS)+len(set.TCP) > 0 {
		b.Objects = append(b.Objects, set)
	}
	b.Findings = append(b.Findings, rules.Findings...)
}

func (b *routeBuilder) attach(ref v1.ParentReference) (refusal Fault, ours, inMesh bool) {
	id := model.ObjectID{Kind: KindName(or(ref.Kind, "Gateway")), Namespace: or(ref.Namespace, b.object.Source.Ref.Namespace), Name: string(ref.Name)}
	switch group := ptr.Deref(ref.Group, v1.GroupName); {
	case id.Kind == "Service" && (group == "" || group == "core"):
		return b.attachToService(id, ref), true, true
	case group != v1.GroupName:
		return refusal, false, false
	}
	p, ours := b.parent(id)
	if !ours {
		return refusal, false, false
	}
	if i := slices.IndexFunc(b.hostnames, func(name v1.Hostname) bool { return !isHostname(string(name)) }); i >= 0 {
		return FaultOf(v1.RouteReasonUnsupportedValue, "%.80q is not a hostname in lower case", b.hostnames[i]), true, false
	}
	return b.attachToListeners(p, ref), true, false
}

// attachToListeners gives the reason of the listener that came closest.
func (b *routeBuilder) attachToListeners(p parent, ref v1.ParentReference) Fault {
	route, owner := b.object.Source.Ref, p.Source.Ref.ID()
	var notAllowed, noHost Fault
	attached := false
	for _, listener := range p.listeners {
		if ptr.Deref(ref.SectionName, listener.Name) != listener.Name || ptr.Deref(ref.Port, listener.Port) != listener.Port {
			continue
		}
		kinds, _ := routeKinds(listener)
		hosts := sharedHosts(listener, b.hostnames)
		switch {
		case !slices.Contains(kinds, route.Kind):
			notAllowed = FaultOf(v1.RouteReasonNotAllowedByListeners, "the listener %s does not take the kind %s", listener.Name, route.Kind)
		case !b.admitsRoutes(listener, owner.Namespace, route.Namespace):
			notAllowed = FaultOf(v1.RouteReasonNotAllowedByListeners, "the listener %s does not take routes of namespace %s", listener.Name, route.Namespace)
		case len(hosts) == 0:
			noHost = FaultOf(v1.RouteReasonNoMatchingListenerHostname, "none of its hostnames is within %s, which the listener %s has", hostnameOf(listener), listener.Name)
		default:
			attached = true
			b.addListener(p, ServerName(owner, listener.Name), hosts)
		}
	}
	if attached {
		return Fault{}
	}
	return cmp.Or(noHost, notAllowed, FaultOf(v1.RouteReasonNoMatchingParent, "%s serves no listener with that name and port", describe(owner)))
}

func (b *routeBuilder) addListener(p parent, server string, hosts []string) {
	if listener := (AttachedListener{p.Source.Ref.ID(), server}); !slices.Contains(b.listeners, listener) {
		b.listeners = append(b.listeners, listener)
		b.attachments = append(b.attachments, ir.RouteAttachment{Gateway: gatewayName(p.gateway), To: server, Hosts: hosts})
	}
	if !slices.Contains(b.gateways, p.gateway) {
		b.gateways = append(b.gateways, p.gateway)
	}
}

// attachToService attaches to one that does not exist too, so that its first calls already take the route.
func (b *routeBuilder) attachToService(id model.ObjectID, ref v1.ParentReference) Fault {
	to := ir.Destination{Host: b.hostOf(id.Namespace, id.Name), Port: uint16(ptr.Deref(ref.Port, 0))}
	if !isHostname(to.Host) || to.Host[0] == '*' || ref.Port != nil && !isPort(*ref.Port) {
		return FaultOf(v1.RouteReasonUnsupportedValue, "%s, or its port, is not valid", describe(id))
	}
	service, named := b.Service(to.Host), func(port model.Port) bool {
		return or(ref.SectionName, port.Name) == port.Name && cmp.Or(to.Port, port.Number) == port.Number
	}
	refusal := FaultOf(v1.RouteReasonNoMatchingParent, "there is no %s", describe(id))
	if service != nil {
		refusal = FaultOf(v1.RouteReasonNoMatchingParent, "%s has no port of that name and number", describe(id))
		if i := slices.IndexFunc(service.Ports, named); i >= 0 && ref.SectionName != nil {
			refusal, to.Port = Fault{}, service.Ports[i].Number
		} else if i >= 0 {
			refusal = Fault{}
		}
	}
	if !slices.Contains(b.services, to) && (ref.SectionName == nil || !refusal.exists()) {
		b.services = append(b.services, to)
	}
	return refusal
}
