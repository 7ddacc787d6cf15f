package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	caresv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/network/dns_resolver/cares/v3"
	connectionsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/downstream_connections/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/bootstrap"
)

// The labels by which Istio's telemetry names a workload's service.
const (
	CanonicalNameLabel     = "service.istio.io/canonical-name"
	CanonicalRevisionLabel = "service.istio.io/canonical-revision"
)

const (
	// adminHost serves in every pod, since loopback has IPv4 even where the pod has none.
	adminHost = "127.0.0.1"
	// maxRegexProgram is the limit that Istio's sidecars have.
	maxRegexProgram = 32768
)

// envoyBootstrap returns a sidecar's or a gateway's bootstrap. xds is a socket's path or HOST:PORT, and sds a socket's path.
func envoyBootstrap(w Workload, proxy Sidecar, xds, sds string) (bootstrap.Config, error) {
	node, err := w.envoyNode(proxy.Gateway)
	if err != nil {
		return nil, err
	}
	// With a timeout, Envoy would start with no listeners and refuse every captured connection.
	overADS := &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
		InitialFetchTimeout:   durationpb.New(0), ResourceApiVersion: corev3.ApiVersion_V3,
	}
	b := &bootstrapv3.Bootstrap{
		Node:  node,
		Admin: &bootstrapv3.Admin{Address: tcpAddress(adminHost, AdminPort), IgnoreGlobalConnLimit: true},
		DynamicResources: &bootstrapv3.Bootstrap_DynamicResources{
			CdsConfig: overADS, LdsConfig: overADS,
			AdsConfig: &corev3.ApiConfigSource{
				ApiType: corev3.ApiConfigSource_DELTA_GRPC, TransportApiVersion: corev3.ApiVersion_V3, SetNodeOnFirstMessageOnly: true,
				GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{
					ClusterName: "xds-grpc",
					RetryPolicy: &corev3.RetryPolicy{RetryBackOff: &corev3.BackoffStrategy{BaseInterval: durationpb.New(500 * time.Millisecond), MaxInterval: durationpb.New(maxRetry)}},
				}}}},
			},
		},
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{Clusters: []*clusterv3.Cluster{grpcCluster("xds-grpc", xds), grpcCluster("sds-grpc", sds)}},
		// A workload calls few of the mesh's clusters, and its workers need no copy of the others.
		ClusterManager: &bootstrapv3.ClusterManager{EnableDeferredClusterCreation: true},
		StatsConfig:    statsConfig(proxy.config.ProxyStatsMatcher),
		// Envoy takes no other change of clusters while one waits for DNS.
		TypedDnsResolverConfig: &corev3.TypedExtensionConfig{Name: "envoy.network.dns_resolver.cares", TypedConfig: pack(&caresv3.CaresDnsResolverConfig{
			QueryTimeoutSeconds: wrapperspb.UInt64(1), QueryTries: wrapperspb.UInt32(2),
		})},
		// Without a limit, Envoy warns at each start.
		OverloadManager: &overloadv3.OverloadManager{ResourceMonitors: []*overloadv3.ResourceMonitor{{
			Name:       "envoy.resource_monitors.global_downstream_max_connections",
			ConfigType: &overloadv3.ResourceMonitor_TypedConfig{TypedConfig: pack(&connectionsv3.DownstreamConnectionsConfig{MaxActiveDownstreamConnections: math.MaxInt32})},
		}}},
		LayeredRuntime: &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{{
			Name: "pilotd", LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{StaticLayer: &structpb.Struct{Fields: map[string]*structpb.Value{
				"re2.max_program_size.error_level": structpb.NewNumberValue(maxRegexProgram),
			}}},
		}}},
	}
	return protojson.MarshalOptions{Multiline: true, UseProtoNames: true}.Marshal(b)
}

// envoyNode is the node of the workload's gRPC bootstrap, marked as a sidecar's or a gateway's.
func (w *Workload) envoyNode(gateway bool) (*corev3.Node, error) {
	config, err := w.bootstrap()
	if err != nil {
		return nil, err
	}
	var file struct {
		Node json.RawMessage `json:"node"`
	}
	if err := json.Unmarshal(config, &file); err != nil {
		return nil, err
	}
	node := &corev3.Node{}
	if err := protojson.Unmarshal(file.Node, node); err != nil {
		return nil, fmt.Errorf("the node's metadata: %w", err)
	}
	node.Cluster = w.canonicalName() + "." + w.Namespace
	metadata := node.GetMetadata().GetFields()
	delete(metadata, "GENERATOR")
	if gateway {
		node.Id = "router" + strings.TrimPrefix(node.GetId(), "sidecar")
	} else {
		metadata["INTERCEPTION_MODE"] = structpb.NewStringValue("REDIRECT")
	}
	metadata["WORKLOAD_NAME"] = structpb.NewStringValue(w.workloadName())
	metadata["TELEMETRY_ENV"] = structpb.NewStringValue("true")
	return node, nil
}

// envoyEnvironment names the workload to Envoy's access logs, metrics and spans. TELEMETRY_ENV promises pilotd all of it.
func (w *Workload) envoyEnvironment(getenv func(string) string) []string {
	const otel = "OTEL_RESOURCE_ATTRIBUTES"
	return []string{
		"POD_NAME=" + cmp.Or(w.Name, "unknown"), "POD_NAMESPACE=" + w.Namespace, "SERVICE_ACCOUNT=" + cmp.Or(w.ServiceAccount, "unknown"),
		"ISTIO_META_WORKLOAD_NAME=" + w.workloadName(), "ISTIO_META_CLUSTER_ID=" + cmp.Or(w.ClusterID, "Kubernetes"),
		"CANONICAL_SERVICE=" + w.canonicalName(),
		"CANONICAL_REVISION=" + cmp.Or(w.Labels[CanonicalRevisionLabel], w.Labels["version"], "latest"),
		// The workload's own attributes come later, and win.
		strings.TrimSuffix(otel+"=service.name="+w.canonicalName()+"."+w.Namespace+","+getenv(otel), ","),
	}
}

func (w *Workload) workloadName() string {
	return cmp.Or(w.metadataText("WORKLOAD_NAME"), w.Name, "unknown")
}

func (w *Workload) canonicalName() string {
	return cmp.Or(w.Labels[CanonicalNameLabel], w.Labels["app"], w.workloadName())
}

// grpcCluster leads to an absolute path or to HOST:PORT.
func grpcCluster(name, target string) *clusterv3.Cluster {
	discovery, address := clusterv3.Cluster_STATIC, &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: target}}}
	if !strings.HasPrefix(target, "/") {
		host, portText, _ := net.SplitHostPort(target) // the options have been checked
		port, _ := strconv.ParseUint(portText, 10, 16)
		discovery, address = clusterv3.Cluster_STRICT_DNS, tcpAddress(host, uint32(port))
	}
	return &clusterv3.Cluster{
		Name: name, ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: discovery}, ConnectTimeout: durationpb.New(time.Second),
		TypedExtensionProtocolOptions: map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(&httpv3.HttpProtocolOptions{
			UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{}},
			}},
		})},
		LoadAssignment: &endpointv3.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{{
			LbEndpoints: []*endpointv3.LbEndpoint{{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: address}}}},
		}}},
	}
}

func tcpAddress(host string, port uint32) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: host, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: port},
	}}}
}

func pack(message proto.Message) *anypb.Any {
	packed, _ := anypb.New(message) // only a user's text could fail to encode, and these have none
	return packed
}
