package agent

import (
	"bytes"
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	securityapi "istio.io/api/security/v1alpha1"
)

// startRelay returns a channel to a relay whose server gives every stream to handle.
func startRelay(t *testing.T, handle func(grpc.ServerStream) error) *grpc.ClientConn {
	rotator := newFakeCA(t).start(grpc.MaxRecvMsgSize(16<<20),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return handle(stream) }))
	tendOnce(t, rotator)
	path := filepath.Join(t.TempDir(), "XDS")
	socket, err := rotator.security.listen(t.Context(), path)
	must(t, err)
	rotator.workload.ServerURI = rotator.security.CAAddr
	servers := newFailover(rotator.workload, rotator.security, rotator.identity, rotator.log)
	r := &relay{upstream: &upstream{servers: servers, security: rotator.security, identity: rotator.identity}, log: rotator.log}
	ended := make(chan error)
	go func() { ended <- r.serve(socket)(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	conn, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func openStream(t *testing.T, conn *grpc.ClientConn, method string) grpc.ClientStream {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+adsService+"/"+method)
	must(t, err)
	return stream
}

func TestRelayPassesBytesAndStatuses(t *testing.T) {
	conn := startRelay(t, func(stream grpc.ServerStream) error {
		for message := new(wrapperspb.BytesValue); stream.RecvMsg(message) == nil; {
			if err := stream.SendMsg(message); err != nil {
				return err
			}
		}
		method, _ := grpc.MethodFromServerStream(stream)
		return status.Error(codes.PermissionDenied, filepath.Base(method))
	})
	large := bytes.Repeat([]byte{0xff}, 5<<20)
	for _, method := range []string{"StreamAggregatedResources", "DeltaAggregatedResources"} {
		stream, got := openStream(t, conn, method), new(wrapperspb.BytesValue)
		must(t, stream.SendMsg(wrapperspb.Bytes(large)))
		must(t, stream.CloseSend())
		must(t, stream.RecvMsg(got))
		if !bytes.Equal(got.GetValue(), large) {
			t.Errorf("%s changed the message", method)
		}
		if end := status.Convert(stream.RecvMsg(got)); end.Code() != codes.PermissionDenied || end.Message() != method {
			t.Errorf("%s ended with %v", method, end)
		}
	}
	_, err := securityapi.NewIstioCertificateServiceClient(conn).CreateCertificate(t.Context(), &securityapi.IstioCertificateRequest{})
	if status.Code(err) != codes.Unimplemented {
		t.Errorf("asking the socket for a certificate: %v", err)
	}
}

func TestRelayHoldsBackOnlyTheSlowStream(t *testing.T) {
	const total = 64
	var sent [2]atomic.Int32
	conn := startRelay(t, func(stream grpc.ServerStream) error {
		which := new(wrapperspb.Int32Value)
		err := stream.RecvMsg(which)
		for err == nil && sent[which.GetValue()].Add(1) <= total {
			err = stream.SendMsg(wrapperspb.Bytes(make([]byte, window)))
		}
		return err
	})
	slow, quick := openStream(t, conn, "StreamAggregatedResources"), openStream(t, conn, "StreamAggregatedResources")
	must(t, slow.SendMsg(wrapperspb.Int32(0)))
	must(t, slow.RecvMsg(new(wrapperspb.BytesValue)))
	must(t, quick.SendMsg(wrapperspb.Int32(1)))
	for range total {
		must(t, quick.RecvMsg(new(wrapperspb.BytesValue)))
	}
	if n := sent[0].Load(); n > total/2 {
		t.Errorf("the server sent %d MiB to a client that read 1", n)
	}
}
