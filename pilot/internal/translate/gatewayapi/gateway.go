package gatewayapi

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// GatewayOutcome is that of a Gateway with its ListenerSets. Its statuses count no routes.
type GatewayOutcome struct {
	Outcome
	// Status lacks the addresses, and the condition Programmed.
	Status v1.GatewayStatus
	Sets   map[model.ObjectID]v1.ListenerSetStatus
	// Refusal is why the Gateway is not served, and has no Infrastructure then.
	Refusal        Fault
	Infrastructure Infrastructure
	// Secrets names those that its proxies need.
	Secrets []string
}

// reservedPorts are those of the agent and of Envoy itself.
var reservedPorts = []v1.PortNumber{15000, 15001, 15006, 15020, 15021, 15090}

type gatewayBuilder struct {
	Translator
	GatewayOutcome
	object  Object
	spec    *v1.GatewaySpec
	gateway ir.Gateway
	claims  portClaims
}

// Gateway returns nil for one that does not exist, or is another controller's.
func (t Translator) Gateway(id model.ObjectID) *GatewayOutcome {
	own, ours := t.parent(id)
	if !ours {
		return nil
	}
	resource := own.Resource.(*v1.Gateway)
	b := gatewayBuilder{
		Translator: t, object: own.Object, spec: &resource.Spec, claims: portClaims{map[v1.PortNumber]v1.ProtocolType{}, map[portHost]string{}},
		gateway: ir.Gateway{
			Source: &own.Source, Name: gatewayName(id), Namespace: id.Namespace, Selector: model.NewLabels(PodSelector(id.Name)),
			Target: ir.ObjectName{Namespace: id.Namespace, Name: id.Name}, Class: string(resource.Spec.GatewayClassName),
		},
	}
	b.Infrastructure, b.Refusal = t.infrastructure(resource)
	b.gateway.OwnPorts = b.Infrastructure.Service == ""
	if !b.gateway.OwnPorts {
		b.gateway.Service = t.hostOf(id.Namespace, b.Infrastructure.Service)
	}
	var invalid int
	b.Status.Listeners, _, invalid = b.addListeners(own)
	b.addSets(id)
	if len(b.gateway.Servers) == 0 {
		b.Refusal = cmp.Or(b.Refusal, FaultOf(v1.GatewayReasonListenersNotValid, "no listener is valid"))
	}
	acceptance := b.Refusal.Condition(accepted)
	if invalid > 0 && !b.Refusal.exists() {
		acceptance = FaultOf(v1.GatewayReasonListenersNotValid, "%d of the listeners are not valid", invalid).warning(accepted)
	}
	b.Status.Conditions = append(b.Status.Conditions, acceptance, b.addClientCertificate().Condition(resolvedRefs))
	if slices.ContainsFunc(b.gateway.Servers, func(s ir.Server) bool { return s.TLS.Get().Clients == ir.UnverifiedCertificate }) {
		insecure := FaultOf(v1.GatewayReasonConfigurationChanged, "clients without a valid certificate are let in")
		b.Status.Conditions = append(b.Status.Conditions, insecure.warning(string(v1.GatewayConditionInsecureFrontendValidationMode)))
	}
	if b.Refusal.exists() {
		b.report(own.Object, "spec", b.Refusal, "the Gateway is not served")
		b.Secrets = nil
	} else {
		b.Objects = []ir.Object{new(b.gateway)}
	}
	return new(b.GatewayOutcome)
}

func (o *Outcome) report(object Object, field string, fault Fault, effect string) {
	if fault.exists() {
		o.Findings = append(o.Findings, object.Source.Finding(model.Error, field, fault.Message, effect))
	}
}

