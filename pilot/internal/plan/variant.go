package plan

import "github.com/pilotd/pilotd/pilot/internal/model"

// Variant holds all inputs of one resource but the endpoints. Every variant is comparable.
type Variant interface {
	// Reads returns the service whose endpoints go into the resource, if any do.
	Reads() (model.ServiceKey, bool)
}

// Listener is the API listener for a target that a gRPC client dials.
type Listener struct {
	Name  string
	Route ClusterName
}

// Route is the route configuration of one port of a host.
type Route struct {
	Name ClusterName
}

// Backends says which endpoints stand behind a cluster.
type Backends struct {
	Service model.ServiceKey
	Port    uint16
	// PortName finds the port in a cluster whose Service gives it another number.
	PortName string
	// Cluster, if set, is the only one whose endpoints count.
	Cluster string
}

// Cluster is one port of a service, or a part of it.
type Cluster struct {
	Name      ClusterName
	Proxyless bool
	// Resolution is that of the service. For Alias, AliasFor is a name outside the mesh.
	Resolution model.Resolution
	AliasFor   string
	// Backends is set if the endpoints go in the cluster itself, as DNS names do.
	Backends Backends
	// The rest matters only to Envoy.
	WeighLocalities bool
	HTTP2           bool
	EDS             model.EDSSource
}

// Assignment is the endpoints of a cluster.
type Assignment struct {
	Name       ClusterName
	Backends   Backends
	Preference Preference
}

// Reads implements Variant.
func (Listener) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// Reads implements Variant.
func (Route) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// Reads implements Variant.
func (c Cluster) Reads() (model.ServiceKey, bool) {
	return c.Backends.Service, c.Backends != Backends{}
}

// Reads implements Variant.
func (a Assignment) Reads() (model.ServiceKey, bool) { return a.Backends.Service, true }
