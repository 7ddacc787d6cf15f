package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// clusterHeader tells pilotd which cluster the caller is in. Empty means its own.
const clusterHeader = "clusterid"

// dial returns a channel to a secure port. Each handshake reads the roots afresh,
// and presents the identity that present returns, unless that is nil.
func (s Security) dial(addr string, present func() (*identity, error), options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return s.credentials(present).dial(addr, options...)
}

func (s Security) credentials(present func() (*identity, error)) freshTLS {
	return freshTLS{TransportCredentials: credentials.NewTLS(nil), security: s, present: present, failed: func(error) {}}
}

func (c freshTLS) dial(addr string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	// Unlike gRPC's DNS resolver, passthrough looks the name up on every attempt.
	return grpc.NewClient("passthrough:///"+addr,
		append(options, grpc.WithTransportCredentials(c), grpc.WithAuthority(cmp.Or(c.security.ServerName, addr)))...)
}

type freshTLS struct {
	credentials.TransportCredentials
	security Security
	present  func() (*identity, error)
	// failed learns why a handshake failed.
	failed func(error)
}

func (c freshTLS) Clone() credentials.TransportCredentials { return c }

func (c freshTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	roots, path, err := c.security.serverRoots()
	if err != nil {
		return nil, nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !config.RootCAs.AppendCertsFromPEM(roots) {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	id, err := c.present()
	if err != nil {
		return nil, nil, err
	}
	if id != nil {
		config.Certificates = []tls.Certificate{id.pair}
	}
	conn, info, err := credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
	if err != nil {
		c.failed(err)
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		err = fmt.Errorf("%w; --serverName sets the name to expect", err)
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		err = fmt.Errorf("%w; a plaintext port needs --plaintext", err)
	}
	return conn, info, err
}
