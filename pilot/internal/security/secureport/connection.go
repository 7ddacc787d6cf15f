package secureport

import (
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

const (
	// A few connections past the limit are kept for a moment, to be told why they are refused.
	maxSurplus   = 1000
	surplusGrace = 5 * time.Second
)

// connection is the AuthInfo of a connection to the secure port.
type connection struct {
	credentials.TLSInfo
	surplus bool
	// eviction closes the connection, unless a request on it is admitted first.
	eviction *time.Timer
}

// countingCredentials counts connections from the start of the handshake until they close.
type countingCredentials struct {
	credentials.TransportCredentials
	guard *Guard
}

func (c countingCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	g := c.guard
	excess := g.connections.Add(1) - g.limits.connections
	release := sync.OnceFunc(func() { g.connections.Add(-1) })
	if excess > maxSurplus {
		release()
		return nil, nil, errors.Join(g.pastLimit("connections", g.limits.connections), raw.Close())
	}
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		release()
		return nil, nil, err
	}
	patience := g.limits.anonymous
	if excess > 0 {
		patience = surplusGrace
	}
	eviction := time.AfterFunc(patience, func() { _ = raw.Close(); release() })
	counted := &countedConn{Conn: conn, closed: func() { eviction.Stop(); release() }}
	return counted, &connection{TLSInfo: info.(credentials.TLSInfo), surplus: excess > 0, eviction: eviction}, nil
}

func (c countingCredentials) Clone() credentials.TransportCredentials {
	return countingCredentials{c.TransportCredentials.Clone(), c.guard}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
