package capture

import (
	"fmt"
	"net"
	"net/netip"
)

// family is an IP family, with the addresses that mean something to capture.
type family struct {
	name      string
	localhost netip.Addr
	// passthrough is the source of the sidecar's connections to its application.
	passthrough netip.Addr
}

var (
	ipv4 = family{"IPv4", netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.6")}
	ipv6 = family{"IPv6", netip.MustParseAddr("::1"), netip.MustParseAddr("::6")}
)

func (f family) has(ip netip.Addr) bool { return ip.Is4() == f.localhost.Is4() }

// podAddress returns the first of the addresses that is in the family and that other pods could dial.
func (f family) podAddress(addresses []netip.Addr) (netip.Addr, bool) {
	for _, ip := range addresses {
		if f.has(ip) && ip.IsGlobalUnicast() && ip != f.passthrough {
			return ip, true
		}
	}
	return netip.Addr{}, false
}

func localAddresses() ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list the pod's addresses: %w", err)
	}
	var addresses []netip.Addr
	for _, address := range all {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses, nil
}
