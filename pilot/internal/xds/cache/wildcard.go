package cache

import (
	"iter"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// setWildcard returns the hosts that are yet to be expanded, or the subscriptions that may have to end.
func (s *session) setWildcard(typ xds.Type, on bool) (unexpanded []string, unnamed []*subscription) {
	e := s.engine
	s.wildcard[typ] = on
	if slices.Contains(s.wildcard[:], true) {
		e.wildcards[s] = struct{}{}
	} else {
		delete(e.wildcards, s)
	}
	switch {
	case !on:
		if typ == xds.Cluster {
			s.goAlone()
		}
		return nil, slices.Collect(maps.Values(s.subscriptions[typ]))
	case typ == xds.Cluster && s.follows != nil:
		return nil, nil
	case typ == xds.Cluster && s.mayShare():
		s.joinSet()
		return nil, nil
	case s.resumed[typ] && e.servicesMayBeMissing():
		s.stream.SetPartial(typ, true)
	}
	if s.listsWildcard(typ) {
		return nil, nil // The caller takes its wildcardNames.
	}
	return e.hostNames(), nil
}

// expandWildcard subscribes to the names of one host that the session's wildcards now include.
// A follower's leader must have done so first.
func (s *session) expandWildcard(host string) {
	for typ := range xds.NumTypes {
		if !s.wildcard[typ] || s.leavesToSet(typ, host) {
			continue
		}
		resolver := s.resolver()
		for _, name := range resolver.WildcardNames(typ, host) {
			if s.subscriptions[typ][name] == nil {
				s.resolve(nil, resourceKey{name: s.sharedName(name), typ: typ})
			}
		}
		if looked, _ := resolver.Client.Seen(); s.leads != nil && !s.leads.key.Covers(looked) {
			insert(&s.leads.personal, host)
		}
	}
}

// sharedName returns the same text, so that a cluster and its endpoints need one copy.
func (s *session) sharedName(name string) string {
	if cluster := s.subscriptions[xds.Cluster][name]; cluster != nil {
		return cluster.resolution.name
	}
	return name
}

func (s *session) leavesToSet(typ xds.Type, host string) bool {
	if s.follows == nil || typ != xds.Cluster {
		return false
	}
	_, personal := s.follows.personal[host]
	return !personal || s.joining // It gets to those hosts once it has joined.
}

// wildcardSessions yields the leaders of sets, and then the sessions of clients that have a wildcard.
func (e *Engine) wildcardSessions() iter.Seq[*session] {
	return func(yield func(*session) bool) {
		for _, set := range e.sets {
			if !yield(set.leader) {
				return
			}
		}
		maps.Keys(e.wildcards)(yield)
	}
}

// nameList is what a wildcard of like sidecars covers, in one epoch.
type nameList struct {
	epoch  uint64
	typ    xds.Type
	key    model.ProxyKey
	notFor []string
	names  []string
}

// keptNameLists is for the kinds of sidecar that connect at one time.
const keptNameLists = 16

// listsWildcard reports whether a wildcard has far fewer names than the mesh has hosts.
func (s *session) listsWildcard(typ xds.Type) bool {
	return s.client.OnDemand || s.client.IsSidecar && typ == xds.Listener
}

// wildcardNames spares a rush of sidecars a walk through the mesh each. The caller must not hold the engine's mutex, or change the result.
func (s *session) wildcardNames(typ xds.Type) []string {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.nameLists = slices.DeleteFunc(e.nameLists, func(list nameList) bool { return list.epoch != e.epoch })
	for _, list := range e.nameLists {
		if list.typ == typ && s.fits(list.key, list.notFor) {
			return list.names
		}
	}
	list, client, snapshot, hosts := nameList{epoch: e.epoch, typ: typ}, s.client, e.current, e.hostNames()
	e.unlocked(func() {
		resolver := resolverFor(&client, &snapshot)
		for _, host := range hosts {
			if host != resolve.NoHost {
				list.names = append(list.names, resolver.WildcardNames(typ, host)...)
			}
		}
		slices.Sort(list.names)
		mask, notFor := resolver.Client.Seen()
		list.names, list.key, list.notFor = slices.Clone(slices.Compact(list.names)), client.ProxyKey(mask), notFor
	})
	e.nameLists = append(e.nameLists[max(0, len(e.nameLists)+1-keptNameLists):], list)
	return list.names
}

// takeWildcard subscribes to all that a listed wildcard covers.
func (s *session) takeWildcard(typ xds.Type) {
	if s.client.OnDemand {
		s.takeLearned(typ)
	}
	take := func(name string) {
		if s.wildcard[typ] && s.subscriptions[typ][name] == nil {
			s.resolve(nil, resourceKey{name: name, typ: typ})
		}
	}
	inTurns(s, s.wildcardNames(typ), take)
	s.inTurn(func() {
		for _, name := range s.resolver().WildcardNames(typ, resolve.NoHost) {
			take(name)
		}
	})
}
