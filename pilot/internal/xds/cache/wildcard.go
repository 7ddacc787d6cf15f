package cache

import (
	"iter"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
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
	if typ == xds.Listener && s.client.IsSidecar {
		return nil, nil // The caller takes its listenerNames.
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
				s.resolve(nil, resourceKey{name: name, typ: typ})
			}
		}
		if looked, _ := resolver.Client.Seen(); s.leads != nil && !s.leads.key.Covers(looked) {
			insert(&s.leads.personal, host)
		}
	}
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

// listenerList is the names of the listeners of like sidecars, in one epoch.
type listenerList struct {
	epoch  uint64
	key    model.ProxyKey
	notFor []string
	names  []string
}

// keptListenerLists is for the kinds of sidecar that connect at one time.
const keptListenerLists = 16

// listenerNames spares a rush of sidecars a walk through the mesh each. The caller must not hold the engine's mutex, or change the result.
func (s *session) listenerNames() []string {
	e := s.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listenerLists = slices.DeleteFunc(e.listenerLists, func(list listenerList) bool { return list.epoch != e.epoch })
	for _, list := range e.listenerLists {
		if s.fits(list.key, list.notFor) {
			return list.names
		}
	}
	list, client, snapshot, hosts := listenerList{epoch: e.epoch}, s.client, e.current, e.hostNames()
	e.unlocked(func() {
		resolver := resolverFor(&client, &snapshot)
		for _, host := range hosts {
			list.names = append(list.names, resolver.WildcardNames(xds.Listener, host)...)
		}
		slices.Sort(list.names)
		mask, notFor := resolver.Client.Seen()
		list.names, list.key, list.notFor = slices.Clone(slices.Compact(list.names)), client.ProxyKey(mask), notFor
	})
	e.listenerLists = append(e.listenerLists[max(0, len(e.listenerLists)+1-keptListenerLists):], list)
	return list.names
}

func (s *session) takeListener(name string) {
	if s.wildcard[xds.Listener] && s.subscriptions[xds.Listener][name] == nil {
		s.resolve(nil, resourceKey{name: name, typ: xds.Listener})
	}
}
