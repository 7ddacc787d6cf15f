package analysis

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// reception is what some servers that are alike make of a call.
type reception struct {
	Servers report.Servers
	refusal blame
	// unconnected means that the call gets no connection. With handshakeFails, the client sees that before it has sent any of it.
	unconnected, handshakeFails bool
}

// serverClass is all that a reception depends on, unless a policy asks for the server's address.
type serverClass struct {
	cluster, account       string
	labels                 model.Labels
	dataplane              model.Dataplane
	port                   uint16
	secured, listens       bool
	connected, mayLackRBAC bool
	ip                     netip.Addr
}

// receptions finds those of one cluster.
type receptions struct {
	*follower
	up    upstream
	leg   leg
	known map[serverClass]*reception
}

// meeting is a call at one server.
type meeting struct {
	receptions
	server Resident
	// r resolves for the server.
	r       resolve.Resolver
	address netip.AddrPort
	// sent is the client's TLS.
	sent ir.TLSMode
	*reception
}

func (rs receptions) at(origin report.Origin) *reception {
	e := origin.Endpoint
	if e == nil { // It is a name in the cluster itself.
		e = &model.Endpoint{Port: rs.up.Name.Port, Workload: &model.Workload{}}
	}
	server := rs.live.Resident(origin.Cluster, rs.up.service.Namespace, e.Workload)
	class := serverClass{origin.Cluster, server.ServiceAccount, server.Labels, server.Dataplane, e.Port, origin.Secured, server.Listens, server.Connected, server.MayLackRBAC, netip.Addr{}}
	if known := rs.known[class]; known != nil {
		return known
	}
	proxy := server.proxy()
	m := meeting{
		receptions: rs, server: server, address: netip.AddrPortFrom(e.IP, e.Port), sent: rs.up.tls.Mode, reception: &reception{},
		r: resolve.Resolver{Catalog: &rs.catalog, Client: proxy.Track(), Lowering: gen.LoweringFor(proxy.Proxyless)},
	}
	if rs.up.Backends.TLS.PerEndpoint && !origin.Secured {
		m.sent = ir.Plaintext
	} else if rs.up.Backends.TLS.PerEndpoint {
		m.sent = ir.MeshTLS
	}
	if byAddress := m.meet(); byAddress {
		class.ip = e.IP
	}
	rs.known[class] = m.reception
	return m.reception
}

// meet reports whether the outcome holds for this address alone.
func (m meeting) meet() (byAddress bool) {
	m.Servers.ClientSends = transports[m.sent]
	if m.up.tlsRule != nil {
		m.Servers.ClientSends += ", by " + m.up.tlsRule.Name()
	}
	switch s := m.server; {
	case m.up.service.MeshExternal || m.up.Resolution == model.Alias:
		m.Servers.Kind = "outside the mesh"
		m.assume("%s takes %s", m.up.service.Host, transports[m.sent])
	case s.Dataplane == model.Sidecar:
		return m.meetSidecar()
	case s.Dataplane == model.NoDataplane:
		m.assume("the pods of %s that show no agent are not connected to another replica", m.up.service.Host)
		m.meetUnguarded("no sidecar and no agent", "they have no sidecar and no agent; inject them")
	case s.Dataplane == model.Proxyless && s.Connected && !s.Listens:
		m.meetUnguarded("an agent, but no xDS-enabled server", "their server does not use xDS; create it with gRPC's xDS server and credentials")
	default:
		if s.Connected && !s.Listens {
			m.assume("the workloads of %s that have asked this replica for no server's listener are xDS-enabled gRPC servers, wherever a policy selects them", m.up.service.Host)
		} else if !s.Connected {
			m.assume("the workloads of %s that are not connected to this replica are xDS-enabled gRPC servers, wherever a policy selects them", m.up.service.Host)
		}
		return m.meetGRPC()
	}
	return false
}

func (m meeting) cannotConnect(b blame) {
	m.refusal, m.unconnected, m.handshakeFails = b, true, m.sent != ir.Plaintext
}

