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

	server grpcServer
	pod    Pod // set if it belongs to a Workload
	behaviour
	visitors
}

// grpcServer is a plain server or an xDS-enabled one.
type grpcServer interface {
	Serve(net.Listener) error
	Stop()
	GracefulStop()
}

// StartBackend starts a backend on [Port] of a new address in each family; by default, IPv4.
func StartBackend(t T, name string, families ...Family) *Backend {
	t.Helper()
	return StartBackendAt(t, name, Port, newIPs(families)...)
}

func newIPs(families []Family) []netip.Addr {
	if len(families) == 0 {
		families = []Family{mainFamily}
	}
	ips := make([]netip.Addr, len(families))
	for i, family := range families {
		ips[i] = NewIP(family)
	}
	return ips
}

// StartBackendAt starts a backend on the given port and addresses; see [NewIP].
func StartBackendAt(t T, name string, port uint16, ips ...netip.Addr) *Backend {
	t.Helper()
	b := &Backend{Name: name, IPs: ips, Port: port}
	b.serve(t, echo.NewServer(name, grpc.UnaryInterceptor(b.intercept)))
	return b
}

func (b *Backend) serve(t T, server grpcServer) {
	t.Helper()
	b.server = server
	t.Cleanup(b.server.Stop)
	for _, ip := range b.IPs {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(ip, b.Port).String())
		Must(t, err)
		go func() { _ = b.server.Serve(countingListener{listener, &b.connections}) }() // it ends only when stopped
	}
}

// IP returns the backend's first address.
func (b *Backend) IP() netip.Addr { return b.IPs[0] }

// Addr returns the backend's first address with its port.
func (b *Backend) Addr() string { return netip.AddrPortFrom(b.IP(), b.Port).String() }

// Endpoint returns a ready endpoint for the first address, whose pod has the backend's name.
func (b *Backend) Endpoint() Endpoint { return Endpoint{IP: b.IP(), Pod: b.Name} }

// Stop finishes the calls under way and closes the listeners, as a pod does on SIGTERM.
func (b *Backend) Stop() { b.server.GracefulStop() }
