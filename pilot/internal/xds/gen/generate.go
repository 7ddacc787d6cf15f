// Package gen turns a spec and its service's endpoints into an Envoy
// proto. It is pure and deterministic, so equal inputs give equal bytes on
// every replica.
package gen

import (
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// Build is Append for a client: it keeps to what that can take, and reports where it falls short of the spec.
func Build(buffer []byte, spec resolve.ResourceSpec, shards model.EndpointShards) ([]byte, []model.Finding, error) {
	buffer, findings, err := appendFitting(buffer, spec, shards)
	return buffer, append(findings, javaFindings(spec, shards)...), err
}

// Append builds a spec's resource, and adds its encoding to buffer.
func Append(buffer []byte, spec resolve.ResourceSpec, shards model.EndpointShards) ([]byte, error) {
	switch v := spec.(type) {
	case resolve.Listener:
		return appendListener(buffer, v), nil
	case resolve.Assignment:
		return appendAssignment(buffer, v, shards), nil
	default:
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(buffer, Resource(spec, shards))
	}
}

// Resource builds a spec's resource. Shards are those of the service that the spec reads.
func Resource(spec resolve.ResourceSpec, shards model.EndpointShards) proto.Message {
	switch v := spec.(type) {
	case resolve.Listener:
		return decode(appendListener(nil, v), &listenerv3.Listener{})
	case resolve.Route:
		return routeConfiguration(v)
	case resolve.ServerListener:
		return serverListener(v)
	case resolve.ServerRoute:
		return serverRoutes(v)
	case resolve.Cluster:
		return cluster(v, shards)
	case resolve.Assignment:
		return assignment(v, shards)
	default:
		panic(fmt.Sprintf("no generator for %T", spec))
	}
}

func adsSource() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		ResourceApiVersion:    corev3.ApiVersion_V3,
	}
}

func socketAddress(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

// typed packs an extension's config. Marshalling fails only on invalid UTF-8,
// which no text that came through protobuf or JSON holds.
func typed(message proto.Message) *anypb.Any {
	packed := &anypb.Any{}
	if err := anypb.MarshalFrom(packed, message, proto.MarshalOptions{Deterministic: true}); err != nil {
		panic(err)
	}
	return packed
}

// decode reads what was written straight in the wire format.
func decode[M proto.Message](encoded []byte, into M) M {
	if err := proto.Unmarshal(encoded, into); err != nil {
		panic(err) // As in typed, only invalid UTF-8 could cause it.
	}
	return into
}

// HasEndpoints reports whether any endpoint of a cluster or an assignment gets traffic.
func HasEndpoints(spec resolve.ResourceSpec, shards model.EndpointShards) bool {
	switch v := spec.(type) {
	case resolve.Cluster:
		return len(merge(v.Backends, shards)) > 0
	case resolve.Assignment:
		return len(merge(v.Backends, shards)) > 0
	default:
		return false
	}
}

// UsesTLS reports whether a cluster's calls are encrypted.
func UsesTLS(v resolve.Cluster, shards model.EndpointShards) bool {
	return upstreamTLS(v, shards) != nil
}
