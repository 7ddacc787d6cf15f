// Package agent runs beside a workload. It writes the workload's gRPC bootstrap
// file, reports whether that is usable, and can register the workload in etcd.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pilotd/pilotd/bootstrap"
	"github.com/pilotd/pilotd/pkg/probe"
)

const (
	// DefaultBootstrapFile is where Istio's grpc-agent template has the workload look.
	DefaultBootstrapFile = "/etc/istio/proxy/grpc-bootstrap.json"
	// ReadyPath is the path of the readiness probe.
	ReadyPath = "/healthz/ready"
)

// Options hold the flags of `pilotd agent`.
type Options struct {
	Workload      Workload
	BootstrapFile string
	// StatusAddr serves [ReadyPath], unless it is empty.
	StatusAddr   string
	Registration Registration
}

// task is one of the agent's lasting jobs. It returns nil once ctx has ended and
// it has cleaned up; an error stops the agent.
type task func(ctx context.Context) error

// Run runs the agent until ctx ends. It checks every option and binds its port
// before it writes anything, so a failed start leaves a running agent's file alone.
func Run(ctx context.Context, options Options, log *slog.Logger) error {
	config, err := options.Workload.bootstrap()
	if err != nil {
		return err
	}
	var tasks []task
	if options.Registration.wanted() {
		registrar, err := newRegistrar(options.Registration, options.Workload, log)
		if err != nil {
			return err
		}
		tasks = append(tasks, registrar.run)
	}
	if options.StatusAddr != "" {
		socket, err := net.Listen("tcp", options.StatusAddr)
		if err != nil {
			return fmt.Errorf("--statusAddr: %w", err)
		}
		defer socket.Close()
		log.Info("listening", "statusAddr", socket.Addr().String())
		tasks = append(tasks, serveStatus(socket, func(context.Context) error { return bootstrap.Check(options.BootstrapFile) }))
	}

	if err := config.WriteFile(options.BootstrapFile); err != nil {
		return fmt.Errorf("%w; --bootstrap or $GRPC_XDS_BOOTSTRAP chooses another path", err)
	}
	server := config.Servers[0].URI
	log.Info("wrote the bootstrap", "file", options.BootstrapFile, "node", config.Node.ID, "server", server)
	if strings.HasSuffix(server, ":15012") {
		log.Warn("the bootstrap asks for plaintext, but 15012 is the port for TLS; give the plaintext address in --server", "server", server)
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, task := range tasks {
		group.Go(func() error { return task(ctx) })
	}
	<-ctx.Done()
	log.Info("shutting down")
	return group.Wait()
}

func serveStatus(socket net.Listener, ready probe.Check) task {
	mux := http.NewServeMux()
	mux.Handle("GET "+ReadyPath, ready)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serving --statusAddr: %w", err)
		}
		return nil
	}
}
