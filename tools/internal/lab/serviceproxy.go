package lab

import (
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
)

// serviceProxy stands in for kube-proxy. It passes each connection to a cluster address on to the next ready
// endpoint, from an address of its own.
type serviceProxy struct {
	mu    sync.Mutex
	ports map[netip.AddrPort]*servicePort
}

type servicePort struct {
	listener  *net.TCPListener
	endpoints []netip.AddrPort
	accepted  int
}

func startServiceProxy(t T) *serviceProxy {
	proxy := &serviceProxy{ports: map[netip.AddrPort]*servicePort{}}
	t.Cleanup(func() {
		proxy.mu.Lock()
		defer proxy.mu.Unlock()
		for _, port := range proxy.ports {
			port.listener.Close()
		}
	})
	return proxy
}

// route replaces the endpoints of a cluster address. With none, it refuses connections.
func (s *serviceProxy) route(addr netip.AddrPort, endpoints []netip.AddrPort) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	port := s.ports[addr]
	if len(endpoints) == 0 {
		delete(s.ports, addr)
		if port != nil {
			return port.listener.Close()
		}
		return nil
	}
	if port == nil {
		listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(addr))
		if err != nil {
			return err
		}
		port = &servicePort{listener: listener}
		s.ports[addr] = port
		go s.serve(port)
	}
	port.endpoints = slices.SortedFunc(slices.Values(endpoints), netip.AddrPort.Compare)
	return nil
}

func (s *serviceProxy) serve(port *servicePort) {
	for {
		client, err := port.listener.AcceptTCP()
		if err != nil {
			return
		}
		s.mu.Lock()
		port.accepted++
		endpoint := port.endpoints[port.accepted%len(port.endpoints)]
		s.mu.Unlock()
		go forward(client, endpoint)
	}
}

func forward(client *net.TCPConn, endpoint netip.AddrPort) {
	defer client.Close()
	server, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(endpoint))
	if err != nil {
		return
	}
	defer server.Close()
	pump := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			to.Close()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pump(server, client) })
	pump(client, server)
	other.Wait()
}
