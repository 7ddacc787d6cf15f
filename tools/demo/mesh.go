package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc"

	"github.com/pilotd/pilotd/tools/internal/echo"
)

const (
	host   = "echo.shop.svc.cluster.local"
	target = host + ":7070"
)

// mesh is the sample backends and the file that tells pilotd of them.
type mesh struct {
	dir, configDir string
	ports          map[string]int // by backend name
	servers        []*grpc.Server
}

func newMesh(dir string) (*mesh, error) {
	m := &mesh{dir: dir, configDir: filepath.Join(dir, "config"), ports: map[string]int{}}
	return m, os.Mkdir(m.configDir, 0o755)
}

func (m *mesh) entryFile() string { return filepath.Join(m.configDir, "echo.yaml") }

// publish makes the named backends the service's endpoints, starting those that are new.
func (m *mesh) publish(names []string) error {
	var entry strings.Builder
	fmt.Fprintf(&entry, `apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata:
  name: echo
  namespace: shop
spec:
  hosts: [%s]
  ports: [{name: grpc, number: 7070, protocol: GRPC}]
  location: MESH_INTERNAL
  resolution: STATIC
  endpoints:
`, host)
	for _, name := range names {
		if m.ports[name] == 0 {
			if err := m.startBackend(name); err != nil {
				return err
			}
		}
		fmt.Fprintf(&entry, "  - {address: 127.0.0.1, ports: {grpc: %d}} # %s\n", m.ports[name], name)
	}
	draft := filepath.Join(m.dir, "draft")
	if err := os.WriteFile(draft, []byte(entry.String()), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, m.entryFile())
}

func (m *mesh) startBackend(name string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := echo.NewServer(name)
	m.ports[name], m.servers = listener.Addr().(*net.TCPAddr).Port, append(m.servers, server)
	go func() { _ = server.Serve(listener) }() // a failure shows as failed calls
	return nil
}

func (m *mesh) close() {
	for _, server := range m.servers {
		server.Stop()
	}
}