func (b *gatewayBuilder) addSets(gateway model.ObjectID) {
	var attached int32
	b.Sets = map[model.ObjectID]v1.ListenerSetStatus{}
	for _, object := range b.Listed(setsOf(gateway)) {
		set, _ := b.parent(object.Source.Ref.ID())
		listeners, working, invalid := b.addListeners(set)
		var refusal Fault
		switch {
		case len(set.listeners) == 0:
			refusal = FaultOf(v1.ListenerSetReasonNotAllowed, "the Gateway's allowedListeners do not take this namespace")
			b.report(object, "spec.parentRef", refusal, "the listeners are not served")
		case b.Refusal.exists():
			refusal = FaultOf(v1.ListenerSetReasonParentNotAccepted, "%s", b.Refusal.Message)
		case working == 0:
			refusal = FaultOf(v1.ListenerSetReasonListenersNotValid, "no listener is valid")
		default:
			attached++
		}
		status := v1.ListenerSetStatus{Conditions: []metav1.Condition{refusal.Condition(accepted), refusal.Condition(Programmed)}}
		if invalid > 0 && !refusal.exists() {
			status.Conditions[0] = FaultOf(v1.ListenerSetReasonListenersNotValid, "%d of the listeners are not valid", invalid).warning(accepted)
		}
		for _, listener := range listeners {
			status.Listeners = append(status.Listeners, v1.ListenerEntryStatus(listener))
		}
		b.Sets[object.Source.Ref.ID()] = status
	}
	if b.spec.AllowedListeners != nil || len(b.Sets) > 0 {
		b.Status.AttachedListenerSets = &attached
	}
}

// addListeners counts those that take connections, and those that are not accepted.
func (b *gatewayBuilder) addListeners(owner parent) (statuses []v1.ListenerStatus, working, invalid int) {
	for i, listener := range owner.listeners {
		name, field := ServerName(owner.Source.Ref.ID(), listener.Name), model.ItemPath("spec.listeners", i)
		kinds, kindFault := routeKinds(listener)
		refusal, conflict, faults := listenerFault(listener, owner.listeners[:i]), Fault{}, tlsFaults{}
		if !refusal.exists() {
			conflict = b.claims.claim(listener, name)
			refusal = conflict
		}
		if !refusal.exists() {
			var server ir.Server
			server, faults = b.server(owner, listener)
			server.Name, server.AttachedAs, refusal = name, name, faults.refusal
			b.gateway.Servers = append(b.gateway.Servers, server)
			b.Infrastructure.addPort(listener)
		}
		idle := cmp.Or(refusal, b.Refusal)
		if faults.reference.exists() {
			idle = FaultOf(v1.ListenerReasonInvalid, "%s", faults.reference.Message)
		}
		status := v1.ListenerStatus{Name: listener.Name, SupportedKinds: []v1.RouteGroupKind{}, Conditions: []metav1.Condition{
			refusal.Condition(accepted), idle.Condition(Programmed), cmp.Or(faults.reference, kindFault).Condition(resolvedRefs),
			{Type: string(v1.ListenerConditionConflicted), Status: metav1.ConditionFalse, Reason: string(v1.ListenerReasonNoConflicts)},
		}}
		if conflict.exists() {
			status.Conditions[3] = conflict.warning(string(v1.ListenerConditionConflicted))
		}
		for _, kind := range kinds {
			status.SupportedKinds = append(status.SupportedKinds, v1.RouteGroupKind{Group: new(v1.Group(v1.GroupName)), Kind: v1.Kind(kind)})
		}
		statuses = append(statuses, status)
		if refusal.exists() {
			invalid++
		} else if !faults.reference.exists() {
			working++
		}
		b.report(owner.Object, field, cmp.Or(faults.reference, refusal), cmp.Or(faults.effect, "the listener is not served"))
		b.report(owner.Object, field+".allowedRoutes.kinds", kindFault, "no such route attaches")
	}
	return statuses, working, invalid
}

func listenerFault(listener v1.Listener, earlier []v1.Listener) Fault {
	switch {
	case kindsByProtocol[listener.Protocol] == nil:
		return FaultOf(v1.ListenerReasonUnsupportedProtocol, "expected HTTP, HTTPS, TLS or TCP, found %.40q", listener.Protocol)
	case !isPort(listener.Port) || slices.Contains(reservedPorts, listener.Port):
		return FaultOf(v1.ListenerReasonPortUnavailable, "%d is no port, or one that the proxy needs itself", listener.Port)
	case listener.Hostname != nil && !isHostname(string(*listener.Hostname)):
		return FaultOf(v1.ListenerReasonUnsupportedValue, "%.80q is not a hostname in lower case", *listener.Hostname)
	case !isHostname(string(listener.Name)) || slices.ContainsFunc(earlier, func(other v1.Listener) bool { return other.Name == listener.Name }):
		return FaultOf(v1.ListenerReasonUnsupportedValue, "a listener needs a name of its own, in lower case")
	case listener.TLS != nil && (listener.Protocol == v1.HTTPProtocolType || listener.Protocol == v1.TCPProtocolType):
		return FaultOf(v1.ListenerReasonUnsupportedValue, "tls needs the protocol HTTPS or TLS")
	default:
		return Fault{}
	}
}
