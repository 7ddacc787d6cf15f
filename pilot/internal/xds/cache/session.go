package cache

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// syncWait is how long a stream waits for the first sync. It is well under the
// 15 seconds after which gRPC takes silence to mean that a resource does not exist.
const syncWait = 5 * time.Second

var errInterception = status.Error(codes.Unimplemented,
	"Envoy listeners are not supported, except for a sidecar: a node whose id starts with sidecar~, with the metadata INTERCEPTION_MODE=REDIRECT. "+
		"pilotd serves CDS, EDS and RDS to any Envoy, and all four types to proxyless gRPC (node metadata GENERATOR=grpc)")

// outlet is the part of an ads.Stream that the engine uses.
type outlet interface {
	Put(typ xds.Type, name string, resource *ads.Resource, changed time.Time)
	Withhold(typ xds.Type, name string, guess *ads.Resource)
	SetPartial(typ xds.Type, partial bool)
	StopWaiting(typ xds.Type)
	Held(typ xds.Type) (names []string)
	Holds(typ xds.Type, name string) bool
	Names(typ xds.Type, name string) bool
	Unconfirmed(typ xds.Type) (names []string)
	Resumed(typ xds.Type) ads.Resumption
	Responded(typ xds.Type, name string) bool
	Settled(typ xds.Type) bool
	Batch(puts func()) (due bool)
	Share(typ xds.Type, set ads.Set)
	Advance(typ xds.Type, set ads.Set, changed time.Time)
	Shares(typ xds.Type, name string) bool
	Own(typ xds.Type, name string) (shared bool)
	Unshare(typ xds.Type) (names []string)
}

// session is the engine's side of one stream. The engine's mutex guards it.
type session struct {
	engine *Engine
	stream outlet
	// claimed is what the client says of itself. client adds what is known of its pod.
	claimed, client model.Proxy
	// proxyKeys caches client.ProxyKey by mask.
	proxyKeys []model.ProxyKey
	// authenticated means that a credential backs the claimed namespace and service account.
	authenticated bool
	subscriptions [xds.NumTypes]map[string]*subscription
	wildcard      [xds.NumTypes]bool
	// secrets is nil unless the client is a gateway. The engine's mutex does not guard it.
	secrets *streamSecrets

	// follows is the set that the client takes its clusters from.
	follows *sharedSet
	// joining is true until its stream has the set, and leaving once it no longer has.
	joining, leaving bool
	// leads is set for a session that has no client, and no stream.
	leads *sharedSet
	// unknownNames counts the names that the client asks for and that do not exist.
	unknownNames int
	// strays holds the demands that were met, though they were for no service.
	strays map[netip.AddrPort]struct{}
	// rejections is nil while the client has rejected no cluster, unless its streams share them.
	rejections *rejections

	// resumed tells for which types the client held something when it connected.
	// resuming is set during the first request of such a type.
	resumed  [xds.NumTypes]bool
	resuming bool
	// withheld holds the subscriptions of which the client has been told nothing yet, for doubt.
	withheld map[*subscription]struct{}
	// mayWait tells for which types doubt may be holding up the first response.
	mayWait  [xds.NumTypes]bool
	presumed map[*subscription]presumption

	deferred      map[*subscription]*deferredUpdate
	deferralTimer *time.Timer
	// drained holds when each listener of a grpc-js server last changed.
	drained map[*subscription]time.Time
	// deferring mirrors len(deferred) > 0, and behind that there is a backlog, so that an ordinary request takes no lock for them.
	deferring, behind atomic.Bool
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
	client, authenticated, err := e.identify(ctx, node)
	if err != nil {
		return nil, err
	}
	// Envoy demands in no other form, and only this one tells which listeners and scopes a returning client holds.
	if !stream.Delta() || !stream.Aggregated() {
		client.OnDemand, client.ScopedRoutes = false, false
	}
	s := &session{stream: stream, claimed: client, authenticated: authenticated}
	s.secrets = e.secretsOf(ctx, client, stream)
	if client.Proxyless {
		stream.LimitResponseSize(e.oversizeReporter(s))
	}
	if client.KeepsDeleted {
		stream.KeepDeleted()
	}
	if stream.Aggregated() {
		return e.start(s), nil
	}
	s.claimed.EDS = model.EDSSource{Cluster: xdsClusterOf(node), Delta: stream.Delta()}
	e.start(s).shareRejections(proxyIDOf(ctx, node, client))
	return s, nil
}

func (e *Engine) start(s *session) *session {
	s.engine, s.client = e, s.claimed
	s.inTurn(func() { e.bindPod(s) })
	return s
}

