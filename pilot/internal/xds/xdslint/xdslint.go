// Package xdslint finds what would make a gRPC client reject its config, wait
// for a resource that never comes, or silently ignore a setting. It holds the
// union of the rules of grpc-go, C-core and Node, those of Java, and Envoy's own validation.
// It is for tests, and knows only Envoy's types, so it can judge any server.
package xdslint

import (
	"errors"
	"fmt"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

// maxResponseSize is what every gRPC client accepts from its control plane.
const maxResponseSize = 4 << 20

// Source serves resources by name. Each function returns nil for one that does not exist.
type Source struct {
	Routes    func(name string) *routev3.RouteConfiguration
	Cluster   func(name string) *clusterv3.Cluster
	Endpoints func(name string) *endpointv3.ClusterLoadAssignment
}

// GRPC follows a client's listener to its routes, clusters and endpoints, and returns every fault on the way.
func GRPC(source Source, listener *listenerv3.Listener) error {
	w := &walk{Source: source}
	w.visit("listener", listener.GetName(), listener, func() { w.listener(listener) })
	return errors.Join(w.faults...)
}

// Envoy checks a cluster, and its endpoints, for an Envoy.
func Envoy(source Source, cluster *clusterv3.Cluster) error {
	w := &walk{Source: source, envoy: true}
	w.visit("cluster", cluster.GetName(), cluster, func() {
		w.envoyCluster(cluster)
		if cluster.GetType() == clusterv3.Cluster_EDS {
			w.followEDS(cluster)
		}
	})
	return errors.Join(w.faults...)
}

type walk struct {
	Source
	envoy bool
	// at is the resource being checked.
	at     string
	seen   map[string]bool
	faults []error
}

func (w *walk) require(ok bool, format string, args ...any) {
	if !ok {
		w.faults = append(w.faults, fmt.Errorf("%s: %s", w.at, fmt.Sprintf(format, args...)))
	}
}

// visit applies the rules for all types and then check, once for each resource.
func (w *walk) visit(kind, name string, resource proto.Message, check func()) {
	id := fmt.Sprintf("%s %q", kind, name)
	if w.seen[id] {
		return
	}
	if w.seen == nil {
		w.seen = map[string]bool{}
	}
	w.seen[id] = true
	if !resource.ProtoReflect().IsValid() {
		w.require(false, "%s does not exist", id)
		return
	}
	defer func(parent string) { w.at = parent }(w.at)
	w.at = id
	w.require(proto.Size(resource) < maxResponseSize, "it does not fit in a response")
	w.validate(resource)
	check()
}

func (w *walk) validate(message proto.Message) {
	if m, ok := message.(interface{ ValidateAll() error }); ok {
		err := m.ValidateAll()
		w.require(err == nil, "%v", err)
	}
	w.descend(message.ProtoReflect())
}

// descend covers what ValidateAll leaves out: the inside of an Any, and most durations.
func (w *walk) descend(message protoreflect.Message) {
	switch m := message.Interface().(type) {
	case *durationpb.Duration:
		w.require(m.IsValid() && m.AsDuration() >= 0, "the duration %v is negative or out of range", m)
		w.require(!w.envoy || m.GetSeconds() <= maxEnvoySeconds, "the duration %v is too long for Envoy", m)
		return
	case *anypb.Any:
		inner, err := m.UnmarshalNew()
		w.require(err == nil, "%s: %v", m.GetTypeUrl(), err)
		if err == nil {
			w.validate(inner)
		}
		return
	}
	for field, value := range message.Range {
		switch {
		case field.Message() == nil || field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			for _, entry := range value.Map().Range {
				w.descend(entry.Message())
			}
		case field.IsList():
			for i := range value.List().Len() {
				w.descend(value.List().Get(i).Message())
			}
		default:
			w.descend(value.Message())
		}
	}
}

func fromSameServer(source *corev3.ConfigSource) bool {
	return source.GetAds() != nil || source.GetSelf() != nil
}
