package golden_test

import (
	"context"
	"os"
	"slices"
	"testing"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// client is client.yaml: one workload, which the test runs as each kind of client in turn.
type client struct {
	Namespace string            `json:"namespace"`
	Labels    map[string]string `json:"labels"`
	Locality  string            `json:"locality"`
	// Dials holds the targets that it calls, and Listens the addresses that it serves.
	Dials   []string `json:"dials"`
	Listens []string `json:"listens"`
	// SidecarIPs, unless empty, has it run as a sidecar too, in a pod with these addresses.
	SidecarIPs string `json:"sidecarIPs"`
	// Gateway has it run as a gateway too.
	Gateway bool `json:"gateway"`
}

func readClient(t *testing.T) (c client) {
	t.Helper()
	if err := yaml.UnmarshalStrict(must(os.ReadFile("client.yaml")), &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c client) node(userAgent string) *corev3.Node {
	labels := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, value := range c.Labels {
		labels.Fields[key] = structpb.NewStringValue(value)
	}
	locality := model.ParseLocality(c.Locality)
	return &corev3.Node{
		Id: "golden", UserAgentName: userAgent, Locality: &corev3.Locality{Region: locality.Region, Zone: locality.Zone, SubZone: locality.SubZone},
		Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
			"NAMESPACE": structpb.NewStringValue(c.Namespace), "LABELS": structpb.NewStructValue(labels),
		}},
	}
}

func (c client) sidecarNode() *corev3.Node {
	node := c.node("envoy")
	node.Id = "sidecar~~golden." + c.Namespace + "~"
	node.Metadata.Fields["INTERCEPTION_MODE"], node.Metadata.Fields["INSTANCE_IPS"] = structpb.NewStringValue("REDIRECT"), structpb.NewStringValue(c.SidecarIPs)
	return node
}

func (c client) gatewayNode() *corev3.Node {
	node := c.node("envoy")
	node.Id = "router~10.1.0.9~golden." + c.Namespace + "~"
	return node
}

// fetcher returns the resources of some names.
type fetcher func(typ xds.Type, names []string) resources

// connect opens a stream for each request, so that every response is complete.
func (m *mesh) connect(t *testing.T, node *corev3.Node) fetcher {
	return func(typ xds.Type, names []string) (all resources) {
		if len(names) == 0 {
			return nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		stream := must(discoveryv3.NewAggregatedDiscoveryServiceClient(m.conn).StreamAggregatedResources(ctx))
		if err := stream.Send(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: typ.URL(), ResourceNames: names}); err != nil {
			t.Fatal(err)
		}
		for _, packed := range must(stream.Recv()).GetResources() {
			all = append(all, unpack(typ, packed))
		}
		return all.sorted()
	}
}

// call fetches what a gRPC client needs for its targets.
func (c client) call(fetch fetcher) resources {
	listeners := fetch(xds.Listener, c.Dials)
	routes := fetch(xds.Route, listeners.routeNames())
	clusters := fetch(xds.Cluster, routes.clusterNames())
	clusters = append(clusters, fetch(xds.Cluster, clusters.clusterNames())...)
	return slices.Concat(listeners, routes, clusters, fetch(xds.Endpoint, clusters.endpointNames()))
}

// serve fetches what a gRPC server needs for its addresses.
func (c client) serve(fetch fetcher) resources {
	var names []string
	for _, address := range c.Listens {
		names = append(names, "xds.istio.io/grpc/lds/inbound/"+address)
	}
	listeners := fetch(xds.Listener, names)
	return slices.Concat(listeners, fetch(xds.Route, listeners.routeNames()))
}

// proxy fetches what an Envoy needs whose own listeners name some routes.
func proxy(fetch fetcher, routeNames []string) resources {
	if len(routeNames) == 0 {
		return nil
	}
	clusters := fetch(xds.Cluster, []string{xds.Wildcard})
	return slices.Concat(fetch(xds.Route, routeNames), clusters, fetch(xds.Endpoint, clusters.endpointNames()))
}

// managed fetches all that a sidecar or a gateway gets, if the client runs as one.
func managed(fetch fetcher, runs bool) resources {
	if !runs {
		return nil
	}
	listeners := fetch(xds.Listener, []string{xds.Wildcard})
	return slices.Concat(listeners, proxy(fetch, listeners.routeNames()))
}

func (all resources) routeNames() (names []string) {
	for _, listener := range each[*listenerv3.Listener](all) {
		configs := []*anypb.Any{listener.GetApiListener().GetApiListener()}
		for _, chain := range append(listener.GetFilterChains(), listener.GetDefaultFilterChain()) {
			for _, filter := range chain.GetFilters() {
				configs = append(configs, filter.GetTypedConfig())
			}
		}
		for _, packed := range configs {
			if manager := new(hcmv3.HttpConnectionManager); packed.UnmarshalTo(manager) == nil {
				names = append(names, manager.GetRds().GetRouteConfigName())
			}
		}
	}
	return names
}

// clusterNames returns those that routes and aggregate clusters lead to.
func (all resources) clusterNames() (names []string) {
	for _, table := range each[*routev3.RouteConfiguration](all) {
		for _, route := range table.GetVirtualHosts()[0].GetRoutes() {
			if name := route.GetRoute().GetCluster(); name != "" {
				names = append(names, name)
			}
			for _, weighted := range route.GetRoute().GetWeightedClusters().GetClusters() {
				names = append(names, weighted.GetName())
			}
		}
	}
	for _, cluster := range each[*clusterv3.Cluster](all) {
		if packed := cluster.GetClusterType().GetTypedConfig(); packed != nil {
			names = append(names, must(packed.UnmarshalNew()).(*aggregatev3.ClusterConfig).GetClusters()...)
		}
	}
	return names
}

func (all resources) endpointNames() (names []string) {
	for _, cluster := range each[*clusterv3.Cluster](all) {
		if name := cluster.GetEdsClusterConfig().GetServiceName(); name != "" {
			names = append(names, name)
		}
	}
	return names
}
