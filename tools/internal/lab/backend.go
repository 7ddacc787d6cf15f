package lab

import (
	"net"
	"net/netip"

	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/tools/internal/echo"
)

// Port is the port of backends and services unless a test chooses another.
const Port = 7070

// Backend is a real gRPC server that answers with its name.
type Backend struct {
	Name string
	IPs  []netip.Addr
	Port uint16

	server *grpc.Server
	behaviour
}

// StartBackend starts a backend on [Port] of a new address in each family; by default, IPv4.
func StartBackend(t T, name string, families ...Family) *Backend {
	t.Helper()
	if len(families) == 0 {
		families = []Family{IPv4}
	}
	ips := make([]netip.Addr, len(families))
	for i, family := range families {
		ips[i] = NewIP(family)
	}
	return StartBackendAt(t, name, Port, ips...)
}

// StartBackendAt starts a backend on the given port and addresses; see [NewIP].
func StartBackendAt(t T, name string, port uint16, ips ...netip.Addr) *Backend {
	t.Helper()
	b := &Backend{Name: name, IPs: ips, Port: port}
	b.server = echo.NewServer(name, grpc.UnaryInterceptor(b.intercept))
	t.Cleanup(b.server.Stop)
	for _, ip := range ips {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(ip, port).String())
		Must(t, err)
		go func() { _ = b.server.Serve(listener) }() // it ends only when stopped
	}
	return b
}

// IP returns the backend's first address.
func (b *Backend) IP() netip.Addr { return b.IPs[0] }

// Addr returns the backend's first address with its port.
func (b *Backend) Addr() string { return netip.AddrPortFrom(b.IP(), b.Port).String() }

// Endpoint returns a ready endpoint for the first address, whose pod has the backend's name.
func (b *Backend) Endpoint() Endpoint { return Endpoint{IP: b.IP(), Pod: b.Name} }

// Stop finishes the calls under way and closes the listeners, as a pod does on SIGTERM.
func (b *Backend) Stop() { b.server.GracefulStop() }
