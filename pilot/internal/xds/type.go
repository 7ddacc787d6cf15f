// Package xds names the resources that clients ask for. The packages below it build, cache and send them.
package xds

// Wildcard is the name under which a client subscribes to all listeners, clusters or scopes.
const Wildcard = "*"

// Type is a kind of resource. Responses that are due together go out in the order of these values.
type Type uint8

// The types, in the order in which Envoy needs them.
const (
	Cluster Type = iota
	Endpoint
	// ScopedRoute is for gateways that take their route tables in scopes.
	ScopedRoute
	Listener
	Route
	// Secret is for gateways, and is never cached.
	Secret
	// NumTypes is the number of types.
	NumTypes
)

var typeURLs = [NumTypes]string{
	Cluster:     "type.googleapis.com/envoy.config.cluster.v3.Cluster",
	Endpoint:    "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
	ScopedRoute: "type.googleapis.com/envoy.config.route.v3.ScopedRouteConfiguration",
	Listener:    "type.googleapis.com/envoy.config.listener.v3.Listener",
	Route:       "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
	Secret:      "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
}

// URL returns the type's name on the wire.
func (t Type) URL() string { return typeURLs[t] }

func (t Type) String() string { return [NumTypes]string{"cds", "eds", "srds", "lds", "rds", "sds"}[t] }

// HasWildcard reports whether a client may subscribe to all resources of the
// type. For the same types, a state-of-the-world response holds everything
// subscribed, and what it leaves out is deleted.
func (t Type) HasWildcard() bool { return t == Cluster || t == ScopedRoute || t == Listener }

// TypeOf finds the type that a request names.
func TypeOf(url []byte) (Type, bool) {
	for typ := range NumTypes {
		if typeURLs[typ] == string(url) {
			return typ, true
		}
	}
	return 0, false
}

// MaxResourceBytes is the largest resource that fits, with its framing, in the 4 MiB that a gRPC client accepts.
const MaxResourceBytes = 4<<20 - 4<<10
