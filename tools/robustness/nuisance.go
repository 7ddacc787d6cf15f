package main

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// nuisanceID is the node id of every client that misbehaves on purpose.
const nuisanceID = "nuisance"

// nuisance is a bad client. Whatever pilotd answers is fine, so it reports no error.
type nuisance struct {
	conn     *grpc.ClientConn
	random   *rand.Rand
	clusters []string
}

type adsStream = discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient

var nuisances = []struct {
	name string
	run  func(nuisance, context.Context, adsStream)
}{
	{"stalls", nuisance.stall}, {"flaps", nuisance.flap}, {"rejects everything", nuisance.reject}, {"sends nonsense", nuisance.babble},
}

// pester runs one kind of nuisance for ten seconds at most.
func pester(ctx context.Context, address string, kind int, seed uint64, clusters []string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return
	}
	defer conn.Close()
	n := nuisance{conn, rand.New(rand.NewPCG(seed, 0)), clusters}
	if stream, err := n.open(ctx); err == nil {
		nuisances[kind].run(n, ctx, stream)
	}
}

func (n nuisance) open(ctx context.Context) (adsStream, error) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(n.conn).StreamAggregatedResources(ctx)
	if err != nil {
		return nil, err
	}
	node := lab.GRPCNode(namespace)
	node.Id = nuisanceID
	return stream, stream.Send(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: string(lab.EDS), ResourceNames: n.clusters})
}

func (nuisance) stall(ctx context.Context, _ adsStream) { <-ctx.Done() }

func (n nuisance) flap(ctx context.Context, _ adsStream) {
	for range 50 {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(n.random.IntN(20))*time.Millisecond)
		if stream, err := n.open(ctx); err == nil {
			_, _ = stream.Recv()
		}
		cancel()
	}
}

func (n nuisance) reject(_ context.Context, stream adsStream) {
	for response, err := stream.Recv(); err == nil; response, err = stream.Recv() {
		_ = stream.Send(&discoveryv3.DiscoveryRequest{
			TypeUrl: response.GetTypeUrl(), ResourceNames: n.clusters, ResponseNonce: response.GetNonce(), ErrorDetail: &statuspb.Status{Message: "no"},
		})
	}
}

func (n nuisance) babble(_ context.Context, stream adsStream) {
	words := append([]string{"", "*", "|", ":", ".", "1", "7070", "outbound", "inbound", "echo-0", "\x00", "xds.istio.io/grpc/lds/inbound/", "[::]"}, n.clusters...)
	phrase := func() string {
		var text strings.Builder
		for range 1 + n.random.IntN(4) {
			text.WriteString(words[n.random.IntN(len(words))])
		}
		return text.String()
	}
	for range 200 {
		typ := []lab.Type{lab.LDS, lab.RDS, lab.CDS, lab.EDS, "unknown"}[n.random.IntN(5)]
		_ = stream.Send(&discoveryv3.DiscoveryRequest{TypeUrl: string(typ), ResourceNames: []string{phrase(), phrase()}, ResponseNonce: phrase()})
	}
	// Last come bytes that are no request at all.
	noise := &emptypb.Empty{}
	noise.ProtoReflect().SetUnknown([]byte("\x0a\xff\xff\xff\xff"))
	for err := stream.SendMsg(noise); err == nil; {
		_, err = stream.Recv()
	}
}
