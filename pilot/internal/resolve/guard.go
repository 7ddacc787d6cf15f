package resolve

import "github.com/pilotd/pilotd/pilot/internal/xds"

// Guard is all that a sidecar checks of the requests and connections that it takes, beyond TLS. It is comparable.
type Guard struct {
	// Closed lets nothing pass.
	Closed bool
}

// Clusters returns those that the sidecar must have, whatever its Scope imports.
func (Guard) Clusters() []xds.ClusterName { return nil }

func (r Resolver) guard() Guard { return Guard{Closed: r.serverRoute(ServerRouteName{}).Restricts()} }
