package discovery

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// syncWait is how long a stream waits for the first sync. It is well under the
// 15 seconds after which gRPC takes silence to mean that a resource does not exist.
const syncWait = 5 * time.Second

var errInterception = status.Error(codes.Unimplemented,
	"Envoy listeners are not supported: pilotd does not generate the interception listeners of an Istio sidecar or gateway. "+
		"It serves CDS and EDS to Envoy, and all four types to proxyless gRPC (node metadata GENERATOR=grpc)")

// outlet is the part of an ads.Stream that the engine uses.
type outlet interface {
	Put(typ ads.Type, name string, resource *ads.Resource, changed time.Time)
	Acknowledged(typ ads.Type, name string) bool
}

// session is the engine's side of one stream. The engine's mutex guards it.
type session struct {
	engine *Engine
	stream outlet
	// claimed is what the client says of itself, and client that with what is known of its pod.
	claimed, client model.Client
	// proved means that a credential backs the claimed namespace and service account.
	proved        bool
	subscriptions [ads.NumTypes]map[string]*subscription
	wildcard      [ads.NumTypes]bool

	// rejectedClusters is the client's complaint about its last CDS response, if it has one.
	rejectedClusters string
	// refusedTLS holds, by name, the DNS clusters that the client has rejected while a rule requires TLS.
	refusedTLS map[string]*networking.ClientTLSSettings

	holds     map[*subscription]*hold
	holdTimer *time.Timer
	// drained holds when each listener of a Node server last changed.
	drained map[*subscription]time.Time
	// holding mirrors len(holds) > 0, so that an ordinary ACK takes no lock.
	holding atomic.Bool
}

// Open implements ads.Source.
func (e *Engine) Open(ctx context.Context, node *corev3.Node, stream *ads.Stream) (ads.Session, error) {
	if !e.Synced() {
		ctx, cancel := context.WithTimeout(ctx, syncWait)
		defer cancel()
		select {
		case <-e.synced:
		case <-ctx.Done():
			return nil, status.Error(codes.Unavailable, "pilotd is not ready: its sources have not synced yet")
		}
	}
	client, proved, err := e.identify(ctx, node)
	if err != nil {
		return nil, err
	}
	if !stream.Aggregated() {
		client.EDS = model.EDSSource{Cluster: xdsClusterOf(node), Delta: stream.Delta()}
	}
	return e.start(&session{stream: stream, claimed: client, proved: proved}), nil
}

func (e *Engine) start(s *session) *session {
	s.engine, s.client = e, s.claimed
	e.mu.Lock()
	defer e.mu.Unlock()
	e.followPod(s)
	return s
}

// Update implements ads.Session.
func (s *session) Update(typ ads.Type, added, dropped []string) error {
	if typ == ads.Listener && !s.client.Proxyless && slices.ContainsFunc(added, isInterceptionListener) {
		return errInterception
	}
	s.reserve(typ, len(added))
	// A delta request may drop a name and add it again, so drops go first.
	for _, name := range dropped {
		s.set(typ, name, false)
	}
	for _, name := range added {
		s.set(typ, name, true)
	}
	return nil
}

func (s *session) reserve(typ ads.Type, names int) {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	if s.subscriptions[typ] == nil {
		s.subscriptions[typ] = make(map[string]*subscription, names)
	}
}

// isInterceptionListener matches Istio's names: virtualInbound, virtualOutbound and IP_PORT.
func isInterceptionListener(name string) bool {
	return name == ads.Wildcard || name == "virtualInbound" || name == "virtualOutbound" || strings.Contains(name, "_")
}

func (s *session) set(typ ads.Type, name string, subscribed bool) {
	if name == ads.Wildcard && typ.HasWildcard() {
		s.setWildcard(typ, subscribed)
		return
	}
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	sub := s.subscription(typ, name)
	sub.named = subscribed
	s.engine.resolve(sub)
}

func (s *session) setWildcard(typ ads.Type, on bool) {
	e := s.engine
	e.mu.Lock()
	s.wildcard[typ] = on
	if slices.Contains(s.wildcard[:], true) {
		e.wildcards[s] = struct{}{}
	} else {
		delete(e.wildcards, s)
	}
	if !on {
		for _, sub := range s.subscriptions[typ] {
			e.resolve(sub)
		}
		e.mu.Unlock()
		return
	}
	hosts := slices.Collect(maps.Keys(e.hosts))
	e.mu.Unlock()

	// A host that changes meanwhile is covered by its replan.
	for _, name := range hosts {
		e.mu.Lock()
		s.cover(name)
		e.mu.Unlock()
	}
}

// cover subscribes to the names of one host that the session's wildcards now include.
func (s *session) cover(host string) {
	for typ := range ads.NumTypes {
		if !s.wildcard[typ] {
			continue
		}
		for _, name := range s.resolver(currentPlans{s.engine}).WildcardNames(typ, host) {
			if s.subscriptions[typ][name] == nil {
				s.engine.resolve(s.subscription(typ, name))
			}
		}
	}
}

func (s *session) subscription(typ ads.Type, name string) *subscription {
	sub := s.subscriptions[typ][name]
	if sub == nil {
		if s.subscriptions[typ] == nil {
			s.subscriptions[typ] = map[string]*subscription{}
		}
		sub = &subscription{session: s, typ: typ, name: name}
		sub.reads = sub.firstRead[:0]
		s.subscriptions[typ][name] = sub
	}
	return sub
}

func (s *session) resolver(catalog plan.Catalog) plan.Resolver {
	return plan.Resolver{Catalog: catalog, Domain: s.engine.options.Domain, Client: &s.client}
}

// Close implements ads.Session.
func (s *session) Close() {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.wildcards, s)
	e.unfollowPod(s)
	for _, subscriptions := range s.subscriptions {
		for _, sub := range subscriptions {
			e.unsubscribe(sub)
		}
	}
}

// currentPlans is a plan.Catalog that notes no dependency. It needs the engine's mutex.
type currentPlans struct {
	engine *Engine
}

func (c currentPlans) Plan(name string) plan.Plan {
	if h := c.engine.hosts[name]; h != nil {
		return c.engine.planOf(h)
	}
	return plan.Plan{}
}