// disagree blames the client's rule if it has one, and else the server's.
func (m meeting) disagree(serverSide string) {
	cause := fmt.Sprintf("the client sends %s to servers of %s, but %s", transports[m.sent], m.up.service.Host, serverSide)
	if m.up.tlsRule != nil {
		m.cannotConnect(blameOn(m.up.tlsRule, m.up.tlsField, cause))
		return
	}
	rule, field := m.peerRule()
	m.cannotConnect(blameOn(rule, field, cause))
}

// peerRule returns the PeerAuthentication that sets the mode of the server's port, if any does.
func (m meeting) peerRule() (*ir.Source, string) {
	rules, port := m.index.PeerRules(m.server.Namespace), m.address.Port()
	own := rules.Selecting(m.r.Client)
	if own.Source != nil && own.Object.Ports[port] != ir.PeerUnset {
		return own.Source, fmt.Sprintf("spec.portLevelMtls.%d.mode", port)
	}
	for _, rule := range []resolve.PeerAuthentication{own, rules.NamespaceWide(), m.index.PeerAuthentications.Of(m.mesh.RootNamespace()).NamespaceWide()} {
		if rule.Source != nil && rule.Object.Mode != ir.PeerUnset {
			return rule.Source, "spec.mtls.mode"
		}
	}
	return nil, ""
}

func (m meeting) takes(what string) {
	m.Servers.ServerTakes = what
	if rule, _ := m.peerRule(); rule != nil {
		m.Servers.ServerTakes += ", by " + rule.Name()
	}
}

func (m meeting) meetUnguarded(kind, why string) {
	m.Servers.Kind, m.Servers.ServerTakes, m.Servers.Authorization = kind, "plaintext", "none is enforced"
	if m.sent == ir.MeshTLS {
		m.disagree(why)
	} else if m.sent != ir.Plaintext {
		m.assume("the application behind %s has TLS of its own", m.up.service.Host)
	}
}

func (m meeting) meetGRPC() bool {
	route := m.r.Resolve(xds.Route, resolve.ServerRouteName{Port: m.address.Port(), Guarded: true}.String()).(resolve.ServerRoute)
	m.Servers.Kind = "gRPC server"
	m.takes(map[bool]string{true: "only mutual TLS", false: "only plaintext"}[route.Strict])
	switch {
	case route.Strict && (m.sent == ir.Plaintext || m.sent == ir.SimpleTLS):
		m.disagree("they require mutual TLS")
	case !route.Strict && m.sent != ir.Plaintext && m.server.Dataplane == model.UnknownDataplane:
		m.assume("the workloads of %s have a sidecar or TLS of their own", m.up.service.Host)
	case !route.Strict && m.sent != ir.Plaintext:
		m.disagree("a gRPC server takes only plaintext unless it is STRICT")
	case m.sent == ir.MeshTLS && m.up.Sidecar && !m.up.Backends.TLS.PerEndpoint && !m.up.HTTP2 && m.server.Dataplane == model.Proxyless:
		cause := fmt.Sprintf("a gRPC server insists on HTTP/2 in the handshake, but port %d of %s is not declared as grpc or http2", m.up.port.Number, m.up.service.Host)
		m.cannotConnect(blame{cause, m.up.service.Origin, "spec.ports"})
	case m.shakesHands():
		return m.decide(m.grpcCheckpoint(route))
	}
	return false
}

var peerModes = map[ir.PeerMode]string{ir.PeerStrict: "only mutual TLS", ir.PeerPermissive: "mutual TLS or plaintext", ir.PeerDisable: "only plaintext"}

