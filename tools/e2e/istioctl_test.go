package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	csdsv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// proxyStatus asks as istioctl does, and returns a line for each type of each proxy.
func proxyStatus(c secureCaller, namespace string) (string, error) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(c.conn).StreamAggregatedResources(c.context())
	lab.Must(c.t, err)
	_ = stream.Send(&discoveryv3.DiscoveryRequest{TypeUrl: "istio.io/debug/syncz", ResponseNonce: "made up", Node: &corev3.Node{ // Recv reports a failure.
		Id: "sidecar~10.0.0.1~test-1.default~default.svc.cluster.local",
		Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
			"GENERATOR": structpb.NewStringValue("event"), "NAMESPACE": structpb.NewStringValue(namespace), "SERVICE_ACCOUNT": structpb.NewStringValue("default"),
		}},
	}})
	response, err := stream.Recv()
	lines := response.GetControlPlane().GetIdentifier() + "\n"
	for _, resource := range response.GetResources() {
		var client csdsv3.ClientConfig
		lab.Must(c.t, resource.UnmarshalTo(&client))
		for _, config := range client.GetGenericXdsConfigs() {
			lines += fmt.Sprintln(client.GetNode().GetId(), config.GetTypeUrl(), config.GetConfigStatus(), config.GetErrorState().GetDetails())
		}
	}
	return lines, err
}

func TestProxyStatusAnswersOnlyTheSystemNamespace(t *testing.T) {
	t.Parallel()
	ns, backend := lab.NewNamespace(t), lab.StartBackend(t, "a")
	ns.Deploy("echo", backend)
	pilot := ns.StartPilot("--namespace", ns.Name)
	pilot.DialAs(t, ns.Target("echo"), bootstrap.Options{Name: "web-1", Namespace: "shop"}).Expect(backend)
	picky := pilot.XDS(t, lab.XDSOptions{})
	picky.Reject(lab.EDS, "not this one")
	picky.Subscribe(lab.EDS, lab.ClusterName(ns.Host("echo")))

	port := dialSecurePort(t, pilot, ns.MeshRoot())
	operator := port.withToken(ns.Token("default", "istio-ca"), "")
	expectLines(t, func() lab.Result {
		lines, err := proxyStatus(operator, ns.Name)
		lab.Must(t, err)
		return lab.Result{Stdout: lines}
	}, `"Component":"pilotd"`, "web-1.shop…Listener SYNCED", picky.NodeID()+"…ClusterLoadAssignment ERROR not this one")

	other := lab.NewNamespace(t)
	if lines, err := proxyStatus(port.withToken(other.Token("default", "istio-ca"), ""), other.Name); status.Code(err) != codes.PermissionDenied || strings.Contains(lines, "web-1") {
		t.Errorf("another namespace got %q and %v", lines, err)
	}
}
