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
	Together(puts func()) (due bool)
}

// session is the engine's side of one stream. The engine's mutex guards it.
type session struct {
	engine *Engine
	stream outlet
	// claimed is what the client says of itself, and client that with what is known of its pod.
	claimed, client model.Client
	// likenesses holds those of client that were needed so far.
	likenesses []model.Likeness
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
	// holding mirrors len(holds) > 0, and behind that there is a backlog, so that an ordinary request takes no lock for them.
	holding, behind atomic.Bool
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
	s.inTurn(func() { e.followPod(s) })
	return s
}

// inTurn does work that the client has asked for, with the engine's mutex held.
func (s *session) inTurn(work func()) {
	s.engine.turn.Lock()
	defer s.engine.turn.Unlock()
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	work()
}

func (s *session) inTurns(names []string, work func(name string)) {
	for batch := range slices.Chunk(names, batchSize) {
		s.inTurn(func() {
			for _, name := range batch {
				work(name)
			}
		})
	}
}

// Update implements ads.Session.
func (s *session) Update(typ ads.Type, added, dropped []string) error {
	if typ == ads.Listener && !s.client.Proxyless && slices.ContainsFunc(added, isInterceptionListener) {
		return errInterception
	}
	// What it asks for now must fit what it holds.
	s.catchUp()
	// A delta request may drop a name and add it again, so drops go first.
	s.set(typ, dropped, false)
	s.set(typ, added, true)
	return nil
}

// isInterceptionListener matches Istio's names: virtualInbound, virtualOutbound and IP_PORT.
func isInterceptionListener(name string) bool {
	return name == ads.Wildcard || name == "virtualInbound" || name == "virtualOutbound" || strings.Contains(name, "_")
}

func (s *session) set(typ ads.Type, names []string, subscribed bool) {
	var uncovered []string
	s.inTurns(names, func(name string) {
		if name == ads.Wildcard && typ.HasWildcard() {
			uncovered = s.setWildcard(typ, subscribed)
		} else {
			s.ask(s.subscriptionsOf(typ, len(names))[name], question{name, typ, subscribed})
		}
	})
	// A host that changes meanwhile is covered by its replan.
	s.inTurns(uncovered, s.cover)
}

func (s *session) subscriptionsOf(typ ads.Type, expected int) map[string]*subscription {
	if s.subscriptions[typ] == nil {
		s.subscriptions[typ] = make(map[string]*subscription, expected)
	}
	return s.subscriptions[typ]
}

// setWildcard returns the hosts that are yet to be covered.
func (s *session) setWildcard(typ ads.Type, on bool) []string {
	e := s.engine
	s.wildcard[typ] = on
	if slices.Contains(s.wildcard[:], true) {
		e.wildcards[s] = struct{}{}
	} else {
		delete(e.wildcards, s)
	}
	subscriptions := s.subscriptionsOf(typ, 0)
	if on {
		return slices.Collect(maps.Keys(e.hosts))
	}
	for _, sub := range subscriptions {
		sub.askAgain()
	}
	return nil
}

// cover subscribes to the names of one host that the session's wildcards now include.
func (s *session) cover(host string) {
	for typ := range ads.NumTypes {
		if !s.wildcard[typ] {
			continue
		}
		for _, name := range s.resolver(currentPlans{s.engine}).WildcardNames(typ, host) {
			if s.subscriptions[typ][name] == nil {
				s.ask(nil, question{name: name, typ: typ})
			}
		}
	}
}

func (s *session) resolver(catalog plan.Catalog) plan.Resolver {
	return plan.Resolver{Catalog: catalog, Domain: s.engine.options.Domain, Client: s.client.View()}
}

func (s *session) likeness(traits model.Traits) model.Likeness {
	for _, known := range s.likenesses {
		if known.Traits == traits {
			return known
		}
	}
	s.likenesses = append(s.likenesses, s.client.Likeness(traits))
	return s.likenesses[len(s.likenesses)-1]
}

// Close implements ads.Session.
func (s *session) Close() {
	s.inTurn(func() {
		s.dropBacklog()
		delete(s.engine.wildcards, s)
		s.engine.unfollowPod(s)
		for _, subscriptions := range s.subscriptions {
			for _, sub := range subscriptions {
				s.engine.unsubscribe(sub)
			}
		}
	})
}
