//go:build interop

package sidecar

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
	"github.com/pilotd/pilotd/tools/internal/testapp"
)

// getAt is get on a connection to addr, whatever the URL's host resolves to.
func (p *pod) getAt(addr, url string) call {
	return onNewConnection(func() *http.Client {
		client := p.client()
		client.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) { return p.Dial(ctx, network, addr) }
		return client
	}, http.MethodGet, url, "", nil)
}

// only returns the range that holds one address.
func only(ip netip.Addr) string { return netip.PrefixFrom(ip, ip.BitLen()).String() }

// nowhere returns an address at which nothing listens, so that only a sidecar can get a call to it answered.
func nowhere() netip.Addr { return lab.NewIP(lab.MainFamily()) }

func at(ip netip.Addr, port uint16) string { return netip.AddrPortFrom(ip, port).String() }

// The pods a and b are in no Service, and stand for servers outside the cluster.
func TestServiceEntries(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "a", Unmeshed: true}, podSpec{Name: "b", Unmeshed: true})
	client, a, b := pods[0], pods[1], pods[2]
	// With nothing passed through, each answer is owed to an entry.
	s.istio("Sidecar", "default", "{outboundTrafficPolicy: {mode: REGISTRY_ONLY}}")
	host := func(name string) string { return name + "." + s.Name + ".example" }
	entry := func(name, spec string, args ...any) {
		s.istio("ServiceEntry", name, `{exportTo: ["."], `+spec+"}", args...)
	}
	const web = "{name: http, number: 80, protocol: HTTP, targetPort: 8080}"

	t.Run("STATIC", func(t *testing.T) {
		vip, ranged := nowhere(), nowhere()
		entry("static", `hosts: [%s], addresses: ["%s", "%s"], resolution: STATIC, endpoints: [{address: "%s"}, {address: "%s"}],
			ports: [%s, {name: tcp, number: 9001, protocol: TCP}]`, host("static"), vip, only(ranged), a.IP, b.IP, web)
		expect(t, client.getAt(at(nowhere(), 80), "http://"+host("static")), answeredBy("a", "b"))
		expect(t, client.get("http://"+at(vip, 80)), answeredBy("a", "b"))
		expect(t, client.greeting(at(vip, 9001)), answeredBy("a", "b"))
		expect(t, client.greeting(at(ranged, 9001)), answeredBy("a", "b"))
	})
	t.Run("DNS", func(t *testing.T) {
		mesh.SetHost(host("dns"), a.IP, b.IP)
		entry("dns", "hosts: [%s], resolution: DNS, ports: [%s]", host("dns"), web)
		get := client.getAt(at(nowhere(), 80), "http://"+host("dns"))
		expect(t, get, answeredBy("a", "b"))
		mesh.SetHost(host("dns"), b.IP)
		expect(t, get, answeredBy("b"))
	})
	t.Run("DNS_ROUND_ROBIN", func(t *testing.T) {
		mesh.SetHost(host("real"), a.IP)
		entry("logical", "hosts: [%s], resolution: DNS_ROUND_ROBIN, endpoints: [{address: %s}], ports: [%s]", host("logical"), host("real"), web)
		expect(t, client.getAt(at(nowhere(), 80), "http://"+host("logical")), answeredBy("a"))
	})
	t.Run("DYNAMIC_DNS", func(t *testing.T) {
		entry("dynamic", `hosts: ["%s"], resolution: DYNAMIC_DNS, ports: [{name: http, number: 8080, protocol: HTTP}, {name: tls, number: 8443, protocol: TLS}]`, host("*.dynamic"))
		for _, server := range []*pod{a, b} {
			name := host(server.Name + ".dynamic")
			mesh.SetHost(name, server.IP)
			expect(t, client.getAt(at(nowhere(), 8080), "http://"+name+":8080"), answeredBy(server.Name))
			expect(t, client.getAt(at(nowhere(), 8443), "https://"+name+":8443"), answeredBy(server.Name))
		}
		// Envoy would resolve this name too, if the entry's host did not stop it.
		mesh.SetHost(host("unlisted"), a.IP)
		expect(t, client.getAt(at(nowhere(), 8080), "http://"+host("unlisted")+":8080"), withStatus(http.StatusBadGateway))
		expect(t, client.getAt(at(nowhere(), 8443), "https://"+host("unlisted")+":8443"), refused)
	})
	t.Run("NONE, with a wildcard host", func(t *testing.T) {
		entry("wild", `hosts: ["%s"], resolution: NONE, ports: [{name: http, number: 8080, protocol: HTTP}, {name: tls, number: 8443, protocol: TLS}]`, host("*.wild"))
		for _, server := range []*pod{a, b} {
			expect(t, client.getAt(server.Addr(8080), "http://"+host("x.wild")+":8080"), answeredBy(server.Name), viaHTTPProxy)
			expect(t, client.getAt(server.Addr(8443), "https://"+host("x.y.wild")+":8443"), answeredBy(server.Name))
		}
		expect(t, client.getAt(a.Addr(8080), "http://"+host("tame")+":8080"), withStatus(http.StatusBadGateway))
		expect(t, client.getAt(a.Addr(8443), "https://"+host("tame")+":8443"), refused)
	})
	t.Run("NONE, by address", func(t *testing.T) {
		entry("ranged", `hosts: [%s], addresses: ["%s"], resolution: NONE, ports: [{name: tcp, number: 9003, protocol: TCP}]`, host("ranged"), only(a.IP))
		expect(t, client.tcp(a.Addr(9003)), answeredBy("a"))
		expect(t, client.tcp(b.Addr(9003)), refused)
	})
	t.Run("a TCP port without addresses", func(t *testing.T) {
		entry("port", `hosts: [%s], resolution: STATIC, endpoints: [{address: "%s"}], ports: [{name: tcp, number: 9500, targetPort: 9001, protocol: TCP}]`, host("port"), b.IP)
		expect(t, client.greeting(at(nowhere(), 9500)), answeredBy("b"))
	})
	t.Run("TLS by SNI", func(t *testing.T) {
		for _, server := range []*pod{a, b} {
			entry("tls-"+server.Name, `hosts: [%s], resolution: STATIC, endpoints: [{address: "%s"}], ports: [{name: tls, number: 443, targetPort: 8443, protocol: TLS}]`,
				host(server.Name), server.IP)
		}
		addr := at(nowhere(), 443)
		for _, name := range []string{"a", "b"} {
			expect(t, client.getAt(addr, "https://"+host(name)), answeredBy(name), each("the SNI", func(o outcome) bool { return o.SNI == host(name) }))
		}
		expect(t, client.getAt(addr, "https://"+host("c")), refused)
	})
}

