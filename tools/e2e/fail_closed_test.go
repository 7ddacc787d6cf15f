package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// filedPolicies is a real server and its caller, under a pilotd that has policies in a folder.
type filedPolicies struct {
	*testing.T
	ns     *lab.Namespace
	dir    string
	pilot  *lab.Pilot
	caller *lab.Workload
	// allowed and forbidden differ in the header x-role.
	allowed, forbidden *lab.Client
}

func newFiledPolicies(t *testing.T) *filedPolicies {
	f := &filedPolicies{T: t, ns: lab.NewNamespace(t), dir: t.TempDir()}
	f.save("policy", f.policy("PeerAuthentication", "strict", "mtls: {mode: STRICT}"), f.denyRole("guest"))
	f.pilot = f.ns.StartPilot("--configDir", f.dir)
	f.caller = f.ns.StartWorkload(f.pilot, lab.WorkloadOptions{})
	f.ns.Deploy("echo", f.startServer())
	f.allowed = f.caller.Dial(f.ns.Target("echo"))
	f.forbidden = f.allowed.WithHeaders("x-role", "guest")
	f.allowed.ExpectCode(codes.OK)
	f.forbidden.ExpectCode(codes.PermissionDenied)
	return f
}

func (f *filedPolicies) startServer() *lab.Backend {
	return f.ns.StartWorkload(f.pilot, lab.WorkloadOptions{Labels: map[string]string{"app": "echo"}}).Serve(lab.Port)
}

func (f *filedPolicies) policy(kind, name, spec string) string {
	return "---\n" + guardRule(kind, name+", namespace: "+f.ns.Name, spec) + "\n"
}

func (f *filedPolicies) denyRole(role string) string {
	return f.policy("AuthorizationPolicy", "no-"+role, "action: DENY, "+ruleOn("when", "request.headers[x-role]", role, false))
}

func (f *filedPolicies) save(name string, documents ...string) {
	saveFile(f.T, filepath.Join(f.dir, name+".yaml"), documents...)
}

// awaitStreams waits until the server and its caller have both asked a new pilotd for routes.
func (f *filedPolicies) awaitStreams() {
	lab.Eventually(f, func() error {
		var streams []struct{ Types map[string]struct{} }
		f.pilot.GetJSON("/debug/syncz", &streams)
		asked := 0
		for _, stream := range streams {
			if _, ok := stream.Types["rds"]; ok {
				asked++
			}
		}
		if asked < 2 {
			return fmt.Errorf("%d streams have asked for routes", asked)
		}
		return nil
	})
}

func TestServersKeepTheirPolicyWhileItsFileIsUnread(t *testing.T) {
	t.Parallel()
	f := newFiledPolicies(t)
	sound, err := os.ReadFile(filepath.Join(f.dir, "policy.yaml"))
	lab.Must(t, err)
	allowed, forbidden := f.allowed.StartLoad(), f.forbidden.StartLoad()

	f.pilot.Stop()
	f.save("policy", strings.ReplaceAll(string(sound), "spec: {", "spec: {["))
	f.pilot.Start()
	f.pilot.ExpectBody("/debug/findings", "policy.yaml")
	f.awaitStreams()
	allowed.Await(100)
	allowed.ExpectNoFailures()

	// A new server has no policy to keep.
	newcomer := f.startServer()
	callNewcomer := func() error { return callWithoutXDS(t, newcomer.Addr(), insecure.NewCredentials()) }
	expectOutcome(t, callNewcomer, "PermissionDenied")

	// Nor can an old one keep its own, once that is known to be out of date.
	f.save("more", f.denyRole("intern"))
	f.allowed.ExpectCode(codes.PermissionDenied)

	f.save("policy", string(sound))
	f.allowed.ExpectCode(codes.OK)
	f.allowed.WithHeaders("x-role", "intern").ExpectCode(codes.PermissionDenied)
	expectOutcome(t, callNewcomer, "Unavailable")
	if calls, failed := forbidden.Stop(); failed != calls {
		t.Errorf("%d of %d forbidden calls went through", calls-failed, calls)
	}
}

// numbered writes a list, with each item's number in place of "#".
func numbered(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ", ")
}

