package cache

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// keysOf spells out the wildcards that an edit concerns. Some keys may come twice.
func (e *Engine) keysOf(affected resolve.Affected, services resolve.Services) []resolve.Key {
	keys := affected.Keys
	if len(affected.Wildcards) == 0 {
		return keys
	}
	keys = append(keys, resolve.Key{Kind: resolve.HostKey, Name: resolve.NoHost}) // A pattern may be a sidecar's virtual host.
	for _, pattern := range affected.Wildcards {
		for host := range services.Matching(pattern) {
			keys = append(keys, resolve.Key{Kind: resolve.HostKey, Name: host})
		}
	}
	// A wildcard also covers names that clients dial and no service has. Many wildcards are not worth telling apart.
	e.mu.Lock()
	defer e.mu.Unlock()
	for d := range e.undefined {
		covers := func(pattern string) bool { return strings.HasSuffix(d.key.Name, pattern[len("*"):]) }
		if len(affected.Wildcards) > batchSize || slices.ContainsFunc(affected.Wildcards, covers) {
			keys = append(keys, d.key)
		}
	}
	return keys
}

// invalidateAll gives a backlog to each session that a change under some keys concerns, and returns those.
func (e *Engine) invalidateAll(keys []resolve.Key, changed time.Time) []*session {
	concerned, leaders := map[*session]struct{}{}, map[*session]bool{}
	backlogOf := func(s *session) *backlog {
		if s.leads == nil {
			concerned[s] = struct{}{}
		} else if !s.behind.Load() || !leaders[s] {
			leaders[s] = true
			for follower := range s.leads.followers {
				concerned[follower] = struct{}{}
				e.backlogOf(follower, changed)
			}
		}
		return e.backlogOf(s, changed)
	}
	var outdated []*resolution
	var hosts []string
	var routedTo []string
	// beyondServices means that a sidecar's or a gateway's own listeners and clusters may be concerned.
	rescoped, gatewaysChanged, beyondServices := map[string]bool{}, false, false
	inBatches(e, keys, func(key resolve.Key) {
		outdated = append(outdated, e.invalidate(key)...)
		switch {
		case key.Kind == resolve.ScopesKey:
			rescoped[key.Namespace] = true
		case key.Kind == resolve.HostKey && len(e.current.Services.Of(key.Name)) > 0:
			hosts = append(hosts, key.Name)
			e.reportConflicts(key.Name)
		case key.Kind == resolve.GatewaysKey:
			gatewaysChanged = true
		case key.Kind == resolve.RoutedToKey || key.Kind == resolve.BackendKey:
			routedTo = append(routedTo, key.Name)
		case key.Kind != resolve.UndefinedRoutesKey && key.Kind != resolve.AttachedKey && key.Kind != resolve.AttachedGroupsKey:
			beyondServices = true
		}
	})
	inBatches(e, outdated, func(r *resolution) {
		for _, sub := range r.subscribers {
			b := backlogOf(sub.session)
			b.outdated = append(b.outdated, sub)
		}
	})

	// A wildcard has no dependency on the names that it does not cover yet.
	everyHost := sync.OnceValue(e.hostNames)
	forManaged := slices.Concat([]string{resolve.NoHost}, routedTo, hosts)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.invalidating = false
	for s := range e.wildcardSessions() {
		switch {
		case rescoped[s.client.Namespace] || rescoped[e.current.Mesh().RootNamespace()] || gatewaysChanged && s.client.IsGateway:
			backlogOf(s).addUnexpanded(everyHost())
		case s.client.IsManaged() && !beyondServices:
			backlogOf(s).addUnexpanded(forManaged[1:])
		case s.client.IsManaged():
			backlogOf(s).addUnexpanded(forManaged)
		case len(hosts) > 0:
			backlogOf(s).addUnexpanded(hosts)
		}
	}
	return slices.Collect(maps.Keys(concerned))
}

// invalidate returns the resolutions that a change under a key has made out of date, each only
// the first time. The caller must resolve their subscribers again.
func (e *Engine) invalidate(key resolve.Key) (outdated []*resolution) {
	d := e.dependencies.Get(key)
	if d == nil {
		return nil
	}
	e.refresh(d)
	if d.invalidated == d.revision {
		return nil
	}
	d.invalidated = d.revision
	for _, r := range d.dependents {
		if r.edgeTo(d).revision != d.revision {
			outdated = r.outdate(outdated)
		}
	}
	return outdated
}
