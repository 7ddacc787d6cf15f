package cache

import (
	"bytes"
	"context"
	"maps"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/prometheus/client_golang/prometheus"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/ads"
)

// serve puts an engine behind a real transport, in memory.
func serve(t *testing.T, e *Engine) (*ads.Server, *grpc.ClientConn) {
	e.MarkSynced()
	server, socket := ads.NewServer(e, time.Hour, e.options.Log, prometheus.NewRegistry()), bufconn.Listen(1<<20)
	transport := server.NewGRPCServer(insecure.NewCredentials())
	go func() { _ = transport.Serve(socket) }()
	conn, err := grpc.NewClient("passthrough:///pilotd", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return socket.Dial() }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = conn.Close()
		transport.Stop()
	})
	return server, conn
}

// envoy takes every cluster and, as a sidecar, every listener with its routes. It asks for the endpoints of those that have EDS. It answers only when told to. As the
// real one does, it tells what it holds when it reconnects, and leaves a new cluster warming until endpoints follow.
type envoy struct {
	client model.Proxy
	delta  bool
	// routes holds the route configurations that it asks for, and skips one cluster whose endpoints it does not.
	routes []string
	skips  string
	// listenersFirst turns round the order of its first requests, as a warming cluster does.
	listenersFirst bool

	stream  grpc.ClientStream
	hangUp  context.CancelFunc
	arrived chan response
	held    [xds.NumTypes]map[string]heldResource
	names   [xds.NumTypes][]string
	// version and nonce are those of the last response.
	version, nonce [xds.NumTypes]string
	warming        map[string]bool
	// received counts resources.
	received int
	// duplicates holds the names that one response listed twice, for which the real one rejects it.
	duplicates []string
}

type heldResource struct {
	version string
	bytes   []byte
}

type response struct {
	typ            xds.Type
	version, nonce string
	resources      []*discoveryv3.Resource
	removed        []string
}

