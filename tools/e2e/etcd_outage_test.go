package e2e

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotd/pilotd/pkg/register"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestEtcdDownAtStartCostsOnlyItsOwnServices(t *testing.T) {
	t.Parallel()
	etcd, ns := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1}), lab.NewNamespace(t)
	pod, process := lab.StartBackend(t, "pod"), lab.StartBackend(t, "process")
	ns.Deploy("echo", pod)
	etcd.Do(etcdPut(process))
	pilot := ns.StartPilot(append(etcd.Flags(), "--remoteClusterTimeout=2s")...)
	registered := pilot.Dial(t, etcdEchoTarget)
	registered.Expect(process)
	load := registered.StartLoad()

	pilot.Kill()
	etcd.Stop()
	pilot.Start()
	pilot.Dial(t, ns.Target("echo")).Expect(pod)
	dialSecurePort(t, pilot, ns.MeshRoot()).withToken(ns.Token("app", "istio-ca"), "").expectIdentity("cluster.local", ns.Name, "app")
	pilot.ExpectBody("/debug/findings", etcd.Members[0].URL, "served without etcd")
	pilot.ExpectBody("/debug/syncz", registered.NodeID)
	load.Await(50)

	etcd.Start()
	pilot.Dial(t, etcdEchoTarget).Expect(process)
	expectAbsent(t, pilot, "/debug/findings", "served without etcd")
	load.ExpectNoFailures()
}

func TestEmbeddedEtcdThatCannotStartSparesOtherSources(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	start := func(t *testing.T, dataDir, addr, cause string) *lab.Pilot {
		files := t.TempDir()
		saveFile(t, filepath.Join(files, "mesh.yaml"), staticEntry("filed", a))
		pilot := lab.StartPilot(t, "--configDir", files, "--etcdEndpoints=embedded", "--dataDir", dataDir, "--etcdAddr", addr, "--remoteClusterTimeout=300ms")
		pilot.Dial(t, fileTarget("filed")).Expect(a)
		pilot.ExpectBody("/debug/findings", cause, "served without etcd")
		awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusServiceUnavailable, cause)
		return pilot
	}
	t.Run("its port is taken for a while", func(t *testing.T) {
		t.Parallel()
		squatter, err := net.Listen("tcp", lab.NewAddr())
		lab.Must(t, err)
		pilot := start(t, t.TempDir(), squatter.Addr().String(), "is in use")
		squatter.Close()
		awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusOK, "ok")
	})
	t.Run("its database is damaged", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		snap := filepath.Join(dir, "etcd", "member", "snap")
		lab.Must(t, os.MkdirAll(snap, 0o700))
		saveFile(t, filepath.Join(snap, "db"), strings.Repeat("junk", 10000))
		start(t, dir, lab.NewAddr(), "failed to open database").Stop()
		expectDiscoveryRefuses(t, "failed to open database", "--etcdEndpoints=embedded", "--dataDir", dir, "--etcdAddr", lab.NewAddr())
	})
}

