package cache

import (
	"testing"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestClientOf(t *testing.T) {
	type summary struct {
		proxyless               bool
		cluster, namespace, pod string
	}
	for text, want := range map[string]summary{
		`{}`: {false, "east", "default", ""},
		`{"id": "anything", "userAgentName": "gRPC C-core linux"}`:           {true, "east", "default", ""},
		`{"id": "sidecar~10.0.0.1~web-0.v1.shop~cluster.local"}`:             {false, "east", "shop", "web-0.v1"},
		`{"id": "router~::1~vm~shop.svc.cluster.local"}`:                     {false, "east", "shop", "vm"},
		`{"id": "a~b~c.d~e~f", "metadata": {"NAMESPACE": 7, "LABELS": "x"}}`: {false, "east", "default", ""},
		`{"id": "sidecar~10.0.0.1~web.shop~x", "userAgentName": "envoy",
		  "metadata": {"GENERATOR": "grpc", "NAMESPACE": "bank", "CLUSTER_ID": "west"}}`: {true, "west", "bank", "web"},
	} {
		var node corev3.Node
		if err := protojson.Unmarshal([]byte(text), &node); err != nil {
			t.Fatal(err)
		}
		c := clientOf(&node, "east")
		if got := (summary{c.Proxyless, c.Cluster, c.Namespace, c.Name}); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

// Whatever a client says of itself and asks for, it has a namespace, and every resource can be built.
func FuzzNodeAndNames(f *testing.F) {
	f.Add("sidecar~10.0.0.1~web.shop~shop.svc.cluster.local", "echo:7070")
	f.Add("a~::1~b~c.svc.d", clusterName("echo"))
	f.Add("", "xds.istio.io/grpc/lds/inbound/[::]:80")
	f.Add("~~.~", "inbound|80|rbac|")
	f.Fuzz(func(t *testing.T, id, name string) {
		if !utf8.ValidString(id + " " + name) {
			return // Protobuf refuses such a request.
		}
		client := clientOf(&corev3.Node{Id: id, UserAgentName: "gRPC Go"}, "east")
		e := newEngine()
		e.UpdateShards(podsUpdate("echo", 0, 1))
		s, _ := e.connect(client)
		for typ := range xds.NumTypes {
			s.subscribe(typ, name)
		}
		s.Close()
		if client.Namespace == "" || testutil.ToFloat64(e.metrics.internalErrors) > 0 || len(e.hosts) != 1 {
			t.Errorf("node %q and name %q: client %+v, %d hosts left", id, name, client, len(e.hosts))
		}
	})
}
