// Package agent runs beside a workload. It writes the workload's gRPC bootstrap file or runs its Envoy sidecar,
// keeps its certificates and serves them to an Envoy, relays its xDS streams to the secure port, reports
// whether it can start, and can register it in etcd or in a WorkloadGroup.
package agent

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
)

// DefaultBootstrapFile is where Istio's grpc-agent template has the workload look.
const DefaultBootstrapFile = "/etc/istio/proxy/grpc-bootstrap.json"

// Options hold the flags of `pilotd agent`.
type Options struct {
	Workload      Workload
	Security      Security
	BootstrapFile string
	// StatusAddr serves [ReadyPath], unless it is empty.
	StatusAddr string
	// SDSSocket serves the certificates to an Envoy, unless it is empty.
	SDSSocket    string
	Registration Registration
	Sidecar      Sidecar
	AppProbes    AppProbes
}

// task is one of the agent's lasting jobs. It returns nil once ctx has ended and
// it has cleaned up; an error stops the agent.
type task func(ctx context.Context) error

// Run runs the agent until ctx ends. It checks every option and binds its sockets
// before it writes any file, so a failed start leaves a running agent's files alone.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	options.Workload.Group, options.Security.caFallbacks = groupOf(options), caFallbacks(options)
	if _, err := options.Workload.bootstrap(); err != nil {
		return err
	}
	if err := checkFallbacks(options); err != nil {
		return err
	}
	a := &assembly{Options: options, log: log, file: bootstrapFile{path: options.BootstrapFile, workload: options.Workload, log: log}}
	defer a.closeSockets()
	for _, step := range []func(context.Context) error{a.addSidecar, a.addCertificates, a.addSDS, a.addRegistration, a.addPorts, a.addRelay} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := a.writeFiles(); err != nil {
		return err
	}
	return runTasks(ctx, a.allTasks(), log)
}

func runTasks(ctx context.Context, tasks []task, log *slog.Logger) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, task := range tasks {
		group.Go(func() error { return task(ctx) })
	}
	<-ctx.Done()
	log.Info("shutting down")
	return group.Wait()
}

// bootstrapFile is the workload's bootstrap, and where it goes.
type bootstrapFile struct {
	path     string
	workload Workload
	log      *slog.Logger
}

func (f *bootstrapFile) write() error {
	config, err := f.workload.bootstrap()
	if err != nil {
		return err
	}
	if err := config.WriteFile(f.path); err != nil {
		return fmt.Errorf("%w; --bootstrap or $GRPC_XDS_BOOTSTRAP chooses another path", err)
	}
	f.log.Info("wrote the bootstrap", "file", f.path, "name", f.workload.Name, "namespace", f.workload.Namespace, "server", f.workload.ServerURI)
	return nil
}

// keepUpWith shortens the refresh interval if the CA grants much less time than was asked for.
func (f *bootstrapFile) keepUpWith(life time.Duration) error {
	if refreshInterval(life) > f.workload.CertRefresh/2 {
		return nil
	}
	next := *f
	next.workload.CertRefresh = refreshInterval(life)
	if err := next.write(); err != nil {
		return err
	}
	*f = next
	return nil
}