func TestEtcdThatLostItsKeysGetsAGrace(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(etcd *lab.EtcdCluster, backup string){
		"wiped":    func(etcd *lab.EtcdCluster, _ string) { etcd.Wipe() },
		"restored": (*lab.EtcdCluster).Restore,
		"restored, and past its old revision": func(etcd *lab.EtcdCluster, backup string) {
			etcd.Restore(backup)
			for range 10 {
				etcd.Do(clientv3.OpPut("/other", ""))
			}
		},
		"restored and compacted": func(etcd *lab.EtcdCluster, backup string) {
			etcd.Restore(backup)
			for range 10 {
				etcd.Compact()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
			backup := etcd.Snapshot()
			put := func(b *lab.Backend) {
				lab.Eventually(t, func() error {
					lease, err := etcd.Client.Grant(t.Context(), 200)
					if err == nil {
						etcd.Do(clientv3.OpPut(etcdEchoPrefix+b.Name, b.Addr(), clientv3.WithLease(lease.ID)))
					}
					return err
				})
			}
			a, b, marker := lab.StartBackend(t, "a"), lab.StartBackend(t, "b"), lab.StartBackend(t, "marker")
			put(a)
			put(b)
			pilot := lab.StartPilot(t, etcd.Flags()...)
			xds, cluster := pilot.XDS(t, lab.XDSOptions{}), lab.ClusterName(etcdEchoHost)
			xds.ExpectEndpoints(cluster, a.Addr(), b.Addr())

			etcd.Links().Cut()
			lose(etcd, backup)
			put(marker)
			etcd.Links().Restore()
			if got := xds.AwaitResponses(lab.EDS, 2)[1].Addresses(cluster); len(got) != 3 {
				t.Fatalf("the first listing after the loss gave %v, want the two old endpoints and the new one", got)
			}
			// A key that is written again is etcd's to delete.
			put(a)
			etcd.Do(etcdDelete(a))
			xds.ExpectEndpoints(cluster, b.Addr(), marker.Addr())
		})
	}
}

func TestEtcdHugeAndManyBadKeysCostLittle(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	huge := strings.Repeat("x", 1<<20)
	spoil := func(round int) {
		for i := range 20 {
			etcd.Do(clientv3.OpPut(fmt.Sprint(etcdEchoPrefix, round, "-", i, huge), "junk"))
		}
		for batch := range slices.Chunk(make([]clientv3.Op, 2000), 500) {
			for i := range batch {
				batch[i] = clientv3.OpPut(fmt.Sprintf("%sbad-%p-%d", etcdEchoPrefix, &batch[i], round), "junk")
			}
			etcd.Do(batch...)
		}
	}
	spoil(0)
	// Both of these are valid, however large.
	etcd.Do(clientv3.OpPut(etcdEchoPrefix+huge, a.Addr()))
	pilot := lab.StartPilot(t, etcd.Flags()...)
	spoil(1)
	etcd.Do(clientv3.OpPut(etcdEchoPrefix+"b", fmt.Sprintf(`{"Addr":%q,"Metadata":{"own":%q}}`, b.Addr(), huge)))
	client := pilot.Dial(t, etcdEchoTarget)
	client.Expect(a, b)
	_, findings := pilot.Get("/debug/findings")
	_, shards := pilot.Get("/debug/endpointShardz")
	for what, text := range map[string]string{"the log": pilot.Log(), "the findings": findings, "the shards": shards} {
		if len(text) > 100<<10 {
			t.Errorf("%s: %d bytes", what, len(text))
		}
	}
	etcd.Do(clientv3.OpDelete(etcdEchoPrefix + huge))
	client.Expect(b)
}

func TestRegistrationsShareOneKeepAliveStream(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1, Auth: true})
	member := etcd.Members[0]
	const count = 300
	before := member.Metric("grpc_server_started_total", "grpc_method=Authenticate")
	for i := range count {
		registration, err := register.Start(etcd.Client, register.Config{
			Namespace: "shop", Service: "echo", Port: lab.Port, Address: fmt.Sprint("198.18.0.1:", i+1), TTL: 6 * time.Second, Logger: slog.New(slog.DiscardHandler),
		})
		lab.Must(t, err)
		t.Cleanup(func() { registration.Close() })
	}
	lab.Eventually(t, func() error {
		if renewals := member.Metric("grpc_server_msg_sent_total", "grpc_method=LeaseKeepAlive"); renewals < 2*count {
			return fmt.Errorf("only %v renewals", renewals)
		}
		return nil
	})
	// A busy machine may make a stream seem hung, and each new one signs in.
	if logins := member.Metric("grpc_server_started_total", "grpc_method=Authenticate") - before; logins > 10 {
		t.Errorf("%v logins for %d registrations", logins, count)
	}
}
