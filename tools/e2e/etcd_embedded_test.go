package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func expectDiscoveryRefuses(t *testing.T, want string, flags ...string) {
	t.Helper()
	result := lab.RunPilotd(t, append([]string{"discovery", "--grpcAddr=", "--secureGRPCAddr=", "--httpAddr=", "--monitoringAddr="}, flags...)...)
	if result.ExitCode != 1 || !strings.Contains(result.Stderr, want) {
		t.Errorf("%q: want status 1 and %q, got %+v", flags, want, result)
	}
}

func TestEtcdEmbedded(t *testing.T) {
	t.Parallel()
	dir, addr := filepath.Join(t.TempDir(), "new", "data"), lab.NewAddr()
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	pilot := lab.StartPilot(t, "--etcdEndpoints=embedded", "--dataDir", dir, "--etcdAddr", addr)
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop()})
	lab.Must(t, err)
	defer etcd.Close()
	write := func(op clientv3.Op) {
		lab.Eventually(t, func() error {
			_, err := etcd.Do(t.Context(), op)
			return err
		})
	}
	write(etcdPut(a))
	client := pilot.Dial(t, etcdEchoTarget)
	client.Expect(a)
	load := client.StartLoad()
	awaitPilotAnswer(t, pilot, "/readyz/etcd", http.StatusOK, "ok")
	if info, err := os.Stat(filepath.Join(dir, "etcd")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is not private: %v, %v", info, err)
	}
	expectDiscoveryRefuses(t, "in use by another process", "--etcdEndpoints=embedded", "--dataDir", dir, "--etcdAddr", lab.NewAddr())
	expectDiscoveryRefuses(t, "--etcdAddr "+addr+" is in use", "--etcdEndpoints=embedded", "--dataDir", t.TempDir(), "--etcdAddr", addr)

	// The keys outlive a clean stop and a kill, and so does an application's watch.
	watch := etcd.Watch(t.Context(), etcdEchoPrefix+b.Name, clientv3.WithRev(1), clientv3.WithCreatedNotify())
	<-watch
	pilot.Stop()
	pilot.Start()
	write(etcdPut(b))
	client.Expect(a, b)
	if response := <-watch; len(response.Events) != 1 {
		t.Errorf("the watch did not resume: %v", response.Err())
	}
	pilot.Kill()
	pilot.Start()
	pilot.Dial(t, etcdEchoTarget).Expect(a, b)
	load.ExpectNoFailures()
	if strings.Contains(pilot.Log(), "level=ERROR") {
		t.Errorf("errors in the log:\n%s", pilot.Log())
	}
}

func TestEtcdFlagErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	dataDir, external := "--dataDir="+t.TempDir(), "--etcdEndpoints="+lab.NewAddr()
	for want, flags := range map[string][]string{
		"needs --dataDir":                    {"--etcdEndpoints=embedded"},
		"not both":                           {"--etcdEndpoints=embedded", external, dataDir},
		"not a loopback address":             {"--etcdEndpoints=embedded", dataDir, "--etcdAddr=" + lab.NewIP(lab.IPv4).String() + ":2379"},
		"no TLS and no users":                {"--etcdEndpoints=embedded", dataDir, "--etcdUser=root"},
		"--dataDir needs":                    {external, dataDir},
		"--etcdAddr needs":                   {external, "--etcdAddr=" + lab.NewAddr()},
		"--etcdService needs":                {"--etcdService=echo:1=echo"},
		"flags need --etcdEndpoints":         {"--etcdUser=root"},
		`"echo": the form is HOST:PORT=PREF`: {external, "--etcdService=echo"},
	} {
		expectDiscoveryRefuses(t, want, flags...)
	}
}
