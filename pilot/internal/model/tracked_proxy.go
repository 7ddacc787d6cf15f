package model

import (
	"slices"
	"unique"
)

// AttributeMask is a set of the things that rules can tell clients apart by.
type AttributeMask uint8

const (
	namespaceAttribute AttributeMask = 1 << iota
	clusterAttribute
	networkAttribute
	localityAttribute
	nodeAttribute
	labelsAttribute
	// NumAttributeMasks is the number of distinct sets.
	NumAttributeMasks = 1 << iota
)

// AllButNode has every attribute but the one in which the replicas of a workload differ.
const AllButNode = (NumAttributeMasks - 1) &^ nodeAttribute

// AllButNodeAndLabels also lacks the one in which the workloads of a namespace differ.
const AllButNodeAndLabels = AllButNode &^ labelsAttribute

// ProxyKey is equal for clients that run the same kind of software and agree in a set of attributes.
type ProxyKey struct {
	client        unique.Handle[Proxy]
	AttributeMask AttributeMask
}

// ProxyKey leaves out what is not in attributes, and what no TrackedProxy shows. So a new field counts until it is named here.
func (p Proxy) ProxyKey(attributes AttributeMask) ProxyKey {
	p.Name, p.ServiceAccount, p.Weight, p.Dataplane = "", "", 0, UnknownDataplane
	p.KeepsDeleted = false
	if attributes&namespaceAttribute == 0 {
		p.Namespace = ""
	}
	if attributes&clusterAttribute == 0 {
		p.Cluster = ""
	}
	if attributes&networkAttribute == 0 {
		p.Network, p.Families = "", Families{}
	}
	if attributes&localityAttribute == 0 {
		p.Locality = Locality{}
	}
	if attributes&nodeAttribute == 0 {
		p.Node = ""
	}
	if attributes&labelsAttribute == 0 {
		p.Labels, p.Ports = Labels{}, List[ContainerPort]{}
	}
	return ProxyKey{unique.Make(p), attributes}
}

// Covers reports whether the clients that have the key agree in some attributes.
func (k ProxyKey) Covers(attributes AttributeMask) bool { return attributes&^k.AttributeMask == 0 }

// Proxy returns a client that has the key, and nothing else.
func (k ProxyKey) Proxy() Proxy { return k.client.Value() }

// maxRuledOut bounds the namespaces that a TrackedProxy lists. Beyond it, the client's own counts as seen.
const maxRuledOut = 8

// TrackedProxy shows a client, and notes what was looked at. What a pure function makes of a TrackedProxy holds for
// every client that has the same ProxyKey in the attributes seen, and is in none of the namespaces ruled out.
type TrackedProxy struct {
	client   *Proxy
	seen     AttributeMask
	ruledOut []string
}

// Track returns a TrackedProxy that has shown nothing yet.
func (p *Proxy) Track() *TrackedProxy { return &TrackedProxy{client: p} }

// Seen returns the attributes that were looked at, and the namespaces that the client was found not to be in.
func (t *TrackedProxy) Seen() (attributes AttributeMask, ruledOut []string) {
	if t.seen&namespaceAttribute != 0 {
		return t.seen, nil
	}
	return t.seen, t.ruledOut
}

// Recall notes what Seen has returned for the same client, when the outcome of that look is used again.
func (t *TrackedProxy) Recall(attributes AttributeMask, ruledOut []string) {
	t.look(attributes)
	for _, namespace := range ruledOut {
		t.In(namespace)
	}
}

func (t *TrackedProxy) look(at AttributeMask) *Proxy {
	t.seen |= at
	return t.client
}

// Proxyless is part of every ProxyKey.
func (t *TrackedProxy) Proxyless() bool { return t.client.Proxyless }

// IsSidecar is part of every ProxyKey.
func (t *TrackedProxy) IsSidecar() bool { return t.client.IsSidecar }

// OnDemand is part of every ProxyKey.
func (t *TrackedProxy) OnDemand() bool { return t.client.OnDemand }

