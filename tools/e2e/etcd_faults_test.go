package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// etcdFault is a pilotd on three members, under load.
type etcdFault struct {
	t      *testing.T
	etcd   *lab.EtcdCluster
	pilot  *lab.Pilot
	client *lab.Client
	load   *lab.Load
	// serving is the service's only backend.
	serving *lab.Backend
	swaps   int
}

// swap replaces the backend in etcd, so that a lost deletion or addition would show.
func (f *etcdFault) swap() (revision int64) {
	f.swaps++
	old := f.serving
	f.serving = lab.StartBackend(f.t, fmt.Sprint("b", f.swaps))
	f.etcd.Do(etcdPut(f.serving))
	return f.etcd.Do(etcdDelete(old))
}

func (f *etcdFault) awaitUp(want float64) {
	f.t.Helper()
	lab.Eventually(f.t, func() error {
		if got := f.pilot.Metric("pilotd_etcd_up"); got != want {
			return fmt.Errorf("pilotd_etcd_up is %v, want %v", got, want)
		}
		return nil
	})
}

// followed returns the member that pilotd last said that it follows.
func (f *etcdFault) followed() (member *lab.EtcdMember) {
	f.t.Helper()
	f.awaitUp(1)
	lab.Eventually(f.t, func() error {
		log := f.pilot.Log()
		line, _, _ := strings.Cut(log[max(0, strings.LastIndex(log, "following etcd")):], "\n")
		for _, member = range f.etcd.Members {
			if strings.HasSuffix(line, member.URL) {
				return nil
			}
		}
		return errors.New("the log names no member")
	})
	return member
}

// outage holds the load for a while during which pilotd knows that it is stale, and stays ready.
func (f *etcdFault) outage(cause string) {
	f.t.Helper()
	f.awaitUp(0)
	awaitPilotAnswer(f.t, f.pilot, "/readyz/etcd", http.StatusServiceUnavailable, cause)
	f.load.Await(20)
	if status, body := f.pilot.Get("/ready"); status != http.StatusOK || f.pilot.Metric("pilotd_etcd_staleness_seconds") <= 0 {
		f.t.Errorf("want /ready to pass and the view to be stale; got %d %s", status, body)
	}
}

// restore takes etcd back behind pilotd's back, and then makes some swaps.
func (f *etcdFault) restore(swaps int) (seen, restored int64) {
	snapshot, before := f.etcd.Snapshot(), f.serving
	f.swap()
	seen = f.swap()
	f.client.Expect(f.serving)
	f.etcd.Links().Cut()
	f.etcd.Restore(snapshot)
	f.serving = before
	restored = f.etcd.Do(etcdPut(before))
	for range swaps {
		restored = f.swap()
	}
	f.etcd.Links().Restore()
	return seen, restored
}

func TestEtcdFaultsLoseNoCall(t *testing.T) {
	t.Parallel()
	f := &etcdFault{t: t, etcd: lab.StartEtcdCluster(t, lab.EtcdOptions{}), serving: lab.StartBackend(t, "b0")}
	f.etcd.Do(etcdPut(f.serving))
	f.pilot = lab.StartPilot(t, f.etcd.Flags()...)
	f.client = f.pilot.Dial(t, etcdEchoTarget)
	xds, cluster := f.pilot.XDS(t, lab.XDSOptions{}), lab.ClusterName(etcdEchoHost)
	xds.ExpectEndpoints(cluster, f.serving.Addr())
	f.load = f.client.StartLoad()

	for _, fault := range []struct {
		name   string
		inject func()
	}{
		{"compaction", func() {
			f.etcd.Links().Cut()
			f.outage("unreachable")
			f.swap()
			f.etcd.Compact()
			f.etcd.Links().Restore()
		}},
		{"a lost leader", func() {
			f.etcd.Leader().Stop()
			f.swap()
		}},
		{"a member cut off from its peers", func() {
			member := f.followed()
			member.Peers.Cut()
			defer member.Peers.Restore()
			f.swap()
			f.client.Expect(f.serving)
		}},
		{"a hung member", func() {
			member := f.followed()
			member.Link.Hang()
			defer member.Link.Restore()
			f.swap()
			f.client.Expect(f.serving)
		}},
		{"no quorum, then a restart", func() {
			f.etcd.Members[1].Stop()
			f.etcd.Members[2].Stop()
			f.outage("no quorum")
			f.etcd.Stop()
			f.etcd.Start()
			f.swap()
		}},
		{"a restore to an older revision", func() {
			if seen, restored := f.restore(0); restored >= seen {
				t.Fatalf("revision %d is not older than %d", restored, seen)
			}
		}},
		{"a restore that has overtaken the old revision", func() {
			if seen, restored := f.restore(3); restored <= seen {
				t.Fatalf("revision %d has not overtaken %d", restored, seen)
			}
		}},
	} {
		t.Log("fault:", fault.name)
		fault.inject()
		f.client.Expect(f.serving)
		xds.ExpectEndpoints(cluster, f.serving.Addr())
		f.etcd.Start()
	}

	f.load.ExpectNoFailures()
	for i, response := range xds.Responses(lab.EDS) {
		if len(response.Addresses(cluster)) == 0 {
			t.Errorf("response %d has no endpoint", i)
		}
	}
}

func TestEtcdQuietWatchIsKept(t *testing.T) {
	t.Parallel()
	etcd := lab.StartEtcdCluster(t, lab.EtcdOptions{Members: 1})
	pilot := lab.StartPilot(t, etcd.Flags()...)
	// More checks than fit in the time for which a watch may be silent.
	lab.Eventually(t, func() error {
		response, err := http.Get(etcd.Members[0].DirectURL + "/metrics")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && !etcdManyWatchRequests.Match(body) {
			err = errors.New("etcd has had few watch requests")
		}
		return err
	})
	if log := pilot.Log(); strings.Contains(log, "no progress") {
		t.Errorf("a quiet watch was given up:\n%s", log)
	}
}

var etcdManyWatchRequests = regexp.MustCompile(`grpc_server_msg_received_total\{grpc_method="Watch".*\} (1[3-9]|[2-9]\d)\n`)
