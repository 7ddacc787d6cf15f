package resolve

import (
	"net/netip"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// An on-demand sidecar starts without the Services that have a cluster IP. It holds a connection to an address among
// those, and asks for a cluster that is named for the address. pilotd first gives it the address's listener, with all that
// this leads to, and then the cluster, which replays the connection to that listener. Later connections go straight there.

// Demand is the cluster that an on-demand sidecar asks for.
type Demand struct {
	readsNoEndpoints
	Address netip.AddrPort
	// Stray means that no service has the address and the port.
	Stray bool
}

// ReplayListener hands the connections of Demand clusters to their listeners.
type ReplayListener struct{ readsNoEndpoints }

// demandBlocks holds the blocks of addresses that have some cluster IP. They are coarse, so that they seldom change.
type demandBlocks []netip.Prefix

// Equal implements Input.
func (b demandBlocks) Equal(other Input) bool { return slices.Equal(b, other.(demandBlocks)) }

func (b demandBlocks) cover(block netip.Prefix) bool {
	return slices.ContainsFunc(b, func(own netip.Prefix) bool { return own.Bits() <= block.Bits() && own.Contains(block.Addr()) })
}

func blockOf(ip netip.Addr) netip.Prefix {
	if ip.Is4() {
		return netip.PrefixFrom(ip, 16).Masked()
	}
	return netip.PrefixFrom(ip, 64).Masked()
}

// blockUse counts the cluster IPs in a block.
type blockUse struct {
	block netip.Prefix
	count int
}

// ownsItsAddresses reports whether an address tells the service from all others.
func ownsItsAddresses(service *model.DescribedService) bool {
	return !takesWholePort(service) && !service.Headless && service.Resolution != model.Alias
}

// countBlocks is called with 1 for the definitions that come, and with -1 for those that go.
func (s Services) countBlocks(definitions []*model.DescribedService, by int) Services {
	for _, service := range definitions {
		for _, vip := range service.VIPs {
			if ownsItsAddresses(service) && vip.IsSingleIP() {
				block := blockOf(vip.Addr())
				key := keyOf(vip.Cluster, block.String())
				count := s.blocks.get(key).count + by
				s.blocks = s.blocks.with(key, blockUse{block, count}, count > 0)
			}
		}
	}
	return s
}

func (s Services) blocksIn(cluster string) (blocks demandBlocks) {
	for use := range s.blocks.under(keyOf(cluster, "")) {
		blocks = append(blocks, use.block)
	}
	return blocks
}

// ChangedBlocks returns the keys of the demandBlocks that a change to a host has altered.
func (s Services) ChangedBlocks(before Services, host string) (keys []Key) {
	for _, service := range slices.Concat(before.Of(host), s.Of(host)) {
		for _, vip := range service.VIPs {
			key := keyOf(vip.Cluster, blockOf(vip.Addr()).String())
			if (s.blocks.get(key).count > 0) != (before.blocks.get(key).count > 0) {
				keys = append(keys, Key{Kind: DemandBlocksKey, Name: vip.Cluster})
			}
		}
	}
	return keys
}

func (r Resolver) demandBlocks() demandBlocks {
	if !r.Client.OnDemand() {
		return nil
	}
	in := func(cluster string) demandBlocks {
		return r.Catalog.Lookup(Key{Kind: DemandBlocksKey, Name: cluster}).(demandBlocks)
	}
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(in(r.Client.Cluster()), in(""))), netip.Prefix.Compare))
}

// awaitsDemand reports whether the client gets a port of a service only once it calls it. An Egress's own listener has no address to go by.
func (r Resolver) awaitsDemand(service *model.DescribedService, port uint16) bool {
	if !r.Client.OnDemand() || !ownsItsAddresses(service) {
		return false
	}
	for _, egress := range r.egress() {
		if egress.Port.Get() == uint32(port) && r.bindOf(egress).IsValid() {
			return false
		}
	}
	vips := r.vipsOf(service)
	return len(vips) > 0 && !slices.ContainsFunc(vips, isBlock)
}

func (r Resolver) demand(address netip.AddrPort) ResourceSpec {
	if !r.Client.OnDemand() {
		return nil
	}
	return Demand{Address: address, Stray: len(r.servicesOn(address.Port(), r.hostsAt(address.Addr()))) == 0}
}

// demanding has a listener for all addresses ask for those that may have one of their own.
func (r Resolver) demanding(l OutboundListener) OutboundListener {
	if blocks := r.demandBlocks(); len(blocks) > 0 {
		// The listener that is then made has these rules.
		rules := slices.DeleteFunc(l.Streams.Slice(), func(rule StreamRule) bool { return blocks.cover(rule.Destination) })
		l.Demands, l.Streams = model.ListOf(blocks...), model.ListOf(rules...)
	}
	return l
}

// demandedListener is for an address that is asked for, and turns out to be no Service's. It does what the listener for all addresses would.
func (r Resolver) demandedListener(l OutboundListener) ResourceSpec {
	if !r.MayDemand(l.Address.Addr()) {
		return nil
	}
	l, _ = r.portListener(l)
	return l
}

// MayDemand reports whether the client asks for an address that it has no listener for.
func (r Resolver) MayDemand(ip netip.Addr) bool {
	return r.demandBlocks().cover(netip.PrefixFrom(ip, ip.BitLen()))
}