func TestPoliciesTooLargeToSendDenyEveryCall(t *testing.T) {
	t.Parallel()
	f := newFiledPolicies(t)
	const files = 12
	for i := range files {
		paths := numbered(400, "/"+strings.Repeat("x", 1000)+"/#")
		f.save(fmt.Sprint("large", i), f.policy("AuthorizationPolicy", fmt.Sprint("large", i), "action: DENY, rules: [{to: [{operation: {paths: ["+paths+"]}}]}]"))
	}
	f.save("more", f.denyRole("intern"))
	f.allowed.WithHeaders("x-role", "intern").ExpectCode(codes.PermissionDenied)
	f.allowed.ExpectCode(codes.PermissionDenied)
	f.pilot.ExpectBody("/debug/findings", "together pass the 4 MiB", "those servers deny every call")

	for i := range files / 2 {
		lab.Must(t, os.Remove(filepath.Join(f.dir, fmt.Sprint("large", i, ".yaml"))))
	}
	f.allowed.ExpectCode(codes.OK)
	expectNoFinding(t, f.pilot, "4 MiB")
}

func expectNoFinding(t *testing.T, pilot *lab.Pilot, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if _, body := pilot.Get("/debug/findings"); strings.Contains(body, text) {
			return fmt.Errorf("a finding still says %q", text)
		}
		return nil
	})
}

// Long names of localities make a list large without making the test slow.
func TestAGRPCClientGetsAPartOfTooManyEndpoints(t *testing.T) {
	t.Parallel()
	const files, perFile = 20, 250
	dir := t.TempDir()
	for i := range files {
		endpoint := fmt.Sprintf("{address: 198.19.%d.#, locality: region/%s-%[1]d-#}", i, strings.Repeat("z", 900))
		saveFile(t, filepath.Join(dir, fmt.Sprint(i, ".yaml")), meshObject("ServiceEntry", fmt.Sprint("shop/part", i), fmt.Sprintf(
			"hosts: [%s], resolution: STATIC, ports: [{name: grpc, number: 7070}], endpoints: [%s]", fileHost("echo"), numbered(perFile, endpoint))))
	}
	pilot := lab.StartPilot(t, "--configDir", dir)
	xds := pilot.XDS(t, lab.XDSOptions{Node: lab.GRPCNode("shop")})
	xds.Subscribe(lab.EDS, fileCluster("echo"))
	if got := len(xds.AwaitResponses(lab.EDS, 1)[0].Addresses(fileCluster("echo"))); got < files*perFile/2 || got >= files*perFile {
		t.Errorf("the client has %d of %d endpoints", got, files*perFile)
	}
	pilot.ExpectBody("/debug/findings", "the endpoints of "+fileCluster("echo"), "gRPC clients get a part of them")
	xds.Close()
	expectNoFinding(t, pilot, "4 MiB")
}

func TestClustersTooLargeTogetherAreLeftOutForGRPC(t *testing.T) {
	t.Parallel()
	const large = 12
	dir, names := t.TempDir(), []string{fileCluster("small")}
	saveFile(t, filepath.Join(dir, "small.yaml"), staticEntry("small"))
	for i := range large {
		name := fmt.Sprint("large", i)
		saveFile(t, filepath.Join(dir, name+".yaml"), staticEntry(name), meshObject("DestinationRule", "shop/"+name,
			"host: "+name+", trafficPolicy: {tls: {mode: SIMPLE, subjectAltNames: ["+numbered(400, strings.Repeat("x", 1000)+"#")+"]}}"))
		names = append(names, fileCluster(name))
	}
	pilot := lab.StartPilot(t, "--configDir", dir)
	xds := pilot.XDS(t, lab.XDSOptions{Node: lab.GRPCNode("shop")})
	xds.Subscribe(lab.CDS, names...)
	if got := xds.AwaitResponses(lab.CDS, 1)[0].Resources; got[fileCluster("small")] == nil || len(got) != 11 {
		t.Errorf("the client has %d clusters, want the small one and ten more", len(got))
	}
	pilot.ExpectBody("/debug/findings", "it does not get the 2 largest")
	xds.Subscribe(lab.CDS, names[:5]...)
	xds.Subscribe(lab.CDS, names[:6]...)
	expectNoFinding(t, pilot, "4 MiB")
}