func (m meeting) meetSidecar() bool {
	listener := m.r.Resolve(xds.Listener, xds.VirtualInbound).(resolve.InboundListener)
	ports := listener.Ports.Slice()
	port := ports[max(0, slices.IndexFunc(ports, func(p resolve.InboundPort) bool { return p.Number == m.address.Port() }))]
	m.Servers.Kind = "sidecar"
	m.takes(peerModes[port.Mode])

	// Only a STRICT port knows the mesh's TLS where the client is no sidecar.
	ends := m.sent == ir.MeshTLS && (port.Mode == ir.PeerStrict || port.Mode == ir.PeerPermissive && m.up.Sidecar) || m.sent == ir.MutualTLS && port.Mode == ir.PeerStrict
	passesTLS := m.sent != ir.Plaintext && !ends
	readsHTTP := port.Protocol.IsHTTP() || port.Protocol == model.Sniffed && !m.leg.isOpaque() && !passesTLS && (m.leg.routed || m.sent == ir.Plaintext)
	switch {
	case port.Mode == ir.PeerStrict && !ends:
		m.disagree("they require mutual TLS")
	case passesTLS && m.sent == ir.MeshTLS && port.Mode == ir.PeerDisable:
		m.disagree("their mode is DISABLE")
	case passesTLS && m.sent == ir.MeshTLS:
		m.disagree("a sidecar takes that from a gRPC client only if it is STRICT")
	case passesTLS && port.Protocol.IsHTTP():
		m.disagree("their port is declared as plain HTTP")
	case !m.shakesHands():
	case m.leg.isOpaque() && port.Protocol.IsHTTP():
		m.refusal = notHTTP(m.up.service, m.up.port.Number, m.leg.request)
	default:
		if passesTLS {
			m.sent = ir.Plaintext // The sidecar sees no identity.
			m.assume("the application behind %s has TLS of its own", m.up.service.Host)
		}
		m.leg.request = m.leg.normalized(listener.Settings.Paths)
		byAddress := m.decide(m.envoyCheckpoint(listener.Guard, readsHTTP))
		if m.leg.isGRPC() && port.Protocol == model.HTTP {
			m.refusal = cmp.Or(m.refusal, needsHTTP2(m.up.service, m.up.port.Number))
		}
		return byAddress
	}
	return false
}

func notHTTP(service *model.DescribedService, port uint16, req request) blame {
	return blame{fmt.Sprintf("the call is %s, but port %d of %s is declared as HTTP", req, port, service.Host), service.Origin, "spec.ports"}
}

// shakesHands checks the certificates of the mesh's TLS.
func (m meeting) shakesHands() bool {
	name := m.identityOf(m.server)
	switch {
	case m.sent == ir.MutualTLS:
		m.assume("the certificates that %s names are the mesh's", m.up.tlsRule.Name())
	case m.sent != ir.MeshTLS:
	case m.caller.Dataplane == model.NoDataplane:
		cause := fmt.Sprintf("servers of %s require mutual TLS, but the caller has no sidecar and no agent, and so no certificate", m.up.service.Host)
		m.cannotConnect(blame{cause, model.ObjectRef{Kind: "Pod", Namespace: m.caller.Namespace, Name: m.caller.Name, Cluster: m.caller.Cluster}, "metadata.labels"})
	case m.live.RootsDiffer(m.caller.Cluster, m.server.Cluster):
		cause := fmt.Sprintf("the clusters %s and %s share no root of trust, so their workloads refuse each other's certificates", m.caller.Cluster, m.server.Cluster)
		m.cannotConnect(blame{cause, model.ObjectRef{Kind: "Secret", Namespace: m.mesh.Namespace, Name: "cacerts", Cluster: m.server.Cluster}, "data"})
	case m.server.ServiceAccount != "" && !slices.ContainsFunc(m.up.accepted, func(match ir.TextMatch) bool { return match.Matches(name, nil) }):
		m.cannotConnect(blameOn(m.up.tlsRule, m.up.tlsField, fmt.Sprintf("the servers' identity is %s, which subjectAltNames does not list", name)))
	}
	return !m.unconnected
}

func (f *follower) identityOf(r Resident) string {
	return "spiffe://" + f.index.TrustDomains()[0] + "/ns/" + r.Namespace + "/sa/" + r.account()
}

// decide has the server authorize the call.
func (m meeting) decide(c checkpoint) (byAddress bool) {
	arrival := common.Arrival{Request: m.leg.Request, Source: m.caller.IP, Destination: m.address, Compiled: m.compiled}
	if m.sent != ir.Plaintext {
		arrival.Principal, arrival.SNI = m.identityOf(m.caller), cmp.Or(m.up.tls.SNI, m.up.Name.SNI())
	}
	m.Servers.Authorization, m.refusal = c.decide(arrival)
	return c.asks(ir.DestinationIP)
}
