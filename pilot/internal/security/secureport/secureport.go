// Package secureport guards a gRPC server: TLS, a proved identity for every request, and limits.
package secureport

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

const (
	handshakeTimeout = 30 * time.Second
	maxHeaderBytes   = 64 << 10
)

// limits holds the bounds that tests lower.
type limits struct {
	connections, requests int64
	// anonymous is how long a connection may stay without an authenticated request.
	anonymous time.Duration
}

// Options configures a Guard.
type Options struct {
	Certificate  func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Authenticate func(context.Context, authn.Credentials) (authn.Caller, error)
	Log          *slog.Logger
	Metrics      prometheus.Registerer
}

// Guard admits the requests of one gRPC server. Handlers find the caller with authn.CallerOf.
type Guard struct {
	options               Options
	limits                limits
	connections, requests atomic.Int64
	failures              prometheus.Counter
	overLimit             *prometheus.CounterVec
	// refusalLog keeps strangers from filling the log.
	refusalLog rate.Sometimes
}

// New returns a guard. A server needs both its Credentials and its ServerOptions.
func New(options Options) *Guard {
	register := promauto.With(options.Metrics)
	return &Guard{
		options: options, limits: limits{connections: 50_000, requests: 200_000, anonymous: time.Minute},
		refusalLog: rate.Sometimes{First: 20, Interval: time.Second},
		failures: register.NewCounter(prometheus.CounterOpts{
			Name: "citadel_server_authentication_failure_count", Help: "Requests on the secure port whose credential was not accepted.",
		}),
		overLimit: register.NewCounterVec(prometheus.CounterOpts{
			Name: "pilotd_secure_limit_refusals_total", Help: "What the secure port refused for being past a limit.",
		}, []string{"limit"}),
	}
}

// Credentials returns the server's TLS.
func (g *Guard) Credentials() credentials.TransportCredentials {
	return countingCredentials{guard: g, TransportCredentials: credentials.NewTLS(&tls.Config{
		MinVersion: tls.VersionTLS12, GetCertificate: g.options.Certificate,
		// Each request verifies the certificate, since a connection can outlive it,
		// and a caller whose certificate has expired may still have a token.
		ClientAuth:             tls.RequestClientCert,
		SessionTicketsDisabled: true,
	})}
}

// ServerOptions returns the checks on each request.
func (g *Guard) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ReadBufferSize(0), // TLS has a buffer of its own.
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			defer g.requests.Add(-1)
			ctx, err := g.admit(ctx, g.requests.Add(1))
			if err != nil {
				return nil, err
			}
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			defer g.requests.Add(-1)
			ctx, err := g.admit(stream.Context(), g.requests.Add(1))
			if err != nil {
				return err
			}
			return handle(service, admittedStream{stream, ctx})
		}),
	}
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }

// admit returns a context with the caller in it. open counts the requests under way, this one included.
func (g *Guard) admit(ctx context.Context, open int64) (context.Context, error) {
	conn, secure := ads.AuthInfo(ctx).(*connection)
	switch {
	case !secure:
		return nil, status.Error(codes.Unauthenticated, "the connection has no TLS")
	case conn.surplus:
		return nil, g.pastLimit("connections", g.limits.connections)
	case open > g.limits.requests:
		return nil, g.pastLimit("streams", g.limits.requests)
	}
	caller, err := g.options.Authenticate(ctx, authn.Credentials{
		Chain: conn.State.PeerCertificates, Authorization: header(ctx, "authorization"), Cluster: header(ctx, "clusterid"),
	})
	if err != nil {
		g.failures.Inc()
		g.refusalLog.Do(func() {
			from, _ := peer.FromContext(ctx)
			g.options.Log.Warn("refused a caller on the secure port", "from", from.Addr.String(), "error", err)
		})
		if errors.Is(err, authn.ErrUndecided) {
			return nil, status.Error(codes.Unavailable, err.Error())
		}
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	conn.eviction.Stop()
	return authn.WithCaller(ctx, caller), nil
}

func (g *Guard) pastLimit(what string, limit int64) error {
	g.overLimit.WithLabelValues(what).Inc()
	return status.Errorf(codes.ResourceExhausted, "this pilotd is at its limit of %d %s on the secure port; retry, or add a replica", limit, what)
}

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}
