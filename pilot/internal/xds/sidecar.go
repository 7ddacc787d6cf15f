package xds

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// The listeners that a sidecar's connections are redirected to, and their ports.
const (
	VirtualOutbound = "virtualOutbound"
	VirtualInbound  = "virtualInbound"
	OutboundPort    = 15001
	InboundPort     = 15006
)

// IsSidecarPort reports whether a sidecar or its agent listens on a port.
func IsSidecarPort(port uint16) bool {
	return slices.Contains([]uint16{15000, OutboundPort, InboundPort, 15020, 15021, 15090}, port)
}

// ListenerName is "IP_PORT", which names each of a sidecar's other listeners.
func ListenerName(address netip.AddrPort) string {
	return address.Addr().String() + "_" + strconv.Itoa(int(address.Port()))
}

// ParseListenerName accepts only what ListenerName writes.
func ParseListenerName(text string) (netip.AddrPort, bool) {
	ipText, portText, _ := strings.Cut(text, "_")
	ip, err := netip.ParseAddr(ipText)
	port, validPort := ParsePort(portText)
	address := netip.AddrPortFrom(ip, port)
	return address, err == nil && validPort && ListenerName(address) == text
}

// Replay names the listener through which an on-demand sidecar passes its first connections to an address.
const Replay = "replay"

// DemandPrefix and an address name the cluster by which it asks for the listener of that address.
const DemandPrefix = "on-demand|"

// DemandName writes an address as Envoy does.
func DemandName(address netip.AddrPort) string { return DemandPrefix + address.String() }

// ParseDemandName accepts only what DemandName writes.
func ParseDemandName(text string) (netip.AddrPort, bool) {
	rest, isDemand := strings.CutPrefix(text, DemandPrefix)
	if !isDemand {
		return netip.AddrPort{}, false
	}
	address, err := netip.ParseAddrPort(rest)
	return address, err == nil && address.Port() != 0 && address.String() == rest
}
