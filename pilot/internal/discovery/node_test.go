package discovery

import (
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/encoding/protojson"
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
