package lab

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"sigs.k8s.io/yaml"

	// The sample names these types.
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/network/dns_resolver/cares/v3" // The sample bootstrap names it.
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
)

// EnvoyProtocol is how an Envoy speaks to pilotd. The zero value is state-of-the-world ADS.
type EnvoyProtocol struct {
	Delta bool
	// Standalone uses CDS and EDS without ADS. There is no RDS then, so all requests go to one cluster.
	Standalone bool
}

// EnvoyBootstrap returns the documented bootstrap for an Envoy without an agent. It is the
// pod client of the namespace shop, and passes requests to the route or cluster of this name.
func (p *Pilot) EnvoyBootstrap(name string, protocol EnvoyProtocol) *bootstrapv3.Bootstrap {
	p.t.Helper()
	b := sampleBootstrap(p.t, name, protocol, "edge.shop", "client.shop")
	b.Node.Metadata, b.StaticResources.Clusters = nil, b.StaticResources.Clusters[:1]
	b.StaticResources.Clusters[0].LoadAssignment.Endpoints[0].LbEndpoints[0].GetEndpoint().Address = envoyAddress(netip.MustParseAddrPort(p.GRPCAddr))
	return b
}

// EnvoyBootstrap returns the documented bootstrap for an Envoy beside the workload's agent.
func (w *Workload) EnvoyBootstrap(namespace, sdsSocket, name string, protocol EnvoyProtocol) *bootstrapv3.Bootstrap {
	w.t.Helper()
	return sampleBootstrap(w.t, name, protocol,
		"10.0.0.7~edge.shop~shop", fmt.Sprintf("%s~%s.%s~%[3]s", w.IPs[0], w.Name, namespace),
		"/etc/istio/proxy", filepath.Dir(w.Bootstrap), "/var/run/secrets/workload-spiffe-uds/socket", sdsSocket)
}

// sampleBootstrap takes pairs of a text in the sample and what replaces it.
func sampleBootstrap(t T, name string, protocol EnvoyProtocol, replacements ...string) *bootstrapv3.Bootstrap {
	t.Helper()
	sample, err := os.ReadFile(InModule("manifests/samples/envoy/bootstrap.yaml"))
	Must(t, err)
	replacer := strings.NewReplacer(append(replacements, "outbound|7070||echo.shop.svc.cluster.local", name)...)
	text, err := yaml.YAMLToJSON([]byte(replacer.Replace(string(sample))))
	Must(t, err)
	b := &bootstrapv3.Bootstrap{}
	Must(t, protojson.Unmarshal(text, b))
	if protocol.Delta {
		b.DynamicResources.AdsConfig.ApiType = corev3.ApiConfigSource_DELTA_GRPC
	}
	if !protocol.Standalone {
		return b
	}
	b.DynamicResources = &bootstrapv3.Bootstrap_DynamicResources{CdsConfig: &corev3.ConfigSource{
		ConfigSourceSpecifier: &corev3.ConfigSource_ApiConfigSource{ApiConfigSource: b.DynamicResources.AdsConfig},
	}}
	packed, manager := b.StaticResources.Listeners[0].FilterChains[0].Filters[0].GetTypedConfig(), &hcmv3.HttpConnectionManager{}
	Must(t, packed.UnmarshalTo(manager))
	routes := &routev3.RouteConfiguration{}
	Must(t, protojson.Unmarshal(fmt.Appendf(nil, `{"validateClusters": false, "virtualHosts": [{"name": "all", "domains": ["*"],
		"routes": [{"match": {"prefix": "/"}, "route": {"cluster": %q, "timeout": "0s"}}]}]}`, name), routes))
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: routes}
	Must(t, packed.MarshalFrom(manager))
	return b
}

func envoyAddress(addr netip.AddrPort) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address: addr.Addr().String(), PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(addr.Port())},
	}}}
}
