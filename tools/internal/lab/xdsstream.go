package lab

import (
	"context"
	"fmt"
	"maps"
	"slices"

	clusterservice "github.com/envoyproxy/go-control-plane/envoy/service/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointservice "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// xdsStream is one of an XDS client's streams. The client's mutex guards it.
type xdsStream struct {
	grpc.ClientStream
	conn     *grpc.ClientConn
	sentNode bool
	err      error
	done     chan struct{}
}

func (o XDSOptions) method() string {
	methods := map[Type][2]string{
		"": {
			discoveryv3.AggregatedDiscoveryService_StreamAggregatedResources_FullMethodName,
			discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResources_FullMethodName,
		},
		CDS: {
			clusterservice.ClusterDiscoveryService_StreamClusters_FullMethodName,
			clusterservice.ClusterDiscoveryService_DeltaClusters_FullMethodName,
		},
		EDS: {
			endpointservice.EndpointDiscoveryService_StreamEndpoints_FullMethodName,
			endpointservice.EndpointDiscoveryService_DeltaEndpoints_FullMethodName,
		},
	}[o.Standalone]
	if o.Delta {
		return methods[1]
	}
	return methods[0]
}

// Connect moves the client to a new stream, perhaps on another replica. It
// keeps what it holds and subscribes again, as a real client does.
func (x *XDS) Connect(p *Pilot) {
	x.t.Helper()
	x.Close()
	conn, err := grpc.NewClient(p.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	Must(x.t, err)
	desc := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream, err := conn.NewStream(context.Background(), desc, x.options.method())
	if err != nil {
		conn.Close()
		x.t.Fatalf("open an xDS stream: %v", err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.stream = &xdsStream{ClientStream: stream, conn: conn, done: make(chan struct{})}
	go x.receive(x.stream)
	for _, typ := range []Type{CDS, EDS, LDS, RDS} {
		s := x.types[typ]
		s.nonce = ""
		if s.names != nil {
			x.subscribe(typ, nil, true)
		}
	}
}

// Close ends the stream. The client keeps what it holds.
func (x *XDS) Close() {
	if x.stream != nil {
		x.stream.conn.Close()
		<-x.stream.done
	}
}

// subscribe tells the server how the names differ from before. The caller holds the mutex.
func (x *XDS) subscribe(typ Type, before []string, first bool) {
	s := x.types[typ]
	if !x.options.Delta {
		x.sendSotW(typ, nil)
		return
	}
	without := func(names, drop []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(drop, name) })
	}
	request := &discoveryv3.DeltaDiscoveryRequest{
		TypeUrl:                  string(typ),
		ResourceNamesSubscribe:   without(s.names, before),
		ResourceNamesUnsubscribe: without(before, s.names),
	}
	if first {
		request.InitialResourceVersions = maps.Clone(s.versions)
	}
	x.sendDelta(request)
}

func (x *XDS) sendSotW(typ Type, nack *status.Status) {
	s := x.types[typ]
	request := &discoveryv3.DiscoveryRequest{
		TypeUrl: string(typ), ResourceNames: s.names, VersionInfo: s.version, ResponseNonce: s.nonce, ErrorDetail: nack.Proto(),
	}
	if !x.stream.sentNode {
		request.Node, x.stream.sentNode = x.options.Node, true
	}
	_ = x.stream.SendMsg(request) // receive learns why a send failed
}

func (x *XDS) sendDelta(request *discoveryv3.DeltaDiscoveryRequest) {
	if !x.stream.sentNode {
		request.Node, x.stream.sentNode = x.options.Node, true
	}
	_ = x.stream.SendMsg(request) // receive learns why a send failed
}

func (x *XDS) receive(stream *xdsStream) {
	defer close(stream.done)
	var err error
	for err == nil {
		var response discoveryv3.DeltaDiscoveryResponse
		if x.options.Delta {
			err = stream.RecvMsg(&response)
		} else {
			err = receiveSotW(stream, &response)
		}
		if err == nil {
			if err = x.handle(&response); err != nil {
				x.t.Errorf("pilotd sent %s a bad response: %v", x.NodeID(), err)
			}
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	stream.err = err
}

// receiveSotW puts a response in the delta form, which can say all that it does.
func receiveSotW(stream grpc.ClientStream, out *discoveryv3.DeltaDiscoveryResponse) error {
	var response discoveryv3.DiscoveryResponse
	if err := stream.RecvMsg(&response); err != nil {
		return err
	}
	out.TypeUrl, out.Nonce, out.SystemVersionInfo = response.GetTypeUrl(), response.GetNonce(), response.GetVersionInfo()
	for _, resource := range response.GetResources() {
		out.Resources = append(out.Resources, &discoveryv3.Resource{Resource: resource})
	}
	return nil
}

func (x *XDS) handle(response *discoveryv3.DeltaDiscoveryResponse) error {
	typ := Type(response.GetTypeUrl())
	resources, versions := map[string]proto.Message{}, map[string]string{}
	for _, r := range response.GetResources() {
		name, resource, err := decode(typ, r.GetResource())
		switch {
		case err != nil:
			return err
		case resources[name] != nil:
			return fmt.Errorf("%s comes twice", name)
		case x.options.Delta && r.GetName() != name:
			return fmt.Errorf("%s comes under the name %q", name, r.GetName())
		}
		resources[name], versions[name] = resource, r.GetVersion()
	}

	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.types[typ]
	if s == nil || s.names == nil {
		return fmt.Errorf("the client never asked for %s", typ)
	}
	s.history = append(s.history, Response{Resources: resources, Removed: response.GetRemovedResources()})
	s.nonce = response.GetNonce()
	var nack *status.Status
	if s.rejection != "" {
		nack = status.New(codes.InvalidArgument, s.rejection)
	} else {
		if !x.options.Delta && (typ == LDS || typ == CDS) {
			clear(s.held) // leaving one out deletes it
		}
		s.version = response.GetSystemVersionInfo()
		maps.Copy(s.held, resources)
		maps.Copy(s.versions, versions)
		for _, name := range response.GetRemovedResources() {
			delete(s.held, name)
			delete(s.versions, name)
		}
	}
	if x.options.Delta {
		x.sendDelta(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: string(typ), ResponseNonce: s.nonce, ErrorDetail: nack.Proto()})
	} else {
		x.sendSotW(typ, nack)
	}
	return nil
}
