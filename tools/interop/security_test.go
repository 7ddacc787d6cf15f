//go:build interop

package interop

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// strictMesh is a namespace that requires mutual TLS, whose workloads have real agents.
type strictMesh struct {
	*testing.T
	ns    *lab.Namespace
	pilot *lab.Pilot
}

func newStrictMesh(t *testing.T) *strictMesh {
	t.Parallel()
	ns := lab.NewNamespace(t)
	m := &strictMesh{t, ns, ns.StartPilot()}
	m.setMode("STRICT")
	return m
}

func (m *strictMesh) setMode(mode string) {
	m.ns.Apply(fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: default}, spec: {mtls: {mode: %s}}}`, mode))
}

// expectModeFollowed has a server let a plaintext client in, and then refuse it.
func (m *strictMesh) expectModeFollowed(server *lab.Backend) {
	m.setMode("DISABLE")
	plaintext := m.workload("plaintext").Agent.Dial(m.ns.Target("echo")) // It has no xDS credentials.
	plaintext.Expect(server)
	m.setMode("STRICT")
	plaintext.ExpectCode(codes.Unavailable)
}

func (m *strictMesh) workload(name string) *lab.Workload {
	return m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{Name: name, ServiceAccount: name})
}

func (m *strictMesh) authorize(name, spec string) {
	m.ns.Apply(fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: %s}, spec: {%s}}`, name, spec))
}

// serve makes a server in another language the one endpoint of the service echo.
func (m *strictMesh) serve(l language, env ...string) *lab.Backend {
	w := m.workload("server")
	// Node listens on every address whichever it is given, so the port must be its own.
	port := netip.MustParseAddrPort(lab.NewAddr()).Port()
	response, err := proto.Marshal(&testpb.SimpleResponse{Hostname: w.Name})
	lab.Must(m, err)
	server := l.run(m.T, append(env, "GRPC_XDS_BOOTSTRAP="+w.Bootstrap)...)
	_, err = server.do(command{Serve: serve{netip.AddrPortFrom(w.IPs[0], port).String(), echo.Unary, response}})
	lab.Must(m, err)
	m.ns.Put(lab.Service{Name: "echo"}, lab.EndpointSlice{
		Name: "echo", Service: "echo", Ports: lab.Ports{"grpc": int32(port)}, Endpoints: []lab.Endpoint{{IP: w.IPs[0], Pod: w.Name}},
	})
	return &lab.Backend{Name: w.Name}
}

func (m *strictMesh) expectNoRejections() {
	if m.pilot.Metric("pilot_total_xds_rejects") > 0 {
		m.Errorf("a response was rejected:\n%s", m.pilot.Log())
	}
}

