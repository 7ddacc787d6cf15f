package ir

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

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
	Sidecars      SidecarSettings
}

// DefaultMesh is in force where there is no other. It has no Source.
var DefaultMesh = &Mesh{TrustDomains: model.ListOf(DefaultTrustDomain)}

// ClusterLocal says whether clients see only their own cluster's endpoints of some hosts.
type ClusterLocal struct {
	Hosts []string
	Local bool
}

// SidecarSettings is the part of a Mesh that only sidecars act on.
type SidecarSettings struct {
	// TrustedProxies counts those before a gateway that add to X-Forwarded-For.
	TrustedProxies uint32
	// RefuseUnknown keeps applications from destinations that no service stands for.
	RefuseUnknown bool
	Paths         PathNormalization
	// SniffTimeout, unless zero, is how long a silent connection waits before it counts as TCP.
	SniffTimeout time.Duration
	// OnlyTLS13 holds for the mesh's mutual TLS.
	OnlyTLS13 bool
	// PeerTrustDomains holds those of other meshes whose workloads may call.
	PeerTrustDomains model.List[string]
	// These hold where a ConnectionPool does not say.
	ConnectTimeout Optional[time.Duration]
	Keepalive      Optional[TCPKeepalive]
	UpgradeToHTTP2 bool
}

// PathNormalization is what is done to a request's path before routes and policies see it.
type PathNormalization string

// The normalizations. Each but RawPaths does all that the ones before it do.
const (
	// ResolveDots is RFC 3986's, and turns backslashes into slashes.
	ResolveDots   PathNormalization = ""
	MergeSlashes  PathNormalization = "MERGE_SLASHES"
	DecodeSlashes PathNormalization = "DECODE_AND_MERGE_SLASHES"
	RawPaths      PathNormalization = "NONE"
)
