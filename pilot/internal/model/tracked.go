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
	// AttributeMasks is the number of distinct sets.
	AttributeMasks = 1 << iota
)

// AllButNode has every attribute but the one in which the replicas of a workload differ.
const AllButNode = (AttributeMasks - 1) &^ nodeAttribute

// HasNode reports whether the client's node is among the attributes.
func (m AttributeMask) HasNode() bool { return m&nodeAttribute != 0 }

// ProxyKey is equal for clients that run the same kind of software and agree in a set of attributes.
type ProxyKey struct {
	client        unique.Handle[Proxy]
	AttributeMask AttributeMask
}

// ProxyKey leaves out what is not in attributes, and what no TrackedProxy shows. So a new field counts until it is named here.
func (c Proxy) ProxyKey(attributes AttributeMask) ProxyKey {
	c.Name, c.ServiceAccount, c.Weight, c.Dataplane = "", "", 0, UnknownDataplane
	if attributes&namespaceAttribute == 0 {
		c.Namespace = ""
	}
	if attributes&clusterAttribute == 0 {
		c.Cluster = ""
	}
	if attributes&networkAttribute == 0 {
		c.Network, c.Families = "", Families{}
	}
	if attributes&localityAttribute == 0 {
		c.Locality = Locality{}
	}
	if attributes&nodeAttribute == 0 {
		c.Node = ""
	}
	if attributes&labelsAttribute == 0 {
		c.Labels = Labels{}
	}
	return ProxyKey{unique.Make(c), attributes}
}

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
func (c *Proxy) Track() *TrackedProxy { return &TrackedProxy{client: c} }

// Seen returns the attributes that were looked at, and the namespaces that the client was found not to be in.
func (v *TrackedProxy) Seen() (attributes AttributeMask, ruledOut []string) {
	if v.seen&namespaceAttribute != 0 {
		return v.seen, nil
	}
	return v.seen, v.ruledOut
}

// SawNamespace reports whether the client's own namespace was looked at.
func (v *TrackedProxy) SawNamespace() bool { return v.seen&namespaceAttribute != 0 }

func (v *TrackedProxy) look(at AttributeMask) *Proxy {
	v.seen |= at
	return v.client
}

// Proxyless is part of every ProxyKey.
func (v *TrackedProxy) Proxyless() bool { return v.client.Proxyless }

// SendsSNI is part of every ProxyKey.
func (v *TrackedProxy) SendsSNI() bool { return v.client.SendsSNI }

// SystemRoots is part of every ProxyKey.
func (v *TrackedProxy) SystemRoots() bool { return v.client.SystemRoots }

// MayLackRBAC is part of every ProxyKey.
func (v *TrackedProxy) MayLackRBAC() bool { return v.client.MayLackRBAC }

// Java is part of every ProxyKey.
func (v *TrackedProxy) Java() bool { return v.client.Java }

// EDS is part of every ProxyKey.
func (v *TrackedProxy) EDS() EDSSource { return v.client.EDS }

// SDS is part of every ProxyKey.
func (v *TrackedProxy) SDS() bool { return v.client.SDS }

// Namespace returns the client's namespace.
func (v *TrackedProxy) Namespace() string { return v.look(namespaceAttribute).Namespace }

// In reports whether the client is in a namespace. Unlike Namespace, it lets the clients of all others look alike.
func (v *TrackedProxy) In(namespace string) bool {
	if v.seen&namespaceAttribute != 0 || v.client.Namespace == namespace || len(v.ruledOut) == maxRuledOut {
		return v.Namespace() == namespace
	}
	if !slices.Contains(v.ruledOut, namespace) {
		v.ruledOut = append(v.ruledOut, namespace)
	}
	return false
}

// Sees reports whether an object of the namespace owner is exported to the client.
func (v *TrackedProxy) Sees(exportTo ExportTo, owner string) bool {
	return exportTo.reaches(owner, v.In)
}

// Cluster returns the client's cluster.
func (v *TrackedProxy) Cluster() string { return v.look(clusterAttribute).Cluster }

// Network returns the client's network.
func (v *TrackedProxy) Network() string { return v.look(networkAttribute).Network }

// Families returns the IP families that the client has.
func (v *TrackedProxy) Families() Families { return v.look(networkAttribute).Families }

// Locality returns the client's locality.
func (v *TrackedProxy) Locality() Locality { return v.look(localityAttribute).Locality }

// Node returns the name of the client's node.
func (v *TrackedProxy) Node() string { return v.look(nodeAttribute).Node }

// Label is Workload.Label for the client.
func (v *TrackedProxy) Label(key string) string {
	c := v.look(attributeBehind(key))
	if known := c.topologyLabel(key, c.Cluster); known != "" {
		return known
	}
	return v.look(labelsAttribute).Labels.Get(key)
}

// Matches is Workload.Matches for the client.
func (v *TrackedProxy) Matches(selector Labels) bool {
	for key := range selector.All() {
		v.look(labelsAttribute | attributeBehind(key))
	}
	return v.client.Matches(selector, v.client.Cluster)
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
