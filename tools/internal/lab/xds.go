package lab

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/proto"
)

// XDSOptions choose the kind of an [XDS] client. The zero value is an Envoy on state-of-the-world ADS.
type XDSOptions struct {
	Delta bool
	// Standalone, if CDS or EDS, uses that type's own service and not ADS.
	Standalone Type
	// Node stands in for a plain Envoy's; see [GRPCNode].
	Node *corev3.Node
}

// GRPCNode returns the node of a proxyless client in a namespace, the same on each call.
func GRPCNode(namespace string) *corev3.Node {
	return &corev3.Node{
		Id:            fmt.Sprintf("sidecar~127.0.0.1~app.%s~%[1]s.svc.cluster.local", namespace),
		UserAgentName: "gRPC Go",
	}
}

// XDS is a protocol-level xDS client. It asks only for what the test tells it
// to, acknowledges each response, and keeps them all. A resource that fails
// Envoy's validation, or comes twice in one response, fails the test.
type XDS struct {
	t       T
	options XDSOptions

	mu     sync.Mutex
	stream *xdsStream
	types  map[Type]*subscription
}

type subscription struct {
	names          []string
	version, nonce string
	held           map[string]proto.Message
	versions       map[string]string // by resource, in delta
	rejection      string
	history        []Response
}

// Response is one response that an [XDS] client got.
type Response struct {
	Resources map[string]proto.Message
	// Removed is set only in delta.
	Removed []string
}

// Addresses returns the [Addresses] of a cluster in an EDS response.
func (r Response) Addresses(cluster string) []string {
	assignment, _ := r.Resources[cluster].(*endpointv3.ClusterLoadAssignment)
	return Addresses(assignment)
}

// XDS opens a stream to pilotd.
func (p *Pilot) XDS(t T, options XDSOptions) *XDS {
	t.Helper()
	options.Node = cmp.Or(options.Node, &corev3.Node{Id: newClientName(), UserAgentName: "envoy"})
	x := &XDS{t: t, options: options, types: map[Type]*subscription{}}
	for _, typ := range []Type{CDS, EDS, LDS, RDS} {
		x.types[typ] = &subscription{held: map[string]proto.Message{}, versions: map[string]string{}}
	}
	x.Connect(p)
	t.Cleanup(x.Close)
	return x
}

// NodeID returns how pilotd knows the client.
func (x *XDS) NodeID() string { return x.options.Node.GetId() }

// Subscribe replaces the names that the client wants of a type. "*" is the
// wildcard, and so are no names in a first subscription to LDS or CDS.
func (x *XDS) Subscribe(typ Type, names ...string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.types[typ]
	before := s.names
	s.names = append([]string{}, names...) // not nil: nil means never subscribed
	if !slices.Contains(names, "*") && (len(names) > 0 || len(before) > 0) {
		maps.DeleteFunc(s.held, func(name string, _ proto.Message) bool { return !slices.Contains(names, name) })
		maps.DeleteFunc(s.versions, func(name, _ string) bool { return !slices.Contains(names, name) })
	}
	x.subscribe(typ, before, before == nil)
}

// Reject has the client NACK each later response of a type with this message,
// and keep what it holds. An empty message has it accept again.
func (x *XDS) Reject(typ Type, message string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.types[typ].rejection = message
}

// Held returns the resources of a type that the client has now, by name.
func (x *XDS) Held(typ Type) map[string]proto.Message {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.types[typ].held)
}

// Responses returns every response of a type so far, over all of the client's streams.
func (x *XDS) Responses(typ Type) []Response {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.types[typ].history)
}

// Err returns why the stream ended, or nil while it is open.
func (x *XDS) Err() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.stream.err
}

// AwaitErr waits for the stream to end, and returns why it did.
func (x *XDS) AwaitErr() error {
	x.t.Helper()
	Eventually(x.t, func() error {
		if x.Err() == nil {
			return fmt.Errorf("the stream of %s is open", x.NodeID())
		}
		return nil
	})
	return x.Err()
}

// eventually is Eventually, but gives up once the stream has ended.
func (x *XDS) eventually(check func() error) {
	x.t.Helper()
	Eventually(x.t, func() error {
		ended := x.Err()
		err := check()
		if err != nil && ended != nil {
			return hopeless{fmt.Errorf("%w, and the stream ended: %w", err, ended)}
		}
		return err
	})
}

// ExpectNames waits until the client holds exactly these resources of a type.
func (x *XDS) ExpectNames(typ Type, names ...string) {
	x.t.Helper()
	x.eventually(func() error { return sameNames(string(typ), slices.Collect(maps.Keys(x.Held(typ))), names) })
}

// AwaitResponses waits until n responses of a type have come, and returns all that have.
func (x *XDS) AwaitResponses(typ Type, n int) []Response {
	x.t.Helper()
	x.eventually(func() error {
		if got := len(x.Responses(typ)); got < n {
			return fmt.Errorf("%d responses of %s, want %d", got, typ, n)
		}
		return nil
	})
	return x.Responses(typ)
}

// ExpectEndpoints waits until a cluster has exactly these [Addresses], and
// returns its assignment. It subscribes to the cluster's endpoints if need be.
func (x *XDS) ExpectEndpoints(cluster string, addresses ...string) (assignment *endpointv3.ClusterLoadAssignment) {
	x.t.Helper()
	x.mu.Lock()
	names := x.types[EDS].names
	x.mu.Unlock()
	if !slices.Contains(names, cluster) {
		x.Subscribe(EDS, append(slices.Clone(names), cluster)...)
	}
	x.eventually(func() error {
		var ok bool
		if assignment, ok = x.Held(EDS)[cluster].(*endpointv3.ClusterLoadAssignment); !ok {
			return fmt.Errorf("no assignment for %s", cluster)
		}
		return sameNames("endpoints of "+cluster, Addresses(assignment), addresses)
	})
	return assignment
}
