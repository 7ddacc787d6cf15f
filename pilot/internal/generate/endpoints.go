package generate

import (
	"math"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// maxTotalWeight bounds every sum of weights that a client forms. The protocol
// allows 32 bits; one less is safe in languages without unsigned integers too.
const maxTotalWeight = math.MaxInt32

func assignment(v plan.Assignment, shards model.EndpointShards) *endpointv3.ClusterLoadAssignment {
	return &endpointv3.ClusterLoadAssignment{
		ClusterName: v.Name.String(),
		Endpoints:   localities(groupMembers(merge(v.Backends, shards, false), v.Preference, v.Layout)),
	}
}

func localities(groups []group) []*endpointv3.LocalityLbEndpoints {
	encoded := make([]*endpointv3.LocalityLbEndpoints, len(groups))
	for i, g := range groups {
		encoded[i] = &endpointv3.LocalityLbEndpoints{
			Locality:            &corev3.Locality{Region: g.locality.Region, Zone: g.locality.Zone, SubZone: g.locality.SubZone},
			Priority:            uint32(g.priority),
			LoadBalancingWeight: wrapperspb.UInt32(uint32(g.weight)),
			LbEndpoints:         make([]*endpointv3.LbEndpoint, len(g.members)),
		}
		for j, m := range g.members {
			encoded[i].LbEndpoints[j] = lbEndpoint(m)
		}
	}
	return encoded
}

// fitWeights scales weights down in proportion if their sum is too large. None falls to zero.
func fitWeights(members []member) {
	var total uint64
	for _, m := range members {
		total += m.weight
	}
	if total <= maxTotalWeight {
		return
	}
	scale := float64(maxTotalWeight-len(members)) / float64(total)
	for i := range members {
		members[i].weight = max(uint64(float64(members[i].weight)*scale), 1)
	}
}

func lbEndpoint(m member) *endpointv3.LbEndpoint {
	endpoint := &endpointv3.Endpoint{Address: socketAddress(m.Host(), m.port)}
	if m.SecondIP.IsValid() {
		endpoint.AdditionalAddresses = []*endpointv3.Endpoint_AdditionalAddress{{Address: socketAddress(m.SecondIP.String(), m.port)}}
	}
	return &endpointv3.LbEndpoint{
		HostIdentifier:      &endpointv3.LbEndpoint_Endpoint{Endpoint: endpoint},
		HealthStatus:        corev3.HealthStatus_HEALTHY,
		LoadBalancingWeight: wrapperspb.UInt32(uint32(m.weight)),
	}
}
