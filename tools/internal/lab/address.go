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

// Cluster addresses are local too, so that a [Kubelet] can stand in for kube-proxy.
var (
	servicesV4 = netip.MustParsePrefix("10.96.0.0/16")
	servicesV6 = netip.MustParsePrefix("fd00:10:96::/112")
)

// mainFamily is IPv6 only where there is no IPv4; see [MainIPv6Only].
var mainFamily = IPv4

// MainFamily returns the family that pods and Services have unless they ask for another.
func MainFamily() Family { return mainFamily }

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
	host := map[Family]string{IPv4: "127.0.0.1", IPv6: "[::1]"}[mainFamily]
	return fmt.Sprintf("%s:%d", host, 20000+lastPort.Add(1))
}

func familyOf(ip netip.Addr) Family {
	if ip.Is4() {
		return IPv4
	}
	return IPv6
}
