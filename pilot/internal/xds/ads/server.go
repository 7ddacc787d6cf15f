package ads

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	clusterservice "github.com/envoyproxy/go-control-plane/envoy/service/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointservice "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/pilotd/pilotd/pilot/internal/xds"
)

const (
	maxRequestBytes = 4 << 20
	// Envoy without ADS opens a stream per cluster.
	maxStreamsPerConnection = 10_000
	// A fixed window spares the ping with which gRPC would measure bandwidth on every ACK.
	flowControlWindow = 1 << 20
	// In a push or a rush of clients, every connection holds its buffers at
	// once. gRPC's 32 KiB each is far more than most messages need.
	readBufferBytes  = 2 << 10
	writeBufferBytes = 8 << 10

	warningsPerSecond, warningBurst = 1, 100
)

// Server serves discovery streams from one Source.
type Server struct {
	// OnStream, if it is set before serving begins, is called for each new stream.
	OnStream func()
	// Attach, likewise, is called once a stream has a Session. It returns nil for most. An error ends the stream.
	Attach func(ctx context.Context, node *corev3.Node, stream *Stream) (Attachment, error)

	source     Source
	ackTimeout time.Duration
	log        *slog.Logger
	metrics    *metrics
	// warnings paces the lines that clients can cause, and unlogged counts those dropped since the last.
	warnings *rate.Limiter
	unlogged atomic.Int64

	mu           sync.Mutex
	streams      map[*Stream]struct{}
	ignoredTypes map[string]bool
	closed       bool
}

// NewServer returns a server that closes streams which leave a response unanswered for ackTimeout.
func NewServer(source Source, ackTimeout time.Duration, log *slog.Logger, registry prometheus.Registerer) *Server {
	return &Server{
		source: source, ackTimeout: ackTimeout, log: log, metrics: newMetrics(registry), warnings: rate.NewLimiter(warningsPerSecond, warningBurst),
		streams: map[*Stream]struct{}{}, ignoredTypes: map[string]bool{},
	}
}

// NewGRPCServer returns a gRPC server with ADS, CDS and EDS, to which other services may be added.
func (s *Server) NewGRPCServer(creds credentials.TransportCredentials, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append([]grpc.ServerOption{
		codecOption(),
		grpc.Creds(trackingCredentials{creds}),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.ReadBufferSize(readBufferBytes),
		grpc.WriteBufferSize(writeBufferBytes),
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.StaticStreamWindowSize(flowControlWindow),
		grpc.StaticConnWindowSize(flowControlWindow),
		Keepalive(0),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	}, options...)...)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, services{server: s})
	clusterservice.RegisterClusterDiscoveryServiceServer(server, services{server: s})
	endpointservice.RegisterEndpointDiscoveryServiceServer(server, services{server: s})
	return server
}

func (s *Server) serve(transport grpc.ServerStream, delta bool, only string) error {
	stream := &Stream{
		server: s, transport: transport, delta: delta, onlyTypeURL: only,
		opened: time.Now(), wake: make(chan struct{}, 1),
	}
	for typ := range xds.NumTypes {
		stream.watches[typ] = watchState{typ: typ, delta: delta}
	}
	// Without ADS, what an earlier stream rejected may still stand.
	stream.watches[xds.Cluster].disputed = only != ""
	if !s.add(stream) {
		return errShuttingDown
	}
	defer s.remove(stream)
	if s.OnStream != nil {
		s.OnStream()
	}
	if conn := connectionOf(transport.Context()); conn != nil {
		conn.streams.Add(1)
		defer conn.streams.Add(-1)
	}

	stream.mu.Lock()
	stream.watchdog = time.AfterFunc(s.ackTimeout, stream.checkStall)
	stream.mu.Unlock()
	defer stream.watchdog.Stop()

	go stream.receive(nil)
	return stream.sendLoop()
}

func (s *Server) add(stream *Stream) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	s.streams[stream] = struct{}{}
	s.metrics.streams.Inc()
	return true
}

func (s *Server) remove(stream *Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.streams, stream)
	s.metrics.streams.Dec()
}

// Streams returns the number of open streams.
func (s *Server) Streams() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.streams)
}

func (s *Server) isOpen(stream *Stream) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, open := s.streams[stream]
	return open
}

func (s *Server) openStreams() []*Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.streams))
}

// warn logs what a client has done, unless clients have caused too many lines of late.
func (s *Server) warn(message string, attributes ...slog.Attr) {
	if !s.warnings.Allow() {
		s.unlogged.Add(1)
		return
	}
	if count := s.unlogged.Swap(0); count > 0 {
		attributes = append(attributes, slog.Int64("linesLeftOut", count))
	}
	s.log.LogAttrs(context.Background(), slog.LevelWarn, message, attributes...)
}

// ignoreType logs each type that is not served once, up to a number that no honest fleet reaches.
func (s *Server) ignoreType(nodeID, typeURL string) {
	const mostLogged = 32
	s.mu.Lock()
	first := !s.ignoredTypes[typeURL] && len(s.ignoredTypes) < mostLogged
	if first {
		s.ignoredTypes[typeURL] = true
	}
	s.mu.Unlock()
	if first {
		s.log.Warn("ignoring requests for a resource type that pilotd does not serve", "type", typeURL, "node", nodeID)
	}
}

// services maps the generated gRPC methods onto serve.
type services struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	clusterservice.UnimplementedClusterDiscoveryServiceServer
	endpointservice.UnimplementedEndpointDiscoveryServiceServer
	server *Server
}

func (s services) StreamAggregatedResources(t discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return s.server.serve(t, false, "")
}

func (s services) DeltaAggregatedResources(t discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return s.server.serve(t, true, "")
}

func (s services) StreamClusters(t clusterservice.ClusterDiscoveryService_StreamClustersServer) error {
	return s.server.serve(t, false, xds.Cluster.URL())
}

func (s services) DeltaClusters(t clusterservice.ClusterDiscoveryService_DeltaClustersServer) error {
	return s.server.serve(t, true, xds.Cluster.URL())
}

func (s services) StreamEndpoints(t endpointservice.EndpointDiscoveryService_StreamEndpointsServer) error {
	return s.server.serve(t, false, xds.Endpoint.URL())
}

func (s services) DeltaEndpoints(t endpointservice.EndpointDiscoveryService_DeltaEndpointsServer) error {
	return s.server.serve(t, true, xds.Endpoint.URL())
}
