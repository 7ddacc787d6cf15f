package plan

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// inboundHost is no real host. Its plan holds the authorization policies, so
// that an edit to one concerns only servers.
const inboundHost = "|inbound"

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
	number, _ := parsePort(port)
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
	// Policies holds the AuthorizationPolicies to enforce.
	Policies     model.List[*config.Object]
	TrustDomains model.List[string]
}

// Reads implements Variant.
func (ServerListener) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// Reads implements Variant.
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

func (r Resolver) serverListener(name, address string) Variant {
	ip, portText, _ := net.SplitHostPort(address)
	port, validPort := parsePort(portText)
	if _, err := netip.ParseAddr(ip); err != nil || !validPort {
		return nil
	}
	p := r.Catalog.Plan(inboundHost)
	strict, guarded := p.requiresTLS(r.Client, port), !r.Client.MayLackRBAC() || len(p.authorizationFor(r.Client)) > 0
	listener := ServerListener{Name: name, IP: ip, Strict: strict, Route: ServerRouteName{Port: port, Guarded: guarded, BehindTLS: strict && !guarded}}
	if guarded && r.Client.MayLackRBAC() {
		listener.Inline = r.serverRoute(listener.Route)
	}
	return listener
}

func (p Plan) requiresTLS(server *model.Viewer, port uint16) bool {
	return p.mesh.peerModes(server.Namespace()).strict(server.Matches, port)
}

func (r Resolver) serverRoute(name ServerRouteName) ServerRoute {
	p := r.Catalog.Plan(inboundHost)
	return ServerRoute{
		Name: name, Strict: p.requiresTLS(r.Client, name.Port), BlindToIPs: r.Client.MayLackRBAC(),
		Policies: model.ListOf(p.authorizationFor(r.Client)...), TrustDomains: p.mesh.trustDomains(),
	}
}

// authorizationFor returns the policies that decide on a server's calls: those
// of the root namespace and of its own that select it.
func (p Plan) authorizationFor(server *model.Viewer) []*config.Object {
	var policies []*config.Object
	for _, namespace := range slices.Compact([]string{p.mesh.rootNamespace(), server.Namespace()}) {
		for _, policy := range p.authorization.in(namespace) {
			if enforced(policy.Object, policy.spec) && server.Matches(policy.spec.GetSelector().GetMatchLabels()) {
				policies = append(policies, policy.Object)
			}
		}
	}
	return policies
}

func enforced(object *config.Object, spec *security.AuthorizationPolicy) bool {
	forGateways := spec.GetTargetRef() != nil || len(spec.GetTargetRefs()) > 0
	// Istio has no dry run of CUSTOM.
	dryRun := object.DryRun && spec.GetAction() != security.AuthorizationPolicy_CUSTOM
	return !forGateways && !dryRun && spec.GetAction() != security.AuthorizationPolicy_AUDIT
}
