// Package loadreport collects gRPC's load reports (LRS), which give proxyless services request metrics.
package loadreport

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	lrsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Mesh tells which of the names in a report are real, so that a client cannot make up labels.
type Mesh interface {
	// Identify returns the client behind a stream, or the status to end it with.
	Identify(context.Context, *corev3.Node) (model.Proxy, error)
	// Destination returns the host of a cluster's service, and the localities of its endpoints. The host is "" if the client has no such cluster.
	Destination(model.Proxy, xds.ClusterName) (host string, localities map[model.Locality]bool)
}

// Service is the load reporting service.
type Service struct {
	lrsv3.UnimplementedLoadReportingServiceServer
	mesh     Mesh
	interval time.Duration
	counts   *counts
	// closed is so once the streams must end.
	closed <-chan struct{}
}

// New returns a service that asks for a report at each interval, and ends its streams when ctx does.
func New(ctx context.Context, mesh Mesh, interval time.Duration, registry prometheus.Registerer) *Service {
	s := &Service{mesh: mesh, interval: interval, counts: newCounts(time.Now()), closed: ctx.Done()}
	registry.MustRegister(s.counts)
	return s
}

// Register adds the service to a server. A nil one adds nothing.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	if s != nil {
		lrsv3.RegisterLoadReportingServiceServer(server, s)
	}
}

// Edges returns the recent calls. A nil service has none.
func (s *Service) Edges() []Edge {
	if s == nil {
		return nil
	}
	return Sum(s.counts.edges(time.Now()))
}

// StreamLoadStats implements the service.
func (s *Service) StreamLoadStats(stream lrsv3.LoadReportingService_StreamLoadStatsServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	client, err := s.mesh.Identify(stream.Context(), first.GetNode())
	if err != nil {
		return err
	}
	if err := stream.Send(&lrsv3.LoadStatsResponse{SendAllClusters: true, LoadReportingInterval: durationpb.New(s.interval)}); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- s.receive(stream, client, first) }() // Recv fails once the handler has returned.
	select {
	case err := <-ended:
		return err
	case <-s.closed:
		return status.Error(codes.Unavailable, "this replica is shutting down")
	}
}

func (s *Service) receive(stream lrsv3.LoadReportingService_StreamLoadStatsServer, client model.Proxy, request *lrsv3.LoadStatsRequest) (err error) {
	reporter := reporter{Service: s, client: client, caller: callerOf(client), known: map[xds.ClusterName]destination{}}
	for ; err == nil; request, err = stream.Recv() {
		for _, stats := range request.GetClusterStats() {
			reporter.add(stats)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// callerOf names a workload as Istio's canonical service does, and never by its pod.
func callerOf(client model.Proxy) Caller {
	const longestName = 63
	labels := client.Labels
	name := cmp.Or(labels.Get("service.istio.io/canonical-name"), labels.Get("app.kubernetes.io/name"), labels.Get("app"), client.ServiceAccount, unknown)
	clip := func(text string) string {
		return strings.Clone(strings.ToValidUTF8(text[:min(len(text), longestName)], "")) // A series outlives the client's labels.
	}
	return Caller{clip(name), clip(client.Namespace)}
}

const unknown = "unknown"

// reporter counts the reports of one stream.
type reporter struct {
	*Service
	client model.Proxy
	caller Caller
	// known has what each cluster has led to. A report may come after its cluster has gone.
	known map[xds.ClusterName]destination
}

// destination is unset for a cluster that does not exist.
type destination struct {
	service, subset string
	localities      map[model.Locality]bool
}

// longestHost is DNS's limit. Under a headless Service, a name of any length would resolve.
const longestHost = 253

// learn asks the mesh about a cluster, and keeps the answer if there is such a one.
func (r reporter) learn(name xds.ClusterName) {
	if _, known := r.known[name]; !name.IsOutbound() || len(name.Host) > longestHost || !known && len(r.known) >= maxPerCaller {
		return
	}
	if host, localities := r.mesh.Destination(r.client, name); host != "" {
		// These are parts of the client's text, and would keep all of it in memory.
		name.Host, name.Subset = strings.Clone(name.Host), strings.Clone(name.Subset)
		r.known[name] = destination{host, name.Subset, localities}
	}
}

func (r reporter) add(stats *endpointv3.ClusterStats) {
	name, _ := xds.ParseClusterName(stats.GetClusterName())
	name, now := name.Whole(), time.Now()
	var asked bool
	// has asks the mesh at most once for each report, and only about something new.
	has := func(holds func(destination) bool) bool {
		if !holds(r.known[name]) && !asked {
			asked = true
			r.learn(name)
		}
		return holds(r.known[name])
	}
	key := series{caller: r.caller, service: unknown}
	if has(func(to destination) bool { return to.service != "" }) {
		key.service, key.subset = r.known[name].service, r.known[name].subset
	}
	r.counts.add(now, key, tally{dropped: stats.GetTotalDroppedRequests()})
	for _, part := range stats.GetUpstreamLocalityStats() {
		// The rest of a sub-zone is pilotd's own, for weights and priorities.
		subZone, _, _ := strings.Cut(part.GetLocality().GetSubZone(), "~")
		locality, placed := model.Locality{Region: part.GetLocality().GetRegion(), Zone: part.GetLocality().GetZone(), SubZone: subZone}, key
		if locality != (model.Locality{}) && has(func(to destination) bool { return to.localities[locality] }) {
			placed.locality = locality.String()
		}
		r.counts.add(now, placed, tally{succeeded: part.GetTotalSuccessfulRequests(), failed: part.GetTotalErrorRequests()})
	}
}
