package endpoints

import (
	"net/netip"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// replaceByGateways puts gateways in the place of the ranked members behind
// them. A gateway appears once, where the best of its members would, and weighs
// as much as its shares of them all.
func replaceByGateways(members []member) []member {
	// Every weight grows by a multiple of each number of gateways, so that shares are whole.
	const maxScale = 1 << 12
	scale, behind := uint64(1), false
	for _, m := range members {
		if count := uint64(len(m.gateways)); count > 0 {
			behind = true
			if scale%count != 0 && scale*count <= maxScale {
				scale *= count
			}
		}
	}
	if !behind {
		return members
	}
	slices.SortStableFunc(members, func(a, b member) int { return a.rank - b.rank })

	var replaced []member
	place := map[netip.AddrPort]int{}
	for _, m := range members {
		m.weight *= scale
		if len(m.gateways) == 0 {
			place[netip.AddrPortFrom(m.IP, m.port)], place[netip.AddrPortFrom(m.SecondIP, m.port)] = len(replaced), len(replaced)
			replaced = append(replaced, m)
		}
	}
	for _, m := range members {
		for _, gateway := range m.gateways {
			i, listed := place[gateway.Address]
			if !listed {
				i, place[gateway.Address] = len(replaced), len(replaced)
				replaced = append(replaced, member{
					Address: model.Address{IP: gateway.Address.Addr()}, port: gateway.Address.Port(), rank: m.rank, locality: m.locality,
					transport: m.transport,
				})
			}
			replaced[i].weight += max(m.weight*scale/uint64(len(m.gateways)), 1)
		}
	}
	return replaced
}

// distributeMembers is distribute for members that are not yet grouped.
func distributeMembers(members []member, preference resolve.Preference) []member {
	groups := make([]group, len(members))
	for i, m := range members {
		groups[i] = group{locality: m.locality, weight: m.weight, members: members[i : i+1]}
	}
	var kept []member
	for _, g := range distribute(groups, preference) {
		g.members[0].weight = g.weight
		kept = append(kept, g.members[0])
	}
	return kept
}
