package generate

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

const tooLarge = "pass the 4 MiB that a gRPC client accepts"

// appendFitting is Append, but for a resource that its client could not take. That client would keep
// what it had, and reconnect for ever. So it gets a smaller one that lets no more through, and a finding says so.
func appendFitting(buffer []byte, variant plan.Variant, shards model.EndpointShards) ([]byte, []model.Finding, error) {
	start := len(buffer)
	if policies, ok := policiesOf(variant); ok && !policiesFit(policies) {
		buffer, err := Append(buffer, denyingAll(variant), nil)
		return buffer, []model.Finding{oversizePolicies(policies)}, err
	}
	buffer, err := Append(buffer, variant, shards)
	if err != nil || len(buffer)-start <= ads.MaxResourceBytes {
		return buffer, nil, err
	}
	var finding model.Finding
	switch v := variant.(type) {
	case plan.Assignment:
		if v.Layout == plan.ByLocality { // Envoy has no such limit.
			return buffer, nil, nil
		}
		finding = oversize(v.Name, shards, "the endpoints of", "gRPC clients get a part of them")
		return appendSample(buffer[:start], v, shards, len(buffer)-start), []model.Finding{finding}, nil
	case plan.Cluster:
		if !v.Proxyless {
			return buffer, nil, nil
		}
		finding = oversize(v.Name, shards, "the identities or DNS names of", "gRPC clients get no endpoints for it")
		variant = v.Close()
	case plan.Route:
		// Planning keeps the rules within the limit, and warming is only an aid.
		v.Warm = model.List[plan.ClusterName]{}
		buffer, err = Append(buffer[:start], v, nil)
		return buffer, nil, err
	}
	buffer, err = Append(buffer[:start], variant, shards)
	return buffer, []model.Finding{finding}, err
}

func oversize(name plan.ClusterName, shards model.EndpointShards, what, effect string) model.Finding {
	finding := model.Finding{Severity: model.Error, Cause: what + " " + name.String() + " " + tooLarge, Effect: effect}
	if service := shards.Service(); service != nil {
		finding.Object = service.Origin
	}
	return finding
}

// appendSample keeps the endpoints whose address hashes below a threshold. The
// threshold falls in coarse steps, so that churn seldom changes the choice.
func appendSample(buffer []byte, v plan.Assignment, shards model.EndpointShards, size int) []byte {
	const step = 7.0 / 8
	start, share := len(buffer), 1.0
	for ; size > ads.MaxResourceBytes; size = len(buffer) - start {
		for expected := float64(size); expected > ads.MaxResourceBytes; expected *= step {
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
		buffer = appendAssignment(buffer[:start], v, sample)
	}
	return buffer
}

func policiesOf(variant plan.Variant) (route plan.ServerRoute, enforced bool) {
	switch v := variant.(type) {
	case plan.ServerListener:
		route = v.Inline
	case plan.ServerRoute:
		route = v
	}
	return route, route.Name.Guarded && !route.Policies.Empty()
}

// policiesFit stops translating at the limit, so its cost does not grow with what is past that.
func policiesFit(route plan.ServerRoute) bool {
	const perPolicy, aroundPolicies = 16, 4 << 10
	size := aroundPolicies
	for rule := range translatedRules(route) {
		if size += perPolicy + len(rule.name) + proto.Size(rule.policy); size > ads.MaxResourceBytes {
			return false
		}
	}
	return true
}

func denyingAll(variant plan.Variant) plan.Variant {
	listener, inline := variant.(plan.ServerListener)
	if inline {
		listener.Inline.Unread = true
		return listener
	}
	route := variant.(plan.ServerRoute)
	route.Unread = true
	return route
}

// oversizePolicies names the largest policy.
func oversizePolicies(route plan.ServerRoute) model.Finding {
	var largest *config.Object
	most, count := -1, 0
	for policy := range route.Policies.All() {
		if size := proto.Size(policy.Spec); size > most {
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
