package e2e

import (
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestCallCrossesNetworksThroughAnSNIProxy(t *testing.T) {
	t.Parallel()
	p := newNetworkPair(t)
	p.local.Deploy("echo")
	p.putGateway("")
	pilot := p.newPilot()
	pilot.Start()
	p.shareRoot()
	server := p.remote.StartWorkload(pilot, lab.WorkloadOptions{Name: "server", ServiceAccount: "echo", ClusterID: "west"}).Serve(lab.Port)
	p.remote.Deploy("echo", server)
	host, target := p.local.Host("echo"), p.local.Target("echo")
	first, stopFirst := startHAProxy(t, host, server)
	p.putGatewayAt(first)

	caller := p.local.StartWorkload(pilot, lab.WorkloadOptions{ServiceAccount: "caller", ClusterID: "east", Metadata: map[string]string{"XDS_SNI": "true"}})
	expect := startSNIClient(t, caller, target)
	expect("server")
	if got := server.Caller(); got != caller.Identity {
		t.Errorf("the server saw %q, want %q", got, caller.Identity)
	}
	// The lab would let either client dial the server, so these failures show that neither was told of it.
	p.local.StartWorkload(pilot, lab.WorkloadOptions{ClusterID: "east"}).Dial(target).ExpectCode(codes.Unavailable)
	stopFirst()
	expect("Unavailable")

	second, _ := startHAProxy(t, host, server)
	p.putGatewayAt(second)
	expect("server")
	p.local.Delete("Secret", "west")
	expect("Unavailable")
}

// watchFrom subscribes to the endpoints of "echo", as a node with the given metadata.
func (p *networkPair) watchFrom(pilot *lab.Pilot, metadata ...string) *lab.XDS {
	node := &corev3.Node{Id: fmt.Sprint(metadata), Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{}}}
	for pair := range slices.Chunk(metadata, 2) {
		node.Metadata.Fields[pair[0]] = structpb.NewStringValue(pair[1])
	}
	watcher := pilot.XDS(p.t, lab.XDSOptions{Node: node})
	watcher.Subscribe(lab.EDS, lab.ClusterName(p.local.Host("echo")))
	return watcher
}

func TestGatewayStandsInForItsNetwork(t *testing.T) {
	t.Parallel()
	p := newNetworkPair(t)
	cluster, near := lab.ClusterName(p.local.Host("echo")), p.near.Addr()
	far := []*lab.Backend{p.far, lab.StartBackend(t, "far2"), lab.StartBackend(t, "far3")}
	p.remote.Deploy("echo", far...)
	for i, zone := range []string{"us.a", "us.b", "us.b"} {
		p.remote.Put(lab.Pod{Name: far[i].Name, IPs: far[i].IPs, Labels: map[string]string{"app": "echo", "istio-locality": zone}})
	}
	gateway := netip.AddrPortFrom(lab.NewIP(lab.IPv4), 15443)
	p.putGatewayAt(gateway)
	pilot := p.newPilot()
	pilot.Start()

	envoy := p.watchFrom(pilot, "NETWORK", p.home)
	withSNI := p.watchFrom(pilot, "NETWORK", p.home, "GENERATOR", "grpc", "XDS_SNI", "true")
	withoutSNI := p.watchFrom(pilot, "NETWORK", p.home, "GENERATOR", "grpc")
	for _, watcher := range []*lab.XDS{envoy, withSNI} {
		weights := map[string]uint32{}
		for _, locality := range watcher.ExpectEndpoints(cluster, near, gateway.String()).GetEndpoints() {
			for _, e := range locality.GetLbEndpoints() {
				weights[e.GetEndpoint().GetAddress().GetSocketAddress().GetAddress()] = locality.GetLoadBalancingWeight().GetValue()
			}
		}
		if want := map[string]uint32{p.near.IP().String(): 1, gateway.Addr().String(): 3}; !maps.Equal(weights, want) {
			t.Errorf("%s got the weights %v, want %v", watcher.NodeID(), weights, want)
		}
	}
	p.expectEcho(withoutSNI, p.near)
	p.expectEcho(p.watchFrom(pilot, "NETWORK", p.away), append(far, p.near)...)

	envoy.Subscribe(lab.CDS, cluster)
	envoy.ExpectNames(lab.CDS, cluster)
	var tls tlsv3.UpstreamTlsContext
	lab.Must(t, envoy.Held(lab.CDS)[cluster].(*clusterv3.Cluster).GetTransportSocket().GetTypedConfig().UnmarshalTo(&tls))
	if want := "outbound_.7070_._." + p.local.Host("echo"); tls.GetSni() != want {
		t.Errorf("SNI = %q, want %q", tls.GetSni(), want)
	}

	moved := netip.AddrPortFrom(lab.NewIP(lab.IPv6), 15443)
	for _, step := range []struct{ lose, regain func() }{
		{func() {
			p.putGateway("")
			pilot.ExpectBody("/debug/findings", "no load-balancer address", p.away)
		}, func() { p.putGatewayAt(moved) }},
		{func() { p.setMode("DISABLE") }, func() { p.setMode("STRICT") }},
		{func() { p.local.Delete("Secret", "west") }, func() { p.putWest("") }},
	} {
		step.lose()
		envoy.ExpectEndpoints(cluster, near)
		withSNI.ExpectEndpoints(cluster, near)
		step.regain()
		envoy.ExpectEndpoints(cluster, near, moved.String())
		withSNI.ExpectEndpoints(cluster, near, moved.String())
	}
	for _, watcher := range []*lab.XDS{envoy, withSNI, withoutSNI} {
		for i, response := range watcher.Responses(lab.EDS) {
			if addresses := response.Addresses(cluster); slices.Contains(addresses, p.far.Addr()) {
				t.Errorf("response %d to %s has an endpoint of the other network: %v", i, watcher.NodeID(), addresses)
			}
		}
	}

	p.remote.Delete("Service", "eastwest")
	p.expectEcho(withoutSNI, append(far, p.near)...)
}

