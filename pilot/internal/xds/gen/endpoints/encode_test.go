package endpoints

import (
	"net/netip"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// asProtos is what appendGroups would be without the wire format.
func asProtos(name string, groups []group) *endpointv3.ClusterLoadAssignment {
	assignment := &endpointv3.ClusterLoadAssignment{ClusterName: name}
	for _, g := range groups {
		locality := &endpointv3.LocalityLbEndpoints{
			Locality: &corev3.Locality{Region: g.locality.Region, Zone: g.locality.Zone}, LoadBalancingWeight: wrapperspb.UInt32(uint32(g.weight)),
		}
		for _, m := range g.members {
			socket := &corev3.SocketAddress{Address: m.IP.String(), PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(m.port)}}
			locality.LbEndpoints = append(locality.LbEndpoints, &endpointv3.LbEndpoint{
				HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{
					Address: &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: socket}},
				}},
				HealthStatus: corev3.HealthStatus_HEALTHY, LoadBalancingWeight: wrapperspb.UInt32(uint32(m.weight)),
			})
		}
		assignment.Endpoints = append(assignment.Endpoints, locality)
	}
	return assignment
}

func BenchmarkEncode(b *testing.B) {
	groups := []group{{locality: model.ParseLocality("region/zone"), weight: 200}}
	for i := range 200 {
		groups[0].members = append(groups[0].members, member{Address: model.Address{IP: netip.AddrFrom4([4]byte{10, 0, 0, byte(i)})}, port: 80, weight: 1})
	}
	buffer := appendGroups(nil, "echo", groups)
	if !proto.Equal(decode(buffer), asProtos("echo", groups)) {
		b.Fatal("the two ways do not give the same resource")
	}
	b.Run("wire", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			buffer = appendGroups(buffer[:0], "echo", groups)
		}
	})
	b.Run("protos", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			buffer, _ = proto.MarshalOptions{Deterministic: true}.MarshalAppend(buffer[:0], asProtos("echo", groups))
		}
	})
}
