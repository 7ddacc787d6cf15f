package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

// upstream shares a connection to pilotd, authenticated by the workload's certificate.
// A connection proves only the certificate it began with, so after a renewal new
// streams get a new one, and the old one closes when its last stream ends.
type upstream struct {
	servers  *failover
	security Security
	identity func() (*identity, error)

	mu     sync.Mutex
	newest *link
}

type link struct {
	conn *grpc.ClientConn
	addr string
	id   *identity
	// users counts its streams, and one more while it is the newest.
	users int
}

// newUpstream leads to the CA if the workload dials its xDS server in plaintext.
func newUpstream(workload Workload, security Security, identity func() (*identity, error), log *slog.Logger) *upstream {
	if security.Plaintext {
		workload.ServerURI, workload.FallbackServerURIs = security.CAAddr, nil
	}
	return &upstream{servers: newFailover(workload, security, identity, log), security: security, identity: identity}
}

// acquireChosen is for the agent's own streams. It calls end if another server is chosen before the release.
func (u *upstream) acquireChosen(end context.CancelCauseFunc) (*grpc.ClientConn, func(), error) {
	chosen := u.servers.current.Load()
	conn, release, err := u.acquire(chosen.addr)
	if err != nil {
		return nil, nil, err
	}
	if conn.GetState() != connectivity.Ready {
		u.servers.doubt()
	}
	stop := context.AfterFunc(chosen.lasts, func() { end(status.Error(codes.Unavailable, "the agent has chosen another server")) })
	return conn, func() { stop(); release() }, nil
}

func (u *upstream) acquire(addr string) (conn *grpc.ClientConn, release func(), err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	id, _ := u.identity() // without one the handshake fails with the cause, and is tried again
	if u.newest == nil || u.newest.id != id || u.newest.addr != addr {
		conn, err := u.security.dial(addr, u.identity,
			grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 30 * time.Second, Timeout: 10 * time.Second}),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: firstRetry, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
				MinConnectTimeout: connectPatience / 2,
			}))
		if err != nil {
			return nil, nil, err
		}
		u.newest.drop()
		u.newest = &link{conn: conn, addr: addr, id: id, users: 1}
	}
	l := u.newest
	l.users++
	return l.conn, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		l.drop()
	}, nil
}

func (u *upstream) close() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.newest.drop()
	u.newest = nil
}

// drop may be called on nil.
func (l *link) drop() {
	if l == nil {
		return
	}
	l.users--
	if l.users == 0 {
		l.conn.Close()
	}
}
