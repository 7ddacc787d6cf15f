// Package model holds the terms that registries, the resolver and the engine
// share. It knows neither Envoy's types nor those of Kubernetes.
//
// Every value that crosses a package boundary is immutable from then on.
package model

import (
	"cmp"
	"maps"
	"slices"
)

// Provider is a kind of registry. The values are those that istiod prints.
type Provider string

// The providers.
const (
	Kubernetes Provider = "Kubernetes"
	External   Provider = "External" // ServiceEntries and WorkloadEntries
	Etcd       Provider = "Etcd"
)

// ShardKey names one source of endpoints.
type ShardKey struct {
	Provider Provider
	Cluster  string
}

func (k ShardKey) String() string { return string(k.Provider) + "/" + k.Cluster }

// Shard is all that one source knows of one service. It is a pure function of
// the objects that exist now, and is only ever replaced whole.
type Shard struct {
	// Service is nil in a shard that only adds endpoints to a service defined elsewhere.
	Service *Service
	// Endpoints is in the order of SortEndpoints.
	Endpoints []Endpoint
	// ByHostname holds those of a headless Service's pods, and ByNode those of a node-local
	// Service. Each pod or node has resources of its own, which must not search them all.
	ByHostname, ByNode map[string][]Endpoint
}

// Equal reports whether two shards, either of which may be nil, say the same.
func (s *Shard) Equal(other *Shard) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.Service.Equal(other.Service) && equalEndpoints(s.Endpoints, other.Endpoints) &&
		maps.EqualFunc(s.ByHostname, other.ByHostname, equalEndpoints)
}

// AllHave reports whether every workload of a shard, which may be nil, has some labels of its own.
func (s *Shard) AllHave(labels Labels) bool {
	if s == nil || labels.Empty() {
		return true
	}
	checked := labels // Replicas have the same labels.
	for _, e := range s.Endpoints {
		if own := e.Workload.Labels; own != checked && !own.Contains(labels) {
			return false
		}
		checked = e.Workload.Labels
	}
	return true
}

// ServesLike reports whether two shards, either of which may be nil, have the same sorts of
// endpoint: by port, by labels, and by whether they serve. Scaling and restarts leave those as they are.
func (s *Shard) ServesLike(other *Shard) bool {
	var own, others [16]endpointSort
	count, known := s.sorts(own[:0])
	otherCount, otherKnown := other.sorts(others[:0])
	if !known && !otherKnown {
		return maps.Equal(s.manySorts(), other.manySorts())
	}
	return known == otherKnown && count == otherCount &&
		!slices.ContainsFunc(own[:count], func(sort endpointSort) bool { return !slices.Contains(others[:count], sort) })
}

type endpointSort struct {
	port   uint16
	serves bool
	labels Labels
}

// sorts fills the room that a slice has, and reports false if that is too little.
func (s *Shard) sorts(room []endpointSort) (count int, fits bool) {
	if s == nil {
		return 0, true
	}
	for _, e := range s.Endpoints {
		sort := endpointSort{e.ServicePort, e.Health != Unready, e.Workload.Labels}
		switch i := slices.IndexFunc(room, func(known endpointSort) bool { return known.port == sort.port && known.labels == sort.labels }); {
		case i >= 0:
			room[i].serves = room[i].serves || sort.serves
		case len(room) == cap(room):
			return 0, false
		default:
			room = append(room, sort)
		}
	}
	return len(room), true
}

// manySorts is sorts without a limit, at the price of a map. Its values tell whether a sort serves.
func (s *Shard) manySorts() map[endpointSort]bool {
	sorts := map[endpointSort]bool{}
	for _, e := range s.Endpoints {
		sort := endpointSort{port: e.ServicePort, labels: e.Workload.Labels}
		sorts[sort] = sorts[sort] || e.Health != Unready
	}
	return sorts
}

// ShardUpdate replaces some or all of one source's shards.
type ShardUpdate struct {
	Key ShardKey
	// Shards holds the new shards. A nil one is removed.
	Shards map[ServiceKey]*Shard
	// Complete marks a full listing: the source's other shards are removed.
	Complete bool
}

