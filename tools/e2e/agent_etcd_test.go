package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/pilotd/pilotd/pkg/register"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// vmMesh is a pilotd whose service echo.shop has one endpoint from a file and any more from etcd.
type vmMesh struct {
	t      *testing.T
	etcd   *lab.EtcdCluster
	pilot  *lab.Pilot
	steady *lab.Backend
	client *lab.Client
}

func startVMMesh(t *testing.T, options lab.EtcdOptions) *vmMesh {
	t.Helper()
	m := &vmMesh{t: t, etcd: lab.StartEtcdCluster(t, options), steady: lab.StartBackend(t, "steady")}
	dir := t.TempDir()
	saveFile(t, filepath.Join(dir, "mesh.yaml"), staticEntry("echo", m.steady))
	// pilotd goes around the links, so that a cut affects only registrants.
	m.pilot = lab.StartPilot(t, append(m.etcd.CredentialFlags(), "--configDir", dir, "--etcdEndpoints", m.etcd.Members[0].DirectURL)...)
	m.client = m.pilot.Dial(t, fileTarget("echo"))
	return m
}

func (m *vmMesh) startAgent(backend *lab.Backend, flags ...string) *lab.Agent {
	m.t.Helper()
	return lab.StartAgent(m.t, slices.Concat(m.etcd.Flags(), []string{
		"--plaintext", "--server", m.pilot.GRPCAddr, "-n", "shop", "--ip", backend.IP().String(),
		"--service", fmt.Sprintf("echo:%d=%d", lab.Port, backend.Port), "--probePeriod", "50ms",
	}, flags)...)
}

func awaitAgentLog(t *testing.T, agent *lab.Agent, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if !strings.Contains(agent.Log(), text) {
			return fmt.Errorf("the agent has not logged %q", text)
		}
		return nil
	})
}

func TestAgentRegistersWhileItsProbePasses(t *testing.T) {
	t.Parallel()
	mesh := startVMMesh(t, lab.EtcdOptions{Members: 1})
	listen := func(addr string) net.Listener {
		listener, err := net.Listen("tcp", addr)
		lab.Must(t, err)
		t.Cleanup(func() { listener.Close() })
		return listener
	}

	var httpHealthy atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !httpHealthy.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer web.Close()
	tcpAddr, grpcAddr, marker := lab.NewAddr(), lab.NewAddr(), filepath.Join(t.TempDir(), "ready")
	var tcp net.Listener
	grpcServer, grpcHealth := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(grpcServer, grpcHealth)
	grpcListener := listen(grpcAddr)
	go func() { _ = grpcServer.Serve(grpcListener) }() // it ends only when stopped
	defer grpcServer.Stop()

	load := mesh.client.StartLoad()
	for _, kind := range []struct {
		flags      []string
		pass, fail func()
	}{
		{[]string{"--probeHTTP", web.URL}, func() { httpHealthy.Store(true) }, func() { httpHealthy.Store(false) }},
		{[]string{"--probeTCP", tcpAddr}, func() { tcp = listen(tcpAddr) }, func() { tcp.Close() }},
		{
			[]string{"--probeGRPC", grpcAddr, "--probeGRPCService", "echo"},
			func() { grpcHealth.SetServingStatus("echo", healthpb.HealthCheckResponse_SERVING) },
			func() { grpcHealth.SetServingStatus("echo", healthpb.HealthCheckResponse_NOT_SERVING) },
		},
		{
			[]string{"--probeExec", "test -e '" + marker + "'", "--probeSuccessThreshold", "2"},
			func() { saveFile(t, marker) }, func() { lab.Must(t, os.Remove(marker)) },
		},
	} {
		vm := lab.StartBackend(t, kind.flags[0])
		// The lease outlasts the test, so only deregistering can remove the key.
		agent := mesh.startAgent(vm, append(kind.flags, "--ttl", "1h")...)
		awaitAgentLog(t, agent, "fails its probe")
		if keys := registeredKeys(t, mesh.etcd, "/pilotd/"); len(keys) > 0 {
			t.Fatalf("%s: registered before the probe passed: %v", vm.Name, keys)
		}
		for range 2 {
			kind.pass()
			mesh.client.Expect(mesh.steady, vm)
			kind.fail()
			mesh.client.Expect(mesh.steady)
		}
		agent.Stop()
	}
	load.ExpectNoFailures()
}

