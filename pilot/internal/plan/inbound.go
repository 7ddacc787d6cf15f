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
}

// ServerRouteName names a server's route configuration.
type ServerRouteName struct {
	Port uint16
	// Guarded means that the listener has the authorization filters, which the routes configure.
	Guarded bool
}

func (n ServerRouteName) String() string {
	if n.Guarded {
		return "inbound|" + strconv.Itoa(int(n.Port)) + "|rbac|"
	}
	return "inbound|" + strconv.Itoa(int(n.Port)) + "||"
}

func parseServerRouteName(text string) (ServerRouteName, bool) {
	port, rest, _ := strings.Cut(strings.TrimPrefix(text, "inbound|"), "|")
	number, _ := parsePort(port)
	name := ServerRouteName{Port: number, Guarded: rest == "rbac|"}
	return name, name.String() == text
}

// ServerRoute is the route configuration of a gRPC server. If there are
// policies and it is not guarded, it lets no call through: its server must have
// rejected the listener with the filters, as Node does unless RBAC is turned on.
type ServerRoute struct {
	Name ServerRouteName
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
	return ServerListener{
		Name: name, IP: ip,
		Strict: p.mesh.peerModes(r.Client.Namespace).Strict(&r.Client.Workload, r.Client.Cluster, port),
		Route:  ServerRouteName{Port: port, Guarded: !r.Client.MayLackRBAC || len(p.authorizationFor(r.Client)) > 0},
	}
}

func (r Resolver) serverRoute(name ServerRouteName) Variant {
	p := r.Catalog.Plan(inboundHost)
	return ServerRoute{Name: name, Policies: model.ListOf(p.authorizationFor(r.Client)...), TrustDomains: p.mesh.trustDomains()}
}

// authorizationFor returns the policies that decide on a server's calls: those
// of the root namespace and of its own that select it.
func (p Plan) authorizationFor(server *model.Client) []*config.Object {
	var policies []*config.Object
	for _, namespace := range slices.Compact([]string{p.mesh.rootNamespace(), server.Namespace}) {
		for _, policy := range p.authorization.in(namespace) {
			spec := policy.spec
			forGateways := spec.GetTargetRef() != nil || len(spec.GetTargetRefs()) > 0
			// Istio has no dry run of CUSTOM.
			dryRun := policy.DryRun && spec.GetAction() != security.AuthorizationPolicy_CUSTOM
			if !forGateways && !dryRun && spec.GetAction() != security.AuthorizationPolicy_AUDIT &&
				server.Matches(spec.GetSelector().GetMatchLabels(), server.Cluster) {
				policies = append(policies, policy.Object)
			}
		}
	}
	return policies
}
