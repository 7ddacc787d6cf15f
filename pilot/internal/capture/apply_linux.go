package capture

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
)

// Apply replaces the capture rules of this network namespace, in one transaction.
func (o Options) Apply() error {
	s, err := o.parse()
	if err != nil {
		return err
	}
	err = s.apply()
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; it takes root with the capability NET_ADMIN", err)
	}
	return err
}

func (s selection) apply() error {
	addresses, err := localAddresses()
	if err != nil {
		return err
	}
	if _, ok := ipv6.podAddress(addresses); ok && !slices.Contains(addresses, ipv6.passthrough) {
		// Unlike 127.0.0.6, it is not local by itself.
		if err := addToLoopback(ipv6.passthrough); err != nil {
			return fmt.Errorf("add %s to lo: %w", ipv6.passthrough, err)
		}
	}
	families := []family{ipv4}
	// A kernel without IPv6 would refuse the whole transaction. A link-local address is a way in, so it counts.
	if slices.ContainsFunc(addresses, ipv6.has) {
		families = append(families, ipv6)
	}
	conn := &nftables.Conn{}
	for _, f := range families {
		t := replaceTable(conn, f)
		s.inboundRules(t.chain("inbound", nftables.ChainHookPrerouting))
		s.outboundRules(t.chain("outbound", nftables.ChainHookOutput))
		err = errors.Join(err, t.err)
	}
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("set the nftables rules: %w", err)
	}
	return nil
}

func addToLoopback(ip netip.Addr) error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.AddrReplace(lo, &netlink.Addr{IPNet: &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(ip.BitLen(), ip.BitLen())}})
}
