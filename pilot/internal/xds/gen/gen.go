// Package gen turns a resource's spec and its service's endpoints into xDS. It is pure and deterministic,
// so equal inputs give equal bytes on every replica.
//
// This package only chooses the generator. Each of grpc and envoy, on which sidecar builds, has a lowering, which cuts the neutral
// model down to what its client can do and says what is lost, and builders for what is left.
package gen

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/endpoints"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/grpc"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/sidecar"
)

// LoweringFor returns the lowering that a client's resources are resolved with.
func LoweringFor(proxyless bool) resolve.Lowering {
	if proxyless {
		return grpc.Lowering{}
	}
	return envoy.Lowering{}
}

// Findings reports what some kind of client does not get of an object as it is written.
func Findings(object ir.Object) []model.Finding {
	if object == nil || object.Origin().Fallback {
		return nil
	}
	notes := common.NewNotes(object.Origin())
	grpc.Review(object, notes.Coded(model.CodeUnsupportedByGRPC))
	envoy.Review(object, notes.Coded(model.CodeUnsupportedByEnvoy))
	sidecar.Review(object, notes.Coded(model.CodeUnsupportedByEnvoy))
	return notes.Findings()
}

// Build appends a spec's resource to buffer. It keeps to the size that the
// client can take, and reports where the resource falls short of the spec.
func Build(buffer []byte, spec resolve.ResourceSpec, shards model.EndpointShards) ([]byte, []model.Finding, error) {
	if forEnvoy(spec) {
		buffer, err := appendResource(buffer, spec, shards)
		return buffer, nil, err
	}
	buffer, findings, err := grpc.AppendFitting(buffer, spec, shards, appendResource)
	return buffer, append(findings, grpc.JavaFindings(spec, shards)...), err
}

func forEnvoy(spec resolve.ResourceSpec) bool {
	switch v := spec.(type) {
	case resolve.RouteConfig:
		return !v.Proxyless
	case resolve.Cluster:
		return !v.Proxyless
	case resolve.Assignment:
		return v.Layout == resolve.ByLocality && !v.Java
	case resolve.OutboundListener, resolve.InboundListener, resolve.GatewayListener, resolve.OutboundRoutes, resolve.InboundRoutes, resolve.OwnCluster,
		resolve.Demand, resolve.ReplayListener, resolve.RouteScope, resolve.ScopeKeeper:
		return true
	default:
		return false
	}
}

var deterministic = proto.MarshalOptions{Deterministic: true}

func appendResource(buffer []byte, spec resolve.ResourceSpec, shards model.EndpointShards) ([]byte, error) {
	switch v := spec.(type) {
	case resolve.Assignment:
		return endpoints.Append(buffer, v, shards), nil
	case resolve.RouteConfig:
		return appendRoutes(buffer, v)
	case resolve.OutboundRoutes:
		return appendOutboundRoutes(buffer, v)
	default:
		return deterministic.MarshalAppend(buffer, Resource(spec, shards))
	}
}

// Resource builds a spec's resource. Shards are those of the service that the spec reads.
func Resource(spec resolve.ResourceSpec, shards model.EndpointShards) proto.Message {
	switch v := spec.(type) {
	case resolve.Listener:
		return grpc.Listener(v)
	case resolve.ServerListener:
		return grpc.ServerListener(v)
	case resolve.ServerRoute:
		return grpc.ServerRoutes(v)
	case resolve.RouteConfig:
		return routeTable(v)
	case resolve.Cluster:
		if v.Proxyless {
			return grpc.Cluster(v, shards)
		}
		if v.Sidecar {
			return sidecar.Cluster(v, shards)
		}
		return envoy.Cluster(v, shards)
	case resolve.OwnCluster:
		return sidecar.OwnCluster(v)
	case resolve.Demand:
		return sidecar.Demand(v)
	case resolve.ReplayListener:
		return sidecar.ReplayListener()
	case resolve.OutboundListener:
		return sidecar.OutboundListener(v)
	case resolve.InboundListener:
		return sidecar.InboundListener(v)
	case resolve.GatewayListener:
		return sidecar.GatewayListener(v)
	case resolve.RouteScope:
		return sidecar.RouteScope(v)
	case resolve.ScopeKeeper:
		return sidecar.ScopeKeeper()
	case resolve.OutboundRoutes:
		return outboundTable(v)
	case resolve.InboundRoutes:
		return sidecar.InboundTable(v)
	case resolve.Assignment:
		return endpoints.Assignment(v, shards)
	default:
		panic(fmt.Sprintf("no generator for %T", spec))
	}
}

// HasEndpoints reports whether any endpoint of a cluster or an assignment gets traffic.
func HasEndpoints(spec resolve.ResourceSpec, shards model.EndpointShards) bool {
	switch v := spec.(type) {
	case resolve.Cluster:
		return endpoints.Summarize(v.Backends, shards).Any
	case resolve.Assignment:
		return endpoints.Summarize(v.Backends, shards).Any
	default:
		return false
	}
}

// TLSMode returns how a cluster's calls are secured.
func TLSMode(v resolve.Cluster, shards model.EndpointShards) ir.TLSMode {
	return common.ClientTLS(v, endpoints.Narrow(v.Backends, shards)).Mode
}

// UsesTLS reports whether a cluster's calls are encrypted.
func UsesTLS(v resolve.Cluster, shards model.EndpointShards) bool {
	return TLSMode(v, shards) != ir.Plaintext
}
