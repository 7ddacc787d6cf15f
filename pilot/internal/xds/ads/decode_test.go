package ads

import (
	"fmt"
	"slices"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// FuzzDecodeRequest holds the decoder to protobuf's own, which also checks fields that pilotd never reads.
func FuzzDecodeRequest(f *testing.F) {
	node, names, rejection := &corev3.Node{Id: "a"}, []string{"x", "", "é"}, &statuspb.Status{Message: "no"}
	for _, message := range []proto.Message{
		&discoveryv3.DiscoveryRequest{VersionInfo: "1", Node: node, ResourceNames: names, TypeUrl: xds.Cluster.URL(), ResponseNonce: "2", ErrorDetail: rejection},
		&discoveryv3.DeltaDiscoveryRequest{
			Node: node, TypeUrl: xds.Cluster.URL(), ResourceNamesSubscribe: names, ResourceNamesUnsubscribe: []string{"y"},
			InitialResourceVersions: map[string]string{"x": "1"}, ResponseNonce: "2", ErrorDetail: rejection,
		},
	} {
		whole, err := proto.Marshal(message)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(whole)
		f.Add(slices.Concat(whole, whole))
		f.Add(whole[:9])
	}
	for _, seed := range []string{"", "\x1a\x01\xff", "\x18\x01\x32\x00", "\x0a\x00\x12\x00", "\x2a\x03\x0a\x01\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var sotw discoveryv3.DiscoveryRequest
		err := proto.Unmarshal(data, &sotw)
		checkDecoding(t, data, &sotwFields, err == nil, &discoveryv3.DeltaDiscoveryRequest{
			Node: sotw.Node, TypeUrl: sotw.TypeUrl, ResponseNonce: sotw.ResponseNonce, ErrorDetail: sotw.ErrorDetail, ResourceNamesSubscribe: sotw.ResourceNames,
		})
		var delta discoveryv3.DeltaDiscoveryRequest
		err = proto.Unmarshal(data, &delta)
		delta.ProtoReflect().SetUnknown(nil)
		delta.ResourceLocatorsSubscribe, delta.ResourceLocatorsUnsubscribe = nil, nil
		checkDecoding(t, data, &deltaFields, err == nil, &delta)
	})
}

// checkDecoding compares in the delta form, which has every field that is read.
func checkDecoding(t *testing.T, data []byte, fields *requestFields, sound bool, want *discoveryv3.DeltaDiscoveryRequest) {
	r := &request{encoded: slices.Clone(data), nonce: []byte("left over"), names: [][]byte{nil}}
	if err := r.decode(fields); err != nil {
		if sound {
			t.Fatalf("refused a sound request: %v", err)
		}
		return
	}
	got := &discoveryv3.DeltaDiscoveryRequest{
		TypeUrl: string(r.typeURL), ResponseNonce: string(r.nonce), ErrorDetail: r.rejection, InitialResourceVersions: map[string]string{},
	}
	for _, name := range r.names {
		got.ResourceNamesSubscribe = append(got.ResourceNamesSubscribe, string(name))
	}
	for _, name := range r.unsubscribe {
		got.ResourceNamesUnsubscribe = append(got.ResourceNamesUnsubscribe, string(name))
	}
	for _, held := range r.initialVersions {
		got.InitialResourceVersions[string(held.name)] = string(held.version)
	}
	if _, err := proto.Marshal(got); err != nil {
		t.Fatalf("accepted %v: %v", got, err)
	}
	if !sound {
		return
	}
	if r.node != nil {
		got.Node = &corev3.Node{}
		must(t, proto.Unmarshal(r.node, got.Node))
	}
	if !proto.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// BenchmarkDecodeRequest reads an ACK that repeats the node and all names, beside protobuf's own decoder.
func BenchmarkDecodeRequest(b *testing.B) {
	node := &corev3.Node{Id: "sidecar~10.0.0.1~checkout.shop~shop.svc.cluster.local", Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{}}}
	for i := range 10 {
		node.Metadata.Fields[fmt.Sprint("SETTING_", i)] = structpb.NewStringValue("its value")
	}
	for _, count := range []int{10, 1000} {
		ack := &discoveryv3.DiscoveryRequest{VersionInfo: "1", Node: node, TypeUrl: xds.Endpoint.URL(), ResponseNonce: "2"}
		for i := range count {
			ack.ResourceNames = append(ack.ResourceNames, fmt.Sprintf("outbound|7070||service-%d.shop.svc.cluster.local", i))
		}
		data, err := proto.Marshal(ack)
		if err != nil {
			b.Fatal(err)
		}
		run := func(subject string, decode func() error) {
			b.Run(fmt.Sprintf("%d names/%s", count, subject), func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					if err := decode(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
		var r request
		run("in place", func() error {
			r.encoded = append(r.encoded[:0], data...)
			return r.decode(&sotwFields)
		})
		run("protobuf", func() error { return proto.Unmarshal(data, &discoveryv3.DiscoveryRequest{}) })
	}
}