// inTurn does work that the client has asked for, with the engine's mutex held.
func (s *session) inTurn(work func()) {
	s.engine.turn.Lock()
	defer s.engine.turn.Unlock()
	s.engine.locked(work)
}

// inTurns leaves the engine's mutex free after every batch.
func inTurns[T any](s *session, items []T, work func(T)) {
	for batch := range slices.Chunk(items, batchSize) {
		s.inTurn(func() {
			for _, item := range batch {
				work(item)
			}
		})
	}
}

// Update implements ads.Session.
func (s *session) Update(typ xds.Type, added, dropped []string) error {
	if typ == xds.Listener && !s.client.Proxyless && !s.client.IsManaged() && slices.ContainsFunc(added, isInterceptionListener) {
		return errInterception
	}
	if typ == xds.Secret {
		return s.secrets.update(added, dropped)
	}
	// What it asks for now must fit what it holds.
	s.catchUp()
	// A delta request may drop a name and add it again, so drops go first.
	if err := s.setSubscribed(typ, dropped, false); err != nil {
		return err
	}
	return s.setSubscribed(typ, added, true)
}

// isInterceptionListener matches Istio's names: virtualInbound, virtualOutbound and IP_PORT.
func isInterceptionListener(name string) bool {
	return name == xds.Wildcard || name == xds.VirtualInbound || name == xds.VirtualOutbound || strings.Contains(name, "_")
}

func (s *session) setSubscribed(typ xds.Type, names []string, subscribed bool) (err error) {
	if len(names) == 0 {
		return nil
	}
	var resumed ads.Resumption
	var unexpanded []string
	var unnamed []*subscription
	var listed bool
	inTurns(s, names, func(name string) {
		if s.subscriptions[typ] == nil {
			s.subscriptions[typ] = make(map[string]*subscription, min(len(names), maxUnknownNames))
			resumed = s.stream.Resumed(typ)
			s.resumed[typ], s.resuming = resumed.Any(), resumed.Any()
			s.mayWait[typ] = s.resuming && typ.HasWildcard() && s.engine.anyInputUnread()
		}
		switch {
		case err != nil:
		case name == xds.Wildcard && typ.HasWildcard():
			unexpanded, unnamed = s.setWildcard(typ, subscribed)
			listed = subscribed && s.listsWildcard(typ)
		default:
			key := resourceKey{name, typ, subscribed}
			if subscribed && s.prepare(key) {
				defer s.engine.discardPrepared()
			}
			before := s.unknownNames
			s.resolve(s.subscriptions[typ][name], key)
			if s.unknownNames > before {
				err = s.checkUnknownNames()
			}
		}
	})
	inTurns(s, unnamed, (*subscription).resolveAgain)
	// A host that changes meanwhile is expanded by that change.
	inTurns(s, unexpanded, s.expandWildcard)
	if listed {
		s.takeWildcard(typ)
	}
	for s.behind.Load() && typ == xds.Cluster { // It has joined a set, or left one.
		s.inTurn(s.catchUpOnBatch)
	}
	if resumed.Any() {
		s.resume(typ, resumed)
	}
	s.Answered()
	return err
}

func (s *session) subscriptionsOf(typ xds.Type) map[string]*subscription {
	if s.subscriptions[typ] == nil {
		s.subscriptions[typ] = map[string]*subscription{}
	}
	return s.subscriptions[typ]
}

func (s *session) allSubscriptions() (all []*subscription) {
	for _, subscriptions := range s.subscriptions {
		all = slices.AppendSeq(slices.Grow(all, len(subscriptions)), maps.Values(subscriptions))
	}
	return all
}

func (s *session) proxyKey(mask model.AttributeMask) model.ProxyKey {
	for _, known := range s.proxyKeys {
		if known.AttributeMask == mask {
			return known
		}
	}
	s.proxyKeys = append(s.proxyKeys, s.client.ProxyKey(mask))
	return s.proxyKeys[len(s.proxyKeys)-1]
}

// Close implements ads.Session.
func (s *session) Close() {
	e := s.engine
	s.secrets.close()
	var all []*subscription
	s.inTurn(func() {
		s.wildcard = [xds.NumTypes]bool{}
		delete(e.wildcards, s)
		e.unbindPod(s)
		s.leaveRejections()
		if s.follows != nil {
			s.leaveSet()
		}
		all = s.allSubscriptions()
	})
	inTurns(s, all, func(sub *subscription) {
		if sub.session != nil {
			e.unsubscribe(sub)
		}
	})
	s.inTurn(s.dropBacklog)
}
