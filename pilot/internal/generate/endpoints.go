package generate

import (
	"math"
	"slices"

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
		Endpoints:   localities(merge(v.Backends, shards, false)),
	}
}

// localities groups members so that each locality appears once, and weighs as much as its endpoints.
func localities(members []member) []*endpointv3.LocalityLbEndpoints {
	fitWeights(members)
	slices.SortStableFunc(members, func(a, b member) int { return a.workload.Locality.Compare(b.workload.Locality) })

	var groups []*endpointv3.LocalityLbEndpoints
	var group *endpointv3.LocalityLbEndpoints
	for i, m := range members {
		if l := m.workload.Locality; i == 0 || l != members[i-1].workload.Locality {
			group = &endpointv3.LocalityLbEndpoints{
				Locality:            &corev3.Locality{Region: l.Region, Zone: l.Zone, SubZone: l.SubZone},
				LoadBalancingWeight: wrapperspb.UInt32(0),
			}
			groups = append(groups, group)
		}
		group.LbEndpoints = append(group.LbEndpoints, lbEndpoint(m))
		group.LoadBalancingWeight.Value += uint32(m.weight)
	}
	return groups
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
