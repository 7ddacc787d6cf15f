package cache

import (
	"cmp"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// podID names a client's pod in the whole mesh.
type podID struct {
	cluster string
	model.PodKey
}

func podOf(client model.Proxy) podID {
	return podID{client.Cluster, model.PodKey{Namespace: client.Namespace, Name: client.Name}}
}

// bindPod ties a new session to its pod, which may be known only later.
func (e *Engine) bindPod(s *session) {
	id := podOf(s.claimed)
	sessions := e.sessionsByPod[id]
	insert(&sessions, s)
	e.sessionsByPod[id] = sessions
	e.refreshClient(s)
	if s.authenticated && s.client.Dataplane == model.NoDataplane {
		e.auditSoon() // It has an agent after all.
	} else {
		e.auditStreamSoon(s)
	}
}

// auditStreamSoon follows the start and the end of a stream, which may be all that is known of its workload.
func (e *Engine) auditStreamSoon(s *session) {
	if e.podsListed.Load() && s.client.Dataplane != model.Sidecar && s.client.Dataplane != model.Proxyless {
		e.auditLiveSoon()
	}
}

// hasAgent reports whether a pod has a stream that showed a credential.
func (e *Engine) hasAgent(pod podID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for s := range e.sessionsByPod[pod] {
		if s.authenticated {
			return true
		}
	}
	return false
}

func (e *Engine) unbindPod(s *session) {
	id := podOf(s.claimed)
	delete(e.sessionsByPod[id], s)
	if len(e.sessionsByPod[id]) == 0 {
		delete(e.sessionsByPod, id)
	}
	e.auditStreamSoon(s)
}

func (e *Engine) podsChanged(changes []model.PodChange) {
	if e.podClasses.update(changes) {
		e.auditLiveSoon()
	}
	for _, change := range changes {
		if change.New == nil || change.Old != nil && change.Old.Workload == change.New.Workload && change.Old.Ports == change.New.Ports {
			continue
		}
		var outdated []*session
		e.mu.Lock()
		for s := range e.sessionsByPod[podID{change.Cluster, change.PodKey}] {
			if e.refreshClient(s) {
				e.auditLiveSoon() // Its pod takes the place of what it has claimed.
				if s.follows != nil && s.follows.key != s.proxyKey(s.follows.key.AttributeMask) {
					s.goAlone()
				}
				outdated = append(outdated, s)
				s.resolveAllAgain()
			}
		}
		e.mu.Unlock()
		for _, s := range outdated {
			s.catchUp()
		}
	}
}

// refreshClient lets what the registry knows of a client's pod overrule what
// the client says. A client that outlives its pod stays as it was last known.
func (e *Engine) refreshClient(s *session) (changed bool) {
	id := podOf(s.claimed)
	pod := e.options.Pods.Get(id.cluster, id.PodKey)
	if pod == nil || s.authenticated && !runsAs(pod, s.claimed.ServiceAccount) {
		return false
	}
	workload := *pod.Workload
	workload.Locality = cmp.Or(workload.Locality, s.claimed.Locality)
	workload.Network = cmp.Or(workload.Network, s.claimed.Network)
	client := s.client
	client.Workload = workload
	if client.IsManaged() {
		client.Ports = pod.Ports
	}
	changed = client != s.client
	if changed {
		s.client, s.proxyKeys = client, nil
	}
	return changed
}

// resolveAllAgain leaves the session a backlog of all that it has, after a change to the client.
func (s *session) resolveAllAgain() {
	b := s.engine.backlogOf(s, time.Time{})
	b.outdated = append(b.outdated, s.allSubscriptions()...)
	if _, wildcard := s.engine.wildcards[s]; wildcard {
		b.addUnexpanded(s.engine.hostNames())
	}
}
