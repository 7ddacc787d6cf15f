package capture

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"time"
)

// ErrMissing says that a connection that should have been captured was not.
var ErrMissing = errors.New("capture is missing")

// probeTimeout bounds a connection within the pod, which a firewall might drop.
const probeTimeout = 5 * time.Second

func errNotLinux() error { return fmt.Errorf("capture needs Linux, and this is %s", runtime.GOOS) }

// Validate shows by a connection in each of the pod's IP families that capture rules are set, whoever set them.
// It needs no privilege, but must run as the proxy's user and before the proxy.
func (o Options) Validate() error {
	if runtime.GOOS != "linux" {
		return errNotLinux()
	}
	s, err := o.parse()
	if err != nil {
		return err
	}
	if uid := os.Geteuid(); uint32(uid) != s.proxyUID {
		return fmt.Errorf("validation must run as the proxy's user, %d, and not as %d", s.proxyUID, uid)
	}
	if slices.Contains(s.exceptInterfaces, "lo") {
		return errors.New("capture cannot be validated while excludeInterfaces holds lo")
	}
	addresses, err := localAddresses()
	if err != nil {
		return err
	}
	port := uint16(outboundPort + 1)
	for port == inboundPort || slices.Contains(s.exceptOutboundPorts, port) || slices.Contains(statusPorts, port) {
		port++
	}
	probed := false
	for _, f := range []family{ipv4, ipv6} {
		if ip, ok := f.podAddress(addresses); ok {
			probed = true
			err = errors.Join(err, f.probe(netip.AddrPortFrom(ip, port)))
		}
	}
	if !probed {
		return errors.New("the pod has no address to validate capture with")
	}
	return err
}

// probe dials the pod's own address. Whatever their options, Istio's rules and ours send the proxy's user to the inbound port.
func (f family) probe(target netip.AddrPort) error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(f.localhost, inboundPort)))
	if err != nil {
		return fmt.Errorf("take the proxy's place: %w", err)
	}
	defer listener.Close()
	if err := listener.SetDeadline(time.Now().Add(probeTimeout)); err != nil {
		return err
	}
	missing := func(cause error) error {
		return fmt.Errorf("%w for %s: a connection to %s did not arrive at port %d: %w", ErrMissing, f.name, target, inboundPort, cause)
	}
	sent, err := net.DialTimeout("tcp", target.String(), probeTimeout)
	if err != nil {
		return missing(err)
	}
	defer sent.Close()
	arrived, err := listener.Accept()
	if err != nil {
		return missing(err)
	}
	return arrived.Close()
}
