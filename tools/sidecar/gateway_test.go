//go:build interop

package sidecar

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestIstioGateway(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.peerAuthentication("STRICT")
	s.service("web")
	simple, _ := putCertificate(t, s.Namespace, "simple", "simple.test")
	mutual, _ := putCertificate(t, s.Namespace, "mutual", "mutual.test")
	callerPEM, callerKey := ownRoot(t, "caller.test")
	s.apply("{apiVersion: v1, kind: Secret, metadata: {name: mutual-cacert}, stringData: {cacert: %q}}", callerPEM)
	s.servers(
		"{port: {number: 80, name: http, protocol: HTTP}, hosts: [plain.test]}",
		"{port: {number: 80, name: http-redirect, protocol: HTTP}, hosts: [simple.test], tls: {httpsRedirect: true}}",
		httpsServer("simple", "mode: SIMPLE, credentialName: simple"), httpsServer("mutual", "mode: MUTUAL, credentialName: mutual"),
		httpsServer("through", "mode: PASSTHROUGH"), httpsServer("mesh", "mode: ISTIO_MUTUAL"),
		"{port: {number: 9443, name: tls, protocol: TLS}, hosts: [simple.test], tls: {mode: SIMPLE, credentialName: simple}}",
		`{port: {number: 9000, name: tcp, protocol: TCP}, hosts: ["*"]}`)
	to := func(port int) string {
		return fmt.Sprintf("route: [{destination: {host: web, port: {number: %d}}}]", port)
	}
	s.istio("VirtualService", "edge", `{hosts: [plain.test, simple.test, mutual.test, mesh.test, through.test], gateways: [edge],
		http: [{match: [{uri: {prefix: /shop}}], %s}], tls: [{match: [{sniHosts: [through.test]}], %s}], tcp: [{match: [{port: 9000}], %s}, {match: [{port: 9443}], %[1]s}]}`,
		to(80), to(8443), to(9000))
	pods := s.start(s.istioGateway("simple", "mutual"), podSpec{Name: "web"}, podSpec{Name: "outside", Unmeshed: true})
	edge, web, outside := pods[0], pods[1], pods[2]

	t.Run("HTTP", func(t *testing.T) {
		plain := outside.visitor("edge:80", nil)
		expect(t, visit(plain, "http://plain.test/shop"), answeredBy("web"), calledBy(edge))
		expect(t, visit(plain, "http://plain.test:80/shop"), answeredBy("web"))
		expect(t, visit(plain, "http://plain.test/other"), withStatus(http.StatusNotFound))
		expect(t, visit(plain, "http://mutual.test/shop"), withStatus(http.StatusNotFound))
		expect(t, visit(plain, "http://simple.test/shop"), each("a redirect to HTTPS", func(o outcome) bool {
			return o.ResponseHeader.Get("Location") == "https://simple.test/shop"
		}))
	})
	t.Run("SIMPLE", func(t *testing.T) {
		expect(t, visit(outside.visitor("edge:443", simple), "https://simple.test/shop"), answeredBy("web"), sawHeader("X-Forwarded-Proto", "https"))
		expect(t, visit(outside.visitor("edge:443", nil), "https://unknown.test/shop"), refused)
	})
	t.Run("MUTUAL", func(t *testing.T) {
		caller, err := tls.X509KeyPair(callerPEM, callerKey)
		lab.Must(t, err)
		stranger, err := tls.X509KeyPair(ownRoot(t, "caller.test"))
		lab.Must(t, err)
		expect(t, visit(outside.visitor("edge:443", mutual, caller), "https://mutual.test/shop"), answeredBy("web"))
		expect(t, visit(outside.visitor("edge:443", mutual), "https://mutual.test/shop"), refused)
		expect(t, visit(outside.visitor("edge:443", mutual, stranger), "https://mutual.test/shop"), refused)
	})
	t.Run("PASSTHROUGH", func(t *testing.T) {
		expect(t, visit(outside.visitor("edge:443", nil), "https://through.test/"), each("TLS at the application", func(o outcome) bool { return o.SNI == "through.test" }))
	})
	t.Run("TLS and TCP", func(t *testing.T) {
		expect(t, visit(outside.visitor("edge:9443", simple), "https://simple.test/any"), answeredBy("web"))
		expect(t, outside.tcp("edge:9000"), answeredBy("web"))
	})
	t.Run("ISTIO_MUTUAL, as an egress gateway", func(t *testing.T) {
		mesh.SetHost("mesh.test", outside.IP)
		s.istio("ServiceEntry", "far", `{hosts: [mesh.test], exportTo: ["."], resolution: DNS, ports: [{name: http, number: 8080, protocol: HTTP}]}`)
		s.istio("DestinationRule", "edge", "{host: edge, trafficPolicy: {tls: {mode: ISTIO_MUTUAL, sni: mesh.test}}}")
		s.apply("{apiVersion: v1, kind: Service, metadata: {name: edge}, spec: {selector: {app: edge}, ports: [{name: http-mesh, port: 443, targetPort: 8443}]}}")
		s.istio("VirtualService", "edge", `{hosts: [mesh.test], exportTo: ["."], gateways: [edge, mesh], http: [
			{match: [{gateways: [mesh]}], route: [{destination: {host: edge, port: {number: 443}}}]},
			{match: [{gateways: [edge]}], headers: {request: {set: {via: edge}}}, route: [{destination: {host: mesh.test, port: {number: 8080}}}]}]}`)
		expect(t, web.get("http://mesh.test:8080/"), answeredBy("outside"), sawHeader("Via", "edge"))
		expect(t, visit(outside.visitor("edge:443", nil), "https://mesh.test/"), refused)
	})
}

