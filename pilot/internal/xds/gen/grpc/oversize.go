package grpc

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
)

const tooLarge = "pass the 4 MiB that a gRPC client accepts"

// Encoder appends a spec's resource to buffer.
type Encoder func(buffer []byte, spec resolve.ResourceSpec, shards model.EndpointShards) ([]byte, error)

// AppendFitting is encode, but for a resource that its client could not take. That client would keep
// what it had, and reconnect for ever. So it gets a smaller one that lets no more through, and a finding says so.
func AppendFitting(buffer []byte, spec resolve.ResourceSpec, shards model.EndpointShards, encode Encoder) ([]byte, []model.Finding, error) {
	start := len(buffer)
	if policies, ok := policiesOf(spec); ok && !policiesFit(policies) {
		buffer, err := encode(buffer, denyingAll(spec), nil)
		return buffer, []model.Finding{oversizePolicies(policies)}, err
	}
	buffer, err := encode(buffer, spec, shards)
	if err != nil || len(buffer)-start <= xds.MaxResourceBytes {
		return buffer, nil, err
	}
	var finding model.Finding
	switch v := spec.(type) {
	case resolve.Assignment:
		finding = oversize(v.Name, shards, "the endpoints of", "gRPC clients get a part of them")
		return appendSample(buffer[:start], v, shards, len(buffer)-start), []model.Finding{finding}, nil
	case resolve.Cluster:
		finding = oversize(v.Name, shards, "the identities or DNS names of", "gRPC clients get no endpoints for it")
		spec = v.WithoutEndpoints()
	case resolve.RouteConfig:
		// Resolution keeps the rules within the limit, and prefetching is only an aid.
		v.Prefetch = model.List[xds.ClusterName]{}
		buffer, err = encode(buffer[:start], v, nil)
		return buffer, nil, err
	}
	buffer, err = encode(buffer[:start], spec, shards)
	return buffer, []model.Finding{finding}, err
}

func oversize(name xds.ClusterName, shards model.EndpointShards, what, effect string) model.Finding {
	finding := model.Finding{Severity: model.Error, Cause: what + " " + name.String() + " " + tooLarge, Effect: effect}
	if service := shards.Service(); service != nil {
		finding.Object = service.Origin
	}
	return finding
}

// appendSample keeps the endpoints whose address hashes below a threshold. The
// threshold falls in coarse steps, so that churn seldom changes the choice.
func appendSample(buffer []byte, v resolve.Assignment, shards model.EndpointShards, size int) []byte {
	const step = 7.0 / 8
	start, share := len(buffer), 1.0
	for ; size > xds.MaxResourceBytes; size = len(buffer) - start {
		for expected := float64(size); expected > xds.MaxResourceBytes; expected *= step {
			share *= step
		}
		sample := slices.Clone(shards)
		for i, shard := range shards {
			kept := slices.DeleteFunc(slices.Clone(shard.Endpoints), func(e model.Endpoint) bool {
				ip := e.IP.As16()
				return float64(xxhash.Sum64(binary.BigEndian.AppendUint16(ip[:], e.Port))) > share*math.MaxUint64
			})
			sample[i].Shard = &model.Shard{Service: shard.Service, Endpoints: kept}
		}
		buffer = endpoints.Append(buffer[:start], v, sample)
	}
	return buffer
}

func policiesOf(spec resolve.ResourceSpec) (route resolve.ServerRoute, enforced bool) {
	switch v := spec.(type) {
	case resolve.ServerListener:
		route = v.Inline
	case resolve.ServerRoute:
		route = v
	}
	return route, route.Name.Guarded && !route.Policies.Empty()
}

// policiesFit stops translating at the limit, so its cost does not grow with what is past that.
func policiesFit(route resolve.ServerRoute) bool {
	const perPolicy, aroundPolicies = 16, 4 << 10
	size := aroundPolicies
	for rule := range translatedRules(route) {
		size += perPolicy + len(rule.name) + proto.Size(rule.policy)
		if size > xds.MaxResourceBytes {
			return false
		}
	}
	return true
}

func denyingAll(spec resolve.ResourceSpec) resolve.ResourceSpec {
	listener, inline := spec.(resolve.ServerListener)
	if inline {
		listener.Inline.Unread = true
		return listener
	}
	route := spec.(resolve.ServerRoute)
	route.Unread = true
	return route
}

// oversizePolicies names the largest policy.
func oversizePolicies(route resolve.ServerRoute) model.Finding {
	var largest *ir.Authorization
	most, count := -1, 0
	for policy := range route.Policies.All() {
		if size := textSize(policy); size > most {
			largest, most = policy, size
		}
		count++
	}
	cause := "its rules " + tooLarge
	if count > 1 {
		cause = fmt.Sprintf("it is the largest of %d policies for the same servers, which together %s", count, tooLarge)
	}
	return largest.Finding(model.Error, "spec.rules", cause, "those servers deny every call")
}

// textSize is about what a policy takes when it is written down.
func textSize(policy *ir.Authorization) (size int) {
	for _, rule := range policy.Rules {
		for _, test := range slices.Concat(slices.Concat(rule.From, rule.To, rule.When)...) {
			for _, value := range test.Values {
				size += len(value) + 2
			}
		}
		size++
	}
	return size
}
