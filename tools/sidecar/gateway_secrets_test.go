//go:build interop

package sidecar

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestGatewayCertificates(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("web")
	first, firstKey := putCertificate(t, s.Namespace, "shop", "shop.test")
	other, _ := putCertificate(t, s.Namespace, "other", "other.test")
	putCertificate(t, s.Namespace, "forbidden", "forbidden.test")
	putSecret(s.Namespace, "broken", []byte("no"), []byte("no"))
	var servers []string
	for _, name := range []string{"shop", "other", "forbidden", "broken", "late"} {
		servers = append(servers, httpsServer(name, "mode: SIMPLE, credentialName: "+name))
	}
	s.servers(servers...)
	s.istio("VirtualService", "edge", `{hosts: ["*"], gateways: [edge], http: [{route: [{destination: {host: web, port: {number: 80}}}]}]}`)
	pods := s.start(s.istioGateway("shop", "other", "broken", "late"), podSpec{Name: "web", Unmeshed: true})
	edge, web := pods[0], pods[1]
	trusting := func(root []byte, host string) call {
		return visit(web.visitor("edge:443", root), "https://"+host+".test/")
	}

	expect(t, trusting(first, "shop"), answered)
	// This client trusts only the first certificate, so it fails if its connection is dropped.
	load := startLoad(t, map[string]call{
		"kept": sendWith(web.visitor("edge:443", first)(), http.MethodGet, "https://shop.test/", ""), "new": trusting(nil, "shop"), "other": trusting(other, "other"),
	})
	for _, host := range []string{"forbidden", "broken", "late"} {
		expectOf(t, 2, trusting(nil, host), refused)
	}
	expectPage(t, "/debug/findings", "the account may not get it", "failed to find any PEM data")

	renewed, _ := putCertificate(t, s.Namespace, "shop", "shop.test")
	expect(t, trusting(renewed, "shop"), answered)
	putSecret(s.Namespace, "shop", renewed, firstKey)
	expectPage(t, "/debug/findings", "private key does not match public key", "gateways keep the last good version")
	expect(t, trusting(renewed, "shop"), answered)
	late, _ := putCertificate(t, s.Namespace, "late", "late.test")
	expect(t, trusting(late, "late"), answered)
	s.Delete("Secret", "late")
	expectPage(t, "/debug/findings", "running gateways keep what they have")
	load.await(10)

	for _, page := range []string{
		debugPage(t, "/debug/config_dump?proxyID=edge."+s.Name), debugPage(t, "/debug/configz"), debugPage(t, "/debug/findings"), mesh.pilotd.Log("discovery"), edge.Log(proxy),
	} {
		if strings.Contains(page, "PRIVATE KEY") || strings.Contains(page, "inlineBytes") || strings.Contains(page, "inline_bytes") {
			t.Errorf("a key shows in: %.300s", page)
		}
	}
}

func TestNoSecretOnThePlaintextPort(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certificate, key := ownRoot(t, "shop.test")
	lab.Must(t, os.WriteFile(filepath.Join(dir, "edge.yaml"), fmt.Appendf(nil, `
{apiVersion: v1, kind: Secret, metadata: {name: shop, namespace: shop}, stringData: {tls.crt: %q, tls.key: %q}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: shop}, spec: {gatewayClassName: pilotd, listeners: [
  {name: http, port: 10000, protocol: HTTP}, {name: https, port: 8443, protocol: HTTPS, tls: {certificateRefs: [{name: shop}]}}]}}
`, certificate, key), 0o600))
	host := newScene(t).start(idleHost)[0]
	host.StartInNetwork(lab.Pilotd(), "discovery", "--configDir", dir)
	host.startSampleEnvoy(t)
	expect(t, host.get("http://127.0.0.1:10000/"), withStatus(http.StatusNotFound))
	expect(t, host.get("http://127.0.0.1:15014/debug/config_dump?proxyID=edge-1.shop"), saying("kubernetes-gateway://shop/shop"))
	expect(t, host.get("https://127.0.0.1:8443/"), refused)
}