func TestAgentLeavesOnSIGTERMAndExpiresOnSIGKILL(t *testing.T) {
	t.Parallel()
	mesh := startVMMesh(t, lab.EtcdOptions{Members: 1})
	vm := lab.StartBackendAt(t, "vm", 9000, lab.NewIP(lab.IPv6))
	flags := []string{"--ttl", "1h", "--service", "admin:80=9000", "--labels", "v=1", "--locality", "eu/1", "--weight", "1", "--serviceAccount", "vm"}
	old := mesh.startAgent(vm, flags...)
	awaitRegistered(t, mesh.etcd, "/pilotd/v1/endpoints/shop/admin/80/",
		`{"Op":0,"Addr":"`+vm.Addr()+`","Metadata":{"labels":{"v":"1"},"locality":"eu/1","serviceAccount":"vm","weight":1}}`)
	old.Dial("admin.shop.svc.cluster.local:80").Expect(vm)
	load := mesh.client.StartLoad()
	mesh.client.Expect(mesh.steady, vm)

	// A replacement on the same address overlaps with the old agent.
	replacement := mesh.startAgent(vm, "--ttl", "1h")
	awaitRegistered(t, mesh.etcd, "/pilotd/v1/endpoints/shop/echo/", `"Metadata":null`)
	mesh.pilot.Dial(t, fileTarget("echo")).Expect(mesh.steady, vm)
	old.Stop()
	mesh.client.Expect(mesh.steady, vm)

	replacement.Stop()
	if keys := registeredKeys(t, mesh.etcd, "/pilotd/"); len(keys) > 0 {
		t.Errorf("keys outlive their agents: %v", keys)
	}
	mesh.client.Expect(mesh.steady)

	killed := mesh.startAgent(vm, "--ttl", "2s")
	mesh.client.Expect(mesh.steady, vm)
	killed.Kill()
	mesh.client.Expect(mesh.steady)
	load.ExpectNoFailures()

	// With no probe given, a closed port takes the workload out.
	mesh.startAgent(vm, "--ttl", "1h")
	mesh.client.Expect(mesh.steady, vm)
	vm.Stop()
	mesh.pilot.XDS(t, lab.XDSOptions{}).ExpectEndpoints(fileCluster("echo"), mesh.steady.Addr())
}

func TestRegistrantsReturnAfterAnEtcdOutage(t *testing.T) {
	t.Parallel()
	mesh := startVMMesh(t, lab.EtcdOptions{})
	vm, library := lab.StartBackend(t, "vm"), lab.StartBackend(t, "library")
	mesh.startAgent(vm, "--ttl", "2s")
	startRegistration(t, registrantClient(t, mesh.etcd), register.Config{Address: library.Addr(), TTL: 2 * time.Second})
	load := mesh.client.StartLoad()
	mesh.client.Expect(mesh.steady, vm, library)
	links := mesh.etcd.Links()
	for _, fault := range []func(){links.Cut, links.Hang} {
		fault()
		mesh.client.Expect(mesh.steady)
		links.Restore()
		mesh.client.Expect(mesh.steady, vm, library)
	}
	load.ExpectNoFailures()
}

func TestAgentWaitsForASecuredEtcd(t *testing.T) {
	t.Parallel()
	mesh := startVMMesh(t, lab.EtcdOptions{Members: 1, TLS: true, Auth: true})
	vm := lab.StartBackend(t, "vm")
	mesh.etcd.Links().Cut()
	mesh.startAgent(vm).Stop()
	agent := mesh.startAgent(vm, "--ttl", "2s")
	awaitAgentLog(t, agent, "cannot connect to etcd")
	mesh.etcd.Links().Restore()
	mesh.client.Expect(mesh.steady, vm)

	// A restart makes etcd forget the agent's token.
	mesh.etcd.Links().Cut()
	mesh.etcd.Stop()
	mesh.etcd.Start()
	mesh.client.Expect(mesh.steady)
	mesh.etcd.Links().Restore()
	mesh.client.Expect(mesh.steady, vm)
}
