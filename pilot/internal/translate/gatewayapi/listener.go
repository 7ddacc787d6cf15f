package gatewayapi

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// parent is a Gateway or a ListenerSet of pilotd's, to which routes attach.
type parent struct {
	Object
	gateway   model.ObjectID
	listeners []v1.Listener
}

// ServerName identifies a listener of a Gateway or a ListenerSet.
func ServerName(owner model.ObjectID, listener v1.SectionName) string {
	name := owner.Namespace + "/" + owner.Name + "/" + string(listener)
	if owner.Kind == ListenerSetKind {
		name += "/set"
	}
	return shared(name)
}

// gatewayName differs from that of any Gateway of Istio's.
func gatewayName(id model.ObjectID) string { return shared(id.Namespace + "/" + id.Name + "/") }

// shared spares each of a Gateway's routes its own copy of a name.
func shared(name string) string { return unique.Make(name).Value() }

func parentOfSet(set *v1.ListenerSet) model.ObjectID {
	ref := set.Spec.ParentRef
	if or(ref.Group, v1.GroupName) != v1.GroupName {
		return model.ObjectID{}
	}
	return model.ObjectID{Kind: KindName(or(ref.Kind, "Gateway")), Namespace: or(ref.Namespace, set.Namespace), Name: string(ref.Name)}
}

// parent reports false for what does not exist, or is another controller's. A set that its Gateway does not allow has no listeners.
func (t Translator) parent(id model.ObjectID) (p parent, ours bool) {
	p.Object = t.Object(id)
	switch resource := p.Resource.(type) {
	case *v1.Gateway:
		p.gateway, p.listeners = id, resource.Spec.Listeners
		return p, t.OwnsClass(string(resource.Spec.GatewayClassName))
	case *v1.ListenerSet:
		p.gateway = parentOfSet(resource)
		gateway, exists := t.Object(p.gateway).Resource.(*v1.Gateway)
		if !exists || !t.OwnsClass(string(gateway.Spec.GatewayClassName)) {
			return p, false
		}
		allowed := ptr.Deref(ptr.Deref(gateway.Spec.AllowedListeners, v1.AllowedListeners{}).Namespaces, v1.ListenerNamespaces{})
		if t.admits(ptr.Deref(allowed.From, v1.NamespacesFromNone), allowed.Selector, gateway.Namespace, id.Namespace) {
			for _, entry := range resource.Spec.Listeners {
				p.listeners = append(p.listeners, v1.Listener(entry))
			}
		}
		return p, true
	default:
		return p, false
	}
}

// admits reports whether an object of the namespace own takes those of another. Labels that cannot be read match nothing.
func (t Translator) admits(from v1.FromNamespaces, selector *metav1.LabelSelector, own, other string) bool {
	if from != v1.NamespacesFromSelector {
		return from == v1.NamespacesFromAll || from == v1.NamespacesFromSame && own == other
	}
	wanted, err := metav1.LabelSelectorAsSelector(selector)
	namespace, unread := t.Referent(model.ObjectID{Kind: "Namespace", Name: other})
	return err == nil && unread == nil && wanted.Matches(labels.Merge(namespace.GetLabels(), labels.Set{corev1.LabelMetadataName: other}))
}

func (t Translator) admitsRoutes(listener v1.Listener, own, other string) bool {
	allowed := ptr.Deref(ptr.Deref(listener.AllowedRoutes, v1.AllowedRoutes{}).Namespaces, v1.RouteNamespaces{})
	return t.admits(ptr.Deref(allowed.From, v1.NamespacesFromSame), allowed.Selector, own, other)
}

var kindsByProtocol = map[v1.ProtocolType][]string{
	v1.HTTPProtocolType: {HTTPRouteKind, GRPCRouteKind}, v1.HTTPSProtocolType: {HTTPRouteKind, GRPCRouteKind},
	v1.TLSProtocolType: {TLSRouteKind}, v1.TCPProtocolType: {TCPRouteKind},
}

// routeKinds returns those that a listener takes, and says which others it names.
func routeKinds(listener v1.Listener) (kinds []string, fault Fault) {
	possible, named := kindsByProtocol[listener.Protocol], ptr.Deref(listener.AllowedRoutes, v1.AllowedRoutes{}).Kinds
	if len(named) == 0 {
		return possible, fault
	}
	for _, kind := range named {
		if or(kind.Group, v1.GroupName) == v1.GroupName && slices.Contains(possible, string(kind.Kind)) {
			kinds = append(kinds, string(kind.Kind))
		} else {
			fault = FaultOf(v1.ListenerReasonInvalidRouteKinds, "a listener for %.40s cannot take the kind %.63q", listener.Protocol, kind.Kind)
		}
	}
	return kinds, fault
}

func hostnameOf(listener v1.Listener) string {
	if listener.Protocol == v1.TCPProtocolType {
		return "*"
	}
	return or(listener.Hostname, "*")
}

// sharedHosts returns the hosts that a route has in common with a listener.
func sharedHosts(listener v1.Listener, hostnames []v1.Hostname) (hosts []string) {
	own := hostnameOf(listener)
	if len(hostnames) == 0 {
		return []string{own}
	}
	covers := func(pattern, host string) bool {
		return pattern == host || strings.HasPrefix(pattern, "*") && strings.HasSuffix(host, pattern[1:])
	}
	for _, hostname := range hostnames {
		if host := string(hostname); covers(own, host) {
			hosts = append(hosts, host)
		} else if covers(host, own) {
			hosts = append(hosts, own)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// portClaims finds the listeners that cannot be told from an earlier one.
type portClaims struct {
	protocols map[v1.PortNumber]v1.ProtocolType
	hosts     map[portHost]string
}

type portHost struct {
	port v1.PortNumber
	host string
}

func (c portClaims) claim(listener v1.Listener, name string) Fault {
	family := listener.Protocol
	if family == v1.HTTPSProtocolType { // Both go by the server name.
		family = v1.TLSProtocolType
	}
	c.protocols[listener.Port] = cmp.Or(c.protocols[listener.Port], family)
	if c.protocols[listener.Port] != family {
		return FaultOf(v1.ListenerReasonProtocolConflict, "an earlier listener has port %d for another protocol", listener.Port)
	}
	key := portHost{listener.Port, hostnameOf(listener)}
	if earlier, taken := c.hosts[key]; taken {
		return FaultOf(v1.ListenerReasonHostnameConflict, "the listener %s has the same port and hostname", earlier)
	}
	c.hosts[key] = name
	return Fault{}
}
