package cache

import (
	"iter"
	"maps"
	"slices"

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
		if looked, _ := resolver.Client.Seen(); s.leads != nil && looked.HasNode() {
			insert(&s.leads.byNode, host)
		}
	}
}

func (s *session) leavesToSet(typ xds.Type, host string) bool {
	if s.follows == nil || typ != xds.Cluster {
		return false
	}
	_, byNode := s.follows.byNode[host]
	return !byNode || s.joining // It gets to those hosts once it has joined.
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