func TestARejectionStandsUntilThatClusterIsAccepted(t *testing.T) {
	for name, separate := range map[string]bool{"ADS": false, "separate streams": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, c := lab.StartBackend(t, "a"), lab.StartBackend(t, "b"), lab.StartBackend(t, "c")
			tls := func(sni string) string { return echoPolicy("tls: {mode: SIMPLE, sni: " + sni + "}") }
			pilot, file := pilotOnFiles(t, staticEntry("echo", a), staticEntry("other", b))
			options := lab.XDSOptions{Delta: true, Node: &corev3.Node{Id: "edge", UserAgentName: "envoy"}}
			cds := pilot.XDS(t, options)
			eds := cds
			if separate {
				options.Standalone = lab.CDS
				cds = pilot.XDS(t, options)
				options.Standalone = lab.EDS
				eds = pilot.XDS(t, options)
			}
			cds.Subscribe(lab.CDS, "*")
			cds.ExpectNames(lab.CDS, fileCluster("echo"), fileCluster("other"))
			eds.ExpectEndpoints(fileCluster("echo"), a.Addr())

			cds.Reject(lab.CDS, "Error adding/updating cluster(s) "+fileCluster("echo")+": Invalid path")
			saveFile(t, file, staticEntry("echo", a), staticEntry("other", b), tls("first"))
			eds.ExpectEndpoints(fileCluster("echo"))

			cds.Reject(lab.CDS, "")
			saveFile(t, file, staticEntry("echo", a), staticEntry("other", b), tls("first"), staticEntry("new", b))
			cds.ExpectNames(lab.CDS, fileCluster("echo"), fileCluster("other"), fileCluster("new"))
			// Each of these comes after the ACK before it has been taken in.
			saveFile(t, file, staticEntry("echo", a), staticEntry("other", b), tls("first"))
			cds.ExpectNames(lab.CDS, fileCluster("echo"), fileCluster("other"))
			saveFile(t, file, staticEntry("echo", a, b), staticEntry("other", c), tls("first"))
			eds.ExpectEndpoints(fileCluster("other"), c.Addr())
			if got := lab.Addresses(eds.Held(lab.EDS)[fileCluster("echo")].(*endpointv3.ClusterLoadAssignment)); len(got) > 0 {
				t.Fatalf("the client has the endpoints %v, and the cluster in plaintext", got)
			}
			pilot.ExpectBody("/debug/syncz", "Invalid path")

			saveFile(t, file, staticEntry("echo", a), staticEntry("other", c), tls("second"))
			eds.ExpectEndpoints(fileCluster("echo"), a.Addr())
			if cds.Held(lab.CDS)[fileCluster("echo")].(*clusterv3.Cluster).GetTransportSocket() == nil {
				t.Error("the endpoints came back before the cluster had TLS")
			}
		})
	}
}

func TestAClientThatRejectedTLSGetsNoEndpointsWhenItReconnects(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	pilot, file := pilotOnFiles(t, staticEntry("echo", a))
	xds := pilot.XDS(t, lab.XDSOptions{Node: lab.GRPCNode("shop")})
	xds.Subscribe(lab.CDS, fileCluster("echo"))
	xds.ExpectNames(lab.CDS, fileCluster("echo"))
	xds.ExpectEndpoints(fileCluster("echo"), a.Addr())
	xds.Reject(lab.CDS, "no certificate provider")
	saveFile(t, file, staticEntry("echo", a), echoPolicy("tls: {mode: SIMPLE}"))
	xds.ExpectEndpoints(fileCluster("echo"))

	before := len(xds.Responses(lab.EDS))
	xds.Connect(pilot)
	if got := xds.AwaitResponses(lab.EDS, before+1)[before].Addresses(fileCluster("echo")); len(got) > 0 {
		t.Errorf("the client got %v, to call in plaintext", got)
	}
}

func TestAPeerAuthenticationInTheRootSelectsNoWorkload(t *testing.T) {
	t.Parallel()
	m := newGuardedMesh(t)
	m.root.Apply(guardRule("PeerAuthentication", "open", "selector: {matchLabels: {app: echo}}, mtls: {mode: DISABLE}"))
	m.root.Apply(guardRule("PeerAuthentication", "mesh", "mtls: {mode: STRICT}"))
	server := m.root.StartWorkload(m.pilot, lab.WorkloadOptions{Labels: map[string]string{"app": "echo"}}).Serve(lab.Port)
	m.root.Deploy("echo", server)
	caller := m.ns.StartWorkload(m.pilot, lab.WorkloadOptions{})
	caller.Dial(m.root.Target("echo")).Expect(server)
	if server.Caller() != caller.Identity || callWithoutXDS(t, server.Addr(), insecure.NewCredentials()) == nil {
		t.Error("the server takes plaintext")
	}
}
