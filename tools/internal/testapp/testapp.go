// Package testapp is an ordinary application, which knows nothing of a mesh. It speaks each protocol
// that a sidecar must carry, and tells who answered and what it saw.
package testapp

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/health"
)

// The ports. Those of one protocol behave alike, so that Services can declare them differently.
const (
	// HTTP/1.1, HTTP/2 without TLS, and WebSocket.
	HTTPPort           = 8080
	HTTP2Port          = 8081
	SniffedHTTPPort    = 8082
	UndeclaredHTTPPort = 8083
	// HTTPSPort is HTTPPort behind TLS, with a self-signed certificate.
	HTTPSPort = 8443
	// GRPCPort has gRPC's interop TestService and its health service.
	GRPCPort = 7070
	// These answer each line with a Reply on one line.
	TCPPort           = 9000
	SniffedTCPPort    = 9002
	UndeclaredTCPPort = 9003
	// ServerFirstPort sends a Reply at once, and then is as TCPPort.
	ServerFirstPort = 9001
)

// Reply is the answer in every protocol. Each is also printed, as a line of JSON.
type Reply struct {
	// Pod is the application's name, and Port the one that was reached.
	Pod  string
	Port int
	// Remote is the address that the connection came from.
	Remote string
	// Protocol is HTTP/1.0, HTTP/1.1, HTTP/2.0, WebSocket, gRPC or TCP.
	Protocol string
	// TLS is set if the application itself ended TLS.
	TLS bool   `json:",omitempty"`
	SNI string `json:",omitempty"`

	Method string      `json:",omitempty"`
	Host   string      `json:",omitempty"`
	URI    string      `json:",omitempty"`
	Header http.Header `json:",omitempty"`
	// Body is the request's body, message or line.
	Body string `json:",omitempty"`
}

type app struct {
	name   string
	log    *log.Logger
	health *health.Server

	mu sync.Mutex
	// tries counts the requests for each URI that has the parameter failFirst.
	tries map[string]int
}

// Serve listens on all the ports until ctx ends, and then finishes the HTTP and gRPC requests under way.
func Serve(ctx context.Context, name string, out io.Writer) error {
	a := &app{name: name, log: log.New(out, "", 0), health: health.NewServer(), tries: map[string]int{}}
	certificate, err := selfSigned(name)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: a.handler(), Protocols: &http.Protocols{}}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	secure := &http.Server{Handler: web.Handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	rpc := a.grpcServer()

	failed := make(chan error, 1)
	for _, server := range []struct {
		serve func(net.Listener) error
		ports []int
	}{
		{a.serveTCP, []int{TCPPort, SniffedTCPPort, UndeclaredTCPPort, ServerFirstPort}},
		{rpc.Serve, []int{GRPCPort}},
		{func(l net.Listener) error { return secure.ServeTLS(l, "", "") }, []int{HTTPSPort}},
		// HTTPPort comes last, so that a probe of it speaks for all.
		{web.Serve, []int{HTTP2Port, SniffedHTTPPort, UndeclaredHTTPPort, HTTPPort}},
	} {
		for _, port := range server.ports {
			listener, err := net.Listen("tcp", fmt.Sprint(":", port))
			if err != nil {
				return err
			}
			go func() { failed <- server.serve(listener) }()
		}
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	rpc.GracefulStop()
	return errors.Join(web.Shutdown(context.Background()), secure.Shutdown(context.Background()))
}

func selfSigned(name string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().AddDate(0, 0, 1)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func (a *app) newReply(protocol string, local net.Addr, remote string) Reply {
	return Reply{Pod: a.name, Port: local.(*net.TCPAddr).Port, Remote: remote, Protocol: protocol}
}

// record prints a reply, and returns it as a line.
func (a *app) record(reply Reply) []byte {
	line, _ := json.Marshal(reply) // it holds only text and numbers
	a.log.Printf("%s", line)
	return append(line, '\n')
}
