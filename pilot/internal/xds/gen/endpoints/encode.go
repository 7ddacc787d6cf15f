// Package endpoints merges a service's shards into the endpoints that one cluster's traffic goes to, and arranges them.
package endpoints

import (
	"math"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/wire"
)

// maxTotalWeight bounds every sum of weights that a client forms. The protocol
// allows 32 bits; one less is safe in languages without unsigned integers too.
const maxTotalWeight = math.MaxInt32

// Endpoints change far more often than anything else, and as protos each takes
// seven allocations. So they are written straight in the wire format, with
// these field numbers from envoy.config.endpoint.v3 and envoy.config.core.v3.
const (
	assignmentName, assignmentGroup                          = 1, 2
	groupLocality, groupEndpoint, groupWeight, groupPriority = 1, 2, 3, 5
	localityRegion, localityZone, localitySubZone            = 1, 2, 3
	lbEndpoint, lbHealth, lbMetadata, lbWeight               = 1, 2, 3, 4
	endpointAddress, endpointAdditional, additionalAddress   = 1, 4, 1
	addressSocket, socketHost, socketPort                    = 1, 2, 3
	wrapperValue                                             = 1
)

// Append adds an assignment's encoding to buffer.
func Append(buffer []byte, v resolve.Assignment, shards model.EndpointShards) []byte {
	work := scratches.Get().(*scratch)
	defer scratches.Put(work)
	members := merger{Backends: v.Backends, shards: Narrow(v.Backends, shards), scratch: work}.members()
	groups := groupMembers(members, v.Preference.Get(), v.Layout)
	if v.Java {
		groups = javaGroups(groups, v.Families)
	}
	return appendGroups(buffer, v.Name.String(), groups)
}

// Assignment is Append as a proto.
func Assignment(v resolve.Assignment, shards model.EndpointShards) *endpointv3.ClusterLoadAssignment {
	return decode(Append(nil, v, shards))
}

func decode(encoded []byte) *endpointv3.ClusterLoadAssignment {
	assignment := &endpointv3.ClusterLoadAssignment{}
	if err := proto.Unmarshal(encoded, assignment); err != nil {
		panic(err) // Only invalid UTF-8 could cause it, which no text that came through protobuf or JSON holds.
	}
	return assignment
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

func appendGroups(buffer []byte, name string, groups []group) []byte {
	w := &wire.Writer{Bytes: buffer}
	w.Text(assignmentName, name)
	for _, g := range groups {
		w.Message(assignmentGroup, func() {
			w.Message(groupLocality, func() {
				w.Text(localityRegion, g.locality.Region)
				w.Text(localityZone, g.locality.Zone)
				w.Text(localitySubZone, g.locality.SubZone)
			})
			for i := range g.members {
				w.Message(groupEndpoint, func() { writeMember(w, &g.members[i]) })
			}
			w.Message(groupWeight, func() { w.Number(wrapperValue, g.weight) })
			w.Number(groupPriority, uint64(g.priority))
		})
	}
	return w.Bytes
}

func writeMember(w *wire.Writer, m *member) {
	w.Message(lbEndpoint, func() {
		writeAddress(w, endpointAddress, m.Address, m.port)
		if m.SecondIP.IsValid() {
			w.Message(endpointAdditional, func() { writeAddress(w, additionalAddress, model.Address{IP: m.SecondIP}, m.port) })
		}
	})
	w.Number(lbHealth, uint64(corev3.HealthStatus_HEALTHY))
	if m.transport != "" {
		w.Message(lbMetadata, func() { writeTransport(w, m.transport) })
	}
	w.Message(lbWeight, func() { w.Number(wrapperValue, m.weight) })
}

func writeAddress(w *wire.Writer, field protowire.Number, address model.Address, port uint16) {
	w.Message(field, func() {
		w.Message(addressSocket, func() {
			if address.Hostname != "" {
				w.Text(socketHost, address.Hostname)
			} else {
				w.Message(socketHost, func() { w.Bytes = address.IP.AppendTo(w.Bytes) })
			}
			// As one of a oneof, even zero is written.
			w.Bytes = protowire.AppendVarint(protowire.AppendTag(w.Bytes, socketPort, protowire.VarintType), uint64(port))
		})
	})
}
