package ads

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// closeGrace lets the status of a stalled stream reach a client that still reads.
const closeGrace = time.Second

// checkStall looks for a stall at the earliest time that one could be due, which
// spares each response a timer of its own. SendMsg succeeds towards a client
// that has stopped reading, so a missing answer is the only sign.
func (s *Stream) checkStall() {
	if !s.server.isOpen(s) {
		return
	}
	s.mu.Lock()
	since, waitingFor := s.longestWait()
	if left := s.server.ackTimeout - time.Since(since); left > 0 {
		s.watchdog.Reset(left)
		s.mu.Unlock()
		return
	}
	nodeID := s.nodeID
	s.mu.Unlock()

	s.server.metrics.stalls.Inc()
	s.server.warn("closing a stalled stream", slog.String("node", nodeID), slog.String("waitingFor", waitingFor))
	s.end(status.Errorf(codes.Unavailable, "closing the stream: waited %s for %s", s.server.ackTimeout, waitingFor))

	// Only closing the connection frees what is queued on it, or a handler
	// blocked in SendMsg. A connection whose streams all ended by themselves or
	// still work is left alone.
	if conn := connectionOf(s.transport.Context()); conn != nil {
		time.AfterFunc(closeGrace, func() {
			if conn.streams.Load() == 0 || s.server.isOpen(s) {
				_ = conn.raw.Close()
			}
		})
	}
}

// longestWait returns since when the stream waits for its client, which is now if it does not.
func (s *Stream) longestWait() (since time.Time, waitingFor string) {
	since, waitingFor = s.opened, "a first request"
	for typ := range xds.NumTypes {
		if s.watches[typ].requests > 0 {
			since = time.Now()
		}
	}
	for typ := range xds.NumTypes {
		if sentAt := s.watches[typ].sentAt; !sentAt.IsZero() && sentAt.Before(since) {
			since, waitingFor = sentAt, "an answer to a "+typ.String()+" response"
		}
	}
	return since, waitingFor
}

// connection lets a stream reach its socket. It travels as the connection's
// AuthInfo, since wrapping the net.Conn would cost gRPC's read buffer pooling.
type connection struct {
	credentials.AuthInfo
	raw     net.Conn
	streams atomic.Int32
}

func connectionOf(ctx context.Context) *connection {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return nil
	}
	conn, _ := p.AuthInfo.(*connection)
	return conn
}

// AuthInfo returns what the credentials given to NewGRPCServer said of a request's connection.
func AuthInfo(ctx context.Context) credentials.AuthInfo {
	if conn := connectionOf(ctx); conn != nil {
		return conn.AuthInfo
	}
	return nil
}

// trackingCredentials gives each accepted connection a *connection.
type trackingCredentials struct {
	credentials.TransportCredentials
}

func (c trackingCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	return conn, &connection{AuthInfo: info, raw: raw}, nil
}

func (c trackingCredentials) Clone() credentials.TransportCredentials {
	return trackingCredentials{c.TransportCredentials.Clone()}
}
