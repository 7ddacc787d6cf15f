package generate

import (
	"net/netip"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// member is an endpoint on its way into a resource.
type member struct {
	model.Address
	port     uint16
	weight   uint64
	workload *model.Workload
	cluster  string
	// secured means that it is called with the mesh's certificates.
	secured bool
	// gateways stand in for a member on another network.
	gateways []model.Gateway
	// rank orders members into priorities. Lower is preferred.
	rank int
	// locality is the one that the client is told.
	locality model.Locality
}

// merge picks the endpoints that get traffic: the ready ones of every shard or,
// if there are none, those that still serve while they terminate. Each address
// appears once, as the first shard to name it describes it.
func merge(backends plan.Backends, shards model.EndpointShards, withNames bool) []member {
	if members := mergeHealth(backends, shards, withNames, model.Ready); len(members) > 0 {
		return members
	}
	return mergeHealth(backends, shards, withNames, model.Terminating)
}

func mergeHealth(backends plan.Backends, shards model.EndpointShards, withNames bool, health model.Health) []member {
	size := 0
	for _, shard := range shards {
		size += len(shard.Endpoints)
	}
	members := make([]member, 0, size)
	taken := make(addressSet, size)
	for _, shard := range shards {
		if backends.Cluster != "" && shard.Key.Cluster != backends.Cluster {
			continue
		}
		port := portInShard(backends, shard.Service)
		for _, e := range shard.Endpoints {
			if e.ServicePort != port || e.Health != health || e.Hostname != "" && !withNames {
				continue
			}
			if backends.Subset != nil && !e.Workload.Matches(backends.Subset.GetLabels(), shard.Key.Cluster) {
				continue
			}
			m := member{port: e.Port, weight: uint64(max(e.Workload.Weight, 1)), workload: e.Workload, cluster: shard.Key.Cluster}
			m.secured = backends.TLS.Covers(e.Workload, m.cluster, e.Port)
			// Addresses may repeat between networks.
			network := ""
			if gateways, direct := backends.Reach.Via(e.Workload.Network, m.cluster); !direct {
				if m.gateways, network = gateways, e.Workload.Network; len(gateways) == 0 || !m.secured {
					continue
				}
			}
			var unclaimed bool
			if m.Address, unclaimed = taken.claim(network, e.Address, e.Port); unclaimed {
				members = append(members, m)
			}
		}
	}
	// A cluster is either TLS or plaintext. Where its servers differ, those that require TLS get it.
	if slices.ContainsFunc(members, func(m member) bool { return m.secured }) {
		members = slices.DeleteFunc(members, func(m member) bool { return !m.secured })
	}
	return members
}

// portInShard matches a port by number or else, as Istio does, by name.
func portInShard(backends plan.Backends, service *model.Service) uint16 {
	if service == nil || backends.PortName == "" {
		return backends.Port
	}
	if _, ok := service.Port(backends.Port); !ok {
		for _, port := range service.Ports {
			if port.Name == backends.PortName {
				return port.Number
			}
		}
	}
	return backends.Port
}

type socket struct {
	network string
	ip      netip.Addr
	name    string
	port    uint16
}

type addressSet map[socket]struct{}

// claim returns the parts of an address that nobody has claimed before, if there are any.
func (s addressSet) claim(network string, address model.Address, port uint16) (model.Address, bool) {
	if address.SecondIP.IsValid() && !s.add(socket{network: network, ip: address.SecondIP, port: port}) {
		address.SecondIP = netip.Addr{}
	}
	if s.add(socket{network, address.IP, address.Hostname, port}) {
		return address, true
	}
	return model.Address{IP: address.SecondIP}, address.SecondIP.IsValid()
}

func (s addressSet) add(key socket) bool {
	before := len(s)
	s[key] = struct{}{}
	return len(s) > before
}