func (c *envoy) connect(conn *grpc.ClientConn) {
	if c.hangUp != nil {
		c.hangUp()
		clear(c.warming) // No server can know of these, and Envoy gives up waiting for them.
	} else {
		c.warming, c.names[xds.Route] = map[string]bool{}, c.routes
		for typ := range c.held {
			c.held[typ] = map[string]heldResource{}
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	service := discoveryv3.NewAggregatedDiscoveryServiceClient(conn)
	if c.delta {
		c.stream, _ = service.DeltaAggregatedResources(ctx)
	} else {
		c.stream, _ = service.StreamAggregatedResources(ctx)
	}
	c.hangUp, c.arrived, c.nonce = cancel, make(chan response, 64), [xds.NumTypes]string{}
	go receive(c.stream, c.delta, c.arrived)
	for typ := range xds.NumTypes {
		if c.listenersFirst {
			typ = xds.NumTypes - 1 - typ
		}
		if typ == xds.Cluster || typ == xds.Listener && c.client.IsSidecar || len(c.names[typ]) > 0 {
			versions := map[string]string{}
			for name, held := range c.held[typ] {
				versions[name] = held.version
			}
			names := c.names[typ]
			if typ.HasWildcard() && len(names) > 0 {
				names = append(slices.Clone(names), xds.Wildcard)
			}
			c.send(typ, &discoveryv3.DeltaDiscoveryRequest{ResourceNamesSubscribe: names, InitialResourceVersions: versions})
		}
	}
}

func receive(stream grpc.ClientStream, delta bool, arrived chan<- response) {
	for {
		changes, whole := &discoveryv3.DeltaDiscoveryResponse{}, &discoveryv3.DiscoveryResponse{}
		if stream.RecvMsg(map[bool]proto.Message{true: changes, false: whole}[delta]) != nil {
			return
		}
		for _, packed := range whole.GetResources() {
			message, _ := packed.UnmarshalNew()
			fields := message.ProtoReflect()
			changes.Resources = append(changes.Resources, &discoveryv3.Resource{Name: fields.Get(fields.Descriptor().Fields().ByNumber(1)).String(), Resource: packed})
		}
		typ, _ := xds.TypeOf([]byte(changes.GetTypeUrl() + whole.GetTypeUrl()))
		arrived <- response{typ, changes.GetSystemVersionInfo() + whole.GetVersionInfo(), changes.GetNonce() + whole.GetNonce(), changes.GetResources(), changes.GetRemovedResources()}
	}
}

// send takes a request in the delta form, and sends what it means in the client's.
func (c *envoy) send(typ xds.Type, r *discoveryv3.DeltaDiscoveryRequest) {
	metadata, _ := structpb.NewStruct(map[string]any{"NAMESPACE": c.client.Namespace, "NODE_NAME": c.client.Node})
	r.Node, r.TypeUrl, r.ResponseNonce = &corev3.Node{Metadata: metadata}, typ.URL(), c.nonce[typ]
	metadata.Fields["ON_DEMAND"] = structpb.NewBoolValue(c.client.OnDemand)
	if c.client.IsSidecar {
		labels, _ := structpb.NewValue(map[string]any{"app": c.client.Labels.Get("app")})
		r.Node.Id, metadata.Fields["INTERCEPTION_MODE"], metadata.Fields["LABELS"] = "sidecar~", structpb.NewStringValue("REDIRECT"), labels
	}
	if c.delta {
		_ = c.stream.SendMsg(r)
		return
	}
	_ = c.stream.SendMsg(&discoveryv3.DiscoveryRequest{
		Node: r.GetNode(), TypeUrl: typ.URL(), ResourceNames: c.names[typ], VersionInfo: c.version[typ], ResponseNonce: c.nonce[typ], ErrorDetail: r.GetErrorDetail(),
	})
}

// answer applies the next response, if one has come. With a rejection it applies that all the same, as Envoy does for the clusters that it does not name.
func (c *envoy) answer(rejection *statuspb.Status) (answered bool) {
	synctest.Wait()
	if len(c.arrived) == 0 {
		return false
	}
	r := <-c.arrived
	before := maps.Clone(c.held[r.typ])
	if r.typ.HasWildcard() && !c.delta {
		clear(c.held[r.typ])
	}
	for _, name := range r.removed {
		delete(c.held[r.typ], name)
	}
	listed := setOf(r.removed)
	for _, resource := range r.resources {
		name, bytes := resource.GetName(), resource.GetResource().GetValue()
		if listed[name] {
			c.duplicates = append(c.duplicates, name)
		}
		listed[name] = true
		if r.typ.HasWildcard() || slices.Contains(c.names[r.typ], name) {
			c.held[r.typ][name] = heldResource{resource.GetVersion(), bytes}
		}
		if r.typ == xds.Cluster || r.typ == xds.Endpoint {
			c.warming[name] = r.typ == xds.Cluster && (c.warming[name] || !slices.Equal(before[name].bytes, bytes))
		}
	}
	c.version[r.typ], c.nonce[r.typ], c.received = r.version, r.nonce, c.received+len(r.resources)
	if r.typ != xds.Cluster {
		rejection = nil
	}
	c.send(r.typ, &discoveryv3.DeltaDiscoveryRequest{ErrorDetail: rejection})
	c.askForEndpoints()
	if r.typ == xds.Listener {
		c.askForRoutes()
	}
	return true
}

func (c *envoy) askForEndpoints() {
	var names []string
	for name, held := range c.held[xds.Cluster] {
		var cluster clusterv3.Cluster
		if proto.Unmarshal(held.bytes, &cluster) == nil && cluster.GetEdsClusterConfig() != nil && name != c.skips {
			names = append(names, name)
		}
	}
	c.ask(xds.Endpoint, names)
}

func (c *envoy) askForRoutes() {
	var names []string
	for _, held := range c.held[xds.Listener] {
		var listener listenerv3.Listener
		_ = proto.Unmarshal(held.bytes, &listener)
		for _, chain := range append(listener.GetFilterChains(), listener.GetDefaultFilterChain()) {
			for _, filter := range chain.GetFilters() {
				if manager := new(hcmv3.HttpConnectionManager); filter.GetTypedConfig().UnmarshalTo(manager) == nil {
					names = append(names, manager.GetRds().GetRouteConfigName())
				}
			}
		}
	}
	c.ask(xds.Route, slices.Compact(slices.Sorted(slices.Values(names))))
}

func (c *envoy) ask(typ xds.Type, names []string) {
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
	}
	added, dropped := without(names, c.names[typ]), without(c.names[typ], names)
	for _, name := range dropped {
		delete(c.held[typ], name)
	}
	c.names[typ] = names
	if len(added)+len(dropped) > 0 {
		c.send(typ, &discoveryv3.DeltaDiscoveryRequest{ResourceNamesSubscribe: added, ResourceNamesUnsubscribe: dropped})
	}
}

func (c *envoy) mentions(typ xds.Type, text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.held[typ])), func(held heldResource) bool { return bytes.Contains(held.bytes, []byte(text)) })
}

// converge has clients answer until nothing more comes, and lets every pause and deferral run out.
func converge(clients ...*envoy) {
	for range 3 {
		for busy := true; busy; {
			busy = false
			for _, c := range clients {
				busy = c.answer(nil) || busy
			}
		}
		time.Sleep(maxDeferral)
	}
}
