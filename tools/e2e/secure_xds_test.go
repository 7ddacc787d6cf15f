package e2e

import (
	"net/http"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// listeners asks for one listener as a gRPC client, and returns how many came.
func (c secureCaller) listeners(nodeID, name string, claims map[string]string) (int, error) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(c.conn).StreamAggregatedResources(c.context())
	if err != nil {
		return 0, err
	}
	node := &corev3.Node{Id: nodeID, UserAgentName: "gRPC Go", Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{}}}
	for key, value := range claims {
		node.Metadata.Fields[key] = structpb.NewStringValue(value)
	}
	_ = stream.Send(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: string(lab.LDS), ResourceNames: []string{name}}) // Recv has the cause.
	response, err := stream.Recv()
	return len(response.GetResources()), err
}

func TestSecureXDSHoldsANodeToItsCredential(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	ns.Deploy("echo", lab.StartBackend(t, "echo"))
	ns.Put(lab.Pod{Name: "web-0", ServiceAccount: "web"}, lab.Pod{Name: "db-0", ServiceAccount: "db"})
	pilot := ns.StartPilot()
	root := ns.MeshRoot()
	nobody := dialSecurePort(t, pilot, root)
	web := nobody.withToken(ns.Token("web", "istio-ca"), "")
	vmCert, _ := issueFirstCert(t, "--kubeconfig", ns.Cluster.Kubeconfig(t, lab.Access{}))
	vm := dialSecurePort(t, pilot, root, vmCert)
	id := func(pod, namespace string) string {
		return "sidecar~10.0.0.1~" + pod + "." + namespace + "~" + namespace + ".svc.cluster.local"
	}
	for name, c := range map[string]struct {
		caller         secureCaller
		nodeID, target string
		claims         map[string]string
		want           codes.Code
	}{
		"its own pod":             {web, id("web-0", ns.Name), ns.Target("echo"), map[string]string{"SERVICE_ACCOUNT": "web"}, codes.OK},
		"no claim, a short name":  {web, "plain", "echo:7070", nil, codes.OK},
		"a certificate":           {vm, id("vm", "shop"), ns.Target("echo"), nil, codes.OK},
		"no credential":           {nobody, "plain", ns.Target("echo"), nil, codes.Unauthenticated},
		"namespace in the id":     {web, id("web-0", "other"), ns.Target("echo"), nil, codes.PermissionDenied},
		"namespace in metadata":   {web, id("web-0", ns.Name), ns.Target("echo"), map[string]string{"NAMESPACE": "other"}, codes.PermissionDenied},
		"another account":         {web, "plain", ns.Target("echo"), map[string]string{"SERVICE_ACCOUNT": "db"}, codes.PermissionDenied},
		"another account's pod":   {web, id("db-0", ns.Name), ns.Target("echo"), nil, codes.PermissionDenied},
		"a certificate elsewhere": {vm, id("vm", ns.Name), ns.Target("echo"), nil, codes.PermissionDenied},
	} {
		count, err := c.caller.listeners(c.nodeID, c.target, c.claims)
		if status.Code(err) != c.want || err == nil && count != 1 {
			t.Errorf("%s: got %d listeners and %v, want %s", name, count, err, c.want)
		}
	}
}

func TestSecureDebugPagesNeedTheSystemNamespace(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	pilot := ns.StartPilot()
	for token, want := range map[string]int{
		"":                          http.StatusForbidden,
		"wrong":                     http.StatusUnauthorized,
		ns.Token("web", "istio-ca"): http.StatusForbidden,
		ns.Cluster.Namespace(t, "istio-system").Token("operator", "istio-ca"): http.StatusOK,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+pilot.MonitoringAddr+"/debug/syncz", nil)
		lab.Must(t, err)
		request.Host = "istiod.istio-system.svc" // With this name a caller does not count as local.
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		response, err := http.DefaultClient.Do(request)
		lab.Must(t, err)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("got %s, want %d", response.Status, want)
		}
	}
}
