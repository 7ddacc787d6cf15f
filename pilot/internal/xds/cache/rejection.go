package cache

import (
	"context"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/peer"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// rejections holds what one client has refused. The engine's mutex guards it.
type rejections struct {
	// clusters holds those that the client has rejected, and not accepted since.
	clusters map[string]struct{}
	// refusedTLS holds, by name, the policies of the DNS clusters that the client has rejected while they require TLS.
	refusedTLS map[string]ir.TrafficPolicy
	// sessions has several members for an Envoy without ADS, which is then known as proxy.
	sessions map[*session]struct{}
	proxy    proxyID
}

// proxyID ties an Envoy's streams together. Node ids may repeat, and anyone can claim one, so the address counts too.
type proxyID struct {
	node                      uint64
	address                   netip.Addr
	namespace, serviceAccount string
}

func proxyIDOf(ctx context.Context, node *corev3.Node, client model.Proxy) proxyID {
	id := proxyID{node: xxhash.Sum64String(node.GetId()), namespace: client.Namespace, serviceAccount: client.ServiceAccount}
	if from, ok := peer.FromContext(ctx); ok {
		socket, _ := netip.ParseAddrPort(from.Addr.String())
		id.address = socket.Addr()
	}
	return id
}

func (s *session) shareRejections(proxy proxyID) {
	s.inTurn(func() {
		s.rejections = s.engine.rejectionsByProxy[proxy]
		if s.rejections == nil {
			s.rejections = &rejections{proxy: proxy}
			s.engine.rejectionsByProxy[proxy] = s.rejections
		}
		insert(&s.rejections.sessions, s)
	})
}

func (s *session) leaveRejections() {
	if r := s.rejections; r != nil {
		delete(r.sessions, s)
		if len(r.sessions) == 0 && s.engine.rejectionsByProxy[r.proxy] == r {
			delete(s.engine.rejectionsByProxy, r.proxy)
		}
	}
}

// Judged implements ads.Session.
func (s *session) Judged(verdict ads.Verdict) (standing bool) {
	blamed := blamedBy(verdict)
	if verdict.Rejection != "" {
		s.inTurn(s.goAlone)
		defer s.catchUp()
	}
	var changed map[string]struct{}
	inTurns(s, verdict.Names, func(name string) {
		if s.rejections == nil {
			s.rejections = &rejections{sessions: map[*session]struct{}{s: {}}}
		}
		switch _, stood := s.rejections.clusters[name]; {
		case blamed[name] && !stood:
			insert(&s.rejections.clusters, name)
			insert(&changed, name)
		case verdict.Rejection == "" && stood:
			delete(s.rejections.clusters, name)
			insert(&changed, name)
		}
	})

	var sessions []*session
	s.inTurn(func() {
		if r := s.rejections; r != nil {
			// A cluster that has ceased to exist will be judged anew if it returns.
			maps.DeleteFunc(r.clusters, func(name string, _ struct{}) bool { return s.subscriptionTo(xds.Cluster, name).spec() == nil })
			standing = len(r.clusters) > 0
			if len(changed) > 0 {
				sessions = slices.Collect(maps.Keys(r.sessions))
			}
		}
	})
	inTurns(s, sessions, func(other *session) {
		other.goAlone()
		b := s.engine.backlogOf(other, time.Time{})
		for _, typ := range [...]xds.Type{xds.Cluster, xds.Endpoint} {
			for name, sub := range other.subscriptions[typ] {
				if _, concerned := changed[name]; concerned {
					b.outdated = append(b.outdated, sub)
				}
			}
		}
	})
	for _, other := range sessions {
		other.catchUp()
	}
	return standing
}

// clusterMention finds a cluster's name in a client's message, whatever punctuation follows.
var clusterMention = regexp.MustCompile(`outbound\|[^\s"',;()\[\]\\]*[^\s"',;()\[\]\\:.]`)

// blamedBy returns the clusters that a rejection is about. Clients name them, and apply the others. If the
// message was cut short, any that has an older version to fall back on may be among them. All
// are blamed if it names none, or one that it cannot mean.
func blamedBy(verdict ads.Verdict) map[string]bool {
	if verdict.Rejection == "" {
		return nil
	}
	named, all := clusterMention.FindAllString(verdict.Rejection, -1), setOf(verdict.Names)
	if verdict.CutShort() && len(named) > 0 {
		// The last name may be a part of one.
		return setOf(slices.Concat(named[:len(named)-1], verdict.Replaced))
	}
	if len(named) == 0 || slices.ContainsFunc(named, func(name string) bool { return !all[name] }) {
		return all
	}
	return setOf(named)
}

// failClosed takes the endpoints away from a client that rejected their cluster
// while a rule requires TLS. A client without a certificate provider does that,
// and would go on with the plaintext cluster that it had before.
func (s *session) failClosed(name string, spec resolve.ResourceSpec) resolve.ResourceSpec {
	r := s.rejections
	_, rejected := r.clusters[name]
	switch v := spec.(type) {
	case resolve.Assignment:
		if v.NeedsTLS && rejected {
			return v.WithoutEndpoints()
		}
	case resolve.Cluster:
		// A DNS name is in the cluster itself, so the client needs another that it
		// accepts. That ends its rejection, which must therefore be remembered.
		if v.Resolution == model.Static || !v.Policy.RequiresTLS() {
			delete(r.refusedTLS, name)
		} else if r.refusedTLS[name] == v.Policy || rejected {
			if r.refusedTLS == nil {
				r.refusedTLS = map[string]ir.TrafficPolicy{}
			}
			r.refusedTLS[name] = v.Policy
			return v.WithoutEndpoints()
		}
	}
	return spec
}
