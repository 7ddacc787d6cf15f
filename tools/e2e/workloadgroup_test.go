package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// vmFleet is a namespace with the WorkloadGroup "echo", a Service for it, and a control plane of its own.
type vmFleet struct {
	t  *testing.T
	ns *lab.Namespace
}

func newVMFleet(t *testing.T) vmFleet {
	f := vmFleet{t, lab.NewNamespace(t)}
	f.putGroup("")
	f.ns.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	f.ns.Apply("{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {name: manual}, spec: {address: 192.0.2.1}}")
	f.ns.Put(lab.Service{Name: "echo", Selector: map[string]string{"app": "echo"}})
	return f
}

func (f vmFleet) putGroup(probe string) {
	f.ns.Apply("{apiVersion: networking.istio.io/v1, kind: WorkloadGroup, metadata: {name: echo}, spec: {metadata: {labels: {app: echo}}, template: {serviceAccount: echo}, " + probe + "}}")
}

func (f vmFleet) startPilot() *lab.Pilot {
	pilot := f.ns.NewPilot("", "--namespace", f.ns.Name, "--autoRegister", "--shutdownDrain=0s")
	rights, err := lab.RenderChart(f.t, f.ns.Name, "--set=crds.install=false,autoRegister=true", "--show-only=templates/rbac.yaml")
	lab.Must(f.t, err)
	f.ns.Apply(rights)
	pilot.Start()
	return pilot
}

func (f vmFleet) vm(pilot *lab.Pilot, account string, flags ...string) *lab.Workload {
	return lab.VM(f.t, pilot, f.ns.Name, account, []string{"--kubeconfig", f.ns.Cluster.Kubeconfig(f.t, lab.Access{}), "--istioNamespace", f.ns.Name}, flags...)
}

func (f vmFleet) startMember(pilot *lab.Pilot, flags ...string) (*lab.Workload, *lab.Backend) {
	w := f.vm(pilot, "echo", append([]string{"--workloadGroup", "echo", "--labels", "app=echo"}, flags...)...)
	w.Start()
	return w, w.Serve(lab.Port)
}

func (f vmFleet) dial(pilot *lab.Pilot) *lab.Client {
	caller := f.vm(pilot, "caller")
	caller.Start()
	return caller.Dial(f.ns.Target("echo"))
}

// awaitEntry waits until a VM's entry is there or gone, and returns its metadata.
func (f vmFleet) awaitEntry(ip fmt.Stringer, present bool) metav1.ObjectMeta {
	f.t.Helper()
	var entry metav1.PartialObjectMetadata
	lab.Eventually(f.t, func() error {
		if err := f.ns.TryGet("WorkloadEntry", "echo-"+ip.String(), &entry); (err == nil) != present {
			return fmt.Errorf("the entry of %s: want present=%t, got the error %w", ip, present, err)
		}
		return nil
	})
	return entry.ObjectMeta
}

func expectAgentLog(t *testing.T, w *lab.Workload, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if !strings.Contains(w.Log(), text) {
			return fmt.Errorf("the agent has not logged %q", text)
		}
		return nil
	})
}

func TestVMsRegisterFollowTheirProbeAndAreClearedUp(t *testing.T) {
	t.Parallel()
	f := newVMFleet(t)
	pilot := f.startPilot()
	_, a := f.startMember(pilot)
	leaving, b := f.startMember(pilot)
	client := f.dial(pilot)
	client.Expect(a, b)
	load := client.StartLoad()
	if owners := f.awaitEntry(a.IP(), true).OwnerReferences; len(owners) != 1 || owners[0].Name != "echo" {
		t.Errorf("the entry's owners are %+v, want its group", owners)
	}

	// A flag's probe takes the place of the group's, which here would pass.
	door, err := net.Listen("tcp", lab.NewAddr())
	lab.Must(t, err)
	_, c := f.startMember(pilot, "--probeTCP", door.Addr().String(), "--probePeriod", "100ms")
	client.Expect(a, b, c)
	door.Close()
	client.Expect(a, b)

	leaving.Stop()
	lab.Eventually(t, func() error {
		var entry struct {
			Status struct{ Conditions []metav1.Condition }
		}
		f.ns.Get("WorkloadEntry", "echo-"+b.IP().String(), &entry)
		if c := entry.Status.Conditions; len(c) != 1 || c[0].Status != "False" {
			return fmt.Errorf("before it goes, the entry should say that the agent has stopped: %+v", c)
		}
		return nil
	})
	client.Expect(a)
	f.awaitEntry(b.IP(), false)
	load.ExpectNoFailures()

	f.putGroup("probe: {periodSeconds: 1, failureThreshold: 1, tcpSocket: {port: 1}}")
	client.ExpectCode(codes.Unavailable)
	f.putGroup(fmt.Sprintf("probe: {periodSeconds: 1, tcpSocket: {host: %q, port: %d}}", a.IP(), lab.Port))
	client.Expect(a)

	for cause, w := range map[string]*lab.Workload{
		"is for the service account echo": f.vm(pilot, "caller", "--workloadGroup", "echo", "--labels", "app=echo"),
		"--labels app=echo":               f.vm(pilot, "echo", "--workloadGroup", "echo"),
		"no such group":                   f.vm(pilot, "echo", "--workloadGroup", "other"),
	} {
		w.Start()
		expectAgentLog(t, w, cause)
		f.awaitEntry(w.IPs[0], false)
	}
	f.ns.Delete("WorkloadGroup", "echo")
	f.awaitEntry(a.IP(), false)
	f.ns.Get("WorkloadEntry", "manual", nil)
}

