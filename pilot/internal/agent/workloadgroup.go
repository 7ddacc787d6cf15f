package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/autoregistration"
	"github.com/pilotd/pilotd/pilot/internal/live"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
	"github.com/pilotd/pilotd/pkg/probe"
)

const (
	// farewellPatience is how long a stopping agent tries to say so.
	farewellPatience = 2 * time.Second
	// departureNotice is ample for that to reach the workload's callers, by way of the API server.
	departureNotice = 3 * time.Second
)

// groupMember keeps the workload registered in a WorkloadGroup, on a stream of its own, and reports its health.
type groupMember struct {
	upstream *upstream
	rotator  *certRotator
	node     *corev3.Node
	log      *slog.Logger
	// own is nil unless the flags give a probe, which then takes the group's place.
	own      probe.Check
	schedule probe.Schedule
	// sidecar is nil without an Envoy.
	sidecar probe.Check

	// groupProbe is nil until pilotd has sent it.
	groupProbe live.Value[*networking.ReadinessProbe]
	verdict    live.Value[error]
	left       chan struct{}
}

// groupOf lets Istio's environment name a group only where that can work, since a VM may keep it and register in etcd.
func groupOf(options Options) string {
	if w := options.Workload; w.Group == "" && !options.Security.Plaintext && len(w.IPs) > 0 && !options.Registration.isForEtcd() {
		return w.groupInMetadata
	}
	return options.Workload.Group
}

func newGroupMember(options Options, server *upstream, rotator *certRotator, log *slog.Logger) (m *groupMember, err error) {
	r, p := options.Registration, options.Registration.Probe
	switch {
	case options.Security.Plaintext:
		return nil, errors.New("--workloadGroup needs the secure port in --server")
	case len(options.Workload.IPs) == 0:
		return nil, errors.New("to register the workload, give the address at which clients reach it in --ip or $INSTANCE_IP")
	case r.isForEtcd():
		return nil, errors.New("--workloadGroup takes the place of --etcdEndpoints and --service")
	}
	m = &groupMember{upstream: server, rotator: rotator, log: log, schedule: p.Schedule, left: make(chan struct{})}
	if p.isGiven() {
		if m.own, err = p.check(nil); err != nil {
			return nil, err
		}
	}
	if m.node, err = rotator.standing.node(); err != nil {
		return nil, err
	}
	m.node.Metadata.Fields[autoregistration.GroupKey] = structpb.NewStringValue(options.Workload.Group)
	m.node.Metadata.Fields[autoregistration.ReportsHealthKey] = structpb.NewStringValue("true")
	m.verdict.Store(errors.New("it has not passed its probe yet"))
	return m, nil
}

func (m *groupMember) run(ctx context.Context) error {
	defer close(m.left)
	go m.probe(ctx)
	for logged, pause := "", time.Duration(0); sleep.For(ctx, pause); {
		pause = time.Second/2 + rand.N(time.Second)
		if !m.rotator.current.Load().valid() {
			continue
		}
		if err := m.stay(ctx); ctx.Err() == nil && status.Code(err) != codes.Unavailable && err.Error() != logged {
			logged = err.Error()
			m.log.Warn("cannot register in the WorkloadGroup; still trying", "err", err)
		}
	}
	return nil
}

// awaitDeparture does for a VM what a preStop sleep does for a pod.
func (m *groupMember) awaitDeparture() {
	<-m.left
	time.Sleep(departureNotice)
}

// probe starts anew whenever the group's probe changes. The last verdict stands until there is another.
func (m *groupMember) probe(ctx context.Context) {
	for ctx.Err() == nil {
		spec, changed := m.groupProbe.Load()
		run, stop := context.WithCancel(ctx)
		go func() {
			select {
			case <-changed:
			case <-run.Done():
			}
			stop()
		}()
		check, schedule := m.own, m.schedule
		if check == nil && spec != nil {
			check, schedule = checkOf(spec), scheduleOf(spec)
		}
		if check != nil {
			m.awaitSidecar(run)
			schedule.Run(run, func(ctx context.Context) error { return cmp.Or(m.ready(ctx), check(ctx)) }, m.judge)
		}
		<-run.Done()
	}
}

// ready says why the workload could not take a call from the mesh, whatever its probe says.
func (m *groupMember) ready(ctx context.Context) error {
	if m.sidecar != nil {
		return m.sidecar(ctx)
	}
	_, err := m.rotator.identity()
	return err
}

// awaitSidecar keeps Envoy's start from costing a whole period of the probe.
func (m *groupMember) awaitSidecar(ctx context.Context) {
	for m.ready(ctx) != nil && sleep.For(ctx, firstRetry) {
		m.verdict.Store(errors.New("it is not ready for the mesh's calls"))
	}
}

func (m *groupMember) judge(verdict error) {
	if m.verdict.Store(verdict); verdict != nil {
		m.log.Warn("the workload fails its probe", "err", verdict)
	} else {
		m.log.Info("the workload passes its probe")
	}
}

// stay runs one stream, and returns why it ended.
func (m *groupMember) stay(ctx context.Context) error {
	// The stream outlives ctx for the last report.
	life, end := context.WithCancelCause(metadata.AppendToOutgoingContext(context.WithoutCancel(ctx), clusterHeader, m.rotator.workload.ClusterID))
	defer end(nil)
	conn, release, err := m.upstream.acquireChosen(end)
	if err != nil {
		return err
	}
	defer release()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewellPatience, func() { end(io.EOF) }) })()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(life, grpc.WaitForReady(true))
	if err != nil {
		return cmp.Or(context.Cause(life), err)
	}
	go func() { end(m.receiveProbes(stream)) }()
	// Recv reports the failure of a Send.
	_ = stream.Send(&discoveryv3.DiscoveryRequest{Node: m.node, TypeUrl: autoregistration.ProbeType})
	for {
		verdict, changed := m.verdict.Load()
		_ = stream.Send(healthReport(verdict))
		select {
		case <-changed:
		case <-life.Done():
			return context.Cause(life)
		case <-ctx.Done():
			_, _ = stream.Send(healthReport(errors.New("its agent has stopped"))), stream.CloseSend()
			<-life.Done()
			return ctx.Err()
		}
	}
}

func healthReport(verdict error) *discoveryv3.DiscoveryRequest {
	report := &discoveryv3.DiscoveryRequest{TypeUrl: autoregistration.HealthType}
	if verdict != nil {
		report.ErrorDetail = status.New(codes.Internal, strings.ToValidUTF8(verdict.Error(), "?")).Proto()
	}
	return report
}

func (m *groupMember) receiveProbes(stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient) error {
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, resource := range response.GetResources() {
			spec := &networking.ReadinessProbe{}
			if err := resource.UnmarshalTo(spec); err != nil {
				return err
			}
			if last := m.groupProbe.Get(); last == nil || !proto.Equal(last, spec) {
				m.groupProbe.Store(spec)
			}
		}
	}
}
