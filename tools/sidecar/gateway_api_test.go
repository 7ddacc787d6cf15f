//go:build interop

package sidecar

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/go-jose/go-jose/v4"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// expectStatus waits until an object's status has some texts, and returns the object's version.
func (s *scene) expectStatus(kind, name string, texts ...string) (version string) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		var object struct {
			Metadata metav1.ObjectMeta
			Status   json.RawMessage
		}
		err := s.TryGet(kind, name, &object)
		version = object.Metadata.ResourceVersion
		for _, text := range texts {
			if !strings.Contains(string(object.Status), text) {
				return errors.Join(err, fmt.Errorf("the status of %s %s lacks %s: %s", kind, name, text, object.Status))
			}
		}
		return err
	})
	return version
}

// The conformance suite shows the API's own rules. This shows what pilotd adds to them.
func TestGatewayAPI(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.service("a")
	s.service("b")
	root, _ := putCertificate(t, s.Namespace, "shop", "shop.test")
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: edge}, data: {service: "spec: {type: ClusterIP}", deployment: "spec: {replicas: 3}"}}`)
	s.gatewayAPI("Gateway", "edge", `{gatewayClassName: pilotd, infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: edge}}, listeners: [
		{name: http, port: 80, protocol: HTTP}, {name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: shop}]}}]}`)
	route := func(backend string) {
		s.gatewayAPI("HTTPRoute", "shop", `{parentRefs: [{name: edge}], hostnames: [shop.test], rules: [
			{matches: [{path: {value: /cart}, headers: [{name: canary, value: "yes"}]}], backendRefs: [{name: b, port: 80}]}, {backendRefs: [{name: %s, port: 80}]}]}`, backend)
	}
	route("a")
	pods := s.start(podSpec{Name: "a"}, podSpec{Name: "b", Unmeshed: true})
	edge := runDeployment(t, mesh.Release, s.Namespace, "edge-pilotd")
	plain, secure := pods[1].visitor("edge-pilotd:80", nil), pods[1].visitor("edge-pilotd:443", root)
	shop := visit(plain, "http://shop.test/")
	expect(t, shop, answeredBy("a"), calledBy(edge))
	var deployment appsv1.Deployment
	if s.Get("Deployment", "edge-pilotd", &deployment); *deployment.Spec.Replicas != 3 {
		t.Errorf("the Deployment has %d replicas, want the parameters' 3", *deployment.Spec.Replicas)
	}

	// explain agrees with Envoy.
	expect(t, visit(secure, "https://shop.test/cart/1", "canary", "yes"), answeredBy("b"))
	expect(t, visit(secure, "https://shop.test/cartoon", "canary", "yes"), answeredBy("a"))
	expect(t, visit(plain, "http://other.test/"), withStatus(http.StatusNotFound))
	for target, want := range map[string][]string{
		"https://shop.test/cart/1":  {"HTTPS on port 443", `shop in cluster Kubernetes, rule 1"}`, pods[1].IP.String()},
		"https://shop.test/cartoon": {`it needs that path is or is under \"/cart\"`, `rule 2"}`, pods[0].IP.String()},
		"http://other.test/":        {"status 404"},
		"http://shop.test:81/":      {"no listener on port 81"},
	} {
		for _, asked := range []url.Values{{"gateway": {s.Name + "/edge"}}, {"pod": {s.Name + "/" + edge.Name}}} {
			asked["target"], asked["header"] = []string{target}, []string{"Canary: yes"}
			expectPage(t, "/debug/explain?"+asked.Encode(), want...)
		}
	}

	// No request fails while routes change, or when the Secret breaks.
	load := startLoad(t, map[string]call{"new": shop, "kept": sendWith(secure(), http.MethodGet, "https://shop.test/", ""), "secure": visit(secure, "https://shop.test/")})
	for i := range 6 {
		backend := []string{"b", "a"}[i%2]
		s.gatewayAPI("HTTPRoute", fmt.Sprint("more", i), "{parentRefs: [{name: edge}], hostnames: [more%d.test], rules: [{backendRefs: [{name: a, port: 8082}]}]}", i)
		route(backend)
		expect(t, shop, answeredBy(backend))
	}
	putSecret(s.Namespace, "shop", root, []byte("broken"))
	s.expectStatus("Gateway", "edge", "InvalidCertificateRef", `"attachedRoutes":7`)
	load.await(10)
	load.stop()

	// Policies attach by targetRefs.
	const target = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]"
	tokens := newIssuer(t, "shop", jose.ES256)
	s.istio("RequestAuthentication", "edge", "{%s, jwtRules: [%s]}", target, tokens.rule(""))
	s.istio("AuthorizationPolicy", "edge", `{%s, rules: [{from: [{source: {requestPrincipals: ["shop/ann"]}}]}]}`, target)
	expect(t, shop, withStatus(http.StatusForbidden))
	expect(t, visit(plain, "http://shop.test/", "Authorization", "Bearer "+tokens.token("ann")), answeredBy("a"))
	expect(t, visit(plain, "http://shop.test/", "Authorization", "Bearer "+newIssuer(t, "shop", jose.ES256).token("ann")), unauthorized)
	expect(t, pods[1].get("http://a/"), answeredBy("a"))
}

func TestStatusSparesOthersAndIsWrittenOnlyOnChange(t *testing.T) {
	s := newScene(t)
	s.service("web")
	const theirs = `{parentRef: {name: theirs}, controllerName: example.com/other, conditions: [
		{type: Accepted, status: "True", reason: Theirs, message: "", lastTransitionTime: "2020-01-01T00:00:00Z"}]}`
	route := func(name, backend string) {
		s.apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s}, spec: {
			parentRefs: [{name: theirs}, {group: "", kind: Service, name: web}], rules: [{backendRefs: [{name: %s, port: 80}]}]}}`, name, backend)
	}
	start := stopPilotd(t, syscall.SIGTERM)
	s.apply(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web}, spec: {
		parentRefs: [{name: theirs}, {group: "", kind: Service, name: web}], rules: [{backendRefs: [{name: missing, port: 80}]}]}, status: {parents: [%s]}}`, theirs)
	start()
	s.expectStatus("HTTPRoute", "web", "Theirs", "BackendNotFound")
	s.service("missing")
	version := s.expectStatus("HTTPRoute", "web", "Theirs", `"reason":"ResolvedRefs"`)

	stopPilotd(t, syscall.SIGTERM)()
	route("witness", "web")
	s.expectStatus("HTTPRoute", "witness", "pilotd.io/gateway-controller")
	if now := s.expectStatus("HTTPRoute", "web"); now != version {
		t.Errorf("a new leader wrote the status again: version %s, then %s", version, now)
	}
}

func TestVirtualServiceBeatsAMeshRoute(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for _, name := range []string{"web", "a", "b"} {
		s.service(name)
	}
	s.gatewayAPI("HTTPRoute", "web", `{parentRefs: [{group: "", kind: Service, name: web}], rules: [{backendRefs: [{name: a, port: 80}]}]}`)
	client := s.start(podSpec{Name: "b"}, podSpec{Name: "a", Unmeshed: true})[0]
	expect(t, client.get("http://web/"), answeredBy("a"))
	s.istio("VirtualService", "web", "{hosts: [web], http: [{route: [{destination: {host: b}}]}]}")
	expect(t, client.get("http://web/"), answeredBy("b"))
	expectPage(t, "/debug/findings", "VirtualService "+s.Name+"/web routes "+s.Host("web")+" too")
	expectPage(t, "/debug/explain?target=web:80&pod="+s.Name+"/b", "names the same host, and comes first")
}
