package resolve

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Reach says how a client gets to other networks. The zero value reaches all directly.
type Reach struct {
	// Gateways holds those of the networks that the client is not on. A network
	// without a gateway, or without a name, is taken to be reachable, as in Istio.
	Gateways model.List[model.NetworkGateway]
	// SNI means that the client can tell a gateway where to go.
	SNI      bool
	Families model.Families
}

// WithGateways returns the index with other east-west gateways, and takes ownership of the slice.
func (index *ConfigIndex) WithGateways(gateways []model.NetworkGateway) *ConfigIndex {
	slices.SortFunc(gateways, func(a, b model.NetworkGateway) int {
		return cmp.Or(cmp.Compare(a.Network, b.Network), a.Address.Compare(b.Address), cmp.Compare(a.Cluster, b.Cluster))
	})
	next := *index
	next.Mesh.gateways = model.ListOf(slices.Compact(gateways)...)
	return &next
}

func (m Mesh) reach(client *model.TrackedProxy, name xds.ClusterName) Reach {
	if m.gateways.Empty() {
		return Reach{}
	}
	foreign := slices.DeleteFunc(slices.Collect(m.gateways.All()), func(g model.NetworkGateway) bool { return g.Network == client.Network() })
	if client.Network() == "" || len(foreign) == 0 {
		return Reach{}
	}
	return Reach{Gateways: model.ListOf(foreign...), SNI: (!client.Proxyless() || client.SendsSNI()) && name.SNI() != "", Families: client.Families()}
}

// Via returns the gateways that the client can use for a workload on a network:
// those of the workload's own cluster, or else all of that network's. Direct is
// true if it needs none.
func (r Reach) Via(network, cluster string) (gateways []model.NetworkGateway, direct bool) {
	direct = true
	for gateway := range r.Gateways.All() {
		if gateway.Network != network {
			continue
		}
		direct = false
		if r.SNI && gateway.Address.IsValid() && r.Families.Reach(gateway.Address.Addr()) {
			gateways = append(gateways, gateway)
		}
	}
	elsewhere := func(g model.NetworkGateway) bool { return g.Cluster != cluster }
	if own := slices.DeleteFunc(slices.Clone(gateways), elsewhere); len(own) > 0 {
		return own, false
	}
	return gateways, direct
}
