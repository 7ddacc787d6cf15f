package agent

import (
	"context"
	"crypto/tls"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
)

// changingServer refuses its first calls, as one does whose mode changes.
type changingServer struct {
	healthpb.UnimplementedHealthServer
	refusals chan codes.Code
}

func (s changingServer) Check(context.Context, *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if code, refuses := <-s.refusals; refuses {
		return nil, status.Error(code, "not now")
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}, nil
}

func TestAProbeOutlastsAMomentsRefusal(t *testing.T) {
	refusals := make(chan codes.Code, 2)
	refusals <- codes.PermissionDenied
	refusals <- codes.Unavailable
	close(refusals)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, changingServer{refusals: refusals})
	go func() { _ = server.Serve(socket) }() // Stop ends it.
	defer server.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, new(proxylessHealth).probe(ctx, socket.Addr().String(), &corev1.GRPCAction{}))
}

func TestAProxylessServersVerdictIsPassedOn(t *testing.T) {
	rotator := newFakeCA(t).start()
	tendOnce(t, rotator)
	id, err := rotator.identity()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	mutual := credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{id.pair}, ClientAuth: tls.RequireAnyClientCert})
	for _, security := range []credentials.TransportCredentials{insecure.NewCredentials(), mutual} {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		server, states := grpc.NewServer(grpc.Creds(security)), health.NewServer()
		states.SetServingStatus("sick", healthpb.HealthCheckResponse_NOT_SERVING)
		healthpb.RegisterHealthServer(server, states)
		go func() { _ = server.Serve(socket) }() // Stop ends it.
		h, addr := &proxylessHealth{certificates: rotator}, socket.Addr().String()

		must(t, h.probe(ctx, addr, &corev1.GRPCAction{}))
		if _, remembered := h.mutual.Load(addr); remembered != (security == mutual) {
			t.Errorf("after %s, the next probe starts with mutual TLS: %t", security.Info().SecurityProtocol, remembered)
		}
		wantError(t, h.probe(ctx, addr, &corev1.GRPCAction{Service: new("sick")}), "NOT_SERVING")
		wantError(t, h.probe(ctx, addr, &corev1.GRPCAction{Service: new("absent")}), "NotFound")
		server.Stop()
		wantError(t, h.probe(ctx, addr, &corev1.GRPCAction{}), "connection refused")
	}
	must(t, ctx.Err()) // No verdict had to wait for the timeout.
}
