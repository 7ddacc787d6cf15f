package cache

import (
	"context"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Identify returns the client behind a stream of load reports, as its pod describes it if there is one.
func (e *Engine) Identify(ctx context.Context, node *corev3.Node) (model.Proxy, error) {
	select {
	case <-e.synced:
	case <-ctx.Done():
		return model.Proxy{}, ctx.Err()
	}
	client, _, err := e.identify(ctx, node)
	id := podOf(client)
	if pod := e.options.Pods.Get(id.cluster, id.PodKey); pod != nil {
		client.Workload = *pod.Workload
	}
	return client, err
}

// Destination implements loadreport.Mesh. A pod's name gives its headless Service, since that name resolves whether or not the pod exists.
func (e *Engine) Destination(client model.Proxy, name xds.ClusterName) (host string, localities map[model.Locality]bool) {
	to, exists := resolve.Resolver{Catalog: e.snapshot(), Client: client.Track()}.Destination(name)
	if !exists {
		return "", nil
	}
	localities = map[model.Locality]bool{}
	for _, shard := range e.shardsOfService(to.Service.ServiceKey) {
		for _, endpoint := range shard.Endpoints {
			localities[endpoint.Workload.Locality] = true
		}
	}
	return to.Service.Host, localities
}
