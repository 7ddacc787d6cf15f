package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	adsService = "envoy.service.discovery.v3.AggregatedDiscoveryService"
	lrsService = "envoy.service.load_stats.v3.LoadReportingService"
	// connectPatience is how long a new stream waits for pilotd. Waiting spares the client a backoff,
	// but must end before the 15 s after which it takes silence to mean that a resource does not exist.
	connectPatience = 10 * time.Second
	// window bounds what a stream buffers for a slow reader.
	window = 1 << 20
)

// relay passes ADS streams and load reports from the workload to pilotd. It offers no other
// service, so the socket cannot be used to get a certificate.
type relay struct {
	upstream  *upstream
	clusterID string
	log       *slog.Logger
	// ended, unless it is nil, learns how each stream ended.
	ended func(error)
}

func (r *relay) serve(socket net.Listener) task {
	// Limits on size are for pilotd and the client to set.
	server := grpc.NewServer(grpc.ForceServerCodecV2(rawCodec{}), grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window), grpc.WaitForHandlers(true))
	// The fate of load reports says nothing of the workload's config.
	reports := &relay{upstream: r.upstream, clusterID: r.clusterID, log: r.log}
	r.register(server, adsService, "StreamAggregatedResources", "DeltaAggregatedResources")
	reports.register(server, lrsService, "StreamLoadStats")
	return func(ctx context.Context) error {
		defer r.upstream.close()
		return serveUntilDone(ctx, server, socket, "xDS")
	}
}

func (r *relay) register(server *grpc.Server, name string, methods ...string) {
	service := grpc.ServiceDesc{ServiceName: name}
	for _, method := range methods {
		service.Streams = append(service.Streams, grpc.StreamDesc{
			StreamName: method, ClientStreams: true, ServerStreams: true,
			Handler: func(_ any, client grpc.ServerStream) error { return r.pass(client, "/"+name+"/"+method) },
		})
	}
	server.RegisterService(&service, nil)
}

// pass relays a stream to the chosen server. If the choice changes before the stream has opened, the client never knows.
func (r *relay) pass(client grpc.ServerStream, method string) error {
	deadline := time.Now().Add(connectPatience)
	for {
		chosen := r.upstream.servers.current.Load()
		opened, err := r.passTo(chosen, client, method, deadline)
		switch {
		case err == nil || client.Context().Err() != nil:
		case chosen.lasts.Err() == nil:
			r.upstream.servers.doubt()
		case opened:
			return status.Errorf(codes.Unavailable, "the agent has left pilotd at %s for another", chosen.addr)
		default:
			continue
		}
		return r.report(client, err)
	}
}

// passTo holds one message in each direction, so a slow reader slows its own sender and no other stream.
func (r *relay) passTo(chosen *choice, client grpc.ServerStream, method string, deadline time.Time) (opened bool, err error) {
	conn, release, err := r.upstream.acquire(chosen.addr)
	if err != nil {
		return false, status.Error(codes.Unavailable, err.Error())
	}
	defer release()
	if conn.GetState() != connectivity.Ready {
		r.upstream.servers.doubt()
	}
	ctx, cancel := context.WithCancel(metadata.AppendToOutgoingContext(client.Context(), clusterHeader, r.clusterID))
	defer cancel()
	defer context.AfterFunc(chosen.lasts, cancel)()

	timer := time.AfterFunc(time.Until(deadline), cancel)
	server, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method,
		grpc.WaitForReady(true), grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if !timer.Stop() || err != nil {
		return false, status.Errorf(codes.Unavailable, "the agent cannot reach pilotd at %s: %s", chosen.addr, status.Convert(err).Message())
	}

	go func() {
		// If the client failed, ctx has ended. If pilotd did, the loop below reads its status.
		if err := copyMessages(server, client); err == nil {
			_ = server.CloseSend() // it returns no error
		}
	}()
	return true, copyMessages(client, server)
}

func (r *relay) report(client grpc.ServerStream, err error) error {
	if r.ended != nil {
		r.ended(err)
	}
	if err != nil && client.Context().Err() == nil {
		r.log.Warn("an xDS stream ended", "err", err)
	}
	return err
}

type messageStream interface {
	SendMsg(message any) error
	RecvMsg(message any) error
}

// copyMessages returns nil when from ends cleanly.
func copyMessages(to, from messageStream) error {
	for {
		var message rawMessage
		if err := from.RecvMsg(&message); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := to.SendMsg(&message); err != nil {
			return err
		}
	}
}

// rawMessage is a message as it is on the wire.
type rawMessage []byte

// rawCodec carries only *rawMessage.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(*message.(*rawMessage))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, message any) error {
	*message.(*rawMessage) = data.Materialize()
	return nil
}
