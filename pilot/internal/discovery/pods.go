package discovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// podID names a client's pod in the whole mesh.
type podID struct {
	cluster string
	model.PodKey
}

func podOf(client model.Client) podID {
	return podID{client.Cluster, model.PodKey{Namespace: client.Namespace, Name: client.Name}}
}

// followPod ties a new session to its pod, which may be known only later.
func (e *Engine) followPod(s *session) {
	id := podOf(s.claimed)
	sessions := e.sessionsByPod[id]
	insert(&sessions, s)
	e.sessionsByPod[id] = sessions
	e.refreshClient(s)
}

func (e *Engine) unfollowPod(s *session) {
	id := podOf(s.claimed)
	if delete(e.sessionsByPod[id], s); len(e.sessionsByPod[id]) == 0 {
		delete(e.sessionsByPod, id)
	}
}

func (e *Engine) podsChanged(changes []model.PodChange) {
	for _, change := range changes {
		if change.New == nil || change.Old != nil && change.Old.Workload == change.New.Workload {
			continue
		}
		e.mu.Lock()
		for s := range e.sessionsByPod[podID{change.Cluster, change.PodKey}] {
			e.refreshClient(s)
		}
		e.mu.Unlock()
	}
}

// refreshClient lets what the registry knows of a client's pod overrule what
// the client says. A client that outlives its pod stays as it was last known.
func (e *Engine) refreshClient(s *session) {
	id := podOf(s.claimed)
	pod := e.options.Pods.Get(id.cluster, id.PodKey)
	if pod == nil || s.proved && !runsAs(pod, s.claimed.ServiceAccount) {
		return
	}
	workload := *pod.Workload
	workload.Locality = cmp.Or(workload.Locality, s.claimed.Locality)
	workload.Network = cmp.Or(workload.Network, s.claimed.Network)
	if workload != s.client.Workload {
		s.client.Workload, s.likenesses = workload, nil
		s.resolveAll()
	}
}

// resolveAll works out every subscription again, after a change to the client.
func (s *session) resolveAll() {
	for _, subscriptions := range s.subscriptions {
		for _, sub := range slices.Collect(maps.Values(subscriptions)) {
			sub.askAgain()
		}
	}
	if _, wildcard := s.engine.wildcards[s]; wildcard {
		for _, name := range slices.Collect(maps.Keys(s.engine.hosts)) {
			s.cover(name)
		}
	}
}
