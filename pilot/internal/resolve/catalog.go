package resolve

import (
	"cmp"
	"slices"
	"sync"
)

// Key names one thing that a resolution can read. A spec stays right until
// the Input under one of the keys that its resolution looked up changes.
type Key struct {
	Kind      KeyKind
	Namespace string
	// Name is a host, or a SelectorKey.
	Name string
}

// Compare gives keys an order, which means nothing.
func (k Key) Compare(other Key) int {
	if k.Kind != other.Kind {
		return cmp.Compare(k.Kind, other.Kind)
	}
	return cmp.Or(cmp.Compare(k.Name, other.Name), cmp.Compare(k.Namespace, other.Namespace))
}

// KeyKind tells what a Key stands for, and so which type its Input has.
type KeyKind uint8

// The kinds of Key.
const (
	// HostKey is a host's HostInput.
	HostKey KeyKind = iota
	// DefinitionsKey is only its definitions.
	DefinitionsKey
	// MeshKey is the Mesh, which every resolution reads.
	MeshKey
	// ScopesKey is all Scopes of a namespace.
	ScopesKey
	// PeerAuthenticationsKey is all PeerAuthentications of a namespace.
	PeerAuthenticationsKey
	// SelectedPeersKey is the PeerAuthentications of a namespace that have one selector.
	SelectedPeersKey
	// SelectedAuthorizationsKey is the Authorizations of a namespace that have one selector.
	SelectedAuthorizationsKey
	// SelectedAuthenticationsKey and SelectedTelemetriesKey are the same for RequestAuthentications and Telemetries.
	SelectedAuthenticationsKey
	SelectedTelemetriesKey
	// KeySetKey is the fetchedKeys of one location.
	KeySetKey

	// The Input of each of these is a hostList, by which a sidecar finds what it is not told the name of.

	// PortKey lists the hosts that have a port.
	PortKey
	// AddressKey lists those that have an IP address in the cluster that stands for the Namespace, or in all.
	// UnmeshedKey lists those among them for which it is a model.PodIP that is Unmeshed.
	AddressKey
	UnmeshedKey
	// AliasKey lists those that are another name for a host.
	AliasKey
	// LabelKey lists those of a namespace whose selectors start with a label or, without a Name, are empty.
	LabelKey
	// UndefinedRoutesKey lists the hosts and patterns that have HTTP routes, and no service.
	UndefinedRoutesKey

	// PodIPsKey is the podIPs of a host, and RoutedToKey the RouteSets that lead to it.
	PodIPsKey
	RoutedToKey
	// DemandBlocksKey is the demandBlocks of the cluster that stands for the Name, or of all.
	DemandBlocksKey

	// Only gateways read these.

	// GatewaysKey is a gatewayList, and DelegateKey one delegate. AttachedKey is the routes of some servers for
	// the group or subgroup of hosts that stands for the Namespace, and AttachedGroupsKey lists the groups of one scope, or of all, that have any.
	GatewaysKey
	AttachedKey
	AttachedGroupsKey
	DelegateKey
	// BackendKey is a host's backendConfig.
	BackendKey
)

// Input is what stands under a Key.
type Input interface {
	// Equal reports whether two inputs of one Key resolve every name alike.
	Equal(Input) bool
}

// Catalog is all that a Resolver reads, apart from its client.
type Catalog interface {
	Mesh() Mesh
	Lookup(Key) Input
}

// Snapshot is the config and the services of one moment. It is immutable, so as a Catalog it needs no lock.
type Snapshot struct {
	Index    *ConfigIndex
	Services Services
}

// Mesh implements Catalog.
func (s Snapshot) Mesh() Mesh { return s.Index.Mesh }

// Lookup implements Catalog.
func (s Snapshot) Lookup(key Key) Input {
	switch key.Kind {
	case DefinitionsKey:
		return definitions(s.Services.Of(key.Name))
	case MeshKey:
		return s.Index.Mesh
	case ScopesKey:
		return s.Index.Scopes.Of(key.Namespace)
	case PeerAuthenticationsKey:
		return s.Index.PeerAuthentications.Of(key.Namespace)
	case SelectedPeersKey:
		return s.Index.PeerAuthentications.Of(key.Namespace).selected(key.Name)
	case SelectedAuthorizationsKey:
		return s.Index.authorizations.Of(key.Namespace).selected(key.Name)
	case SelectedAuthenticationsKey:
		return s.Index.authentications.Of(key.Namespace).selected(key.Name)
	case SelectedTelemetriesKey:
		return s.Index.telemetries.Of(key.Namespace).selected(key.Name)
	case KeySetKey:
		return fetchedKeys{s.Index.keySets.get(key.Name)}
	case PortKey, AddressKey, UnmeshedKey, AliasKey, LabelKey:
		return s.Services.listed(key)
	case UndefinedRoutesKey:
		return s.undefinedRoutes()
	case PodIPsKey:
		return s.Services.podIPs.get(key.Name)
	case DemandBlocksKey:
		return s.Services.blocksIn(key.Name)
	case RoutedToKey:
		return routeSets(slices.Collect(s.Index.routedTo.under(keyOf(key.Name, ""))))
	case GatewaysKey, AttachedKey, AttachedGroupsKey, BackendKey:
		return s.Index.forGateways.lookup(key)
	case DelegateKey:
		return namedDelegate{s.Index.delegates.get(key.Name)}
	default:
		return s.Index.HostInput(key.Name, s.Services.Of(key.Name))
	}
}

// Recorder is a Catalog that looks each key up once, and keeps what it found.
type Recorder struct {
	Snapshot
	Read map[Key]Input
}

// Record returns a Recorder that has read only the Mesh.
func (s Snapshot) Record() Recorder {
	read, reused := spareRecords.Get().(map[Key]Input)
	if !reused {
		read = map[Key]Input{}
	}
	read[Key{Kind: MeshKey}] = s.Index.Mesh
	return Recorder{s, read}
}

// spareRecords holds empty maps. They would be a tenth of the garbage that a rush of clients leaves.
var spareRecords sync.Pool

// Release may be called once a Recorder is no longer used.
func (r Recorder) Release() {
	const worthKeeping = 32 // A map never shrinks.
	if len(r.Read) <= worthKeeping {
		clear(r.Read)
		spareRecords.Put(r.Read)
	}
}

// Lookup implements Catalog.
func (r Recorder) Lookup(key Key) Input {
	input, known := r.Read[key]
	if !known {
		input = r.Snapshot.Lookup(key)
		r.Read[key] = input
	}
	return input
}

// Host returns what is defined for a host.
func (r Resolver) Host(name string) HostConfig {
	return r.Catalog.Lookup(Key{Kind: HostKey, Name: name}).(HostInput).config(name, r.Catalog.Mesh())
}