// ShardSink receives shards. UpdateShards may be called concurrently for
// different keys, never waits for a client, and takes ownership of the update.
type ShardSink interface {
	UpdateShards(ShardUpdate)
}

// KeyedShard is a shard together with its source.
type KeyedShard struct {
	Key ShardKey
	*Shard
}

// EndpointShards holds one service's shards in order of precedence, which does
// not depend on the order in which they arrived.
type EndpointShards []KeyedShard

// Get returns the shard of one source, or nil.
func (s EndpointShards) Get(key ShardKey) *Shard {
	for _, shard := range s {
		if shard.Key == key {
			return shard.Shard
		}
	}
	return nil
}

// With returns a copy in which key holds shard, or nothing if shard is nil.
// Kubernetes precedes ServiceEntries, which precede etcd. Within a provider the
// local cluster comes first, and the others follow by name.
func (s EndpointShards) With(key ShardKey, shard *Shard, localCluster string) EndpointShards {
	next := slices.DeleteFunc(slices.Clone(s), func(old KeyedShard) bool { return old.Key == key })
	if shard != nil {
		next = append(next, KeyedShard{key, shard})
	}
	precedence := []Provider{Kubernetes, External, Etcd}
	slices.SortFunc(next, func(a, b KeyedShard) int {
		return cmp.Or(
			cmp.Compare(slices.Index(precedence, a.Key.Provider), slices.Index(precedence, b.Key.Provider)),
			TrueFirst(a.Key.Cluster == localCluster, b.Key.Cluster == localCluster),
			cmp.Compare(a.Key.Cluster, b.Key.Cluster),
		)
	})
	return next
}

// OnNode leaves out the endpoints that are known not to be on a node of a cluster.
func (s EndpointShards) OnNode(cluster, node string) EndpointShards {
	var narrowed EndpointShards
	for _, shard := range s {
		if shard.Key.Cluster != cluster {
			shard.Shard = &Shard{Service: shard.Service}
		} else if shard.ByNode != nil {
			shard.Shard = &Shard{Service: shard.Service, Endpoints: shard.ByNode[node]}
		}
		narrowed = append(narrowed, shard)
	}
	return narrowed
}

// OfPod returns the endpoints with a hostname in one cluster: the given one if it has any, or else the first that has.
func (s EndpointShards) OfPod(cluster, hostname string) EndpointShards {
	found := -1
	for i, shard := range s {
		if len(shard.ByHostname[hostname]) > 0 && (found < 0 || shard.Key.Cluster == cluster) {
			found = i
		}
	}
	if found < 0 {
		return EndpointShards{{Shard: &Shard{Service: s.Service()}}}
	}
	return EndpointShards{{s[found].Key, &Shard{Service: s[found].Service, Endpoints: s[found].ByHostname[hostname]}}}
}

// Service merges the shards' definitions: the first one stands, with the ports
// that only the others have. It is nil if no shard defines the service.
func (s EndpointShards) Service() *Service {
	var merged *Service
	for _, shard := range s {
		switch {
		case shard.Service == nil:
		case merged == nil:
			merged = shard.Service
		default:
			merged = merged.withPortsOf(shard.Service)
		}
	}
	return merged
}

// Described is Service, with what the workloads of all shards add to the definition.
func (s EndpointShards) Described() *DescribedService {
	service := s.Service()
	if service == nil {
		return nil
	}
	described := DescribedService{Service: service}
	for _, shard := range s {
		described.VIPs = append(described.VIPs, shard.vips()...)
		described.TLSClaims |= shard.TLSClaims()
		described.HasUnselected = described.HasUnselected || !shard.AllHave(service.Selector)
	}
	described.AllSidecars = described.TLSClaims != 0 && !slices.ContainsFunc(s, func(shard KeyedShard) bool { return shard.LacksSidecar() })
	return &described
}

// TrueFirst orders true before false, for use with cmp.Or.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