// IsGateway is part of every ProxyKey.
func (t *TrackedProxy) IsGateway() bool { return t.client.IsGateway }

// ScopedRoutes is part of every ProxyKey.
func (t *TrackedProxy) ScopedRoutes() bool { return t.client.ScopedRoutes }

// IsManaged is part of every ProxyKey.
func (t *TrackedProxy) IsManaged() bool { return t.client.IsManaged() }

// SendsSNI is part of every ProxyKey.
func (t *TrackedProxy) SendsSNI() bool { return t.client.SendsSNI }

// SystemRoots is part of every ProxyKey.
func (t *TrackedProxy) SystemRoots() bool { return t.client.SystemRoots }

// MayLackRBAC is part of every ProxyKey.
func (t *TrackedProxy) MayLackRBAC() bool { return t.client.MayLackRBAC }

// Java is part of every ProxyKey.
func (t *TrackedProxy) Java() bool { return t.client.Java }

// EDS is part of every ProxyKey.
func (t *TrackedProxy) EDS() EDSSource { return t.client.EDS }

// SDS is part of every ProxyKey.
func (t *TrackedProxy) SDS() bool { return t.client.SDS }

// Namespace returns the client's namespace.
func (t *TrackedProxy) Namespace() string { return t.look(namespaceAttribute).Namespace }

// In reports whether the client is in a namespace. Unlike Namespace, it lets the clients of all others look alike.
func (t *TrackedProxy) In(namespace string) bool {
	if t.seen&namespaceAttribute != 0 || t.client.Namespace == namespace || len(t.ruledOut) == maxRuledOut {
		return t.Namespace() == namespace
	}
	if !slices.Contains(t.ruledOut, namespace) {
		t.ruledOut = append(t.ruledOut, namespace)
	}
	return false
}

// Sees reports whether an object of the namespace owner is exported to the client.
func (t *TrackedProxy) Sees(exportTo ExportTo, owner string) bool {
	return exportTo.reaches(owner, t.In)
}

// Cluster returns the client's cluster.
func (t *TrackedProxy) Cluster() string { return t.look(clusterAttribute).Cluster }

// Network returns the client's network.
func (t *TrackedProxy) Network() string { return t.look(networkAttribute).Network }

// Families returns the IP families that the client has.
func (t *TrackedProxy) Families() Families { return t.look(networkAttribute).Families }

// Locality returns the client's locality.
func (t *TrackedProxy) Locality() Locality { return t.look(localityAttribute).Locality }

// Node returns the name of the client's node.
func (t *TrackedProxy) Node() string { return t.look(nodeAttribute).Node }

// Labels returns the client's own, without those of its topology.
func (t *TrackedProxy) Labels() Labels { return t.look(labelsAttribute).Labels }

// PortNamed returns the number of one of the pod's ports, or 0.
func (t *TrackedProxy) PortNamed(name string) uint16 {
	for port := range t.look(labelsAttribute).Ports.All() {
		if port.Name == name {
			return port.Number
		}
	}
	return 0
}

// Label is Workload.Label for the client.
func (t *TrackedProxy) Label(key string) string {
	p := t.look(attributeBehind(key))
	if known := p.topologyLabel(key, p.Cluster); known != "" {
		return known
	}
	return t.look(labelsAttribute).Labels.Get(key)
}

// Matches is Workload.Matches for the client.
func (t *TrackedProxy) Matches(selector Labels) bool {
	for key := range selector.All() {
		t.look(labelsAttribute | attributeBehind(key))
	}
	return t.client.Matches(selector, t.client.Cluster)
}

func attributeBehind(label string) AttributeMask {
	switch label {
	case RegionLabel, ZoneLabel, SubZoneLabel:
		return localityAttribute
	case NetworkLabel:
		return networkAttribute
	case ClusterLabel:
		return clusterAttribute
	case NodeLabel:
		return nodeAttribute
	default:
		return 0
	}
}

// IsTopologyLabel reports whether a workload's place overrules its own label of this key.
func IsTopologyLabel(key string) bool { return attributeBehind(key) != 0 }
