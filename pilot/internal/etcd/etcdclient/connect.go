package etcdclient

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// Connect returns a client that lives no longer than ctx, and whose requests
// fail at once, with the cause, while no member can be reached. etcd's client
// would wait instead, and report only that time ran out.
func Connect(ctx context.Context, config clientv3.Config) (*clientv3.Client, error) {
	// Signing in must not wait on a member that is cut off.
	config.Context = clientv3.WithRequireLeader(ctx)
	// Enough to try each member, and to replace a token that has expired.
	config.MaxUnaryRetries = uint(len(config.Endpoints)) + 1
	config.DialOptions = append([]grpc.DialOption{grpc.WithChainUnaryInterceptor(failFast)}, config.DialOptions...)
	return clientv3.New(config)
}

func failFast(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	return invoke(ctx, method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}