func TestMutualTLSClients(t *testing.T) {
	t.Parallel()
	for _, l := range foreign {
		t.Run(string(l), func(t *testing.T) {
			m := newStrictMesh(t)
			server, caller := m.workload("server").Serve(lab.Port), m.workload("caller")
			m.ns.Deploy("echo", server)
			s := &scene{T: t, pilot: m.pilot, peer: l.run(t, "GRPC_XDS_BOOTSTRAP="+caller.Bootstrap)}
			s.dialTarget(m.ns.Target("echo")).expect("server")
			if got := server.Caller(); got != caller.Identity {
				t.Errorf("the server saw %q, want %q", got, caller.Identity)
			}

			// The same server, where the client expects another identity.
			m.ns.Put(lab.Service{Name: "other"}, lab.EndpointSlice{Name: "other", Service: "other", Endpoints: []lab.Endpoint{server.Endpoint()}})
			other := s.dialTarget(m.ns.Target("other"))
			other.expect("server")
			m.ns.Apply(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: other}, spec: {host: other,
  trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: ["spiffe://cluster.local/ns/else/sa/where"]}}}}`)
			lab.Eventually(t, func() error {
				fresh := l.run(t, "GRPC_XDS_BOOTSTRAP="+caller.Bootstrap) // A connection that is open is not checked again.
				if r := fresh.call(other.next); r.code != codes.Unavailable {
					return fmt.Errorf("a server with the wrong identity gave %+v", r)
				}
				return nil
			})
			m.expectNoRejections()
		})
	}
}

func TestServersEnforceAuthorization(t *testing.T) {
	t.Parallel()
	for _, l := range foreign {
		t.Run(string(l), func(t *testing.T) {
			m := newStrictMesh(t)
			server, target := m.serve(l, "GRPC_XDS_EXPERIMENTAL_RBAC=true"), m.ns.Target("echo")
			known := m.workload("friend")
			friend, stranger := known.Dial(target), m.workload("stranger").Dial(target)
			stranger.Expect(server)

			m.authorize("allow", fmt.Sprintf("rules: [{from: [{source: {principals: [%s]}}]}]", strings.TrimPrefix(known.Identity, "spiffe://")))
			stranger.ExpectCode(codes.PermissionDenied)
			friend.Expect(server)

			m.authorize("deny", fmt.Sprintf(`action: DENY, rules: [{from: [{source: {namespaces: [%s]}}],
  to: [{operation: {paths: ["/{*}/UnaryCall"], methods: [POST]}}], when: [{key: "request.headers[x-case]", values: [bad]}]}]`, m.ns.Name))
			friend.WithHeaders("x-case", "bad").ExpectCode(codes.PermissionDenied)
			friend.Expect(server)

			// Node cannot match addresses, so it must deny more and never less.
			m.ns.Delete("AuthorizationPolicy", "allow")
			m.authorize("deny", fmt.Sprintf("action: DENY, rules: [{from: [{source: {ipBlocks: [%s]}}]}]", known.IPs[0]))
			friend.ExpectCode(codes.PermissionDenied)
			if l == node {
				stranger.ExpectCode(codes.PermissionDenied)
			} else {
				stranger.Expect(server)
			}
			m.ns.Delete("AuthorizationPolicy", "deny")
			friend.Expect(server)

			for _, rule := range []string{
				`when: [{key: destination.ip, values: ["198.18.0.0/15"]}]`,
				`from: [{source: {ipBlocks: ["0.0.0.0/0"]}}]`,
				`to: [{operation: {hosts: ["ECHO.*"]}}]`,
				`to: [{operation: {paths: ["*/UnaryCall"], notPorts: ["1"]}}]`,
				`when: [{key: "request.headers[x-absent]", notValues: [good]}]`,
			} {
				t.Log("denying", rule)
				m.authorize("deny", "action: DENY, rules: [{"+rule+"}]")
				friend.ExpectCode(codes.PermissionDenied)
				m.ns.Delete("AuthorizationPolicy", "deny")
				friend.Expect(server)
			}

			m.authorize("allow", "action: ALLOW")
			friend.ExpectCode(codes.PermissionDenied)
			m.ns.Delete("AuthorizationPolicy", "allow")
			stranger.Expect(server)
			m.expectModeFollowed(server)
			stranger.Expect(server)
			m.expectNoRejections()
		})
	}
}

func TestServersOpenNothingWhileTheirPolicyIsUnread(t *testing.T) {
	t.Parallel()
	for _, l := range foreign {
		t.Run(string(l), func(t *testing.T) {
			t.Parallel()
			files, ns := newScene(t, l), lab.NewNamespace(t)
			deny := fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: deny, namespace: %s},
  spec: {action: DENY, rules: [{when: [{key: "request.headers[x-case]", values: [bad]}]}]}}`, ns.Name)
			files.save(deny)
			m := &strictMesh{t, ns, ns.StartPilot("--configDir", files.dir)}
			server, good := m.serve(l, "GRPC_XDS_EXPERIMENTAL_RBAC=true"), m.workload("caller").Dial(ns.Target("echo"))
			bad := good.WithHeaders("x-case", "bad")
			good.Expect(server)
			bad.ExpectCode(codes.PermissionDenied)

			load := bad.StartLoad()
			m.pilot.Stop()
			files.save(deny + "]")
			m.pilot.Start()
			m.pilot.ExpectBody("/debug/syncz", "~server."+ns.Name)
			load.Await(100)
			good.Expect(server)
			if calls, failed := load.Stop(); failed != calls {
				t.Errorf("%d of %d denied calls went through", calls-failed, calls)
			}
		})
	}
}

func TestNodeServerWithoutRBACFailsClosed(t *testing.T) {
	m := newStrictMesh(t)
	server, client := m.serve(node), m.workload("caller").Dial(m.ns.Target("echo"))
	client.Expect(server)
	m.expectModeFollowed(server)
	client.Expect(server)
	m.expectNoRejections()

	m.authorize("deny", `action: DENY, rules: [{to: [{operation: {paths: ["/unused"]}}]}]`)
	client.ExpectCode(codes.Unavailable)
	m.ns.Delete("AuthorizationPolicy", "deny")
	client.Expect(server)
}