func TestTheChartsIngressGateway(t *testing.T) {
	t.Parallel()
	s, system := newScene(t), systemNamespace(t)
	s.service("web")
	root, _ := putCertificate(t, system, "shop", "shop.test")
	s.istio("Gateway", "edge", "{selector: {istio: ingressgateway}, servers: [%s, %s]}",
		httpsServer("shop", "mode: SIMPLE, credentialName: shop"), httpsServer("ca", "mode: SIMPLE, credentialName: istio-ca-secret"))
	s.istio("VirtualService", "edge", "{hosts: [shop.test, ca.test], gateways: [edge], http: [{route: [{destination: {host: web, port: {number: 80}}}]}]}")
	web := s.start(podSpec{Name: "web", Unmeshed: true})[0]
	runDeployment(t, mesh.Release, system, "pilotd-ingressgateway")

	const addr = "pilotd-ingressgateway.istio-system:443"
	expect(t, visit(web.visitor(addr, root), "https://shop.test/"), answeredBy("web"))
	expect(t, visit(web.visitor(addr, nil), "https://ca.test/"), refused)
	expectPage(t, "/debug/findings", "istio-ca-secret", "the account may not get it")
}

// TestGatewayWithoutKubernetes runs the three commands of docs/gateways.md in a pod, whose ports are its own.
func TestGatewayWithoutKubernetes(t *testing.T) {
	t.Parallel()
	host := newScene(t).start(idleHost)[0]
	host.StartInNetwork(lab.Pilotd(), "discovery", "--configDir", lab.InModule("manifests/samples/gateway/config"), "--etcdEndpoints", "embedded", "--dataDir", t.TempDir())
	host.startSampleEnvoy(t)
	expectOf(t, 1, host.get("http://127.0.0.1:10000/"), withStatus(http.StatusServiceUnavailable))
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{"127.0.0.1:2379"}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return host.Dial(ctx, "tcp", addr) }),
	}})
	lab.Must(t, err)
	defer etcd.Close()
	_, err = etcd.Put(t.Context(), "/pilotd/v1/endpoints/shop/web/80/a", "127.0.0.1:8000")
	lab.Must(t, err)
	expect(t, host.get("http://127.0.0.1:10000/"), withStatus(http.StatusOK), saying("web"))
	expect(t, host.get("http://127.0.0.1:15014/debug/findings"), each("no findings", func(o outcome) bool { return strings.TrimSpace(o.Text) == "[]" }))
}
