package kube

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// takeNetworks returns a channel that is closed when there are others.
func (r *registry) takeNetworks() <-chan struct{} {
	networks, changed := r.Networks.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state.networks = networks
	r.state.reassignNetworks()
	return changed
}

func (s *state) reassignNetworks() {
	for p := range s.pods.All() {
		s.refresh(p, p.Key(), p.facts())
	}
	for key := range s.services.Keys() {
		s.stale.add(key)
	}
}

// network is the label of the system namespace.
func (s *state) network() string {
	return s.namespaces[kubeclient.Key{Name: s.systemNamespace}].network
}

// networkOf returns that of a workload which names none.
func (s *state) networkOf(ip netip.Addr) string {
	return cmp.Or(s.network(), s.networks.Of(s.cluster, ip))
}

// withDeclaredGateway makes a Service the gateway of a network that names it, unless its own labels have made it one.
func (s *state) withDeclaredGateway(definition *model.Service, service *service) *model.Service {
	for _, network := range s.networks {
		i := slices.IndexFunc(network.Gateways, func(gateway model.DeclaredGateway) bool { return gateway.Service == definition.Host })
		if i >= 0 && definition.Gateway.Network == "" && slices.Contains(network.Clusters, s.cluster) {
			definition = new(*definition)
			definition.Gateway = model.GatewayRole{Network: network.Name, Port: network.Gateways[i].Port, Hosts: service.externalHosts}
		}
	}
	return definition
}
