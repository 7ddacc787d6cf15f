package testapp

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

func (a *app) grpcServer() *grpc.Server {
	server := grpc.NewServer()
	testpb.RegisterTestServiceServer(server, testService{app: a})
	healthpb.RegisterHealthServer(server, a.health)
	return server
}

type testService struct {
	testpb.UnimplementedTestServiceServer
	app *app
}

// UnaryCall answers as package echo does, with the Reply as its payload.
func (s testService) UnaryCall(ctx context.Context, request *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	caller, _ := peer.FromContext(ctx)
	reply := s.app.newReply("gRPC", caller.LocalAddr, caller.Addr.String())
	reply.Method, reply.Header, reply.Body = http.MethodPost, http.Header{}, string(request.GetPayload().GetBody())
	reply.URI, _ = grpc.Method(ctx)
	headers, _ := metadata.FromIncomingContext(ctx)
	for name, values := range headers {
		reply.Header[http.CanonicalHeaderKey(name)] = values
	}
	reply.Host = strings.Join(headers[":authority"], "")
	return &testpb.SimpleResponse{Hostname: reply.Pod, Payload: &testpb.Payload{Body: s.app.record(reply)}}, nil
}

// Call makes one gRPC call. From a server of package echo, the Reply has only Pod.
func Call(ctx context.Context, conn *grpc.ClientConn) (Reply, error) {
	response, err := testpb.NewTestServiceClient(conn).UnaryCall(ctx, &testpb.SimpleRequest{})
	reply := Reply{Pod: response.GetHostname()}
	if body := response.GetPayload().GetBody(); len(body) > 0 {
		err = json.Unmarshal(body, &reply)
	}
	return reply, err
}
