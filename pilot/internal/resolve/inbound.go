package resolve

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

type authorizationRule = WorkloadRule[*ir.Authorization]

const inboundPrefix = "|inbound|"

// inboundHost is no real host. Its host config holds the authorization policies that have one
// selector in one namespace, so that an edit concerns only the servers that it selects.
func inboundHost(s selection) string { return inboundPrefix + keyOf(s.selector, s.namespace) }

func parseInboundHost(host string) (s selection, ok bool) {
	rest, ok := strings.CutPrefix(host, inboundPrefix)
	s.selector, s.namespace, _ = strings.Cut(rest, keyOf("", ""))
	return s, ok
}

// inboundConfig also has, under the empty selector, what all of a namespace's servers need.
func (r *ConfigIndex) inboundConfig(s selection) HostConfig {
	policies := r.authorization.Of(s.namespace)
	p := HostConfig{Mesh: r.Mesh, authorization: policies.WithSelector(s.selector)}
	if s.selector == "" {
		p.workloads = workloadConfig{peerModes: r.Mesh.PeerModes(s.namespace), authorizationShapes: policies.SelectorShapes()}
	}
	return p
}

// serverListenerPrefixes are Istio's template for a server's listener, and gRPC's customary one.
var serverListenerPrefixes = []string{"xds.istio.io/grpc/lds/inbound/", "grpc/server?xds.resource.listening_address="}

// ServerListener is the listener of an xDS-enabled gRPC server. A change to it
// drains the server's connections, so the policies are in its routes.
type ServerListener struct {
	Name string
	// IP is as the server wrote it, since it compares text.
	IP     string
	Strict bool
	Route  ServerRouteName
	// Inline, if set, has the policies for the listener itself. Node 1.14 ignores those in routes.
	Inline ServerRoute
	// Unread is as in ServerRoute.
	Unread bool
}

// ServerRouteName names a server's route configuration.
type ServerRouteName struct {
	Port uint16
	// Guarded means that the listener has the authorization filters, which the routes configure.
	Guarded bool
	// BehindTLS means that the listener lacks those filters, but requires mutual TLS.
	BehindTLS bool
}

func (n ServerRouteName) String() string {
	kind := ""
	if n.Guarded {
		kind = "rbac"
	} else if n.BehindTLS {
		kind = "mtls"
	}
	return "inbound|" + strconv.Itoa(int(n.Port)) + "|" + kind + "|"
}

func parseServerRouteName(text string) (ServerRouteName, bool) {
	rest, inbound := strings.CutPrefix(text, "inbound|")
	if !inbound {
		return ServerRouteName{}, false
	}
	port, rest, _ := strings.Cut(rest, "|")
	number, _ := xds.ParsePort(port)
	name := ServerRouteName{Port: number, Guarded: rest == "rbac|", BehindTLS: rest == "mtls|"}
	return name, name.String() == text
}

// ServerRoute is the route configuration of a gRPC server. It lets no call
// through if its name shows a listener too weak for the rules. Its server must
// have rejected the right one, as Node does unless RBAC is turned on.
type ServerRoute struct {
	Name   ServerRouteName
	Strict bool
	// BlindToIPs marks Node 1.14, which sees IPv4 addresses in an IPv6 form that no range matches.
	BlindToIPs bool
	// Policies holds the Authorizations to enforce.
	Policies     model.List[*ir.Authorization]
	TrustDomains model.List[string]
	// Unread means that the server may have a policy that pilotd has never read. No call passes then.
	Unread bool
}

// Reads implements ResourceSpec.
func (ServerListener) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// Reads implements ResourceSpec.
func (ServerRoute) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// serverAddress returns the address in a server listener's name.
func serverAddress(name string) (string, bool) {
	for _, prefix := range serverListenerPrefixes {
		if address, ok := strings.CutPrefix(name, prefix); ok {
			return address, true
		}
	}
	return "", false
}

func (r Resolver) serverListener(name, address string) ResourceSpec {
	ip, portText, _ := net.SplitHostPort(address)
	port, validPort := xds.ParsePort(portText)
	if _, err := netip.ParseAddr(ip); err != nil || !validPort {
		return nil
	}
	route := r.serverRoute(ServerRouteName{Port: port})
	guarded := !r.Client.MayLackRBAC() || route.Restricts()
	route.Name.Guarded, route.Name.BehindTLS = guarded, route.Strict && !guarded
	listener := ServerListener{Name: name, IP: ip, Strict: route.Strict, Route: route.Name, Unread: route.Unread}
	if guarded && r.Client.MayLackRBAC() {
		listener.Inline = route
	}
	return listener
}

// Restricts reports whether the server needs the authorization filters.
func (r ServerRoute) Restricts() bool { return r.Unread || !r.Policies.Empty() }

func (r Resolver) serverRoute(name ServerRouteName) ServerRoute {
	namespace := r.Client.Namespace()
	p := r.Catalog.HostConfig(inboundHost(selection{namespace: namespace}))
	policies := r.authorizationIn(namespace)
	if root := p.Mesh.RootNamespace(); root != namespace {
		policies = append(policies, r.authorizationIn(root)...)
	}
	return ServerRoute{
		Name: name, Strict: p.workloads.peerModes.strict(r.Client, name.Port), BlindToIPs: r.Client.MayLackRBAC(),
		Policies: model.ListOf(policies...), TrustDomains: p.Mesh.Config.TrustDomains,
		Unread: p.workloads.peerModes.unread || p.Mesh.mayLack(ir.UnreadAuthorization, namespace),
	}
}

// authorizationIn returns the policies of a namespace that decide on a server's calls.
func (r Resolver) authorizationIn(namespace string) (policies []*ir.Authorization) {
	add := func(p HostConfig) {
		for _, policy := range p.authorization {
			if policy.Spec.DecidesOnWorkloads() && r.Client.Matches(policy.Selector) {
				policies = append(policies, policy.Spec)
			}
		}
	}
	wide := r.Catalog.HostConfig(inboundHost(selection{namespace: namespace}))
	add(wide)
	for keys := range wide.workloads.authorizationShapes.All() {
		add(r.Catalog.HostConfig(inboundHost(selection{namespace, SelectorKey(keys, r.Client.Label)})))
	}
	return policies
}
