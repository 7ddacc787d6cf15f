//go:build interop

package sidecar

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// It restarts pilotd, and so runs alone.
func TestScopedRoutes(t *testing.T) {
	s := newScene(t)
	s.service("a")
	s.service("b")
	root, _ := putCertificate(t, s.Namespace, "any", "*.shop.test")
	const (
		plainServer  = `{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}`
		secureServer = `{port: {number: 443, name: %s, protocol: HTTPS}, hosts: [%q], tls: {mode: SIMPLE, credentialName: any}}`
	)
	wide, narrow := fmt.Sprintf(secureServer, "wide", "*.test"), fmt.Sprintf(secureServer, "narrow", "*.shop.test")
	route := func(name, match, backend string, hosts ...string) {
		s.istio("VirtualService", name, `{hosts: ["%s"], gateways: [edge], http: [{match: [{%s}], route: [{destination: {host: %s, port: {number: 80}}}]}]}`,
			strings.Join(hosts, `", "`), match, backend)
	}
	const anyPath = "uri: {prefix: /}"
	// Between them, these have every character that goes into a scope's index.
	var hosts []string
	for _, character := range "0123456789abcdefghijklmnopqrstuvwxyz" {
		hosts = append(hosts, fmt.Sprintf("x-%c.shop.test", character), fmt.Sprintf("x.%c.shop.test", character))
	}
	const tcpServer = `{port: {number: 9000, name: tcp, protocol: TCP}, hosts: ["*"]}`
	s.servers(tcpServer)
	route("exact", anyPath, "a", append(hosts, "192.0.2.1", "2001:db8::1")...)
	route("wildcard", anyPath, "b", "*.shop.test")
	route("secret", "port: 443", "a", "secret.test")
	spec := s.istioGateway("any")
	spec.Annotations["proxy.istio.io/config"] = `{drainDuration: 1s, proxyMetadata: {ISTIO_META_SCOPED_ROUTES: "true"}}`
	pods := s.start(spec, podSpec{Name: "a", Unmeshed: true}, podSpec{Name: "b", Unmeshed: true})
	edge, plain, secure := pods[0], pods[2].visitor("edge:80", nil), pods[2].visitor("edge:443", root)
	at := func(host string, headers ...string) call {
		return visit(plain, "http://edge/", append(headers, "Host", host)...)
	}

	// A port that is added opens only with its routes.
	s.servers(plainServer, wide)
	lab.Eventually(t, func() error {
		for range 200 {
			if first := at(hosts[0])(); first.Err == nil {
				if first.Status == http.StatusNotFound {
					t.Errorf("the first answer is %s", first)
				}
				return nil
			}
		}
		return errors.New("the port is closed")
	})
	for _, host := range hosts {
		expectOf(t, 1, at(host), answeredBy("a"), sawHeader("X-Pilotd-Scope", ""))
		expectOf(t, 1, at(strings.ToUpper(host)+":8080"), answeredBy("a"))
	}
	for host, backend := range map[string]string{"192.0.2.1": "a", "[2001:db8::1]:80": "a", "other.shop.test": "b", "odd_one.shop.test": "b"} {
		expect(t, at(host), answeredBy(backend))
	}
	expect(t, at("other.test"), withStatus(http.StatusNotFound))

	// No scope that a caller names takes it to another listener's routes.
	expect(t, visit(pods[2].visitor("edge:443", nil), "https://secret.test/"), answeredBy("a"))
	keys := regexp.MustCompile(`"string_key": "([^"]+)"`).FindAllStringSubmatch(edge.admin(t, "/config_dump"), -1)
	if len(keys) != 128 {
		t.Fatalf("Envoy has %d scopes, want 64 for each of two tables", len(keys))
	}
	for _, key := range keys {
		expectOf(t, 1, at("secret.test", "X-Pilotd-Scope", key[1]), withStatus(http.StatusNotFound))
	}

	// No request fails while a route changes, servers come and go, or pilotd restarts.
	load := startLoad(t, map[string]call{"plain": at(hosts[0]), "secure": visit(secure, "https://"+hosts[2]+"/")})
	route("exact", anyPath, "b", hosts...)
	expect(t, at(hosts[0]), answeredBy("b"))
	s.servers(plainServer, wide, narrow)
	edge.awaitListeners(t, ".shop.test", true)
	s.servers(plainServer, wide, fmt.Sprintf(secureServer, "renamed", "*.shop.test"))
	edge.awaitScopes(t, "renamed", "narrow")
	s.servers(plainServer, wide, fmt.Sprintf(secureServer, "renamed", hosts[2]))
	edge.awaitListeners(t, hosts[2], true)
	stopPilotd(t, syscall.SIGKILL)()
	route("exact", anyPath, "a", hosts...)
	expect(t, at(hosts[0]), answeredBy("a"))
	load.await(10)
	load.stop()

	// Scopes return after the last listener that had any is gone.
	s.servers(tcpServer)
	edge.awaitListeners(t, "%CEL(", false)
	s.servers(plainServer)
	expect(t, at(hosts[0]), answeredBy("a"))
}

// awaitListeners waits until some listener has a text, or none has. Those that drain count too.
func (p *pod) awaitListeners(t *testing.T, text string, present bool) {
	t.Helper()
	lab.Eventually(t, func() error {
		if strings.Contains(p.admin(t, "/config_dump?resource=dynamic_listeners"), text) != present {
			return fmt.Errorf("whether a listener has %s is not %t", text, present)
		}
		return nil
	})
}

// awaitScopes waits until Envoy has those of one server, and no longer another's.
func (p *pod) awaitScopes(t *testing.T, server, gone string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if dump := p.admin(t, "/config_dump?resource=dynamic_scoped_route_configs"); !strings.Contains(dump, server) || strings.Contains(dump, gone) {
			return fmt.Errorf("want the scopes of %s, and none of %s: %.500s", server, gone, dump)
		}
		return nil
	})
}
