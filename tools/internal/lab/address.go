package lab

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"sync/atomic"
)

// Family is an IP family, spelt as Kubernetes does.
type Family string

// The IP families.
const (
	IPv4 Family = "IPv4"
	IPv6 Family = "IPv6"
)

// Kubernetes refuses loopback addresses in an EndpointSlice, so pods get theirs
// from the ranges that are reserved for benchmarking.
var (
	podsV4 = netip.MustParsePrefix("198.18.0.0/15")
	podsV6 = netip.MustParsePrefix("2001:2::/64")
)

var lastIP, lastPort atomic.Uint32

// NewIP returns an unused pod address that can be listened on and dialled.
func NewIP(family Family) netip.Addr {
	bytes := podsV4.Addr().AsSlice()
	if family == IPv6 {
		bytes = podsV6.Addr().AsSlice()
	}
	tail := bytes[len(bytes)-4:]
	binary.BigEndian.PutUint32(tail, binary.BigEndian.Uint32(tail)+lastIP.Add(1))
	ip, _ := netip.AddrFromSlice(bytes)
	return ip
}

// NewAddr returns an unused loopback HOST:PORT. The namespace is the lab's alone
// and the port is below the ephemeral range, so it stays free across a restart.
func NewAddr() string {
	return fmt.Sprintf("127.0.0.1:%d", 20000+lastPort.Add(1))
}

func familyOf(ip netip.Addr) Family {
	if ip.Is4() {
		return IPv4
	}
	return IPv6
}
