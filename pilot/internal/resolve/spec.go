package resolve

import (
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// ResourceSpec holds all inputs of one resource but the endpoints. Every spec is comparable.
type ResourceSpec interface {
	// Reads returns the service whose endpoints go into the resource, if any do.
	Reads() (model.ServiceKey, bool)
}

// Listener is the API listener for a target that a gRPC client dials.
type Listener struct {
	Name  string
	Route xds.ClusterName
	// SessionCookie is the service's, as NAME or NAME:PATH.
	SessionCookie string
}

// Backends says which endpoints stand behind a cluster. The zero value has none.
type Backends struct {
	Service model.ServiceKey
	// PortName finds the port in a cluster whose Service gives it another number.
	PortName string
	Port     uint16
	// OnlySecured leaves out the endpoints that TLS does not cover.
	OnlySecured bool
	Within      ir.Optional[Place]
	// Subset has the labels that an endpoint needs.
	Subset model.Labels
	TLS    MeshTLS
	Reach  Reach
}

// Place is where backends must be. Few have one.
type Place struct {
	// Cluster, if set, is the only one whose endpoints count.
	Cluster string
	// NodeLocal leaves only the endpoints on Node, and none if that is unknown.
	NodeLocal bool
	Node      string
	// Hostname, if set, chooses one pod of a headless Service: that of the cluster Home, if it has one.
	Hostname, Home string
}

// Excludes says why a workload of a cluster is not among the backends, or returns "".
func (b *Backends) Excludes(workload *model.Workload, cluster string) string {
	switch place := b.Within.Get(); {
	case place.NodeLocal && place.Node == "":
		return "the service is node-local, and the client's node is unknown"
	case place.NodeLocal && (cluster != place.Cluster || workload.Node != place.Node):
		return "the service is node-local, and it is on another node"
	case place.Cluster != "" && cluster != place.Cluster:
		return "the host is cluster-local"
	case !workload.Matches(b.Subset, cluster):
		return "it lacks the subset's labels"
	default:
		return ""
	}
}

// Cluster is one port of a service, or a part of it.
type Cluster struct {
	Name xds.ClusterName
	// Policy is lowered for the client.
	Policy ir.TrafficPolicy
	// Backends is set if the endpoints shape the cluster: by their DNS names, their identities or their number.
	Backends Backends
	// Preference orders DNS names. For IP addresses it holds only a distribution, which decides their number.
	Preference ir.Optional[Preference]
	Identity   Identity
	// Resolution is that of the service. For Alias, AliasFor is a name outside the mesh.
	AliasFor        string
	Resolution      model.Resolution
	Proxyless, Java bool
	SystemRoots     bool
	// Sticky lets a session cookie choose the endpoint.
	Sticky bool
	// ReportsLoad has a gRPC client report its calls to the control plane.
	ReportsLoad bool
	// Closed leaves the cluster without endpoints.
	Closed bool

	// The rest matters only to Envoy.
	WeighLocalities bool
	EDS             model.EDSSource
	HTTP2           bool
	SDS             bool

	// The rest matters only to a Sidecar, which a gateway counts as.
	Sidecar  bool
	Protocol model.Protocol
	// AgentReadsCRL means that the policy names a revocation list, and that the agent is pilotd's, which serves those.
	AgentReadsCRL bool
	// TargetPort, unless 0, replaces the one that was dialled, where the address is kept.
	TargetPort uint16
	// Families is set if names are resolved.
	Families model.Families
	Service  model.ServiceKey
}

// WithoutEndpoints returns the cluster without endpoints, in a form that every client accepts.
func (c Cluster) WithoutEndpoints() Cluster {
	return Cluster{Name: c.Name, Proxyless: c.Proxyless, EDS: c.EDS, Closed: true}
}

// Layout is how endpoints are arranged in localities. gRPC first picks a
// locality by weight and only then runs the cluster's balancer, so the
// arrangement decides whether weights and the balancer take effect.
type Layout uint8

// The layouts.
const (
	// ByLocality is the true arrangement, for Envoy.
	ByLocality Layout = iota
	// ByLocalityAndWeight gives each weight a sub-zone, since gRPC's round robin ignores endpoint weights.
	ByLocalityAndWeight
	// ByWeight ignores real localities, so that a balancer which compares endpoints sees them all.
	ByWeight
	// Flat has one locality per priority, since clients differ in how a ring hash combines the two weights.
	Flat
)

// Assignment is the endpoints of a cluster.
type Assignment struct {
	Name       xds.ClusterName
	Backends   Backends
	Preference ir.Optional[Preference]
	Layout     Layout
	// NeedsTLS means that a rule forbids calling these endpoints in plaintext.
	NeedsTLS bool
	// Java is the client's, and Families is set only then.
	Java     bool
	Families model.Families
}

// WithoutEndpoints returns the assignment without endpoints.
func (a Assignment) WithoutEndpoints() Assignment { return Assignment{Name: a.Name, Java: a.Java} }

// Reads implements ResourceSpec.
func (Listener) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// Reads implements ResourceSpec.
func (RouteConfig) Reads() (model.ServiceKey, bool) { return model.ServiceKey{}, false }

// Reads implements ResourceSpec.
func (c Cluster) Reads() (model.ServiceKey, bool) {
	return c.Backends.Service, c.Backends != Backends{}
}

// Reads implements ResourceSpec.
func (a Assignment) Reads() (model.ServiceKey, bool) {
	return a.Backends.Service, a.Backends != Backends{}
}
