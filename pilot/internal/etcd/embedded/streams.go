package embedded

import (
	"context"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

// endStreamsWith ends watches and lease renewals when open does, with an error
// that makes clients try again. A graceful stop would wait seconds for them in vain.
func endStreamsWith(open context.Context) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		ctx, cancel := context.WithCancel(stream.Context())
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		err := handle(server, boundStream{stream, ctx})
		if open.Err() != nil {
			return rpctypes.ErrGRPCStopped
		}
		return err
	}
}

type boundStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s boundStream) Context() context.Context { return s.ctx }
