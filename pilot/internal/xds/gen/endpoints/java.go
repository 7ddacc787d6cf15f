package endpoints

import (
	"net/netip"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// javaGroups works round what only gRPC for Java does.
func javaGroups(groups []group, families model.Families) []group {
	if len(groups) == 0 {
		// Since 1.76, Java takes an empty list for an error, and goes on calling the endpoints that it had.
		// Nothing can listen on port 0, so with this one it fails calls as other clients do with none.
		nowhere := member{Address: model.Address{IP: netip.AddrFrom4([4]byte{127, 0, 0, 1})}, weight: 1}
		return []group{{weight: 1, members: []member{nowhere}}}
	}
	// By default it tries only an endpoint's first address.
	for _, g := range groups {
		for i := range g.members {
			if m := &g.members[i]; m.SecondIP.IsValid() && !families.Reach(m.IP) {
				m.IP, m.SecondIP = m.SecondIP, m.IP
			}
		}
	}
	return groups
}
