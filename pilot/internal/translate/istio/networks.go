package istio

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Networks returns those of a valid MeshNetworks, which may be nil.
func Networks(spec *meshv1.MeshNetworks) (networks model.Networks) {
	for _, name := range slices.Sorted(maps.Keys(spec.GetNetworks())) {
		written, network := spec.GetNetworks()[name], model.Network{Name: name}
		for _, endpoints := range written.GetEndpoints() {
			if prefix, err := netip.ParsePrefix(endpoints.GetFromCidr()); err == nil {
				network.Ranges = append(network.Ranges, prefix.Masked())
			} else {
				network.Clusters = append(network.Clusters, endpoints.GetFromRegistry())
			}
		}
		network.Gateways = each(written.GetGateways(), func(gateway *meshv1.Network_IstioNetworkGateway) model.DeclaredGateway {
			return model.DeclaredGateway{Address: gateway.GetAddress(), Service: strings.ToLower(gateway.GetRegistryServiceName()), Port: uint16(gateway.GetPort())}
		})
		networks = append(networks, network)
	}
	return networks
}

func validateMeshNetworks(r *Report, spec *meshv1.MeshNetworks) {
	networkOf := map[string]string{} // by cluster
	for _, name := range slices.Sorted(maps.Keys(spec.GetNetworks())) {
		network, path, hasCluster := spec.GetNetworks()[name], model.ChildPath("networks", name), false
		if name == "" || !IsLabelValue(name) {
			r.Refuse(path, "%.60q is not a network's name", name)
		}
		for i, endpoints := range network.GetEndpoints() {
			path, cluster := model.ItemPath(path+".endpoints", i), endpoints.GetFromRegistry()
			switch _, err := netip.ParsePrefix(endpoints.GetFromCidr()); {
			case cluster == "" && err != nil:
				r.Refuse(path, "expected a fromRegistry, or a fromCidr such as 10.1.0.0/16, found %.60q", endpoints.GetFromCidr())
			case cluster == "":
			case networkOf[cluster] != "" && networkOf[cluster] != name:
				r.Refuse(path+".fromRegistry", "the cluster is in the network %.60q too", networkOf[cluster])
			default:
				networkOf[cluster], hasCluster = name, true
			}
		}
		for i, gateway := range network.GetGateways() {
			validateNetworkGateway(r, model.ItemPath(path+".gateways", i), gateway, hasCluster)
		}
	}
}

func validateNetworkGateway(r *Report, path string, gateway *meshv1.Network_IstioNetworkGateway, hasCluster bool) {
	validatePort(r, path+".port", gateway.GetPort())
	switch service, address := gateway.GetRegistryServiceName(), gateway.GetAddress(); {
	case service == "" && !isIP(address) && !isHostname(address):
		r.Refuse(path, "expected a registryServiceName, or an address that is an IP address or a DNS name, found %.80q", address)
	case service != "" && (!isHostname(service) || !strings.Contains(service, ".svc.")):
		r.Refuse(path+".registryServiceName", "expected a Service's whole host name, found %.80q", service)
	case service != "" && !hasCluster:
		r.Warn(path+".registryServiceName", "no fromRegistry says in which cluster that Service is", "clients cannot reach the network through it")
	}
	if gateway.GetLocality() != "" {
		r.Warn(path+".locality", "a gateway has the locality of the workloads behind it", ignored)
	}
}
