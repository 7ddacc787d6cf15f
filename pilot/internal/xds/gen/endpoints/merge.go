package endpoints

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// member is an endpoint on its way into a resource.
type member struct {
	model.Address
	port     uint16
	weight   uint64
	workload *model.Workload
	// origin is nil for a gateway or a name from the cluster itself.
	origin *model.Endpoint
	shard  model.ShardKey
	// secured means that it is called with the mesh's certificates.
	secured bool
	// transport tells a sidecar which of its cluster's transport sockets to use. It is empty for the default.
	transport string
	// gateways stand in for a member on another network.
	gateways []model.NetworkGateway
	// rank orders members into priorities. Lower is preferred.
	rank int
	// locality is the one that the client is told.
	locality model.Locality
}

func (m member) named() bool { return m.Hostname != "" }

// Narrow returns the part of the shards that a pod's or a node's backends can be in, without a search.
func Narrow(backends resolve.Backends, shards model.EndpointShards) model.EndpointShards {
	switch place := backends.Within.Get(); {
	case place.Hostname != "":
		return shards.OfPod(place.Home, place.Hostname)
	case place.NodeLocal:
		return shards.OnNode(place.Cluster, place.Node)
	default:
		return shards
	}
}

// merge picks the endpoints that get traffic: the ready ones of every shard or,
// if there are none, those that still serve while they terminate. Each address
// appears once, as the first shard to name it describes it.
func merge(backends resolve.Backends, shards model.EndpointShards) []member {
	return merger{Backends: backends, shards: shards, withNames: true}.members()
}

type merger struct {
	resolve.Backends
	shards    model.EndpointShards
	withNames bool
	// reasons, unless nil, is told why each endpoint of the port is left out.
	reasons map[*model.Endpoint]string
	scratch *scratch
}

// scratch is a merge's working memory, for a caller that keeps none of the members.
type scratch struct {
	members []member
	taken   addressSet
}

var scratches = sync.Pool{New: func() any { return &scratch{} }}

// take allocates if s is nil. It does not reuse a much larger set, whose clearing would cost more.
func (s *scratch) take(size int) ([]member, addressSet) {
	if s == nil {
		s = &scratch{}
	}
	if room := cap(s.members); room <= size || room > 4*size+64 {
		s.members, s.taken = make([]member, 0, size+1), make(addressSet, size)
	}
	clear(s.taken)
	return s.members, s.taken
}

func (mg merger) members() []member {
	if members := mg.inHealth(model.Ready); len(members) > 0 {
		return members
	}
	return mg.inHealth(model.Terminating)
}

func (mg merger) inHealth(health model.Health) []member {
	size := 0
	for _, shard := range mg.shards {
		size += len(shard.Endpoints)
	}
	members, taken := mg.scratch.take(size)
	for _, shard := range mg.shards {
		port := PortInShard(mg.Backends, shard.Service)
		for i := range shard.Endpoints {
			e := &shard.Endpoints[i]
			if e.ServicePort != port || e.Health < health { // A healthier one has had its turn.
				continue
			}
			m := member{origin: e, shard: shard.Key, port: e.Port, weight: uint64(max(e.Workload.Weight, 1)), workload: e.Workload}
			if reason := mg.admit(&m, health, taken); reason == "" {
				members = append(members, m)
			} else if mg.reasons != nil {
				mg.reasons[e] = reason
			}
		}
	}
	if mg.TLS.PerEndpoint {
		return members
	}
	// To other clients than a sidecar, a cluster is either TLS or plaintext. Where its servers differ, those that require TLS get it.
	anySecured := slices.ContainsFunc(members, func(m member) bool { return m.secured })
	return slices.DeleteFunc(members, func(m member) bool {
		if anySecured && !m.secured && mg.reasons != nil {
			mg.reasons[m.origin] = "it serves plaintext, while others in the cluster require mutual TLS"
		}
		return anySecured && !m.secured
	})
}

// admit completes a member, or says why it gets no traffic.
func (mg merger) admit(m *member, health model.Health, taken addressSet) (refusal string) {
	e, cluster := m.origin, m.shard.Cluster
	if refusal := mg.Excludes(e.Workload, cluster); refusal != "" {
		return refusal
	}
	switch {
	case e.Hostname != "" && !mg.withNames:
		return "it is a DNS name, in a service of IP addresses"
	case e.Health == model.Unready && e.Workload.Draining():
		return "it is labelled as draining"
	case e.Health == model.Unready:
		return "it is not ready"
	case e.Health != health:
		return "it is terminating, and others are ready"
	}
	m.secured = mg.TLS.Covers(e.Workload, cluster, e.Port)
	if mg.OnlySecured && !m.secured {
		return "it would not check the caller's certificate"
	}
	if m.secured && mg.TLS.PerEndpoint && !mg.OnlySecured {
		m.transport = TransportOf(e.Workload)
	}
	network := "" // Addresses may repeat between networks.
	if gateways, direct := mg.Reach.Via(e.Workload.Network, cluster); !direct {
		m.gateways, network = gateways, e.Workload.Network
		if !m.secured {
			return "it is on another network, and a gateway passes only mutual TLS"
		}
		if len(gateways) == 0 {
			return "it is on another network, and the client cannot send SNI or reach a gateway"
		}
	}
	var unclaimed bool
	m.Address, unclaimed = taken.claim(network, e.Address, e.Port)
	if !unclaimed {
		return "an earlier endpoint has the same address"
	}
	return ""
}

// PortInShard matches a port by number or else, as Istio does, by name.
func PortInShard(backends resolve.Backends, service *model.Service) uint16 {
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
