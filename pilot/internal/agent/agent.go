// Package agent runs beside a workload. It writes the workload's gRPC bootstrap file or runs its Envoy sidecar,
// keeps its certificates and serves them to an Envoy, relays its xDS streams to the secure port, reports
// whether it can start, and can register it in etcd.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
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
func Run(ctx context.Context, options Options, log *slog.Logger) (err error) {
	options.Workload.Group = groupOf(options)
	workload, security := options.Workload, options.Security
	file := bootstrapFile{path: options.BootstrapFile, workload: workload, log: log}
	if _, err := workload.bootstrap(); err != nil {
		return err
	}
	if err := checkFallbacks(options); err != nil {
		return err
	}
	security.caFallbacks = caFallbacks(options)
	announce := file.keepUpWith
	var sidecar *envoy
	if options.Sidecar.Envoy != "" {
		sidecar, err = newEnvoy(options, log)
		if err != nil {
			return err
		}
		announce = func(time.Duration) error { return nil } // SDS tells Envoy of each certificate.
	}
	// services are the tasks that a sidecar needs until it has drained.
	var tasks, services []task
	var certificates *certRotator
	if security.CAAddr != "" {
		certificates = newCertRotator(security, workload, announce, log)
		file.workload.CertDir, file.workload.CertRefresh = security.CertDir, refreshInterval(security.TTL)
		services = append(services, certificates.run)
	}
	if options.SDSSocket != "" {
		if certificates == nil {
			return errors.New("--sds needs certificates, and so does --envoy; give the secure port in --server or --caAddr")
		}
		socket, err := security.listen(ctx, options.SDSSocket)
		if err != nil {
			return fmt.Errorf("SDS socket %s: %w; --sdsSocket chooses another path", options.SDSSocket, err)
		}
		defer socket.Close()
		log.Info("serving SDS", "socket", options.SDSSocket)
		secrets := newSecrets()
		certificates.renewed = secrets.set
		if sidecar != nil {
			sidecar.certified, secrets.files = secrets.filled, newSecretWatch(secrets.cache, log)
			services = append(services, secrets.files.run)
		}
		services = append(services, secrets.serve(socket))
	}
	if options.Registration.wanted() && workload.Group == "" {
		registrar, err := newRegistrar(options.Registration, options.Workload, log)
		if err != nil {
			return err
		}
		registrar.certificates = certificates
		tasks = append(tasks, registrar.run)
	}
	ports := proxylessPorts(options, certificates, log)
	if sidecar != nil {
		ports = sidecarPorts(ctx, options, sidecar, certificates)
	}
	for _, port := range ports {
		if port.addr == "" {
			continue
		}
		socket, err := net.Listen("tcp", port.addr)
		if err != nil {
			return fmt.Errorf("%s: %w", port.name, err)
		}
		defer socket.Close()
		log.Info("listening", "statusAddr", socket.Addr().String())
		services = append(services, port.serve(socket))
	}
	var server *upstream
	if certificates != nil {
		server = newUpstream(workload, security, certificates.identity, log)
		follower := &trustFollower{upstream: server, rotator: certificates, readDelay: 2 * refreshInterval(security.TTL)}
		if sidecar != nil {
			follower.readDelay = sdsDelay
		}
		services = append(services, server.servers.run, follower.run)
	}
	if workload.Group != "" {
		member, err := newGroupMember(options, server, certificates, log)
		if err != nil {
			return err
		}
		if sidecar != nil {
			member.sidecar, sidecar.beforeDrain = sidecar.ready, member.awaitDeparture
		}
		tasks = append(tasks, member.run)
	}
	xds := workload.ServerURI
	if !security.Plaintext {
		path, err := filepath.Abs(cmp.Or(security.Socket, filepath.Join(filepath.Dir(file.path), "XDS")))
		if err != nil {
			return err
		}
		socket, err := security.listen(ctx, path)
		if err != nil {
			return fmt.Errorf("xDS socket %s: %w; --xdsSocket chooses another path", path, err)
		}
		defer socket.Close()
		log.Info("relaying xDS", "socket", path, "server", workload.ServerURI)
		xds, file.workload.ServerURI = path, (&url.URL{Scheme: "unix", Path: path}).String()
		file.workload.FallbackServerURIs = nil // The relay falls back in gRPC's place.
		services = append(services, (&relay{upstream: server, clusterID: workload.ClusterID, log: log, ended: certificates.standing.note}).serve(socket))
	}

	if certificates != nil {
		if err := os.MkdirAll(security.CertDir, 0o755); err != nil {
			return fmt.Errorf("%w; --certDir or $OUTPUT_CERTS chooses another folder", err)
		}
	}
	if sidecar == nil {
		err, tasks = file.write(), append(tasks, services...)
	} else {
		err, tasks = sidecar.writeBootstrap(xds, options.SDSSocket), append(tasks, sidecar.supportedBy(services)...)
	}
	if err != nil {
		return err
	}
	return runTasks(ctx, tasks, log)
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