func TestOutboundTrafficPolicy(t *testing.T) {
	s := newScene(t)
	s.service("web")
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "web", Unmeshed: true}, podSpec{Name: "outside", Unmeshed: true})
	client, outside := pods[0], pods[2]
	// Services use these ports, as HTTP, TLS, TCP and sniffed. None uses the last two.
	knownPort := client.getH2C("http://" + outside.Addr(testapp.HTTP2Port))
	others := []call{
		client.get("https://" + outside.Addr(testapp.HTTPSPort)), client.greeting(outside.Addr(testapp.ServerFirstPort)), client.tcp(outside.Addr(testapp.SniffedTCPPort)),
		client.get("http://" + outside.Addr(testapp.UndeclaredHTTPPort)), client.tcp(outside.Addr(testapp.UndeclaredTCPPort)),
	}
	expectPassed := func(t *testing.T) {
		expect(t, knownPort, answeredBy("outside"), sawProtocol("HTTP/2.0"))
		for _, c := range others {
			expectOf(t, 2, c, answeredBy("outside"))
		}
	}
	t.Run("ALLOW_ANY is the default", expectPassed)
	t.Run("REGISTRY_ONLY", func(t *testing.T) {
		setMeshConfig(t, "outboundTrafficPolicy: {mode: REGISTRY_ONLY}")
		expect(t, knownPort, withStatus(http.StatusBadGateway))
		for _, c := range others {
			expectOf(t, 2, c, refused)
		}
		for _, c := range client.protocols("web") {
			expectOf(t, 2, c, answeredBy("web"))
		}

		s.istio("Sidecar", "default", "{outboundTrafficPolicy: {mode: ALLOW_ANY}}")
		expectPassed(t)
	})
	t.Run("the capture ports are no way out", func(t *testing.T) {
		expect(t, outside.tcp(client.Addr(15001)), refused)
		expect(t, outside.tcp(client.Addr(15006)), refused)
		expect(t, client.tcp("localhost:15001"), refused)
		expect(t, client.tcp(client.Addr(15001)), refused)
		if open := client.stat(t, `^cluster\..*PassthroughCluster\.upstream_cx_total$`); open > 1000 {
			t.Errorf("the sidecar has passed %d connections through, so it has dialled itself in a loop", open)
		}
	})
}

