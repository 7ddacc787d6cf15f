package trust

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/pilot/internal/security/authn"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

const (
	// timePerRenewal is several times what a handshake, a token review and a signature take.
	timePerRenewal = 10 * time.Millisecond
	// maxSpread keeps one workload's streams from holding up all the others.
	maxSpread = 2 * time.Minute
	// maxDeparted bounds the VMs that are remembered. The earliest to leave are forgotten first.
	maxDeparted = 4096
)

// Service is pilotd's side.
type Service struct {
	wanted  func() (*ca.Wanted, <-chan struct{})
	cluster string
	// closed is so once the streams must end.
	closed <-chan struct{}

	mu        sync.Mutex
	workloads map[*workload]struct{}
	departed  []departure
}

type departure struct {
	id string
	at time.Time
}

// workload is one stream's. The service's mutex guards Held.
type workload struct {
	Held
	namespace string
}

// NewService returns one for a replica in a cluster, whose streams end when ctx does.
func NewService(ctx context.Context, wanted func() (*ca.Wanted, <-chan struct{}), cluster string, registry prometheus.Registerer) *Service {
	s := &Service{wanted: wanted, cluster: cluster, closed: ctx.Done(), workloads: map[*workload]struct{}{}}
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "pilotd_workload_certificates_overdue", Help: "Connected agents whose certificate has less than a quarter of its life left.",
	}, func() float64 {
		return float64(len(slices.DeleteFunc(s.snapshot(), func(w workload) bool { return !w.isOverdue() })))
	})
	return s
}

// Register adds the service to a server that authenticates its callers.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{{
		StreamName: methodName, ClientStreams: true, ServerStreams: true,
		Handler: func(_ any, transport grpc.ServerStream) error { return s.follow(transport) },
	}}}, nil)
}

func (s *Service) follow(transport grpc.ServerStream) error {
	caller, known := authn.CallerOf(transport.Context())
	if !known {
		return status.Error(codes.Unauthenticated, "only an authenticated workload may report")
	}
	stream, ended := Stream[Notice, Held]{transport}, make(chan error, 1)
	go func() { ended <- s.receive(stream, &workload{namespace: caller.Namespace}) }() // Receive fails once the handler has returned.
	for {
		wanted, changed := s.wanted()
		if wanted != nil {
			if err := stream.Send(Notice{*wanted, s.spread()}); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case err := <-ended:
			return err
		case <-s.closed:
			return status.Error(codes.Unavailable, "this replica is shutting down")
		}
	}
}

func (s *Service) receive(stream Stream[Notice, Held], w *workload) error {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.workloads, w); w.OutsidePod {
			s.departed = append(s.departed[max(len(s.departed)-maxDeparted+1, 0):], departure{s.idOf(*w), time.Now()})
		}
	}()
	for {
		held, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.mu.Lock()
		w.Held, s.workloads[w] = held, struct{}{}
		s.mu.Unlock()
	}
}

func (s *Service) spread() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(time.Duration(len(s.workloads))*timePerRenewal, maxSpread)
}

func (s *Service) snapshot() []workload {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]workload, 0, len(s.workloads))
	for w := range maps.Keys(s.workloads) {
		all = append(all, *w)
	}
	return all
}

// Lags returns Held.Lag for each connected agent, by CLUSTER/NAMESPACE/NAME.
func (s *Service) Lags() map[string]string {
	wanted, _ := s.wanted()
	lags := map[string]string{}
	for _, w := range s.snapshot() {
		id := s.idOf(w)
		lags[id] = cmp.Or(lags[id], w.Lag(*cmp.Or(wanted, &ca.Wanted{})))
	}
	return lags
}

func (s *Service) idOf(w workload) string {
	return WorkloadID(cmp.Or(w.Cluster, s.cluster), w.namespace, w.Name)
}

// Departed is for Progress.
func (s *Service) Departed() map[string]time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	gone := map[string]time.Duration{}
	for _, d := range s.departed {
		gone[d.id] = time.Since(d.at)
	}
	return gone
}

// FirstExpiry returns the workload whose certificate ends first, or "" if no agent is connected.
func (s *Service) FirstExpiry() (name string, at time.Time) {
	all := s.snapshot()
	if len(all) == 0 {
		return "", at
	}
	first := slices.MinFunc(all, func(a, b workload) int { return a.Expires.Compare(b.Expires) })
	return first.namespace + "/" + first.Name, first.Expires
}
