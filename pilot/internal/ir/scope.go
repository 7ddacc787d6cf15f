package ir

import (
	"net/netip"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Scope limits what some workloads see of the mesh, as in a Sidecar.
type Scope struct {
	*Source
	// Selector chooses workloads in the object's namespace. An empty one chooses all.
	Selector model.Labels
	// Egress, if empty, limits nothing.
	Egress []Egress
	// Ingress, unless empty, replaces the ports that a sidecar takes from its workload's services.
	Ingress []Ingress
	// InboundPool limits a sidecar's connections to its application.
	InboundPool Optional[ConnectionPool]
	// RefuseUnknown, if set, overrides the mesh's.
	RefuseUnknown Optional[bool]
}

// Egress lists what is imported on one port or, without one, on all ports that no other Egress has.
type Egress struct {
	Port    Optional[uint32]
	Imports []Import
	// Bind, if set, is the address of a listener of its own for the port.
	Bind netip.Addr
	// Uncaptured means that the application dials that listener itself.
	Uncaptured bool
}

// Ingress is a port on which a sidecar takes connections for its application.
type Ingress struct {
	Port model.Port
	// The application is at Socket or at Endpoint, whose address is unspecified for the pod's own. With neither, it is where the caller dialled.
	Endpoint netip.AddrPort
	Socket   string
	Pool     Optional[ConnectionPool]
	// NeedsTLS means that the sidecar is to end TLS here, whatever PeerAuthentication says.
	NeedsTLS bool
}

// Import is the services and routes that a namespace has for some hosts.
type Import struct {
	// Namespace may be "*" for any, or "." for the workload's own.
	Namespace string
	// Host is in lower case, and may start with "*".
	Host    string
	Exclude bool
}
