package ir

import "github.com/pilotd/pilotd/pilot/internal/model"

// DefaultTrustDomain is Istio's. In an Authorization it stands for the mesh's own, whatever that is.
const DefaultTrustDomain = "cluster.local"

// Mesh holds the settings and defaults for all hosts and clients, as in a MeshConfig.
type Mesh struct {
	*Source
	// RootNamespace holds the policies for the whole mesh. If empty, it is the control plane's.
	RootNamespace string
	// TrustDomains holds the mesh's own, and then its aliases.
	TrustDomains model.List[string]
	// NoAutoMTLS keeps clients from following their servers into mutual TLS.
	NoAutoMTLS bool

	// These hold where an object does not say.
	ServiceExportTo, RouteExportTo, BackendExportTo model.ExportTo
	Retry                                           Optional[Retry]
	Policy                                          TrafficPolicy
	Locality                                        Optional[LocalityPolicy]

	// DiscoveryHost is the control plane's own, which is cluster-local unless ClusterLocal says otherwise.
	DiscoveryHost string
	ClusterLocal  []ClusterLocal
	Providers     []Provider
	Telemetry     MeshTelemetry
}

// DefaultMesh is in force where there is no other. It has no Source.
var DefaultMesh = &Mesh{TrustDomains: model.ListOf(DefaultTrustDomain)}

// ClusterLocal says whether clients see only their own cluster's endpoints of some hosts.
type ClusterLocal struct {
	Hosts []string
	Local bool
}

// Scope limits what some workloads see of the mesh, as in a Sidecar.
type Scope struct {
	*Source
	// Selector chooses workloads in the object's namespace. An empty one chooses all.
	Selector model.Labels
	// Egress, if empty, limits nothing.
	Egress []Egress
}

// Egress lists what is imported on one port or, without one, on all ports that no other Egress has.
type Egress struct {
	Port    Optional[uint32]
	Imports []Import
}

// Import is the services and routes that a namespace has for some hosts.
type Import struct {
	// Namespace may be "*" for any, or "." for the workload's own.
	Namespace string
	// Host is in lower case, and may start with "*".
	Host    string
	Exclude bool
}
