package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/pilotd/pilotd/pkg/probe"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// awaitEtcdProbe waits until `pilotd probe etcd` gives the cause. Later flags override the cluster's.
func awaitEtcdProbe(t *testing.T, etcd *lab.EtcdCluster, cause string, flags ...string) {
	t.Helper()
	args := slices.Concat([]string{"etcd", "--timeout=2s"}, etcd.URLs(), etcd.CredentialFlags(), flags)
	lab.Eventually(t, func() error { return probeMismatch(t, cause, args...) })
}

func TestProbesNameEachEtcdFault(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{QuotaBytes: 1 << 20})
	backend := lab.StartBackend(t, "a")
	etcd.Do(clientv3.OpPut(fmt.Sprintf("/pilotd/v1/endpoints/shop/echo/%d/a", lab.Port), backend.Addr()))
	pilot := lab.StartPilot(t, etcd.Flags()...)
	target := fmt.Sprint("echo.shop.svc.cluster.local:", lab.Port)
	client := pilot.Dial(t, target)
	client.Expect(backend)
	load := client.StartLoad()
	expect := func(cause string) {
		t.Helper()
		awaitCheck(t, pilot, "etcd", cause)
		awaitEtcdProbe(t, etcd, cause)
		for _, path := range []string{"/livez", "/ready", "/readyz?exclude=etcd"} {
			expectStatus(t, pilot, path, http.StatusOK)
		}
		pilot.Dial(t, target).Expect(backend)
	}

	expect("")
	etcd.Fill()
	expect("etcd has the alarm NOSPACE")
	etcd.Members[0].Stop()
	etcd.Members[1].Stop()
	expect("etcd has no quorum")
	etcd.Members[2].Stop()
	expect("etcd is unreachable")
	load.ExpectNoFailures()
}

func TestProbeOfEtcdWithTLSAndAUser(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{TLS: true, Auth: true})
	// This user has no role, and so may read no key.
	_, err := etcd.Client.UserAdd(t.Context(), "prober", lab.EtcdPassword)
	lab.Must(t, err)
	awaitEtcdProbe(t, etcd, "", "--etcdUser=prober")
	wrong := filepath.Join(t.TempDir(), "password")
	lab.Must(t, os.WriteFile(wrong, []byte("wrong"), 0o600))
	awaitEtcdProbe(t, etcd, "authentication failed", "--etcdPasswordFile="+wrong)
	awaitEtcdProbe(t, etcd, "unknown authority", "--etcdCAFile="+etcd.CertFile)

	client, err := clientv3.New(etcd.Config(etcd.URLs()...))
	lab.Must(t, err)
	defer client.Close()
	expect := func(want error) {
		t.Helper()
		lab.Eventually(t, func() error {
			if err := probe.Within(time.Second, probe.Etcd(client))(t.Context()); !errors.Is(err, want) {
				return fmt.Errorf("got %s, want %s", fmt.Sprint(err), fmt.Sprint(want))
			}
			return nil
		})
		cause := ""
		if want != nil {
			cause = want.Error()
		}
		awaitEtcdProbe(t, etcd, cause, "--etcdUser=prober")
	}

	etcd.Members[0].Link.Hang()
	expect(nil)
	etcd.Members[0].Link.Restore()
	etcd.Members[0].Peers.Cut()
	expect(nil)
	etcd.Members[0].Stop()
	expect(nil)
	etcd.Members[1].Peers.Hang()
	expect(probe.ErrEtcdNoQuorum)
	etcd.Links().Hang()
	expect(probe.ErrEtcdUnreachable)
}

func TestProbeFloodAndCorruptEtcd(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	pilot := lab.StartPilot(t, etcd.Flags()...)
	awaitCheck(t, pilot, "etcd", "")

	before, start := etcdRequestCount(t, etcd.Members[0]), time.Now()
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			for range 50 {
				pilot.Get("/readyz")
				pilot.Get("/readyz/etcd")
			}
		})
	}
	callers.Wait()
	// The allowance grows with the time taken, and covers the registry's own requests.
	if got, limit := etcdRequestCount(t, etcd.Members[0])-before, 10+5*time.Since(start).Seconds(); before == 0 || got > limit {
		t.Errorf("1000 probes took etcd from %v requests to %v more, want at most %.0f more", before, got, limit)
	}

	setAlarm := func(action etcdserverpb.AlarmRequest_AlarmAction) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := etcdserverpb.NewMaintenanceClient(etcd.Client.ActiveConnection()).Alarm(ctx,
			&etcdserverpb.AlarmRequest{Action: action, MemberID: 0xabc, Alarm: etcdserverpb.AlarmType_CORRUPT})
		lab.Must(t, err)
	}
	setAlarm(etcdserverpb.AlarmRequest_ACTIVATE)
	awaitCheck(t, pilot, "etcd", "etcd has the alarm CORRUPT on member abc")
	awaitEtcdProbe(t, etcd, "etcd has the alarm CORRUPT on member abc")
	expectStatus(t, pilot, "/ready", http.StatusOK)
	setAlarm(etcdserverpb.AlarmRequest_DEACTIVATE)
	awaitCheck(t, pilot, "etcd", "")
}

// etcdRequestCount returns how many requests the member says that it has had from clients.
func etcdRequestCount(t *testing.T, member *lab.EtcdMember) (count float64) {
	t.Helper()
	response, err := http.Get(member.DirectURL + "/metrics")
	lab.Must(t, err)
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	lab.Must(t, err)
	for _, metric := range families["etcd_server_client_requests_total"].GetMetric() {
		count += metric.GetCounter().GetValue()
	}
	return count
}
