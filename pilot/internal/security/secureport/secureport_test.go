package secureport

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	certutil "k8s.io/client-go/util/cert"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve starts a guarded health service that accepts every credential.
func serve(t *testing.T, bounds limits) (address string, client *tls.Config) {
	certPEM, keyPEM, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	cert, log := must(tls.X509KeyPair(certPEM, keyPEM)), slog.New(slog.DiscardHandler)
	guard := New(Options{
		Certificate:  func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &cert, nil },
		Authenticate: func(context.Context, authn.Credentials) (authn.Caller, error) { return authn.Caller{}, nil },
		Log:          log, Metrics: prometheus.NewRegistry(),
	})
	guard.limits = bounds
	server := ads.NewServer(nil, time.Minute, log, prometheus.NewRegistry()).NewGRPCServer(guard.Credentials(), guard.ServerOptions()...)
	healthv1.RegisterHealthServer(server, health.NewServer())
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)
	return socket.Addr().String(), &tls.Config{RootCAs: must(certutil.NewPoolFromBytes(certPEM)), NextProtos: []string{"h2"}}
}

func TestLimitsRefuseClearlyAndRecover(t *testing.T) {
	for want, bounds := range map[string]limits{
		"limit of 1 connections": {connections: 1, requests: 10, anonymous: time.Minute},
		"limit of 1 streams":     {connections: 10, requests: 1, anonymous: time.Minute},
	} {
		address, config := serve(t, bounds)
		watch := func() (*grpc.ClientConn, error) {
			conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(config))))
			_, err := must(healthv1.NewHealthClient(conn).Watch(t.Context(), &healthv1.HealthCheckRequest{})).Recv()
			return conn, err
		}
		first := must(watch())
		second, err := watch()
		if status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
		first.Close()
		for deadline := time.Now().Add(30 * time.Second); err != nil; {
			second.Close()
			time.Sleep(10 * time.Millisecond)
			if time.Now().After(deadline) {
				t.Fatalf("still refused: %v", err)
			}
			second, err = watch()
		}
		second.Close()
	}
}

func TestAConnectionThatProvesNothingIsClosed(t *testing.T) {
	address, config := serve(t, limits{connections: 1, requests: 1, anonymous: 50 * time.Millisecond})
	conn := must(tls.Dial("tcp", address, config))
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout / 2))
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		t.Fatal("the connection is still open")
	}
}
