package cache

import (
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// Envoys that are alike take the same clusters and endpoints, so those are resolved and stored once, in a sharedSet.
// Its leader is a session without a client, whose wildcards cover both types. Each follower's stream
// gets revisions of what the leader holds, and has a subscription of its own only for an exception:
//
//   - a name that the client asks for and the set lacks,
//   - one that is personal: it resolves by something in which followers differ, such as the node, and
//   - one that is on its way out of the set, since each client lets go of it in its own time.
//
// An Envoy that rejects a cluster, or whose pod changes, leaves the set and goes on alone.

// sharedTypes is in the order to publish them: endpoints are there before a cluster leads the client to them.
var sharedTypes = [...]xds.Type{xds.Endpoint, xds.Cluster}

// sharedSet is what its leader holds, and who follows it. The engine's mutex guards it.
type sharedSet struct {
	key       model.ProxyKey
	leader    *session
	followers map[*session]struct{}
	resources [xds.NumTypes]ads.Set
	// personal holds the hosts that each follower expands its own wildcard for.
	personal map[string]struct{}
	// exceptionsMade counts towards the size of a batch, since one name may make one for each follower.
	exceptionsMade int
}

// put is called after a change to what the leader holds. It is left to the caller to tell the followers.
func (set *sharedSet) put(member *subscription) {
	r := member.resolution
	set.resources[r.typ] = set.resources[r.typ].With(r.name, member.resource())
}

// mayShare is false where doubt or an earlier rejection sets the client apart.
func (s *session) mayShare() bool {
	rejected := s.rejections != nil && len(s.rejections.clusters)+len(s.rejections.refusedTLS) > 0
	return !s.client.Proxyless && !s.client.OnDemand && !rejected && (!s.resumed[xds.Cluster] || !s.engine.anyInputUnread())
}

// setKey lets the sidecars of a namespace's workloads share a set, unless their labels decide much of it.
func (s *session) setKey() model.ProxyKey {
	const mostPersonal = 8 // one in
	if s.client.IsSidecar {
		resolver, key := s.resolver(), s.proxyKey(model.AllButNodeAndLabels)
		resolver.Imports("", "")
		looked, _ := resolver.Client.Seen()
		if set := s.engine.sets[key]; key.Covers(looked) && (set == nil || len(set.personal) <= 1+len(s.engine.hosts)/mostPersonal) {
			return key
		}
	}
	return s.proxyKey(model.AllButNode)
}

// joinSet has the session follow the set of its kind, once it has caught up.
func (s *session) joinSet() {
	e, key := s.engine, s.setKey()
	set := e.sets[key]
	if set == nil {
		set = &sharedSet{key: key, followers: map[*session]struct{}{}}
		leader := &session{engine: e, client: key.Proxy(), leads: set}
		for _, typ := range sharedTypes {
			leader.subscriptions[typ] = map[string]*subscription{}
			leader.wildcard[typ] = typ == xds.Cluster || s.client.EDS == model.EDSSource{} // Without ADS, endpoints have other streams.
		}
		set.leader, e.sets[key] = leader, set
		e.backlogOf(leader, time.Time{}).addUnexpanded(e.hostNames())
	}
	s.follows, s.joining = set, true
	set.followers[s] = struct{}{}
	e.backlogOf(s, time.Time{})
}

// takeRevisions gives a follower's stream what the leader holds now.
func (s *session) takeRevisions() {
	set := s.follows
	for _, typ := range sharedTypes {
		if s.joining {
			s.stream.Share(typ, set.resources[typ])
		} else {
			s.stream.Advance(typ, set.resources[typ], s.engine.changedAt)
		}
	}
	if s.joining {
		s.joining = false
		s.engine.backlogOf(s, time.Time{}).addUnexpanded(slices.Collect(maps.Keys(set.personal)))
	}
}

// publish gives all followers one type at once, ahead of any backlog.
func (set *sharedSet) publish(typ xds.Type, changed time.Time) {
	for follower := range set.followers {
		follower.stream.Advance(typ, set.resources[typ], changed)
	}
}

// moveMember is Engine.move for a subscription of the leader.
func (set *sharedSet) moveMember(member *subscription, spec resolve.ResourceSpec) {
	e, r := set.leader.engine, member.resolution
	personal := !set.key.Covers(r.proxyKey.AttributeMask)
	if personal {
		spec = nil
		if name, _ := xds.ParseClusterName(r.name); r.typ == xds.Cluster {
			insert(&set.personal, name.Host)
		}
	}
	var exceptions []*subscription
	if spec == nil && member.entry != nil {
		for follower := range set.followers {
			// A cluster that no route can name simply goes.
			simply := r.typ == xds.Cluster && !personal && !follower.hasRoutes()
			if !simply && follower.stream.Own(r.typ, r.name) && follower.subscriptions[r.typ][r.name] == nil {
				exceptions = append(exceptions, follower.adopt(member))
			}
		}
	}
	e.attach(member, spec)
	set.put(member)
	if !r.wanted {
		e.unsubscribe(member)
	}
	set.exceptionsMade += len(exceptions)
	for _, sub := range exceptions {
		sub.session.resolve(sub, sharedKey(r.typ, r.name))
	}
}

// sharedKey is how a follower comes to have a name of its set.
func sharedKey(typ xds.Type, name string) resourceKey {
	return resourceKey{name, typ, typ == xds.Endpoint}
}

// adopt gives a follower a subscription of its own that starts from the leader's. The caller must resolve it.
func (s *session) adopt(member *subscription) *subscription {
	r, sub := member.resolution, &subscription{session: s}
	s.subscriptionsOf(r.typ)[r.name] = sub
	s.engine.setResolution(sub, r)
	s.engine.attach(sub, member.spec())
	return sub
}

// dropFromSet must come before a follower's own subscription to a cluster ends, or its stream would fall back on a stale one of the set.
func (s *session) dropFromSet(name string) {
	set := s.follows
	set.leader.subscriptions[xds.Cluster][name].resolveAgain()
	s.stream.Advance(xds.Cluster, set.resources[xds.Cluster], s.engine.changedAt)
}

// subscriptionTo returns the session's own or, for a name that it has from its set, the leader's. It may be nil.
func (s *session) subscriptionTo(typ xds.Type, name string) *subscription {
	if sub := s.subscriptions[typ][name]; sub != nil || s.follows == nil {
		return sub
	}
	if member := s.follows.leader.subscriptions[typ][name]; member.spec() != nil {
		return member
	}
	return nil
}

// goAlone leaves a follower a backlog of all that it has from its set. It follows the set until it has adopted that.
func (s *session) goAlone() {
	if s.follows == nil || s.leaving {
		return
	}
	s.joining, s.leaving = false, true
	b := s.engine.backlogOf(s, time.Time{})
	for _, typ := range sharedTypes {
		for _, name := range s.stream.Unshare(typ) {
			b.unadopted = append(b.unadopted, sharedKey(typ, name))
		}
	}
}

// adoptNext is one step of going alone.
func (s *session) adoptNext(b *backlog) {
	if len(b.unadopted) == 0 {
		s.leaveSet()
		b.addUnexpanded(s.engine.hostNames())
		return
	}
	key := b.unadopted[0]
	b.unadopted = b.unadopted[1:]
	if s.subscriptionsOf(key.typ)[key.name] != nil {
		return
	}
	var sub *subscription
	if member := s.follows.leader.subscriptions[key.typ][key.name]; member != nil {
		sub = s.adopt(member)
	}
	s.resolve(sub, key)
}

// leaveSet ends a set with its last follower. That resolves nothing, so it is quick enough to do in one go.
func (s *session) leaveSet() {
	set := s.follows
	s.follows, s.joining, s.leaving = nil, false, false
	delete(set.followers, s)
	if len(set.followers) > 0 {
		return
	}
	delete(s.engine.sets, set.key)
	for _, member := range set.leader.allSubscriptions() {
		s.engine.unsubscribe(member)
	}
	set.leader.dropBacklog()
}

// extraWork returns the number of exceptions that a leader has made since the last call.
func (s *session) extraWork() (exceptions int) {
	if s.leads != nil {
		exceptions, s.leads.exceptionsMade = s.leads.exceptionsMade, 0
	}
	return exceptions
}

// sharedMembers returns the leader's subscriptions that stand for the session's.
func (s *session) sharedMembers() []*subscription {
	if s.follows == nil {
		return nil
	}
	return slices.DeleteFunc(s.follows.leader.allSubscriptions(), func(member *subscription) bool {
		return !s.stream.Shares(member.resolution.typ, member.resolution.name)
	})
}