func TestMeshNetworksAreFollowedLive(t *testing.T) {
	t.Parallel()
	p := &networkPair{clusterPair: newClusterPair(t)}
	p.home, p.away = p.local.Name+"-home", p.local.Name+"-away"
	p.setMode("STRICT")
	p.putWest("")
	file := filepath.Join(t.TempDir(), "networks")
	declare := func(endpoints, gateway string) {
		saveFile(t, file, fmt.Sprintf("networks: {%s: {endpoints: [{fromRegistry: east}]}, %s: {endpoints: [{%s}], gateways: [{%s}]}}", p.home, p.away, endpoints, gateway))
	}
	saveFile(t, file, "networks: {}")
	p.local.Deploy("echo")
	pilot := p.newPilot("--networksConfig", file)
	pilot.Start()
	p.shareRoot()
	server := p.remote.StartWorkload(pilot, lab.WorkloadOptions{Name: "server", ServiceAccount: "echo", ClusterID: "west"}).Serve(lab.Port)
	p.remote.Deploy("echo", server)
	watcher, cluster := p.watchFrom(pilot, "NETWORK", p.home), lab.ClusterName(p.local.Host("echo"))
	watcher.ExpectEndpoints(cluster, server.Addr())

	first, _ := startHAProxy(t, p.local.Host("echo"), server)
	declare("fromCidr: "+server.IP().String()+"/32", "port: 15443, address: "+first.Addr().String())
	watcher.ExpectEndpoints(cluster, first.String())
	caller := p.local.StartWorkload(pilot, lab.WorkloadOptions{ClusterID: "east", Metadata: map[string]string{"XDS_SNI": "true"}})
	expect := startSNIClient(t, caller, p.local.Target("echo"))
	expect("server")

	declare("fromCidr: 10.0.0.0/33", "port: 15443, address: "+first.Addr().String())
	pilot.ExpectBody("/debug/findings", "10.0.0.0/33")
	watcher.ExpectEndpoints(cluster, first.String())

	// While a gateway's Service is missing, its network is out of reach and not direct.
	declare("fromRegistry: west", "port: 15443, registryServiceName: "+p.remote.Host("door"))
	watcher.ExpectEndpoints(cluster)
	second, _ := startHAProxy(t, p.local.Host("echo"), server)
	p.remote.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: door},
 spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{name: tls, port: 15443}]}, status: {loadBalancer: {ingress: [{ip: %q}]}}}`, second.Addr()))
	watcher.ExpectEndpoints(cluster, second.String())
	expect("server")
}
