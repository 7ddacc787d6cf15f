package resolve

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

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
	// Inline, if set, has the policies for the listener itself. grpc-js 1.14 ignores those in routes.
	Inline ServerRoute
	// Unread is as in ServerRoute.
	Unread bool
}

const inboundPrefix = "inbound|"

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
	return inboundPrefix + strconv.Itoa(int(n.Port)) + "|" + kind + "|"
}

func parseServerRouteName(text string) (ServerRouteName, bool) {
	rest, inbound := strings.CutPrefix(text, inboundPrefix)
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
// have rejected the right one, as grpc-js does unless RBAC is turned on.
type ServerRoute struct {
	Name   ServerRouteName
	Strict bool
	// BlindToIPs marks grpc-js 1.14, which sees IPv4 addresses in an IPv6 form that no range matches.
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
	mesh, namespace := r.Catalog.Mesh(), r.Client.Namespace()
	policies := r.authorizationsIn(namespace)
	if root := mesh.RootNamespace(); root != namespace {
		policies = append(policies, r.authorizationsIn(root)...)
	}
	modes := r.ownPeerModes()
	return ServerRoute{
		Name: name, Strict: modes.requiresTLS(name.Port, r.Client.Label(model.TLSModeLabel) == "istio"), BlindToIPs: r.Client.MayLackRBAC(),
		Policies: model.ListOf(policies...), TrustDomains: mesh.Config.TrustDomains,
		Unread: modes.unread || mesh.mayLack(ir.UnreadAuthorization, namespace),
	}
}

// authorizationsIn returns the policies of a namespace that decide on a server's calls.
func (r Resolver) authorizationsIn(namespace string) []*ir.Authorization {
	policies := selectingClient[*ir.Authorization](r, SelectedAuthorizationsKey, namespace)
	return slices.DeleteFunc(policies, func(policy *ir.Authorization) bool { return !policy.DecidesOnWorkloads() })
}