func TestSidecarResource(t *testing.T) {
	t.Parallel()
	s, other := newScene(t), newScene(t)
	s.service("near")
	other.service("far")
	other.start(podSpec{Name: "far", Unmeshed: true})
	pods := s.start(podSpec{Name: "client"}, podSpec{Name: "near"})
	client, near := pods[0], pods[1]
	far := "far." + other.Name
	expect(t, client.get("http://"+far), answeredBy("far"))

	t.Run("egress hosts", func(t *testing.T) {
		s.istio("Sidecar", "client", `{workloadSelector: {labels: {app: client}}, egress: [{hosts: ["./*"]}], outboundTrafficPolicy: {mode: REGISTRY_ONLY}}`)
		expect(t, client.get("http://"+far), withStatus(http.StatusBadGateway))
		expect(t, client.tcp(far+":9000"), refused)
		expect(t, client.get("http://near"), answeredBy("near"))
		expect(t, near.get("http://"+far), answeredBy("far"))
	})
	t.Run("egress ports", func(t *testing.T) {
		s.istio("Sidecar", "client", `{workloadSelector: {labels: {app: client}}, outboundTrafficPolicy: {mode: REGISTRY_ONLY},
			egress: [{port: {name: tcp, number: 9000, protocol: TCP}, hosts: ["%s/*"]}, {hosts: ["./*"]}]}`, other.Name)
		expect(t, client.tcp(far+":9000"), answeredBy("far"))
		expect(t, client.get("http://"+far), withStatus(http.StatusBadGateway))
		expect(t, client.get("http://near"), answeredBy("near"))
	})
	t.Run("a listener with an address of its own", func(t *testing.T) {
		s.apply("{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: near}, ports: [{name: tcp, port: 9600, targetPort: 9000}]}}")
		expect(t, client.tcp("localhost:9600"), refused)
		s.istio("Sidecar", "client", `{workloadSelector: {labels: {app: client}},
			egress: [{port: {name: tcp, number: 9600, protocol: TCP}, captureMode: NONE, hosts: [./db.$NS.svc.cluster.local]}, {hosts: ["./*"]}]}`)
		expect(t, client.tcp("localhost:9600"), answeredBy("near"))

		bound := nowhere()
		s.istio("Sidecar", "client", `{workloadSelector: {labels: {app: client}},
			egress: [{port: {name: tcp, number: 9600, protocol: TCP}, bind: "%s", hosts: [./db.$NS.svc.cluster.local]}, {hosts: ["./*"]}]}`, bound)
		expect(t, client.tcp(at(bound, 9600)), answeredBy("near"))
	})
	t.Run("inboundConnectionPool", func(t *testing.T) {
		const requests = 8
		onConnections := func(want int) check {
			return func(outcomes []outcome) error {
				remotes := map[string]bool{}
				for _, o := range outcomes {
					remotes[o.Remote] = true
				}
				if len(remotes) != want {
					return fmt.Errorf("the application saw %d connections, want %d", len(remotes), want)
				}
				return nil
			}
		}
		expectOf(t, requests, client.get("http://near"), answeredBy("near"), onConnections(1))
		s.istio("Sidecar", "near", "{workloadSelector: {labels: {app: near}}, inboundConnectionPool: {http: {maxRequestsPerConnection: 1}}}")
		expectOf(t, requests, client.get("http://near"), answeredBy("near"), onConnections(requests))
	})
	t.Run("ingress", func(t *testing.T) {
		s.istio("Sidecar", "near", `{workloadSelector: {labels: {app: near}},
			ingress: [{port: {name: http, number: 8080, protocol: HTTP}, defaultEndpoint: "%s"}]}`,
			map[lab.Family]string{lab.IPv4: "127.0.0.1:8083", lab.IPv6: "[::1]:8083"}[lab.MainFamily()])
		expect(t, client.get("http://near"), calledBy(client), each("the port 8083", func(o outcome) bool { return o.Port == testapp.UndeclaredHTTPPort }))
	})
}
