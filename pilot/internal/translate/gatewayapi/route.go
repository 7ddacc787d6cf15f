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

// RouteOutcome is that of a route of any kind.
type RouteOutcome struct {
	Outcome
	// Parents has an entry for each of pilotd's.
	Parents []v1.RouteParentStatus
	// Listeners holds each that the route is attached to, once.
	Listeners []AttachedListener
	// Backends holds each Service that it leads a Gateway to, once.
	Backends []GatewayBackend
}

// AttachedListener is a ServerName, with the Gateway or the ListenerSet that has it.
type AttachedListener struct {
	Owner  model.ObjectID
	Server string
}

// GatewayBackend is a host that a Gateway routes to.
type GatewayBackend struct {
	Gateway model.ObjectID
	Host    string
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

	attachments []ir.RouteAttachment
	gateways    []model.ObjectID
	services    []ir.Destination
}

// Route returns nil for one that does not exist, or has no parent of pilotd's.
func (t Translator) Route(id model.ObjectID) *RouteOutcome {
	b := routeBuilder{Translator: t, object: t.Object(id)}
	spec, hostnames, _ := RouteParts(b.object.Resource)
	if spec == nil {
		return nil
	}
	b.hostnames = hostnames
	// The mesh needs no ReferenceGrant, so its rules may differ from a gateway's.
	var rules [2]*ruleBuilder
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
		conditions := []metav1.Condition{refusal.Condition(accepted), (*own).unresolved.Condition(resolvedRefs)}
		if invalid := (*own).invalid; invalid.exists() && !refusal.exists() {
			conditions = append(conditions, invalid.warning(string(v1.RouteConditionPartiallyInvalid)))
		}
		b.Parents = append(b.Parents, v1.RouteParentStatus{ParentRef: ref, ControllerName: ControllerName, Conditions: conditions})
	}
	if len(b.Parents) == 0 {
		return nil
	}
	if len(b.attachments) > 0 {
		b.addForGateways(rules[0])
	}
	if len(b.services) > 0 {
		b.addForMesh(rules[1])
	}
	b.Findings = slices.Compact(model.SortFindings(b.Findings))
	return new(b.RouteOutcome)
}

func (b *routeBuilder) addForGateways(rules *ruleBuilder) {
	set := rules.set
	set.Hosts, set.Attachments = []string{"*"}, b.attachments
	for _, gateway := range b.gateways {
		set.Gateways = append(set.Gateways, gatewayName(gateway))
		for _, host := range rules.hosts {
			b.Backends = append(b.Backends, GatewayBackend{gateway, host})
		}
	}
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
	if listener := (AttachedListener{p.Source.Ref.ID(), server}); !slices.Contains(b.Listeners, listener) {
		b.Listeners = append(b.Listeners, listener)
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
