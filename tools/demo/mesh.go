package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/pkg/register"
	"github.com/pilotd/pilotd/tools/internal/echo"
)

const target = "echo.shop.svc.cluster.local:7070"

// mesh is the sample backends, which register themselves in etcd.
type mesh struct {
	etcd          *clientv3.Client
	registrations map[string]*register.Registration // by backend name
	servers       []*grpc.Server
}

func newMesh(etcdAddr string) (*mesh, error) {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{etcdAddr}, Logger: zap.NewNop()})
	return &mesh{etcd: etcd, registrations: map[string]*register.Registration{}}, err
}

// publish makes the named backends the service's endpoints. New ones register before old ones leave.
func (m *mesh) publish(ctx context.Context, names []string) error {
	for _, name := range names {
		if m.registrations[name] == nil {
			if err := m.startBackend(ctx, name); err != nil {
				return err
			}
		}
	}
	for name, registration := range m.registrations {
		if !slices.Contains(names, name) {
			delete(m.registrations, name)
			if err := registration.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mesh) startBackend(ctx context.Context, name string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := echo.NewServer(name)
	m.servers = append(m.servers, server)
	go func() { _ = server.Serve(listener) }() // a failure shows as failed calls

	registration, err := register.Start(m.etcd, register.Config{
		Namespace: "shop", Service: "echo", Port: 7070, Address: listener.Addr().String(),
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	m.registrations[name] = registration
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return registration.Wait(ctx)
}

// close leaves the keys to their leases: on Ctrl-C, etcd may have gone first.
func (m *mesh) close() {
	m.etcd.Close()
	for _, server := range m.servers {
		server.Stop()
	}
}

// join runs one more backend until ctx ends.
func join(ctx context.Context, etcdAddr string) error {
	m, err := newMesh(etcdAddr)
	if err != nil {
		return err
	}
	defer m.close()
	name := fmt.Sprint("guest-", os.Getpid())
	if err := m.startBackend(ctx, name); err != nil {
		return err
	}
	fmt.Printf("%s is registered as %s until Ctrl-C.\n", name, m.registrations[name].Key())
	<-ctx.Done()
	return m.registrations[name].Close()
}
