package cache

import (
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

var local = model.ShardKey{Provider: model.Kubernetes, Cluster: "east"}

func newEngine() *Engine {
	log := slog.New(slog.DiscardHandler)
	return New(Options{
		Cluster: local.Cluster, Settings: resolve.Settings{Domain: "cluster.local", Namespace: "istio-system"}, Pods: &model.PodIndex{},
		Findings: model.NewFindings(log), Log: log, Metrics: prometheus.NewRegistry(),
	})
}

// flush ends every pause and hold, so that a test need not wait for timers.
func (e *Engine) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, h := range e.hosts {
		e.push(h)
	}
	for _, sessions := range e.sessionsByPod {
		for s := range sessions {
			s.endDeferrals()
		}
	}
}

// endDeferrals goes on while the end of one deferral begins another.
func (s *session) endDeferrals() {
	for range 3 {
		for _, deferral := range s.deferred {
			deferral.deadline = time.Time{}
		}
		s.endDueDeferrals()
	}
}

// recorder is an outlet that keeps what it was last given.
type recorder struct {
	mu               sync.Mutex
	held             map[resourceID]*ads.Resource
	puts, gatherings int
	// clusters is the shared set, if there is one, and own the names that are exceptions to it.
	clusters *ads.Set
	own      map[string]bool
	// acked is nil for a client that acknowledges everything at once.
	acked map[resourceID]*ads.Resource
}

func (r *recorder) Put(typ xds.Type, name string, resource *ads.Resource, _ time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.puts++
	if typ == xds.Cluster {
		r.own[name] = resource != nil
	}
	r.held[resourceID{typ, name}] = resource
	if resource == nil {
		delete(r.held, resourceID{typ, name})
	}
}

// Withhold and the rest are for streams that resume, which the tests of ads and the end-to-end ones cover.
func (r *recorder) Withhold(xds.Type, string, *ads.Resource) {}
func (r *recorder) SetPartial(xds.Type, bool)                {}
func (r *recorder) StopWaiting(xds.Type)                     {}
func (r *recorder) Unconfirmed(xds.Type) []string            { return nil }
func (r *recorder) Held(xds.Type) []string                   { return nil }
func (r *recorder) Names(xds.Type, string) bool              { return true }
func (r *recorder) Resumed(xds.Type) ads.Resumption          { return ads.Resumption{} }

func (r *recorder) Holds(typ xds.Type, name string) bool { return r.get(typ, name) != nil }

// A recorder shares only clusters. The tests of shared sets use real streams.
func (r *recorder) Share(typ xds.Type, set ads.Set) {
	if typ == xds.Cluster {
		r.clusters = &ads.Set{}
		r.Advance(typ, set, time.Time{})
	}
}

func (r *recorder) Advance(typ xds.Type, set ads.Set, _ time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if typ != xds.Cluster || r.clusters == nil {
		return
	}
	for change := range set.Since(*r.clusters) {
		if id := (resourceID{typ, change.Name}); change.New == nil && !r.own[id.name] {
			delete(r.held, id)
		} else if !r.own[id.name] {
			r.held[id] = change.New
		}
	}
	r.clusters = &set
}

func (r *recorder) Shares(typ xds.Type, name string) bool {
	return typ == xds.Cluster && r.clusters != nil && r.clusters.Get(name) != nil && !r.own[name]
}

func (r *recorder) Own(typ xds.Type, name string) bool {
	shared := r.Shares(typ, name)
	r.own[name] = r.own[name] || shared
	return shared
}

func (r *recorder) Unshare(typ xds.Type) (names []string) {
	for id := range r.held {
		if id.typ == typ {
			names = append(names, id.name)
		}
	}
	if typ == xds.Cluster {
		r.clusters = nil
	}
	return names
}

func (r *recorder) Batch(puts func()) bool {
	r.mu.Lock()
	before := maps.Clone(r.held)
	r.mu.Unlock()
	puts()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gatherings++
	return !maps.Equal(r.held, before)
}

func (r *recorder) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.puts
}

func (r *recorder) Responded(typ xds.Type, name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	id := resourceID{typ, name}
	unasked := typ == xds.Route && r.held[id] == nil
	return r.acked == nil || !unasked && r.acked[id].Equal(r.held[id])
}

func (r *recorder) Settled(xds.Type) bool { return true }

func (r *recorder) get(typ xds.Type, name string) *ads.Resource {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held[resourceID{typ, name}]
}

func (e *Engine) connect(client model.Proxy) (*session, *recorder) {
	r := &recorder{own: map[string]bool{}, held: map[resourceID]*ads.Resource{}}
	return e.start(&session{claimed: client, stream: r}), r
}

func (s *session) subscribe(typ xds.Type, name string) { s.mustSet(typ, []string{name}, true) }

func (s *session) mustSet(typ xds.Type, names []string, subscribed bool) {
	if err := s.setSubscribed(typ, names, subscribed); err != nil {
		panic(err)
	}
}

// reject is a client that has no certificate provider, and is given a cluster with TLS.
func (s *session) reject(cluster string) {
	s.subscribe(xds.Cluster, cluster)
	s.Judged(ads.Verdict{Names: []string{cluster}, Rejection: "no certificate provider"})
}

// rule parses an object given as "KIND NAMESPACE/NAME SPEC".
func rule(text string) *config.Object {
	fields := strings.SplitN(text, " ", 3)
	namespace, name, _ := strings.Cut(fields[1], "/")
	kind := config.Kinds[slices.IndexFunc(config.Kinds, func(k *config.Kind) bool { return k.Name == fields[0] })]
	result := config.ParseFile("f", local.Cluster, fmt.Appendf(nil, "{apiVersion: %s/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: %s}",
		kind.Group, kind.Name, namespace, name, fields[2])).Results[0]
	if result.Object == nil {
		panic(fmt.Sprint(text, result))
	}
	return result.Object
}

func (e *Engine) apply(rules ...*config.Object) {
	for _, object := range rules {
		e.applyChanges([]config.Change{{New: object}})
	}
}

func serviceKey(name string) model.ServiceKey {
	return model.KubeServiceKey(name, "shop", "cluster.local")
}

func clusterName(service string) string { return "outbound|7070||" + serviceKey(service).Host }

// podsUpdate gives a service count endpoints, numbered from first.
func podsUpdate(service string, first, count int) model.ShardUpdate {
	key := serviceKey(service)
	shard := &model.Shard{Service: &model.Service{ServiceKey: key, Ports: []model.Port{{Number: 7070}}}}
	for i := first; i < first+count; i++ {
		shard.Endpoints = append(shard.Endpoints, model.Endpoint{
			Address:     model.Address{IP: netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})},
			ServicePort: 7070, Port: 7070,
			Workload: &model.Workload{Locality: model.Locality{Region: "r", Zone: fmt.Sprint("z", i%3)}},
		})
	}
	return model.ShardUpdate{Key: local, Shards: map[model.ServiceKey]*model.Shard{key: shard}}
}

func (e *Engine) applyChanges(changes []config.Change) { e.ApplyConfig(config.IREdits(changes)) }
