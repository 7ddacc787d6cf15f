// Package etcd serves the endpoints that workloads register in etcd.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/pilotd/pilotd/pilot/internal/etcd/etcdclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

// retryBackoff spaces the rounds in which every member has failed in turn. With its jitter, a pause is 50 ms to 2 s.
var retryBackoff = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: time.Second}

// anySize lifts gRPC's limit, so that large values cannot keep the others from being read.
var anySize = grpc.MaxCallRecvMsgSize(math.MaxInt32)

// window is fixed, which spares the ping with which gRPC would measure bandwidth after every event.
const window = 4 << 20

// Options configures a Registry.
type Options struct {
	Client etcdclient.Options
	// Embedded, if set, gives the address of the only member, and Client.Endpoints is not used.
	Embedded func() (addr string, err error)
	// Timeout is how long etcd may delay the first sync. Zero means for ever.
	Timeout time.Duration
	// Services holds the values of --etcdService.
	Services []string
	Cluster  string
	Domain   string
	// Namespace owns those of Services whose host names no namespace.
	Namespace string

	Shards   model.ShardSink
	Findings *model.Findings
	Log      *slog.Logger
	Metrics  prometheus.Registerer
}

// ShardKey names the source of the registry's shards.
func ShardKey(cluster string) model.ShardKey {
	return model.ShardKey{Provider: model.Etcd, Cluster: cluster}
}

// Registry keeps the shard Etcd/<cluster> up to date. While etcd cannot be read, the last state stays.
type Registry struct {
	options Options
	members []string
	catalog *catalog
	health  *health
}

// New checks the options. It does not touch the network.
func New(options Options) (*Registry, error) {
	members := []string{"embedded"}
	if options.Embedded == nil {
		config, err := options.Client.Config()
		if err != nil {
			return nil, err
		}
		members = config.Endpoints
	}
	sources := []source{{prefix: registrations}}
	for _, text := range options.Services {
		s, err := parseSource(text, options.Namespace, options.Domain)
		if err != nil {
			return nil, fmt.Errorf("--etcdService %q: %w", text, err)
		}
		if !slices.Contains(sources, s) {
			sources = append(sources, s)
		}
	}
	return &Registry{
		options: options, members: members,
		catalog: newCatalog(options, sources), health: newHealth(options.Log, options.Findings, options.Metrics),
	}, nil
}

// Err returns nil while the view of etcd is current, and otherwise the cause.
func (r *Registry) Err() error { return r.health.err() }

// StaleSeconds returns the time since the view was current.
func (r *Registry) StaleSeconds() float64 { return r.health.staleSeconds() }

// Run follows one member after another until ctx ends. It calls synced once, after the first listing or the timeout.
func (r *Registry) Run(ctx context.Context, synced func()) {
	synced = sync.OnceFunc(synced)
	if r.options.Timeout > 0 {
		defer time.AfterFunc(r.options.Timeout, func() { r.health.timeOut(); synced() }).Stop()
	}
	for backoff := retryBackoff; ; {
		for _, member := range r.members {
			began := time.Now()
			err := r.followMember(ctx, member, func() { r.health.confirm(member); synced() })
			if ctx.Err() != nil {
				return
			}
			r.health.fail(member, err)
			if time.Since(began) > silenceLimit {
				backoff = retryBackoff
			}
		}
		if !sleep.For(ctx, backoff.Step()) {
			return
		}
	}
}

// followMember has a client of its own, which cannot drift to a member that is
// cut off, and which takes up credentials that have been rotated.
func (r *Registry) followMember(ctx context.Context, member string, current func()) error {
	options := r.options.Client
	if r.options.Embedded != nil {
		var err error
		if member, err = r.options.Embedded(); err != nil {
			return err
		}
	}
	options.Endpoints = []string{member}
	config, err := options.Config()
	if err != nil {
		return err
	}
	config.DialOptions = append(config.DialOptions, grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window))
	client, err := etcdclient.Connect(ctx, config)
	if err != nil {
		return fmt.Errorf("signing in as %s: %w", config.Username, plain(err))
	}
	defer client.Close()
	return follow(ctx, client.ActiveConnection(), r.catalog, current)
}

// plain takes gRPC's wrapping off an error.
func plain(err error) error {
	s, ok := status.FromError(err)
	switch {
	case s.Code() == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded):
		return errors.New("no answer in time")
	case ok:
		return errors.New(s.Message())
	default:
		return err
	}
}
