package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// client is one xDS stream. It follows each resource
// to those that it names, and acknowledges every response.
type client struct {
	fleet   *fleet
	index   int
	watched []*service
	// service is nil unless the client is the sidecar of one of its pods.
	service *service
	pod     pod

	stream grpc.ClientStream
	node   *corev3.Node
	types  map[lab.Type]*subscription
	// seen holds the last change of each kind that the client has reported.
	seen map[*tracker]*change

	mu sync.Mutex
	// endpoints holds the latest assignment of each cluster.
	endpoints map[string]*resource
	// held has the names of all else that a sidecar was sent.
	held map[lab.Type]map[string]bool
}

type subscription struct {
	names          map[string]bool
	list           []string
	version, nonce string
}

func (c *client) describe() *corev3.Node {
	namespace := c.fleet.services[c.index%c.fleet.namespaces].namespace
	if c.service != nil {
		namespace = c.service.namespace
	}
	metadata := map[string]*structpb.Value{
		"NAMESPACE": structpb.NewStringValue(namespace), "CLUSTER_ID": structpb.NewStringValue("Kubernetes"),
		"SERVICE_ACCOUNT": structpb.NewStringValue("default"),
	}
	if !c.fleet.envoy {
		metadata["GENERATOR"] = structpb.NewStringValue("grpc")
	}
	node := &corev3.Node{
		Id:       fmt.Sprintf("sidecar~10.%d.%d.%d~client-%d.%s~%[5]s.svc.cluster.local", 1+c.index/250/250, c.index/250%250, 1+c.index%250, c.index, namespace),
		Locality: &corev3.Locality{Region: "region", Zone: zoneName(c.index % zones)},
		Metadata: &structpb.Struct{Fields: metadata},
	}
	if c.service != nil {
		labels := map[string]*structpb.Value{}
		for key, value := range c.service.podLabels() {
			labels[key] = structpb.NewStringValue(value)
		}
		metadata["LABELS"], metadata["INTERCEPTION_MODE"] = structpb.NewStructValue(&structpb.Struct{Fields: labels}), structpb.NewStringValue("REDIRECT")
		node.Id, node.Locality.Zone = fmt.Sprintf("sidecar~%s~%s.%s~%[3]s.svc.cluster.local", c.pod.ip, c.pod.name, namespace), zoneName(c.pod.zone)
		node.Extensions = []*corev3.Extension{{Name: "envoy.access_loggers.stats"}}
	}
	return node
}

// run tries again after a refusal, such as istiod's rate limit gives, until ctx ends.
func (c *client) run(ctx context.Context, conn *grpc.ClientConn) {
	for ctx.Err() == nil {
		if err := c.follow(ctx, conn); ctx.Err() == nil {
			c.fleet.lastError.Store(&err)
			time.Sleep(200 * time.Millisecond)
		}
	}
}

func (c *client) follow(ctx context.Context, conn *grpc.ClientConn) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	service := discoveryv3.NewAggregatedDiscoveryServiceClient(conn)
	if c.fleet.delta {
		c.stream, err = service.DeltaAggregatedResources(ctx)
	} else {
		c.stream, err = service.StreamAggregatedResources(ctx)
	}
	if err != nil {
		return err
	}
	c.node, c.types = c.describe(), map[lab.Type]*subscription{}
	var names []string
	for _, svc := range c.watched {
		names = append(names, svc.target())
		if c.fleet.first == lab.EDS {
			names[len(names)-1] = svc.cluster()
		}
	}
	if c.fleet.envoy {
		names = nil
	}
	for err = c.request(c.fleet.first, names); err == nil; {
		err = c.receive()
	}
	return err
}

// request adds names to a subscription, which may be none, and answers the last response.
func (c *client) request(typ lab.Type, added []string) error {
	s := c.types[typ]
	if s == nil {
		s = &subscription{names: map[string]bool{}}
		c.types[typ] = s
	}
	for _, name := range added {
		s.names[name] = true
	}
	if len(added) > 0 {
		s.list = slices.Collect(maps.Keys(s.names))
	}
	node := c.node
	c.node = nil
	if c.fleet.delta {
		return c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: string(typ), ResourceNamesSubscribe: added, ResponseNonce: s.nonce})
	}
	return c.stream.SendMsg(&discoveryv3.DiscoveryRequest{Node: node, TypeUrl: string(typ), ResourceNames: s.list, VersionInfo: s.version, ResponseNonce: s.nonce})
}

func (c *client) receive() error {
	var url, version, nonce string
	var bodies []*anypb.Any
	if c.fleet.delta {
		var r discoveryv3.DeltaDiscoveryResponse
		if err := c.stream.RecvMsg(&r); err != nil {
			return err
		}
		url, nonce = r.TypeUrl, r.Nonce
		for _, resource := range r.Resources {
			bodies = append(bodies, resource.Resource)
		}
	} else {
		var r discoveryv3.DiscoveryResponse
		if err := c.stream.RecvMsg(&r); err != nil {
			return err
		}
		url, version, nonce, bodies = r.TypeUrl, r.VersionInfo, r.Nonce, r.Resources
	}

	typ := lab.Type(url)
	next := map[lab.Type]lab.Type{lab.LDS: lab.RDS, lab.RDS: lab.CDS, lab.CDS: lab.EDS}[typ]
	if c.service != nil && typ == lab.RDS {
		next = ""
	}
	var wanted []string
	for _, body := range bodies {
		r, err := c.fleet.resources.decode(typ, body)
		if err != nil {
			return err
		}
		c.take(typ, r)
		for _, name := range r.refers {
			if s := c.types[next]; next != "" && (s == nil || !s.names[name]) {
				wanted = append(wanted, name)
			}
		}
	}
	c.types[typ].version, c.types[typ].nonce = version, nonce
	err := c.request(typ, nil)
	switch {
	case err != nil:
	case len(wanted) > 0:
		err = c.request(next, slices.Compact(slices.Sorted(slices.Values(wanted))))
	case c.service != nil && typ == lab.EDS && c.types[lab.LDS] == nil: // Envoy too has its clusters first.
		err = c.request(lab.LDS, nil)
	}
	return err
}

// hold notes a sidecar's resource. The sidecar has connected once it has all its routes.
func (c *client) hold(typ lab.Type, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	had := c.held[typ][name]
	c.held[typ][name] = true
	if !had && typ == lab.RDS && len(c.held[typ]) == len(c.types[typ].names) {
		c.fleet.connected.arrive()
	}
}

func (c *client) take(typ lab.Type, r *resource) {
	t := c.fleet.trackers[r.name]
	if c.service != nil && typ != lab.EDS {
		c.hold(typ, r.name)
		t = c.fleet.latest.Load()
	}
	if t == nil {
		return
	}
	if typ == lab.EDS {
		c.fleet.deliveries.Add(1)
		c.mu.Lock()
		_, had := c.endpoints[r.name]
		c.endpoints[r.name] = r
		c.mu.Unlock()
		if !had {
			c.fleet.connected.arrive()
		}
	}
	if change := t.change.Load(); change != nil && change.typ == typ && c.seen[t] != change && r.holds(change.marker) {
		c.seen[t] = change
		change.arrive()
	}
}
