package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/naming/endpoints"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const (
	etcdEchoHost   = "echo.shop.svc.cluster.local"
	etcdEchoTarget = etcdEchoHost + ":7070"
	etcdEchoPrefix = "/pilotd/v1/endpoints/shop/echo/7070/"
)

func etcdPut(b *lab.Backend) clientv3.Op    { return clientv3.OpPut(etcdEchoPrefix+b.Name, b.Addr()) }
func etcdDelete(b *lab.Backend) clientv3.Op { return clientv3.OpDelete(etcdEchoPrefix + b.Name) }

// awaitPilotAnswer waits until a probe path has a status, and a body with the text.
func awaitPilotAnswer(t *testing.T, pilot *lab.Pilot, path string, want int, text string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if status, body := pilot.Get(path); status != want || !strings.Contains(body, text) {
			return fmt.Errorf("%s: got %d %q, want %d and %q", path, status, body, want, text)
		}
		return nil
	})
}

func TestEtcdJoinsPodsAndWorkloadEntries(t *testing.T) {
	t.Parallel()
	etcd, ns := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1}), lab.NewNamespace(t)
	pod, vm, process := lab.StartBackend(t, "pod"), lab.StartBackend(t, "vm"), lab.StartBackend(t, "process")
	prefix := "/pilotd/v1/endpoints/" + ns.Name + "/echo/7070/"
	ns.Deploy("echo", pod)
	ns.Put(lab.Service{Name: "echo", Selector: map[string]string{"app": "echo"}})
	ns.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, metadata: {name: vm}, spec: {address: "%s", labels: {app: echo}}}`, vm.IP()))
	etcd.Do(clientv3.OpPut(prefix+"process", process.Addr()))
	pilot := ns.StartPilot(append(etcd.Flags(), "--etcdService", ns.Target("echo")+"=legacy")...)
	client, xds := pilot.Dial(t, ns.Target("echo")), pilot.XDS(t, lab.XDSOptions{})
	load := client.StartLoad()
	client.Expect(pod, vm, process)
	pilot.ExpectBody("/debug/endpointShardz", "Etcd/Kubernetes")

	// An address is listed once, and stays until its last source goes.
	cluster := lab.ClusterName(ns.Host("echo"))
	etcd.Do(clientv3.OpPut(prefix+"pod", pod.Addr()), clientv3.OpPut(prefix+"vm", vm.Addr()), clientv3.OpPut("legacy/vm", vm.Addr()))
	etcd.Do(clientv3.OpDelete(prefix + "process"))
	xds.ExpectEndpoints(cluster, pod.Addr(), vm.Addr())
	pilot.ExpectBody("/debug/endpointShardz", `"pod"`)
	ns.Delete("WorkloadEntry", "vm")
	etcd.Do(clientv3.OpDelete(prefix, clientv3.WithPrefix()), clientv3.OpPut("legacy/process", process.Addr()))
	client.Expect(pod, vm, process)
	etcd.Do(clientv3.OpDelete("legacy/", clientv3.WithPrefix()))
	client.Expect(pod)

	load.ExpectNoFailures()
	if rejects := pilot.Metric("pilot_total_xds_rejects"); rejects != 0 {
		t.Errorf("the client rejected %v responses", rejects)
	}
}

func TestEtcdKeys(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	a, b, stranger := lab.StartBackend(t, "a"), lab.StartBackend(t, "b", lab.IPv6), lab.StartBackend(t, "stranger")
	var many []string
	for batch := range slices.Chunk(make([]clientv3.Op, 2100), 700) {
		for i := range batch {
			many = append(many, fmt.Sprintf("198.19.0.1:%d", len(many)+1))
			batch[i] = clientv3.OpPut("/pilotd/v1/endpoints/shop/many/7070/"+many[len(many)-1], many[len(many)-1])
		}
		etcd.Do(batch...)
	}
	etcd.Do(clientv3.OpPut("apps/billing-old/x", stranger.Addr()), clientv3.OpPut("apps/billing", stranger.Addr()))
	pilot := lab.StartPilot(t, append(etcd.Flags(), "--etcdService=billing.example.com:7070=apps/billing")...)

	t.Run("more than one page", func(t *testing.T) {
		pilot.XDS(t, lab.XDSOptions{}).ExpectEndpoints(lab.ClusterName("many.shop.svc.cluster.local"), many...)
	})
	t.Run("an application's own keys", func(t *testing.T) {
		xds := pilot.XDS(t, lab.XDSOptions{})
		xds.Subscribe(lab.CDS, lab.ClusterName("billing.example.com"))
		xds.ExpectNames(lab.CDS, lab.ClusterName("billing.example.com"))
		manager, err := endpoints.NewManager(etcd.Client, "apps/billing")
		lab.Must(t, err)
		lease, err := etcd.Client.Grant(t.Context(), 600)
		lab.Must(t, err)
		lab.Must(t, manager.AddEndpoint(t.Context(), "apps/billing/a", endpoints.Endpoint{Addr: a.Addr()}, clientv3.WithLease(lease.ID)))
		lab.Must(t, manager.AddEndpoint(t.Context(), "apps/billing/b", endpoints.Endpoint{Addr: b.Addr(), Metadata: "blue"}))
		etcd.Do(clientv3.OpPut("apps/billing-old/y", stranger.Addr()))
		client := pilot.Dial(t, "billing.example.com:7070")
		client.Expect(a, b)
		_, err = etcd.Client.Revoke(t.Context(), lease.ID)
		lab.Must(t, err)
		client.Expect(b)
	})
	t.Run("malformed keys harm no other", func(t *testing.T) {
		etcd.Do(etcdPut(a), clientv3.OpPut(etcdEchoPrefix+"cut", `{"Addr":`), clientv3.OpPut(etcdEchoPrefix+"named", "db.example.com:1"),
			clientv3.OpPut("/pilotd/v1/endpoints/shop/\xff", b.Addr()), clientv3.OpPut(etcdEchoPrefix+"huge", strings.Repeat("x", 1<<20)))
		pilot.Dial(t, etcdEchoTarget).Expect(a)
		pilot.ExpectBody("/debug/findings", "7070/cut", "db.example.com", `shop/\\xff`, "7070/huge")
		etcd.Do(clientv3.OpDelete("/pilotd/v1/endpoints/shop/\xff"), clientv3.OpDelete(etcdEchoPrefix, clientv3.WithPrefix()))
		pilot.ExpectBody("/debug/findings", "[]")
	})
	t.Run("the last key goes and comes back", func(t *testing.T) {
		etcd.Do(etcdPut(a))
		client, xds := pilot.Dial(t, etcdEchoTarget), pilot.XDS(t, lab.XDSOptions{})
		client.Expect(a)
		etcd.Do(etcdDelete(a))
		xds.ExpectEndpoints(lab.ClusterName(etcdEchoHost))
		client.ExpectCode(codes.Unavailable)
		waited := make(chan error, 1)
		go func() {
			_, err := client.Call(grpc.WaitForReady(true))
			waited <- err
		}()
		xds.Subscribe(lab.CDS, lab.ClusterName(etcdEchoHost))
		xds.ExpectNames(lab.CDS, lab.ClusterName(etcdEchoHost))
		etcd.Do(etcdPut(b))
		lab.Must(t, <-waited)
		client.Expect(b)
	})
}

func TestEtcdCredentials(t *testing.T) {
	t.Parallel()
	etcd, a, b := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1, TLS: true, Auth: true}), lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	etcd.Do(etcdPut(a))
	launch := func(flags ...string) *lab.Pilot {
		pilot := lab.NewPilot(t, append(etcd.Flags(), flags...)...)
		pilot.Launch()
		return pilot
	}
	for flags, cause := range map[string]string{"--etcdCAFile=": "unknown authority", "--etcdCertFile= --etcdKeyFile=": "certificate required"} {
		refused := launch(strings.Fields(flags)...)
		awaitPilotAnswer(t, refused, "/ready", http.StatusServiceUnavailable, cause)
		refused.Stop()
	}

	// It starts while etcd is down and the password is wrong, and waits for both to be put right.
	etcd.Stop()
	password := t.TempDir() + "/password"
	saveFile(t, password, "wrong")
	pilot := launch("--etcdPasswordFile", password)
	awaitPilotAnswer(t, pilot, "/ready", http.StatusServiceUnavailable, etcd.Members[0].URL)
	awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusServiceUnavailable, "unreachable")
	etcd.Start()
	awaitPilotAnswer(t, pilot, "/ready", http.StatusServiceUnavailable, "authentication failed")
	awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusServiceUnavailable, "authentication failed")
	saveFile(t, password, lab.EtcdPassword)
	pilot.WaitReady()
	awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusOK, "ok")
	client := pilot.Dial(t, etcdEchoTarget)
	client.Expect(a)

	// A restart voids every token.
	etcd.Stop()
	etcd.Start()
	etcd.Do(etcdPut(b))
	client.Expect(a, b)
	awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusOK, "ok")
	if strings.Contains(pilot.Log(), lab.EtcdPassword) {
		t.Error("the password is in the log")
	}
}
