package model

// Proxy is what is known of an xDS client, as far as it can change what the client is sent.
type Proxy struct {
	// Proxyless is true for gRPC's own xDS client, and false for Envoy.
	Proxyless bool
	// IsSidecar is true for an Envoy that its workload's connections are redirected to.
	IsSidecar bool
	// OnDemand is true for a sidecar that gets a Service when it first calls it.
	OnDemand bool
	// IsGateway is true for an Envoy that serves Gateways.
	IsGateway bool
	// ScopedRoutes is true for a gateway that takes its route tables in scopes.
	ScopedRoutes bool
	Cluster      string
	Namespace    string
	// Workload names the client's pod, if it has one.
	Workload
	Families Families
	// Ports holds the named ones of a sidecar's or a gateway's pod.
	Ports List[ContainerPort]
	// SendsSNI and SystemRoots say that a gRPC client has turned these features on.
	SendsSNI, SystemRoots bool
	// MayLackRBAC marks a library that by default rejects a listener with authorization filters.
	MayLackRBAC bool
	// KeepsDeleted marks a gRPC client whose bootstrap has it ignore deletions.
	KeepsDeleted bool
	// Java marks gRPC for Java, which needs some things said differently.
	Java bool
	// EDS is how an Envoy's clusters ask for their endpoints.
	EDS EDSSource
	// SDS says that an Envoy takes the mesh's certificate and roots from its agent.
	SDS bool
	// Telemetry is set for a sidecar or a gateway.
	Telemetry TelemetrySupport
}

// IsManaged reports whether the client is an Envoy whose listeners are pilotd's: a sidecar or a gateway.
func (p *Proxy) IsManaged() bool { return p.IsSidecar || p.IsGateway }

// EDSSource is an endpoint discovery service. The zero value is the client's ADS stream.
type EDSSource struct {
	// Cluster is the name under which the client's bootstrap knows pilotd.
	Cluster string
	Delta   bool
}
