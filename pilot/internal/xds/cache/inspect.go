package cache

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/analysis"
	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

const notSynced = "this replica serves nothing until its sources have synced; see pilotd status"

// Explain follows a client's call. A client that names a pod is taken as it is connected or, failing that, as the registry knows it.
func (e *Engine) Explain(call analysis.Call, client model.Proxy) (report.Explanation, error) {
	if !e.Synced() {
		return report.Explanation{Target: call.Target, Problem: notSynced}, nil
	}
	client, sessions, err := e.findClient(client)
	if err != nil {
		return report.Explanation{}, err
	}
	explanation := analysis.Explain(e.snapshot(), liveView{e, sessions}, client, call)
	explanation.Client.Connected = len(sessions) > 0
	return explanation, nil
}

// GatewayRoutes lists the ways through each Gateway.
func (e *Engine) GatewayRoutes() []report.GatewayRoute {
	if !e.Synced() {
		return []report.GatewayRoute{}
	}
	return analysis.GatewayRoutes(e.snapshot(), liveView{engine: e}, e.options.Cluster)
}

// findClient completes the description of a client, and returns its open streams.
func (e *Engine) findClient(client model.Proxy) (model.Proxy, []*session, error) {
	client.Cluster = cmp.Or(client.Cluster, e.options.Cluster)
	if client.Name == "" {
		return client, nil, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	id := podOf(client)
	if sessions := slices.Collect(maps.Keys(e.sessionsByPod[id])); len(sessions) > 0 {
		// The pod may run an Envoy too.
		grpcFirst := func(a, b *session) int { return model.TrueFirst(a.client.Proxyless, b.client.Proxyless) }
		return slices.MinFunc(sessions, grpcFirst).client, sessions, nil
	}
	pod := e.options.Pods.Get(id.cluster, id.PodKey)
	if pod == nil {
		return client, nil, fmt.Errorf("cluster %s has no pod %s in namespace %s, and no such client is connected", id.cluster, id.Name, id.Namespace)
	}
	client.Workload, client.IsSidecar = *pod.Workload, client.IsSidecar || pod.Workload.Dataplane == model.Sidecar
	client.Families = model.FamiliesOf(pod.IP, pod.SecondIP)
	return client, nil, nil
}

// failedClosed reports whether failClosed has taken a cluster's endpoints from the session.
func (s *session) failedClosed(name xds.ClusterName) bool {
	specOf := func(typ xds.Type) resolve.ResourceSpec { return s.subscriptions[typ][name.String()].spec() }
	cluster, _ := specOf(xds.Cluster).(resolve.Cluster)
	assignment, has := specOf(xds.Endpoint).(resolve.Assignment)
	return cluster.Closed || has && assignment == assignment.WithoutEndpoints()
}

// Dump returns the resources of a connected client's streams, by type and in order of name.
func (e *Engine) Dump(pod model.PodKey) (resources [xds.NumTypes][]proto.Message, connected bool) {
	e.mu.Lock()
	var specs [xds.NumTypes]map[string]resolve.ResourceSpec
	shards := map[resolve.ResourceSpec]model.EndpointShards{}
	for typ := range specs {
		specs[typ] = map[string]resolve.ResourceSpec{}
	}
	for id, sessions := range e.sessionsByPod {
		if id.PodKey != pod {
			continue
		}
		connected = true
		for s := range sessions {
			for _, sub := range append(s.allSubscriptions(), s.sharedMembers()...) {
				if entry := sub.entry; entry != nil {
					specs[entry.typ][entry.name], shards[entry.spec] = entry.spec, e.shardsOf(entry.spec)
				}
			}
		}
	}
	e.mu.Unlock()

	for typ, byName := range specs {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			resources[typ] = append(resources[typ], gen.Resource(byName[name], shards[byName[name]]))
		}
	}
	return resources, connected
}
