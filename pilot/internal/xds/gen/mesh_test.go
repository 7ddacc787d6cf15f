package gen

import (
	"errors"
	"log/slog"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/registry/serviceentry"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/xdslint"
)

const (
	testDomain  = "cluster.local"
	testCluster = "here"
)

// testMesh stands in for the engine: it turns objects and shards into resources.
type testMesh struct {
	rules  *resolve.ConfigIndex
	shards map[model.ServiceKey]model.EndpointShards
}

func newTestMesh(objects []*config.Object) *testMesh {
	m := &testMesh{shards: map[model.ServiceKey]model.EndpointShards{}}
	entries := serviceentry.New(serviceentry.Options{Shards: m, Pods: &model.PodIndex{}, Findings: model.NewFindings(slog.New(slog.DiscardHandler))})
	var changes []config.Change
	for _, object := range objects {
		changes = append(changes, config.Change{New: object})
	}
	entries.ApplyConfig(changes)
	m.rules, _ = resolve.NewConfigIndex(resolve.Settings{Domain: testDomain, Namespace: "istio-system"}).With(config.IREdits(changes))
	return m
}

func (m *testMesh) UpdateShards(update model.ShardUpdate) {
	for key, shard := range update.Shards {
		m.shards[key] = m.shards[key].With(update.Key, shard, testCluster)
	}
}

func (m *testMesh) Mesh() resolve.Mesh { return m.rules.Mesh }

func (m *testMesh) Lookup(key resolve.Key) resolve.Input {
	if key.Kind != resolve.HostKey {
		return resolve.Snapshot{Index: m.rules}.Lookup(key)
	}
	var services []*model.DescribedService
	for service, shards := range m.shards {
		if service.Host == key.Name && shards.Service() != nil {
			services = append(services, shards.Described())
		}
	}
	return m.rules.HostInput(key.Name, services)
}

// fetch returns nil if the resource does not exist.
func fetch[R proto.Message](m *testMesh, client *model.Proxy, typ xds.Type) func(name string) R {
	return func(name string) (resource R) {
		if spec := m.resolver(client).Resolve(typ, name); spec != nil {
			service, _ := spec.Reads()
			resource = Resource(spec, m.shards[service]).(R)
		}
		return resource
	}
}

func (m *testMesh) resolver(client *model.Proxy) resolve.Resolver {
	return resolve.Resolver{Catalog: m, Client: client.Track(), Lowering: LoweringFor(client.Proxyless)}
}

func (m *testMesh) source(client *model.Proxy) xdslint.Source {
	return xdslint.Source{
		Routes:    fetch[*routev3.RouteConfiguration](m, client, xds.Route),
		Cluster:   fetch[*clusterv3.Cluster](m, client, xds.Cluster),
		Endpoints: fetch[*endpointv3.ClusterLoadAssignment](m, client, xds.Endpoint),
	}
}

// lintGRPC dials a target, and reports whether it has a listener.
func (m *testMesh) lintGRPC(client model.Proxy, target string) (bool, error) {
	client.Proxyless = true
	listener := fetch[*listenerv3.Listener](m, &client, xds.Listener)(target)
	if listener == nil {
		return false, nil
	}
	return true, xdslint.GRPC(m.source(&client), listener)
}

// lintServer checks the listeners of each family, for libraries with and without RBAC.
func (m *testMesh) lintServer(server model.Proxy) (faults error) {
	server.Proxyless = true
	for _, address := range []string{"0.0.0.0:80", "[::]:81"} {
		for _, server.MayLackRBAC = range []bool{false, true} {
			listener := fetch[*listenerv3.Listener](m, &server, xds.Listener)("xds.istio.io/grpc/lds/inbound/" + address)
			faults = errors.Join(faults, xdslint.Server(m.source(&server), listener))
		}
	}
	return faults
}

// lintEnvoy checks all that a wildcard subscription to clusters covers, and the routes of the same names.
func (m *testMesh) lintEnvoy(client model.Proxy) (faults error) {
	source := m.source(&client)
	for key := range m.shards {
		for _, name := range m.resolver(&client).WildcardNames(xds.Cluster, key.Host) {
			if cluster := source.Cluster(name); cluster != nil {
				faults = errors.Join(faults, xdslint.Envoy(source, cluster))
			}
			if routes := source.Routes(name); routes != nil {
				faults = errors.Join(faults, xdslint.EnvoyRoutes(routes))
			}
		}
	}
	return faults
}
