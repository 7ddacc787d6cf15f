package cache

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func sidecarSpec(e *Engine, typ xds.Type, name string) resolve.ResourceSpec {
	return resolverFor(&newSidecar("shop", "s0", true).client, e.snapshot()).Resolve(typ, name)
}

// entry is a ServiceEntry of another namespace.
func entry(host, protocol string, port uint16, addresses ...netip.Prefix) model.ShardUpdate {
	key := model.ServiceKey{Host: host, Namespace: "other"}
	return model.ShardUpdate{Key: model.ShardKey{Provider: "ServiceEntry", Cluster: "east"}, Shards: map[model.ServiceKey]*model.Shard{key: {Service: &model.Service{
		ServiceKey: key, Origin: model.ObjectRef{Kind: "ServiceEntry"}, MeshExternal: true, Resolution: model.Passthrough,
		Addresses: addresses, Ports: []model.Port{{Number: port, Protocol: protocol}},
	}}}}
}

func TestNoDomainRepeatsInARouteTable(t *testing.T) {
	e := newEngine()
	e.UpdateShards(sidecarService(0, "HTTP", 1))
	e.UpdateShards(entry("*", "HTTP", 80))
	e.applyMany(1, `VirtualService other/x {hosts: [A.example.com, a.example.com., "FD00::1", "fd00::1"], http: [{route: [{destination: {host: s0.shop.svc.cluster.local}}]}]}`)
	var domains []string
	for group := range sidecarSpec(e, xds.Route, "80").(resolve.OutboundRoutes).Groups.All() {
		for host := range group.Hosts.All() {
			domains = append(domains, host.Domains.Slice()...)
		}
	}
	slices.Sort(domains)
	distinct := slices.Compact(strings.Fields(strings.ToLower(strings.Join(domains, " "))))
	if !slices.Equal(domains, distinct) || slices.Contains(domains, "*") || !slices.Contains(domains, "a.example.com") || !slices.Contains(domains, "[fd00::1]") {
		t.Errorf("got the domains %s", domains)
	}
}

func TestNoServerNameRepeatsInAListener(t *testing.T) {
	e := newEngine()
	e.UpdateShards(entry("*.example.com", "TLS", 443))
	e.applyMany(1, `VirtualService other/x {hosts: ["*.example.com"], tls: [{match: [{sniHosts: [.example.com]}], route: [{destination: {host: "*.example.com"}}]}]}`)
	if rules := sidecarSpec(e, xds.Listener, "0.0.0.0_443").(resolve.OutboundListener).Streams.Slice(); len(rules) != 1 || rules[0].ServerName != "*.example.com" {
		t.Errorf("got the rules %v, want only the wildcard's", rules)
	}
}

func TestAServiceEntryCannotTakeAClusterIP(t *testing.T) {
	e := newEngine()
	e.UpdateShards(sidecarService(1, "HTTP", 1))
	e.UpdateShards(entry("x.example.com", "TCP", 7070, netip.MustParsePrefix("10.96.0.1/32")))
	if listener := sidecarSpec(e, xds.Listener, "10.96.0.1_7070"); listener != nil {
		t.Errorf("the address leads to %v", listener.(resolve.Leading).Clusters())
	}
}

func TestARulesTLSHoldsForAHeadlessPodWithoutASidecar(t *testing.T) {
	e, update := newEngine(), sidecarService(1, "TCP", 2)
	shard := update.Shards[serviceKey("s1")]
	shard.Service.Headless, shard.Service.Addresses = true, nil
	shard.Endpoints[0].Workload.Dataplane, shard.Endpoints[1].Workload.Dataplane = model.Sidecar, model.NoDataplane
	e.UpdateShards(update)
	bypasses := func() bool {
		return slices.Contains(sidecarSpec(e, xds.Listener, "10.0.0.1_7070").(resolve.Leading).Clusters(), xds.Passthrough)
	}
	if !bypasses() {
		t.Error("without a rule, the pod is called with the mesh's TLS")
	}
	e.applyMany(1, `DestinationRule shop/x {host: s1, trafficPolicy: {tls: {mode: SIMPLE}}}`)
	if bypasses() {
		t.Error("under a rule that asks for TLS, the pod is called in plaintext")
	}
}

func TestAnIngressThatAsksForTLSTakesNoPlaintext(t *testing.T) {
	e := newEngine()
	e.applyMany(1, `Sidecar shop/x {workloadSelector: {labels: {app: s0}}, ingress: [
		{port: {number: 1, protocol: HTTPS, name: a}, tls: {mode: SIMPLE, serverCertificate: /c, privateKey: /k}}, {port: {number: 2, protocol: HTTP, name: b}}]}`)
	if ports := sidecarSpec(e, xds.Listener, xds.VirtualInbound).(resolve.InboundListener).Ports.Slice(); ports[1].Mode != ir.PeerStrict || ports[2].Mode != ir.PeerPermissive {
		t.Errorf("got the ports %v", ports)
	}
}
