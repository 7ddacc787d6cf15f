// Package echo is the sample application of the demo and the tests: a gRPC
// server that answers with its name, and a stock xDS client for it. It speaks
// gRPC's interop TestService, for which every gRPC language has stubs.
package echo

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/xds"

	"github.com/pilotd/pilotd/bootstrap"
)

type service struct {
	testpb.UnimplementedTestServiceServer
	name string
}

func (s service) UnaryCall(context.Context, *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Hostname: s.name}, nil
}

func (s service) CacheableUnaryCall(ctx context.Context, request *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return s.UnaryCall(ctx, request)
}

// The paths of the two methods, which differ only in name.
const (
	Unary     = testpb.TestService_UnaryCall_FullMethodName
	Cacheable = testpb.TestService_CacheableUnaryCall_FullMethodName
)

// NewServer returns a server that answers every call with name.
func NewServer(name string, opts ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(opts...)
	Register(server, name)
	return server
}

// Register makes a server answer every call with name.
func Register(server grpc.ServiceRegistrar, name string) {
	testpb.RegisterTestServiceServer(server, service{name: name})
}

// Dial returns a channel to xds:///target. It has a bootstrap and an xDS stream
// of its own, as if it were in a process of its own.
func Dial(target string, config bootstrap.Config, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	resolver, err := xds.NewXDSResolverWithConfigForTesting(config)
	if err != nil {
		return nil, err
	}
	return grpc.NewClient("xds:///"+target, append([]grpc.DialOption{
		grpc.WithResolvers(resolver), grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()),
	}, opts...)...)
}

// Call makes one call and returns the name of the server that answered.
func Call(ctx context.Context, conn *grpc.ClientConn, opts ...grpc.CallOption) (string, error) {
	return CallMethod(ctx, conn, Unary, opts...)
}

// CallMethod is Call for the method with the given path.
func CallMethod(ctx context.Context, conn *grpc.ClientConn, path string, opts ...grpc.CallOption) (string, error) {
	response := &testpb.SimpleResponse{}
	err := conn.Invoke(ctx, path, &testpb.SimpleRequest{}, response, opts...)
	return response.GetHostname(), err
}
