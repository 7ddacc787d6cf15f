package xdslint

import (
	"errors"
	"fmt"
	"math"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Java finds what gRPC for Java accepts and then misreads, in one resource of any type.
// ipv6Only is true for a client that has no IPv4 address.
func Java(resource proto.Message, ipv6Only bool) error {
	w := &walk{at: "for Java"}
	err := protorange.Range(resource.ProtoReflect(), func(path protopath.Values) error {
		if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			w.java(message.Interface(), ipv6Only)
		}
		return nil
	})
	return errors.Join(append(w.faults, err)...)
}

func (w *walk) java(message proto.Message, ipv6Only bool) {
	switch m := message.(type) {
	case *clusterv3.CircuitBreakers_Thresholds:
		w.require(m.GetMaxRequests().GetValue() <= math.MaxInt32, "max_requests reads as a negative number before 1.68.3")
	case *routev3.VirtualHost:
		w.require(len(m.GetRoutes()) > 0, "a virtual host without routes is not applied")
	case *routev3.RouteMatch:
		w.require(m.GetCaseSensitive() != nil, "an unset case_sensitive reads as false")
	case *corev3.CidrRange:
		w.require(m.GetPrefixLen().GetValue() > 0, "%s/0 misses the upper half of all addresses", m.GetAddressPrefix())
	case *endpointv3.ClusterLoadAssignment:
		w.require(len(m.GetEndpoints()) > 0, "%s has no endpoint, so the client keeps its old ones", m.GetClusterName())
		seen := map[string]bool{}
		for _, group := range m.GetEndpoints() {
			l := group.GetLocality()
			name := fmt.Sprintf("%q", []string{l.GetRegion(), l.GetZone(), l.GetSubZone()})
			w.require(!seen[name], "locality %s is at two priorities, and only the last counts", name)
			seen[name] = true
		}
	case *endpointv3.Endpoint:
		first := m.GetAddress().GetSocketAddress().GetAddress()
		w.require(!ipv6Only || len(m.GetAdditionalAddresses()) == 0 || strings.Contains(first, ":"), "it tries only %s, and has no IPv4", first)
	case *tlsv3.CertificateValidationContext:
		w.wildcardCertificates(m)
	}
}

func (w *walk) wildcardCertificates(validation *tlsv3.CertificateValidationContext) {
	names := validation.GetMatchSubjectAltNames() //nolint:staticcheck // gRPC reads only this field.
	patterns := map[string]bool{}
	for _, name := range names {
		patterns[strings.ReplaceAll(name.GetSafeRegex().GetRegex(), `\`, "")] = true
	}
	for _, name := range names {
		_, parent, _ := strings.Cut(name.GetExact(), ".")
		if isDNSName := strings.Trim(name.GetExact(), "0123456789.") != "" && !strings.ContainsAny(name.GetExact(), "/:@*"); isDNSName && strings.Contains(parent, ".") {
			w.require(patterns["*."+parent], "a wildcard certificate for %s is refused", name.GetExact())
		}
	}
}
