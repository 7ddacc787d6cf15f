package ir

import (
	"cmp"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// MaxRoutes bounds the routes that one RouteSet may expand to, so that they fit in a response.
const MaxRoutes = 4096

// RouteSet is the routes of some hosts, as in a VirtualService. Of each list, the first that matches is taken.
type RouteSet struct {
	*Source
	// Hosts may start with "*". One without a dot is a Service in the object's namespace, here and wherever
	// else the model names a host. Without hosts the set is a delegate, which only other sets lead to.
	Hosts    []string
	Gateways Gateways
	ExportTo model.ExportTo
	HTTP     []HTTPRoute
	TLS, TCP []StreamRoute

	// Attachments offer it to gateways, and Services, with a port or without, to the mesh's own clients if it Merges.
	Attachments []RouteAttachment
	Services    []Destination
	// Merges is the Gateway API's way: all sets of a host count, and the most specific match is taken.
	Merges bool
	// MissingIsError answers the share of a destination that does not exist with status 500, and not 503.
	MissingIsError bool
}

// Gateways names the proxies that routes are for. Empty means the mesh's own clients, and so does the name "mesh".
type Gateways []string

// IncludeMesh reports whether the mesh's own clients are among them.
func (g Gateways) IncludeMesh() bool { return len(g) == 0 || slices.Contains(g, "mesh") }

// Allow reports whether a match that has them is for a gateway or, given "", for the mesh's own clients.
func (g Gateways) Allow(gateway string) bool {
	return len(g) == 0 || slices.Contains(g, cmp.Or(gateway, "mesh"))
}

// HTTPRoute says what happens to the requests that meet any of its matches, or to all if it has none.
type HTTPRoute struct {
	Name    string
	Matches []HTTPMatch
	// A route has Destinations, a Delegate, or an action that answers the request.
	Destinations []WeightedDestination
	Delegate     Optional[ObjectName]
	Mirrors      []Mirror
	HTTPAction
}

// ObjectName names another object.
type ObjectName struct {
	Namespace, Name string
}

func (n ObjectName) String() string { return n.Namespace + "/" + n.Name }

// Destination is a port of a host, or a subset of that. Without a port it is the host's only one, or else the one dialled.
type Destination struct {
	Host, Subset string
	Port         uint16
}

// WeightedDestination is a destination and its share of a route's traffic. A lone one gets all, whatever
// its weight. One that does not exist keeps its share, which then fails.
type WeightedDestination struct {
	Destination
	Weight  uint32
	Headers Optional[HeaderEdits]
}

// Mirror is a destination that gets a copy of some requests. Its responses are dropped.
type Mirror struct {
	Destination
	Percent float64
}

// StreamRoute routes whole connections.
type StreamRoute struct {
	Matches      []StreamMatch
	Destinations []WeightedDestination
}

// StreamMatch is met by a connection that meets all of its parts.
type StreamMatch struct {
	Caller
	SNIHosts           []string
	DestinationSubnets []string
	SourceSubnet       string
}
