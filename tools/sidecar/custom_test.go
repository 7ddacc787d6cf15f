//go:build interop

package sidecar

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const httpProviderPort, grpcProviderPort = 8600, 8601

// decideByHTTP goes by the header x-verdict, and tells in x-saw what it was sent.
func decideByHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("x-saw", fmt.Sprintf("%s %s added=%s private=%s body=%s", r.Method, r.URL.Path, r.Header.Get("x-added"), r.Header.Get("x-private"), body))
	for _, name := range []string{"x-on-allow", "x-on-deny", "x-unlisted"} {
		w.Header().Set(name, "set")
	}
	switch r.Header.Get("x-verdict") {
	case "allow":
	case "hang":
		<-r.Context().Done()
	default:
		http.Error(w, "the provider says no", http.StatusPaymentRequired)
	}
}

// grpcProvider goes by x-verdict too. It allows connections only to the port 9000.
type grpcProvider struct{}

func (grpcProvider) Check(_ context.Context, check *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	attributes := check.GetAttributes()
	request := attributes.GetRequest().GetHttp()
	switch verdict := request.GetHeaders()["x-verdict"]; {
	case verdict == "fail":
		return nil, status.Error(codes.Internal, "as asked")
	case verdict == "allow", request == nil && attributes.GetDestination().GetAddress().GetSocketAddress().GetPortValue() == 9000:
		saw := &corev3.HeaderValue{Key: "x-saw", Value: attributes.GetSource().GetPrincipal() + " body=" + string(request.GetRawBody())}
		return &authv3.CheckResponse{Status: status.New(codes.OK, "").Proto(), HttpResponse: &authv3.CheckResponse_OkResponse{
			OkResponse: &authv3.OkHttpResponse{Headers: []*corev3.HeaderValueOption{{Header: saw}}},
		}}, nil
	default:
		return &authv3.CheckResponse{Status: status.New(codes.PermissionDenied, "").Proto()}, nil
	}
}

const providers = `
trustDomainAliases: [old.example]
accessLogFile: /dev/stdout
accessLogFormat: "%REQ(:PATH)% audited=%DYNAMIC_METADATA(envoy.common:access_log_hint)%\n"
extensionProviders:
- name: odd
  envoyExtAuthzHttp:
    service: authz.$NS.svc.cluster.local
    port: 8600
    timeout: 9000000000s
    clearRouteCache: true
    pathPrefix: "/a?b#%"
    includeHeadersInCheck: ["", "**", "a b"]
    includeAdditionalHeadersInCheck: {X-Empty: "", x-unknown: "%NO_SUCH(a)% %", Content-Length: "1"}
- name: odd-grpc
  envoyExtAuthzGrpc: {service: authz.$NS.svc.cluster.local, port: 8601, timeout: 0s, statusOnError: "200"}
- name: by-http
  envoyExtAuthzHttp:
    service: authz.$NS.svc.cluster.local
    port: 8600
    timeout: 2s
    statusOnError: "504"
    pathPrefix: /check
    includeRequestHeadersInCheck: [X-Verd*]
    includeAdditionalHeadersInCheck: {x-added: "100% %REQ(:method)%"}
    includeRequestBodyInCheck: {maxRequestBytes: 4, allowPartialMessage: true}
    headersToUpstreamOnAllow: [x-saw]
    headersToDownstreamOnAllow: ["*-allow"]
    headersToDownstreamOnDeny: [x-on-deny]
- name: by-grpc
  envoyExtAuthzGrpc: {service: $NS/authz.$NS.svc.cluster.local, port: 8601, includeRequestBodyInCheck: {maxRequestBytes: 4, packAsBytes: true}}
- name: lenient
  envoyExtAuthzGrpc: {service: authz.$NS.svc.cluster.local, port: 8601, failOpen: true}
- name: invalid
  envoyExtAuthzGrpc: {service: authz.$NS.svc.cluster.local, port: 8601, failOpen: true, statusOnError: "418"}
- name: absent
  envoyExtAuthzGrpc: {service: absent.$NS.svc.cluster.local, port: 8601, failOpen: true}
`