func TestVMsOutliveAReplicaThatCrashes(t *testing.T) {
	t.Parallel()
	f := newVMFleet(t)
	pilot := f.startPilot()
	_, a := f.startMember(pilot)
	dying, b := f.startMember(pilot)
	client := f.dial(pilot)
	client.Expect(a, b)
	load, before := client.StartLoad(), f.awaitEntry(a.IP(), true)

	// Nobody sees the second VM's stream end.
	pilot.Kill()
	dying.Kill()
	pilot.Start()
	f.awaitEntry(b.IP(), false)
	client.Expect(a)
	const owner = "istio.io/workloadController"
	if after := f.awaitEntry(a.IP(), true); after.UID != before.UID || after.Annotations[owner] == before.Annotations[owner] {
		t.Errorf("the living VM's entry should stay, under a new owner: it went from %+v to %+v", before, after)
	}
	load.ExpectNoFailures()
}

// Istio's agent registers on Envoy's own stream, and reports there if its ProxyConfig has a probe.
func TestVMRegistersAsIstiosAgentDoes(t *testing.T) {
	t.Parallel()
	f := newVMFleet(t)
	pilot, ip := f.startPilot(), lab.NewIP(lab.IPv4)
	node := &corev3.Node{}
	lab.Must(t, protojson.Unmarshal(fmt.Appendf(nil, `{"id": "sidecar~%s~vm.%s~%[2]s.svc.cluster.local", "metadata": {
		"AUTO_REGISTER_GROUP": "echo", "INSTANCE_IPS": "%[1]s", "LABELS": {"app": "echo"}, "PROXY_CONFIG": {"readinessProbe": {"tcpSocket": {"port": 1}}}}}`, ip, f.ns.Name), node))
	anonymous := pilot.XDS(t, lab.XDSOptions{Node: node})
	if anonymous.Subscribe(lab.CDS); status.Code(anonymous.AwaitErr()) != codes.PermissionDenied {
		t.Errorf("on the plaintext port: %v", anonymous.Err())
	}

	caller := dialSecurePort(t, pilot, f.ns.MeshRoot()).withToken(f.ns.Token("echo", "istio-ca"), "")
	var stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	lab.Eventually(t, func() (err error) {
		stream, err = discoveryv3.NewAggregatedDiscoveryServiceClient(caller.conn).DeltaAggregatedResources(caller.context())
		lab.Must(t, err)
		_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: string(lab.CDS), ResourceNamesSubscribe: []string{lab.ClusterName(f.ns.Host("echo"))}})
		_, err = stream.Recv()
		return err
	})
	f.awaitEntry(ip, true)
	pilot.ExpectBody("/debug/configz", "echo-"+ip.String())
	watcher, cluster := pilot.XDS(t, lab.XDSOptions{Node: lab.GRPCNode(f.ns.Name)}), lab.ClusterName(f.ns.Host("echo"))
	watcher.ExpectEndpoints(cluster)
	const health = "type.googleapis.com/istio.v1.HealthInformation"
	lab.Must(t, stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: health}))
	watcher.ExpectEndpoints(cluster, fmt.Sprintf("%s:%d", ip, lab.Port))
	lab.Must(t, stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: health, ErrorDetail: status.New(codes.Internal, "refused").Proto()}))
	watcher.ExpectEndpoints(cluster)
}
