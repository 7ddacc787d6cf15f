package discovery

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/generate"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/plan"
	"github.com/pilotd/pilotd/pilot/internal/report"
)

// Explain says what a gRPC client would get for a target. A client that names a
// pod is taken as the registry knows it or, failing that, as it is connected.
func (e *Engine) Explain(target string, client model.Client) (report.Explanation, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if client.Cluster == "" {
		client.Cluster = e.options.Cluster
	}
	if client.Name != "" {
		id := podOf(client)
		pod, sessions := e.options.Pods.Get(id.cluster, id.PodKey), slices.Collect(maps.Keys(e.sessionsByPod[id]))
		switch {
		case len(sessions) > 0:
			client = sessions[0].client
		case pod != nil:
			client.Workload = *pod.Workload
		default:
			return report.Explanation{}, fmt.Errorf("cluster %s has no pod %s in namespace %s, and no such client is connected", id.cluster, id.Name, id.Namespace)
		}
	}
	client.Proxyless = true
	resolver := plan.Resolver{Catalog: currentPlans{e}, Domain: e.options.Domain, Client: &client}
	explanation := report.Explanation{Target: target, Client: report.Client{
		Pod: client.Name, Namespace: client.Namespace, Cluster: client.Cluster,
		Locality: client.Locality.String(), Network: client.Network, Labels: client.Labels,
	}}
	listener, ok := resolver.Resolve(ads.Listener, target).(plan.Listener)
	if !ok {
		hosts := slices.DeleteFunc(slices.Collect(maps.Keys(e.hosts)), func(name string) bool { return len(e.hosts[name].shards) == 0 })
		explanation.Problem = resolver.WhyUnknown(target, hosts)
		return explanation, nil
	}
	host := listener.Route.Host
	if service := resolver.Catalog.Plan(host).ServiceFor(client.Namespace); service != nil {
		explanation.Service = plan.HostPort(host, listener.Route.Port) + ", from " + service.Origin.String()
	}
	explanation.VirtualServices = resolver.VirtualServiceVerdicts(host)
	route, _ := resolver.Resolve(ads.Route, listener.Route.String()).(plan.Route)
	for rule := range route.Rules.All() {
		explanation.Routes = append(explanation.Routes, rule.Explain())
	}
	for _, name := range route.Clusters() {
		cluster, _ := resolver.Resolve(ads.Cluster, name.String()).(plan.Cluster)
		assignment, _ := resolver.Resolve(ads.Endpoint, name.String()).(plan.Assignment)
		explained := generate.Explain(cluster, assignment, e.shardsOf(assignment))
		explained.DestinationRules = resolver.DestinationRuleVerdicts(name)
		explanation.Clusters = append(explanation.Clusters, explained)
	}
	return explanation, nil
}

// Dump returns the resources of a connected client's streams, by type and in order of name.
func (e *Engine) Dump(pod model.PodKey) (resources [ads.NumTypes][]proto.Message, connected bool) {
	e.mu.Lock()
	var variants [ads.NumTypes]map[string]plan.Variant
	shards := map[plan.Variant]model.EndpointShards{}
	for typ := range variants {
		variants[typ] = map[string]plan.Variant{}
	}
	for id, sessions := range e.sessionsByPod {
		if id.PodKey != pod {
			continue
		}
		connected = true
		for s := range sessions {
			for typ, subscriptions := range s.subscriptions {
				for name, sub := range subscriptions {
					if sub.cell != nil {
						variants[typ][name], shards[sub.cell.variant] = sub.cell.variant, e.shardsOf(sub.cell.variant)
					}
				}
			}
		}
	}
	e.mu.Unlock()

	for typ, byName := range variants {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			resources[typ] = append(resources[typ], generate.Resource(byName[name], shards[byName[name]]))
		}
	}
	return resources, connected
}

// shardsOf returns the shards that go into a variant's resource.
func (e *Engine) shardsOf(variant plan.Variant) model.EndpointShards {
	if service, ok := variant.Reads(); ok && e.hosts[service.Host] != nil {
		return e.hosts[service.Host].shards[service.Namespace]
	}
	return nil
}
