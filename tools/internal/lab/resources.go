package lab

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/types/known/anypb"
)

// Type is the type URL of an xDS resource.
type Type string

// The resource types.
const (
	LDS Type = "type.googleapis.com/envoy.config.listener.v3.Listener"
	RDS Type = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	CDS Type = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	EDS Type = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
)

// ClusterName returns the name of the cluster, endpoints and routes of a host on [Port].
func ClusterName(host string) string { return fmt.Sprintf("outbound|%d||%s", Port, host) }

// Addresses lists an assignment's endpoints as IP:PORT. The addresses of a
// dual-stack endpoint are joined by commas.
func Addresses(assignment *endpointv3.ClusterLoadAssignment) []string {
	format := func(a *corev3.Address) string {
		return net.JoinHostPort(a.GetSocketAddress().GetAddress(), strconv.Itoa(int(a.GetSocketAddress().GetPortValue())))
	}
	var list []string
	for _, locality := range assignment.GetEndpoints() {
		for _, e := range locality.GetLbEndpoints() {
			addresses := []string{format(e.GetEndpoint().GetAddress())}
			for _, more := range e.GetEndpoint().GetAdditionalAddresses() {
				addresses = append(addresses, format(more.GetAddress()))
			}
			list = append(list, strings.Join(addresses, ","))
		}
	}
	return list
}

// decode unpacks a resource and checks it against Envoy's validation rules.
func decode(typ Type, packed *anypb.Any) (name string, resource proto.Message, err error) {
	if Type(packed.GetTypeUrl()) != typ {
		return "", nil, fmt.Errorf("a response of type %s holds a %s", typ, packed.GetTypeUrl())
	}
	if resource, err = packed.UnmarshalNew(); err != nil {
		return "", nil, err
	}
	switch r := resource.(type) {
	case *endpointv3.ClusterLoadAssignment:
		name = r.GetClusterName()
	case interface{ GetName() string }:
		name = r.GetName()
	}
	// ValidateAll does not look inside an Any, where filters keep their config.
	var invalid error
	err = protorange.Range(resource.ProtoReflect(), func(path protopath.Values) error {
		last := path.Index(-1)
		if kind := last.Step.Kind(); kind == protopath.RootStep || kind == protopath.AnyExpandStep {
			if v, ok := last.Value.Message().Interface().(interface{ ValidateAll() error }); ok {
				invalid = errors.Join(invalid, v.ValidateAll())
			}
		}
		return nil
	})
	if err = errors.Join(err, invalid); err != nil {
		return "", nil, fmt.Errorf("%s is invalid: %w", name, err)
	}
	return name, resource, nil
}
