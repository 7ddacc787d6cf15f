package resolve

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// InboundListener takes all connections to a sidecar's application.
type InboundListener struct {
	readsNoEndpoints
	Proxying
	Address  netip.AddrPort
	SecondIP netip.Addr
	// Ports starts with port 0, which stands for all that are not listed.
	Ports        model.List[InboundPort]
	TrustDomains model.List[string]
	Guard        Guard
}

// InboundPort says what a sidecar accepts on one port, and where that goes.
type InboundPort struct {
	Number   uint16
	Protocol model.Protocol
	// Mode is never unset.
	Mode    ir.PeerMode
	Cluster xds.ClusterName
}

// Routes names the port's route table. All that share a cluster share that too.
func (p InboundPort) Routes(guard Guard) string { return inboundRouteName(p.Cluster.Port, guard) }

// inboundRouteName changes with the rules that are in the listener. A connection that drains keeps the old ones,
// and must then keep its old routes too: with half of each, it could pass what neither allows.
func inboundRouteName(port uint16, guard Guard) string {
	return xds.Inbound(port).String() + guard.ListenerDigest
}

// Clusters implements Leading.
func (l InboundListener) Clusters() []xds.ClusterName {
	clusters := slices.Concat(l.Guard.Clusters(), l.Telemetry.Clusters())
	for port := range l.Ports.All() {
		clusters = append(clusters, port.Cluster)
	}
	return clusters
}

// InboundRoutes leads every request to one cluster. It holds the policies, since a change to a route table drains no connection.
type InboundRoutes struct {
	readsNoEndpoints
	Name    string
	Cluster xds.ClusterName
	Guard   Guard
}

// Clusters implements Leading.
func (t InboundRoutes) Clusters() []xds.ClusterName { return []xds.ClusterName{t.Cluster} }

// ingress is a port of the sidecar's own application.
type ingress struct {
	ir.Ingress
	// service is the oldest that leads to the port, under its own number for it. It is unset if none does.
	service servicePort
}

// ingresses returns the ports that the client's Scope lists, or else those of the services that select it, in order of number.
func (r Resolver) ingresses() []ingress {
	selecting := r.selectingServices()
	if listed := r.scope().Ingress; len(listed) > 0 {
		byNumber := map[uint16]servicePort{}
		for _, in := range slices.Backward(selecting) {
			byNumber[in.Port.Number] = in.service
		}
		selecting = nil
		for _, in := range listed {
			selecting = append(selecting, ingress{in, byNumber[in.Port.Number]})
		}
	}
	selecting = slices.DeleteFunc(selecting, func(in ingress) bool {
		return in.Port.Number == 0 || in.Port.Speaks() == model.UDP || xds.IsSidecarPort(in.Port.Number)
	})
	slices.SortStableFunc(selecting, func(a, b ingress) int { return cmp.Compare(a.Port.Number, b.Port.Number) })
	return slices.CompactFunc(selecting, func(a, b ingress) bool { return a.Port.Number == b.Port.Number })
}

// selectingServices returns the target ports of the services that select the client, in their order of precedence.
func (r Resolver) selectingServices() (ports []ingress) {
	namespace, labels := r.Client.Namespace(), r.Client.Labels()
	var services []*model.DescribedService
	for label, value := range labels.All() {
		for _, host := range r.listed(labelKey(namespace, label, value)) {
			for _, service := range r.Host(host).Services {
				if service.Namespace == namespace && labels.Contains(service.Selector) {
					services = append(services, service)
				}
			}
		}
	}
	slices.SortStableFunc(services, compareServices)
	for _, service := range services {
		for _, port := range service.Ports {
			target := model.Port{Number: cmp.Or(port.TargetNumber, port.Number), Protocol: port.Protocol}
			if port.TargetName != "" {
				target.Number = r.Client.PortNamed(port.TargetName)
			}
			if port.Speaks() == model.TCP { // It may be by its number alone.
				target.Protocol = "TCP"
			}
			ports = append(ports, ingress{ir.Ingress{Port: target}, servicePort{service, port}})
		}
	}
	return ports
}

// TargetPorts yields each port of the client's that a service leads to, with the service's host and port.
func (r Resolver) TargetPorts() iter.Seq2[uint16, xds.ClusterName] {
	return func(yield func(uint16, xds.ClusterName) bool) {
		for _, in := range r.selectingServices() {
			if in.Port.Number != 0 && !yield(in.Port.Number, in.service.cluster()) {
				return
			}
		}
	}
}

func (r Resolver) ownPeerModes() PeerModes {
	return r.peerModes(r.Client.Namespace(), r.Client, func(string) bool { return true })
}

func (r Resolver) inboundListener() InboundListener {
	modes := r.ownPeerModes()
	ports, listed := []InboundPort{{Mode: modes.accepts(0), Cluster: xds.InboundPassthrough}}, map[uint16]bool{0: true, xds.InboundPort: true}
	for _, in := range r.ingresses() {
		number, mode := in.Port.Number, modes.accepts(in.Port.Number)
		if in.NeedsTLS { // The mesh's is the only kind that a sidecar ends.
			mode = ir.PeerStrict
		}
		ports, listed[number] = append(ports, InboundPort{number, in.Port.Speaks(), mode, xds.Inbound(number)}), true
	}
	if modes.chosen != nil {
		for _, number := range slices.Sorted(maps.Keys(modes.chosen.Ports)) {
			if !listed[number] {
				ports = append(ports, InboundPort{Number: number, Mode: modes.accepts(number), Cluster: xds.InboundPassthrough})
			}
		}
	}
	anyIP, secondIP := r.anyAddresses()
	return InboundListener{
		Proxying: r.proxying(), Address: netip.AddrPortFrom(anyIP, xds.InboundPort), SecondIP: secondIP, Ports: model.ListOf(ports...),
		TrustDomains: r.Catalog.Mesh().Config.TrustDomains, Guard: r.guard(),
	}
}

// inboundRoutes exists for any port, so that connections which outlive their port's service keep their policies and their way.
// Under an outdated name it does not, and Envoy keeps what it has, unless all must close.
func (r Resolver) inboundRoutes(name string) ResourceSpec {
	portText, _, _ := strings.Cut(strings.TrimPrefix(name, inboundPrefix), "|")
	port, _ := xds.ParsePort(portText)
	routes := InboundRoutes{Name: name, Cluster: xds.InboundPassthrough, Guard: r.guard()}
	open := !routes.Guard.Closed && !routes.Guard.ClosedToHTTP
	if open && name != inboundRouteName(port, routes.Guard) || !strings.HasPrefix(name, xds.Inbound(port).String()) {
		return nil
	}
	if _, found := r.ingressOn(port); found {
		routes.Cluster = xds.Inbound(port)
	}
	return routes
}

func (r Resolver) ingressOn(port uint16) (ingress, bool) {
	for _, in := range r.ingresses() {
		if in.Port.Number == port {
			return in, true
		}
	}
	return ingress{}, false
}
