package cache

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// liveView implements analysis.Live. Its sessions are those of the client that is asked about, if any.
type liveView struct {
	engine   *Engine
	sessions []*session
}

func (v liveView) Shards(service model.ServiceKey) model.EndpointShards {
	return v.engine.shardsOfService(service)
}

func (v liveView) FailedClosed(name xds.ClusterName) bool {
	v.engine.mu.Lock()
	defer v.engine.mu.Unlock()
	return slices.ContainsFunc(v.sessions, func(s *session) bool { return s.failedClosed(name) })
}

func (v liveView) RootsDiffer(a, b string) bool {
	differ := v.engine.options.RootsDiffer
	return a != b && differ != nil && differ(a, b)
}

func (v liveView) Unread() (names []string) {
	v.engine.locked(func() {
		for key := range v.engine.unread {
			names = append(names, key.String())
		}
	})
	slices.Sort(names)
	return names
}

func (v liveView) GetsSecret(gateway model.Account, name string) (gets, known bool) {
	const patience = 2 * time.Second
	source, answers := v.engine.options.Secrets, make(chan bool, 1)
	if source == nil {
		return false, false
	}
	defer source.Follow(gateway, name, func(secret *model.Secret) {
		select {
		case answers <- secret != nil:
		default:
		}
	})()
	select {
	case gets = <-answers:
		return gets, true
	case <-time.After(patience):
		return false, false
	}
}

func (v liveView) Resident(cluster, namespace string, workload *model.Workload) analysis.Resident {
	r := analysis.Resident{Cluster: cluster, Namespace: namespace, Workload: *workload}
	if r.Name == "" {
		return r
	}
	if pod := v.engine.options.Pods.Get(cluster, model.PodKey{Namespace: namespace, Name: r.Name}); pod != nil {
		r.IP, r.Ports = pod.IP, pod.Ports
	}
	v.engine.locked(func() {
		for s := range v.engine.addStreams(&r) {
			for _, sub := range s.subscriptions[xds.Listener] {
				_, isServer := sub.spec().(resolve.ServerListener)
				r.Listens = r.Listens || isServer
			}
		}
	})
	return r
}

// addStreams lets a workload's sessions overrule what its pod suggests, and returns them.
func (e *Engine) addStreams(r *analysis.Resident) map[*session]struct{} {
	sessions := e.sessionsByPod[podID{r.Cluster, model.PodKey{Namespace: r.Namespace, Name: r.Name}}]
	for s := range sessions {
		r.Connected, r.MayLackRBAC = true, r.MayLackRBAC || s.client.MayLackRBAC
		r.ServiceAccount = cmp.Or(r.ServiceAccount, s.client.ServiceAccount)
		switch {
		case s.client.IsManaged():
			r.Dataplane = model.Sidecar
		case r.Dataplane == model.Sidecar:
		case s.client.Proxyless && s.authenticated:
			r.Dataplane = model.Proxyless
		case r.Dataplane == model.NoDataplane:
			r.Dataplane = model.UnknownDataplane
		}
	}
	return sessions
}

func (v liveView) Residents() (all []analysis.Resident, complete bool) {
	e := v.engine
	e.options.Pods.Each(func(cluster, namespace string, pod *model.Pod) {
		all = append(all, residentOf(cluster, namespace, pod))
	})
	for batch := range slices.Chunk(all, batchSize) {
		e.locked(func() {
			for i := range batch {
				if batch[i].Dataplane == model.NoDataplane {
					e.addStreams(&batch[i])
				}
			}
		})
	}
	for service, shards := range e.Shards() {
		for _, shard := range shards {
			if shard.Key.Provider == model.Kubernetes {
				continue
			}
			for _, endpoint := range shard.Endpoints {
				all = append(all, analysis.Resident{Cluster: shard.Key.Cluster, Namespace: service.Namespace, Workload: *endpoint.Workload})
			}
		}
	}
	var connected []podID
	e.locked(func() { connected = slices.Collect(maps.Keys(e.sessionsByPod)) })
	connected = slices.DeleteFunc(connected, func(id podID) bool { return e.options.Pods.Get(id.cluster, id.PodKey) != nil })
	inBatches(e, connected, func(id podID) {
		for s := range e.sessionsByPod[id] { // Clients that give one name, or none, may still differ.
			if r := (analysis.Resident{Cluster: id.cluster, Namespace: id.Namespace, Workload: s.client.Workload}); len(all) == 0 || all[len(all)-1] != r {
				all = append(all, r)
			}
		}
	})
	return all, e.podsListed.Load()
}

func residentOf(cluster, namespace string, pod *model.Pod) analysis.Resident {
	return analysis.Resident{Cluster: cluster, Namespace: namespace, Workload: *pod.Workload, IP: pod.IP, Ports: pod.Ports}
}