// It has all of authorization that needs a MeshConfig.
func TestCustomAuthorization(t *testing.T) {
	s := newScene(t)
	setMeshConfig(t, strings.ReplaceAll(providers, "$NS", s.Name))
	s.peerAuthentication("STRICT")
	s.service("web")
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: authz}, spec: {selector: {app: client}, ports: [{name: http, port: %d}, {name: grpc, port: %d}]}}",
		httpProviderPort, grpcProviderPort)
	// The providers must be reached although web imports no service.
	s.istio("Sidecar", "web", `{workloadSelector: {labels: {app: web}}, egress: [{hosts: ["~/*"]}]}`)
	// Without keep-alive between the sidecars, each request meets web's latest filters.
	s.istio("DestinationRule", "web", "{host: web, trafficPolicy: {connectionPool: {http: {maxRequestsPerConnection: 1}}}}")
	pods := s.start(podSpec{Name: "client", ServiceAccount: "client"}, podSpec{Name: "web"})
	client, web := pods[0], pods[1]
	client.serve(httpProviderPort, decideByHTTP)
	server := grpc.NewServer()
	authv3.RegisterAuthorizationServer(server, grpcProvider{})
	go server.Serve(client.Listen(grpcProviderPort)) //nolint:errcheck // It ends with Stop.
	defer server.Stop()

	custom := func(t *testing.T, provider, operation string) {
		s.policy(t, provider, "action: CUSTOM, provider: {name: %s}, rules: [{to: [{operation: {%s}}]}]", provider, operation)
	}
	ask := func(path, verdict string) call { return client.get("http://web"+path, "x-verdict", verdict) }
	post := func(path, body string) call {
		return client.send(http.MethodPost, "http://web"+path, body, "x-verdict", "allow", "x-private", "yes", "x-saw", "a claim")
	}

	t.Run("requests", func(t *testing.T) {
		for _, provider := range []string{"by-http", "by-grpc", "lenient", "invalid", "absent", "undefined"} {
			custom(t, provider, `ports: ["8080"], paths: ["/`+provider+`*", /both]`)
		}
		s.policy(t, "deny", `action: DENY, rules: [{to: [{operation: {ports: ["8080"], paths: ["*/denied"]}}]}]`)
		verdicts{
			[]call{ask("/", "deny"), ask("/by-http", "allow"), ask("/by-grpc", "allow"), ask("/lenient", "fail"), client.tcp("web:9002")},
			[]call{ask("/invalid", "allow"), ask("/absent", "allow"), ask("/undefined", "allow"), ask("/both", "allow"), ask("/by-http/denied", "allow")},
		}.await(t, denied)
		expectFindings(t, `has no \"undefined\"`, "there is no service absent."+s.Name, "expected an HTTP status that Envoy knows")

		expectOf(t, 1, post("/by-http", "abcdef"), sawHeader("x-saw", "POST /check/by-http added=100% POST private= body=abcd"), sawHeader("x-unlisted", ""),
			withResponseHeader("x-on-allow", "set"), each("the whole body", func(o outcome) bool { return o.Body == "abcdef" }))
		expectOf(t, 1, ask("/by-http/denied", "deny"), withStatus(http.StatusPaymentRequired), withResponseHeader("x-on-deny", "set"), withResponseHeader("x-unlisted", ""))
		expectOf(t, 1, ask("/by-http", "hang"), withStatus(http.StatusGatewayTimeout))

		expectOf(t, 1, post("/by-grpc", "abc"), sawHeader("x-saw", "spiffe://cluster.local/ns/"+s.Name+"/sa/client body=abc"))
		expectOf(t, 1, post("/by-grpc", "abcdef"), withStatus(http.StatusRequestEntityTooLarge))
		verdicts{fail: []call{ask("/by-grpc", "deny"), ask("/by-grpc", "fail"), ask("/lenient", "deny")}}.await(t, withStatus(http.StatusForbidden))
	})

	t.Run("a connection that drains keeps a DENY that CUSTOM replaces", func(t *testing.T) {
		const rules = `rules: [{to: [{operation: {ports: ["8080"], paths: [/admin]}}]}]`
		s.policy(t, "replaced", "action: DENY, "+rules)
		verdicts{[]call{ask("/", "")}, []call{ask("/admin", "allow")}}.await(t, denied)
		// Envoy closes a connection that drains only after an answer, so one that has been silent has the old filters.
		s.peerAuthentication("PERMISSIVE")
		outsider := s.start(podSpec{Name: "outsider", Unmeshed: true})[0]
		expect(t, outsider.get("http://web/"), answeredBy("web"))
		kept := outsider.client()
		expectOf(t, 1, sendWith(kept, http.MethodGet, "http://web/", ""), answeredBy("web"))
		s.istio("AuthorizationPolicy", "replaced", "{selector: {matchLabels: {app: web}}, action: CUSTOM, provider: {name: by-http}, %s}", rules)
		expect(t, outsider.get("http://web/admin", "x-verdict", "allow"), answeredBy("web"))
		expectOf(t, 1, sendWith(kept, http.MethodGet, "http://web/admin", "", "x-verdict", "deny"), denied)
		s.peerAuthentication("STRICT")
	})

	t.Run("connections", func(t *testing.T) {
		custom(t, "by-grpc", `ports: ["9000", "9002"]`)
		verdicts{[]call{client.tcp("web:9000"), client.get("https://web:8443/")}, []call{client.tcp("web:9002")}}.await(t, refused)
		custom(t, "by-http", `ports: ["8443"]`)
		verdicts{[]call{client.tcp("web:9000")}, []call{client.get("https://web:8443/")}}.await(t, refused)
	})

	t.Run("a policy reads a filter's metadata", func(t *testing.T) {
		custom(t, "lenient", `ports: ["8080"], paths: [/asked]`)
		s.policy(t, "allow", `rules: [{when: [{key: "experimental.envoy.filters.http.rbac[istio_ext_authz_shadow_engine_result]", values: [denied]}]}]`)
		verdicts{[]call{ask("/asked", "allow")}, []call{ask("/", "allow")}}.await(t, denied)
	})

	t.Run("Envoy takes odd settings", func(t *testing.T) {
		custom(t, "odd", `ports: ["1"]`)
		custom(t, "odd-grpc", `ports: ["8080"], paths: [/odd]`)
		s.policy(t, "no-rules", "action: CUSTOM, provider: {name: lenient}")
		s.istio("RequestAuthentication", "odd", `{jwtRules: [{issuer: " ", jwks: "{}", fromHeaders: [{name: X-A}, {name: x-a, prefix: "\t"}], fromParams: ["&"], fromCookies: [";"],
			outputPayloadToHeader: x-b, outputClaimToHeaders: [{header: x-b, claim: "."}, {header: X-B, claim: "a b"}], spaceDelimitedClaims: [scope, "."]}]}`)
		defer s.Delete("RequestAuthentication", "odd")
		verdicts{[]call{ask("/odd", "allow")}, []call{client.get("http://web/", "x-a", "deadbeef")}}.await(t, unauthorized)
		expectOf(t, 1, ask("/odd", "deny"), withStatus(http.StatusForbidden))
	})

	t.Run("AUDIT marks requests for the access log", func(t *testing.T) {
		s.policy(t, "audit", "action: AUDIT, rules: [{to: [{operation: {paths: [/watched]}}]}]")
		lab.Eventually(t, func() error {
			verdicts{pass: []call{ask("/watched", ""), ask("/other", "")}}.await(t, nil)
			if log := web.Log(proxy); !strings.Contains(log, "/watched audited=true") || !strings.Contains(log, "/other audited=false") {
				return fmt.Errorf("the log is %s", log)
			}
			return nil
		})
	})

	t.Run("a trust domain's alias stands for it", func(t *testing.T) {
		s.policy(t, "allow", `rules: [{from: [{source: {principals: [old.example/ns/$NS/sa/client]}}], to: [{operation: {paths: [/alias]}}]},
			{from: [{source: {principals: [foreign.example/ns/$NS/sa/client]}}]}]`)
		verdicts{[]call{ask("/alias", "")}, []call{ask("/", "")}}.await(t, denied)
	})
}
