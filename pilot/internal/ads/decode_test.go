package ads

import (
	"slices"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
)

// FuzzDecodeRequest holds the decoder to protobuf's own, which also checks fields that pilotd never reads.
func FuzzDecodeRequest(f *testing.F) {
	whole, err := proto.Marshal(&discoveryv3.DiscoveryRequest{
		VersionInfo: "1", Node: &corev3.Node{Id: "a"}, ResourceNames: []string{"x", "", "é"},
		TypeUrl: Cluster.URL(), ResponseNonce: "2", ErrorDetail: &statuspb.Status{Message: "no"},
	})
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range [][]byte{nil, whole, slices.Concat(whole, whole), whole[:9], []byte("\x1a\x01\xff"), []byte("\x18\x01\x32\x00")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := &sotwRequest{encoded: data, request: request{nonce: "left over", listed: [][]byte{nil}}}
		var want discoveryv3.DiscoveryRequest
		err, wantErr := r.decode(), proto.Unmarshal(data, &want)
		if err != nil {
			if wantErr == nil {
				t.Fatalf("refused a sound request: %v", err)
			}
			return
		}
		got := &discoveryv3.DiscoveryRequest{Node: r.node, TypeUrl: r.typeURL, ResponseNonce: r.nonce, ErrorDetail: r.rejection}
		for _, name := range r.listed {
			got.ResourceNames = append(got.ResourceNames, string(name))
		}
		if _, err := proto.Marshal(got); err != nil {
			t.Fatalf("accepted %v: %v", got, err)
		}
		read := &discoveryv3.DiscoveryRequest{
			Node: want.Node, TypeUrl: want.TypeUrl, ResponseNonce: want.ResponseNonce, ErrorDetail: want.ErrorDetail, ResourceNames: want.ResourceNames,
		}
		if wantErr == nil && !proto.Equal(got, read) {
			t.Fatalf("got %v, want %v", got, read)
		}
	})
}
