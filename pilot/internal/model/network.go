package model

import (
	"net/netip"
	"slices"
)

// NetworkGateway is an east-west gateway: it passes mutual TLS on to the workloads of its network, by SNI.
type NetworkGateway struct {
	Network string
	// Cluster is where the gateway runs. It may be empty.
	Cluster string
	// Address is unset while the gateway has none. Its network is then out of reach, and not direct.
	Address netip.AddrPort
}

// GatewayRole is what makes a Service an east-west gateway. Other Services have the zero value.
type GatewayRole struct {
	Network string
	// Port is 0 if the gateway is of a kind that clients cannot use.
	Port uint16
	// Hosts holds its IP addresses and DNS names.
	Hosts List[string]
}

// Families is the IP families that a client has addresses in. The zero value means that they are unknown.
type Families struct {
	IPv4, IPv6 bool
}

// FamiliesOf ignores unset and loopback addresses, which say nothing of the network.
func FamiliesOf(ips ...netip.Addr) (f Families) {
	for _, ip := range ips {
		ip = ip.Unmap()
		if ip.IsValid() && !ip.IsLoopback() && !ip.IsUnspecified() {
			f.IPv4, f.IPv6 = f.IPv4 || ip.Is4(), f.IPv6 || ip.Is6()
		}
	}
	return f
}

// Reach reports whether the client may be able to dial an address.
func (f Families) Reach(ip netip.Addr) bool {
	return f == Families{} || f.IPv4 && ip.Is4() || f.IPv6 && ip.Is6()
}

// Network is one that the mesh's settings declare, as Istio's MeshNetworks does.
type Network struct {
	Name string
	// Clusters and Ranges say which pods are in it.
	Clusters []string
	Ranges   []netip.Prefix
	Gateways []DeclaredGateway
}

// DeclaredGateway has an address, which may be a DNS name, or else the host name of a Service in its network's clusters.
type DeclaredGateway struct {
	Address, Service string
	Port             uint16
}

// Networks is immutable, and in order of name.
type Networks []Network

// Of returns the network that names a cluster, else the one with the narrowest range around an address, else "".
func (all Networks) Of(cluster string, ip netip.Addr) (name string) {
	bits := -1
	for _, network := range all {
		if slices.Contains(network.Clusters, cluster) {
			return network.Name
		}
		for _, prefix := range network.Ranges {
			if prefix.Bits() > bits && prefix.Contains(ip) {
				name, bits = network.Name, prefix.Bits()
			}
		}
	}
	return name
}
