package model

import (
	"slices"
	"unique"
)

// Traits is a set of the things that rules can tell clients apart by.
type Traits uint8

const (
	namespaceTrait Traits = 1 << iota
	clusterTrait
	networkTrait
	localityTrait
	nodeTrait
	labelsTrait
	// TraitSets is the number of distinct sets.
	TraitSets = 1 << iota
)

// Likeness is equal for clients that run the same kind of software and agree in a set of traits.
type Likeness struct {
	client unique.Handle[Client]
	Traits Traits
}

// Likeness leaves out what is not in traits, and what no Viewer shows. So a new field counts until it is named here.
func (c Client) Likeness(traits Traits) Likeness {
	c.Name, c.ServiceAccount, c.Weight, c.Dataplane = "", "", 0, UnknownDataplane
	if traits&namespaceTrait == 0 {
		c.Namespace = ""
	}
	if traits&clusterTrait == 0 {
		c.Cluster = ""
	}
	if traits&networkTrait == 0 {
		c.Network, c.Families = "", Families{}
	}
	if traits&localityTrait == 0 {
		c.Locality = Locality{}
	}
	if traits&nodeTrait == 0 {
		c.Node = ""
	}
	if traits&labelsTrait == 0 {
		c.Labels = Labels{}
	}
	return Likeness{unique.Make(c), traits}
}

// maxRuledOut bounds the namespaces that a Viewer lists. Beyond it, the client's own counts as seen.
const maxRuledOut = 8

// Viewer shows a client, and notes what was looked at. What a pure function makes of a Viewer holds for
// every client that has the same Likeness in the traits seen, and is in none of the namespaces ruled out.
type Viewer struct {
	client   *Client
	seen     Traits
	ruledOut []string
}

// View returns a Viewer that has shown nothing yet.
func (c *Client) View() *Viewer { return &Viewer{client: c} }

// Seen returns the traits that were looked at, and the namespaces that the client was found not to be in.
func (v *Viewer) Seen() (traits Traits, ruledOut []string) {
	if v.seen&namespaceTrait != 0 {
		return v.seen, nil
	}
	return v.seen, v.ruledOut
}

// SawNamespace reports whether the client's own namespace was looked at.
func (v *Viewer) SawNamespace() bool { return v.seen&namespaceTrait != 0 }

func (v *Viewer) look(at Traits) *Client {
	v.seen |= at
	return v.client
}

// Proxyless is part of every Likeness.
func (v *Viewer) Proxyless() bool { return v.client.Proxyless }

// SendsSNI is part of every Likeness.
func (v *Viewer) SendsSNI() bool { return v.client.SendsSNI }

// SystemRoots is part of every Likeness.
func (v *Viewer) SystemRoots() bool { return v.client.SystemRoots }

// MayLackRBAC is part of every Likeness.
func (v *Viewer) MayLackRBAC() bool { return v.client.MayLackRBAC }

// Java is part of every Likeness.
func (v *Viewer) Java() bool { return v.client.Java }

// EDS is part of every Likeness.
func (v *Viewer) EDS() EDSSource { return v.client.EDS }

// SDS is part of every Likeness.
func (v *Viewer) SDS() bool { return v.client.SDS }

// Namespace returns the client's namespace.
func (v *Viewer) Namespace() string { return v.look(namespaceTrait).Namespace }

// In reports whether the client is in a namespace. Unlike Namespace, it lets the clients of all others look alike.
func (v *Viewer) In(namespace string) bool {
	if v.seen&namespaceTrait != 0 || v.client.Namespace == namespace || len(v.ruledOut) == maxRuledOut {
		return v.Namespace() == namespace
	}
	if !slices.Contains(v.ruledOut, namespace) {
		v.ruledOut = append(v.ruledOut, namespace)
	}
	return false
}

// Sees reports whether an object of the namespace owner is exported to the client.
func (v *Viewer) Sees(exportTo ExportTo, owner string) bool { return exportTo.reaches(owner, v.In) }

// Cluster returns the client's cluster.
func (v *Viewer) Cluster() string { return v.look(clusterTrait).Cluster }

// Network returns the client's network.
func (v *Viewer) Network() string { return v.look(networkTrait).Network }

// Families returns the IP families that the client has.
func (v *Viewer) Families() Families { return v.look(networkTrait).Families }

// Locality returns the client's locality.
func (v *Viewer) Locality() Locality { return v.look(localityTrait).Locality }

// Node returns the name of the client's node.
func (v *Viewer) Node() string { return v.look(nodeTrait).Node }

// Label is Workload.Label for the client.
func (v *Viewer) Label(key string) string {
	c := v.look(traitBehind(key))
	if known := c.topologyLabel(key, c.Cluster); known != "" {
		return known
	}
	return v.look(labelsTrait).Labels.Get(key)
}

// Matches is Workload.Matches for the client.
func (v *Viewer) Matches(selector map[string]string) bool {
	for key := range selector {
		v.look(labelsTrait | traitBehind(key))
	}
	return v.client.Matches(selector, v.client.Cluster)
}

func traitBehind(label string) Traits {
	switch label {
	case RegionLabel, ZoneLabel, SubZoneLabel:
		return localityTrait
	case NetworkLabel:
		return networkTrait
	case ClusterLabel:
		return clusterTrait
	case NodeLabel:
		return nodeTrait
	default:
		return 0
	}
}
