package admin

import (
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// shardsPage is keyed by host and then by namespace, as in istiod.
type shardsPage map[string]map[string]serviceShards

type serviceShards struct {
	Shards map[string][]endpointRow `json:"Shards"`
}

type endpointRow struct {
	Addresses      []string     `json:"addresses"`
	ServicePort    uint16       `json:"servicePort"`
	Health         string       `json:"health"`
	Workload       string       `json:"workload,omitempty"`
	Labels         model.Labels `json:"labels,omitzero"`
	ServiceAccount string       `json:"serviceAccount,omitempty"`
	Locality       string       `json:"locality,omitempty"`
	Network        string       `json:"network,omitempty"`
	Weight         uint32       `json:"weight,omitempty"`
}

func describeShards(all map[model.ServiceKey]model.EndpointShards) shardsPage {
	page := shardsPage{}
	for service, shards := range all {
		rows := map[string][]endpointRow{}
		for _, shard := range shards {
			endpoints := make([]endpointRow, len(shard.Endpoints))
			for i, e := range shard.Endpoints {
				endpoints[i] = describeEndpoint(e)
			}
			rows[shard.Key.String()] = endpoints
		}
		if page[service.Host] == nil {
			page[service.Host] = map[string]serviceShards{}
		}
		page[service.Host][service.Namespace] = serviceShards{rows}
	}
	return page
}

func describeEndpoint(e model.Endpoint) endpointRow {
	addresses := []string{xds.HostPort(e.Host(), e.Port)}
	if e.SecondIP.IsValid() {
		addresses = append(addresses, xds.HostPort(e.SecondIP.String(), e.Port))
	}
	w := e.Workload
	return endpointRow{
		Addresses: addresses, ServicePort: e.ServicePort, Health: e.Health.String(), Workload: w.Name, Labels: w.Labels,
		ServiceAccount: w.ServiceAccount, Locality: w.Locality.String(), Network: w.Network, Weight: w.Weight,
	}
}
