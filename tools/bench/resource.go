package main

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// resource is what a client needs of one.
type resource struct {
	name string
	// refers holds the names of the resources of the next type.
	refers    []string
	addresses []string
	encoded   []byte
}

func (r *resource) holds(marker string) bool { return bytes.Contains(r.encoded, []byte(marker)) }

// resourceCache decodes each distinct resource once for all clients. Real ones
// have a machine each, and these share theirs with the control plane.
type resourceCache struct {
	byHash sync.Map
}

func (c *resourceCache) decode(typ lab.Type, body *anypb.Any) (*resource, error) {
	hash := xxhash.Sum64(body.GetValue()) ^ xxhash.Sum64String(string(typ))
	if known, ok := c.byHash.Load(hash); ok {
		return known.(*resource), nil
	}
	message, err := body.UnmarshalNew()
	if err != nil {
		return nil, err
	}
	r := &resource{encoded: body.GetValue()}
	switch m := message.(type) {
	case *listenerv3.Listener:
		r.name, r.refers = m.GetName(), routesOf(m)
	case *routev3.RouteConfiguration:
		r.name = m.GetName()
		for _, host := range m.GetVirtualHosts() {
			for _, route := range host.GetRoutes() {
				r.refers = append(r.refers, route.GetRoute().GetCluster())
			}
		}
	case *clusterv3.Cluster:
		if r.name = m.GetName(); m.GetEdsClusterConfig() != nil {
			r.refers = []string{m.GetName()}
		}
	case *endpointv3.ClusterLoadAssignment:
		r.name = m.GetClusterName()
		for _, locality := range m.GetEndpoints() {
			for _, endpoint := range locality.GetLbEndpoints() {
				r.addresses = append(r.addresses, endpoint.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
			}
		}
		slices.Sort(r.addresses)
	}
	c.byHash.Store(hash, r)
	return r, nil
}

func routesOf(listener *listenerv3.Listener) (names []string) {
	filters := []*anypb.Any{listener.GetApiListener().GetApiListener()}
	for _, chain := range append(listener.GetFilterChains(), listener.GetDefaultFilterChain()) {
		for _, filter := range chain.GetFilters() {
			filters = append(filters, filter.GetTypedConfig())
		}
	}
	for _, filter := range filters {
		if manager := new(hcmv3.HttpConnectionManager); filter.UnmarshalTo(manager) == nil && manager.GetRds() != nil {
			names = append(names, manager.GetRds().GetRouteConfigName())
		}
	}
	return names
}
