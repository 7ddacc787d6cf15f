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
)

// assembly is an agent being put together. Each step adds a part if the options ask for it, and may use those before it.
type assembly struct {
	Options
	log  *slog.Logger
	file bootstrapFile

	// sidecar is nil without an Envoy, and the other two if the workload gets no certificates.
	sidecar      *envoy
	certificates *certRotator
	upstream     *upstream
	// relaySocket is empty if the workload dials its server itself.
	relaySocket string

	// services are the tasks that a sidecar needs until it has drained.
	tasks, services []task
	sockets         []net.Listener
}

func (a *assembly) addSidecar(context.Context) (err error) {
	if a.Sidecar.Envoy != "" {
		a.sidecar, err = newEnvoy(a.Options, a.log)
	}
	return err
}

func (a *assembly) addCertificates(context.Context) error {
	if a.Security.CAAddr == "" {
		return nil
	}
	refresh := refreshInterval(a.Security.TTL)
	announce, readDelay := a.file.keepUpWith, 2*refresh
	if a.sidecar != nil { // SDS tells Envoy of each certificate.
		announce, readDelay = func(time.Duration) error { return nil }, sdsDelay
	}
	a.file.workload.CertDir, a.file.workload.CertRefresh = a.Security.CertDir, refresh
	a.certificates = newCertRotator(a.Security, a.Workload, announce, a.log)
	a.upstream = newUpstream(a.Workload, a.Security, a.certificates.identity, a.log)
	follower := &trustFollower{upstream: a.upstream, rotator: a.certificates, readDelay: readDelay}
	a.services = append(a.services, a.certificates.run, a.upstream.servers.run, follower.run)
	return nil
}

func (a *assembly) addSDS(ctx context.Context) error {
	if a.SDSSocket == "" {
		return nil
	}
	if a.certificates == nil {
		return errors.New("--sds needs certificates, and so does --envoy; give the secure port in --server or --caAddr")
	}
	socket, err := a.Security.listen(ctx, a.SDSSocket)
	if err != nil {
		return fmt.Errorf("SDS socket %s: %w; --sdsSocket chooses another path", a.SDSSocket, err)
	}
	a.log.Info("serving SDS", "socket", a.SDSSocket)
	secrets := newSecrets()
	a.certificates.renewed = secrets.set
	if a.sidecar != nil {
		a.sidecar.certified, secrets.files = secrets.filled, newSecretWatch(secrets.cache, a.log)
		a.services = append(a.services, secrets.files.run)
	}
	a.serve(socket, secrets.serve)
	return nil
}

func (a *assembly) addRegistration(context.Context) error {
	switch {
	case a.Workload.Group != "":
		member, err := newGroupMember(a.Options, a.upstream, a.certificates, a.log)
		if err != nil {
			return err
		}
		if a.sidecar != nil {
			member.sidecar, a.sidecar.beforeDrain = a.sidecar.ready, member.awaitDeparture
		}
		a.tasks = append(a.tasks, member.run)
	case a.Registration.wanted():
		registrar, err := newRegistrar(a.Registration, a.Workload, a.log)
		if err != nil {
			return err
		}
		registrar.certificates = a.certificates
		a.tasks = append(a.tasks, registrar.run)
	}
	return nil
}

func (a *assembly) addPorts(ctx context.Context) error {
	ports := proxylessPorts(a.Options, a.certificates, a.log)
	if a.sidecar != nil {
		ports = sidecarPorts(ctx, a.Options, a.sidecar, a.certificates)
	}
	for _, port := range ports {
		if port.addr == "" {
			continue
		}
		socket, err := net.Listen("tcp", port.addr)
		if err != nil {
			return fmt.Errorf("%s: %w", port.name, err)
		}
		a.log.Info("listening", "statusAddr", socket.Addr().String())
		a.serve(socket, port.serve)
	}
	return nil
}

func (a *assembly) addRelay(ctx context.Context) error {
	if a.Security.Plaintext {
		return nil
	}
	path, err := filepath.Abs(cmp.Or(a.Security.Socket, filepath.Join(filepath.Dir(a.file.path), "XDS")))
	if err != nil {
		return err
	}
	socket, err := a.Security.listen(ctx, path)
	if err != nil {
		return fmt.Errorf("xDS socket %s: %w; --xdsSocket chooses another path", path, err)
	}
	a.log.Info("relaying xDS", "socket", path, "server", a.Workload.ServerURI)
	a.relaySocket, a.file.workload.ServerURI = path, (&url.URL{Scheme: "unix", Path: path}).String()
	a.file.workload.FallbackServerURIs = nil // The relay falls back in gRPC's place.
	a.serve(socket, (&relay{upstream: a.upstream, clusterID: a.Workload.ClusterID, log: a.log, ended: a.certificates.standing.note}).serve)
	return nil
}

func (a *assembly) serve(socket net.Listener, service func(net.Listener) task) {
	a.sockets, a.services = append(a.sockets, socket), append(a.services, service(socket))
}

func (a *assembly) closeSockets() {
	for _, socket := range a.sockets {
		socket.Close()
	}
}

func (a *assembly) writeFiles() error {
	if a.certificates != nil {
		if err := os.MkdirAll(a.Security.CertDir, 0o755); err != nil {
			return fmt.Errorf("%w; --certDir or $OUTPUT_CERTS chooses another folder", err)
		}
	}
	if a.sidecar == nil {
		return a.file.write()
	}
	return a.sidecar.writeBootstrap(cmp.Or(a.relaySocket, a.Workload.ServerURI), a.SDSSocket)
}

func (a *assembly) allTasks() []task {
	if a.sidecar == nil {
		return append(a.tasks, a.services...)
	}
	return append(a.tasks, a.sidecar.supportedBy(a.services)...)
}
