package ads

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// world is a Source behind a real gRPC server. Its resources are Headers, whose
// first field is a name like that of every xDS type, and whose second is any text.
type world struct {
	t      *testing.T
	server *Server
	addr   string

	mu        sync.Mutex
	resources [xds.NumTypes]map[string]*Resource
	sessions  map[*worldSession]bool
}

type worldSession struct {
	world  *world
	stream *Stream
}

func newWorld(t *testing.T, ackTimeout time.Duration) *world {
	w := &world{t: t, sessions: map[*worldSession]bool{}}
	for typ := range xds.NumTypes {
		w.resources[typ] = map[string]*Resource{}
	}
	w.server = NewServer(w, ackTimeout, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	w.addr = socket.Addr().String()
	server := w.server.NewGRPCServer(insecure.NewCredentials())
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(server.Stop)
	return w
}

func (w *world) Open(_ context.Context, _ *corev3.Node, stream *Stream) (Session, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &worldSession{w, stream}
	w.sessions[s] = true
	return s, nil
}

func (s *worldSession) Update(typ xds.Type, _, _ []string) error {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	for name, resource := range s.world.resources[typ] {
		s.stream.Put(typ, name, resource, time.Time{})
	}
	return nil
}

func (*worldSession) Answered()           {}
func (*worldSession) Judged(Verdict) bool { return false }

func (s *worldSession) Close() {
	s.world.mu.Lock()
	defer s.world.mu.Unlock()
	delete(s.world.sessions, s)
}

// set takes "name=content", or "name" to delete. Clusters whose name starts with "warm" warm.
func (w *world) set(typ xds.Type, settings ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, setting := range settings {
		name, content, exists := strings.Cut(setting, "=")
		var resource *Resource
		if exists {
			value, err := proto.Marshal(&corev3.HeaderValue{Key: name, Value: content})
			must(w.t, err)
			resource = NewResource(typ, name, value)
			resource.Warms = typ == xds.Cluster && strings.HasPrefix(name, "warm")
		}
		w.resources[typ][name] = resource
		for s := range w.sessions {
			s.stream.Put(typ, name, resource, time.Now())
		}
	}
}

func (w *world) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient(w.addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(1<<16))
	must(w.t, err)
	w.t.Cleanup(func() { conn.Close() })
	return conn
}

// client speaks either form, and sends nothing unless told to.
type client struct {
	t        *testing.T
	world    *world
	stream   grpc.ClientStream
	delta    bool
	node     *corev3.Node
	names    [xds.NumTypes][]string
	nonces   [xds.NumTypes]string
	versions map[string]string
	barriers int
}

func (w *world) connect(delta bool) *client { return w.connectOn(w.dial(), delta) }

func (w *world) connectOn(conn *grpc.ClientConn, delta bool) *client {
	ctx, cancel := context.WithTimeout(w.t.Context(), time.Minute)
	w.t.Cleanup(cancel)
	c := &client{t: w.t, world: w, delta: delta, node: &corev3.Node{Id: "test"}, versions: map[string]string{}}
	service := discoveryv3.NewAggregatedDiscoveryServiceClient(conn)
	var err error
	if delta {
		c.stream, err = service.DeltaAggregatedResources(ctx)
	} else {
		c.stream, err = service.StreamAggregatedResources(ctx)
	}
	must(w.t, err)
	return c
}

func bothForms(t *testing.T, test func(t *testing.T, w *world, c *client)) {
	for name, delta := range map[string]bool{"sotw": false, "delta": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, time.Minute)
			test(t, w, w.connect(delta))
		})
	}
}

// send makes names the subscription, in the stream's form. Only the first request has the node.
func (c *client) send(typ xds.Type, nonce, rejection string, names ...string) {
	c.t.Helper()
	var detail *statuspb.Status
	if rejection != "" {
		detail = &statuspb.Status{Message: rejection}
	}
	var request proto.Message = &discoveryv3.DiscoveryRequest{
		Node: c.node, TypeUrl: typ.URL(), ResponseNonce: nonce, ErrorDetail: detail, ResourceNames: names,
	}
	if c.delta {
		request = &discoveryv3.DeltaDiscoveryRequest{
			Node: c.node, TypeUrl: typ.URL(), ResponseNonce: nonce, ErrorDetail: detail,
			ResourceNamesSubscribe: without(names, c.names[typ]), ResourceNamesUnsubscribe: without(c.names[typ], names),
		}
	}
	c.node, c.names[typ] = nil, names
	must(c.t, c.stream.SendMsg(request))
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (c *client) subscribe(typ xds.Type, names ...string) { c.send(typ, c.nonces[typ], "", names...) }
func (c *client) ack(typ xds.Type)                        { c.subscribe(typ, c.names[typ]...) }

// receive returns the next response as sorted "name=content" and "-name" items.
func (c *client) receive() (xds.Type, []string, error) {
	var url, nonce string
	var bodies []*anypb.Any
	var items []string
	if c.delta {
		var r discoveryv3.DeltaDiscoveryResponse
		if err := c.stream.RecvMsg(&r); err != nil {
			return 0, nil, err
		}
		url, nonce = r.TypeUrl, r.Nonce
		for _, resource := range r.Resources {
			bodies = append(bodies, resource.Resource)
			c.versions[resource.Name] = resource.Version
		}
		for _, name := range r.RemovedResources {
			items = append(items, "-"+name)
		}
	} else {
		var r discoveryv3.DiscoveryResponse
		if err := c.stream.RecvMsg(&r); err != nil {
			return 0, nil, err
		}
		url, nonce, bodies = r.TypeUrl, r.Nonce, r.Resources
		c.versions[url] = r.VersionInfo
	}
	for _, body := range bodies {
		var resource corev3.HeaderValue
		must(c.t, proto.Unmarshal(body.Value, &resource))
		if body.TypeUrl != url {
			c.t.Fatalf("a %s response holds a %s", url, body.TypeUrl)
		}
		items = append(items, resource.Key+"="+resource.Value)
	}
	typ, _ := xds.TypeOf([]byte(url))
	c.nonces[typ] = nonce
	slices.Sort(items)
	return typ, items, nil
}

// peek checks the next response and leaves it unanswered.
func (c *client) peek(want xds.Type, wantItems ...string) {
	c.t.Helper()
	typ, items, err := c.receive()
	must(c.t, err)
	if typ != want || !slices.Equal(items, wantItems) {
		c.t.Fatalf("got %s %q, want %s %q", typ, items, want, wantItems)
	}
}

func (c *client) expect(typ xds.Type, items ...string) {
	c.t.Helper()
	c.peek(typ, items...)
	c.ack(typ)
}

// expectSilence proves that nothing is due without waiting: it asks for a new
// route, whose type is sent last, and that must be the next response.
func (c *client) expectSilence() {
	c.t.Helper()
	c.barriers++
	name := fmt.Sprint("barrier", c.barriers)
	c.world.set(xds.Route, name+"=")
	c.subscribe(xds.Route, name)
	c.expect(xds.Route, name+"=")
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened:", what)
		}
	}
}
