package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestSilentRemoteDelaysReadinessOnlyUntilTheTimeout(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	p.relay.Hang()
	p.putWest("")
	patient := p.newPilot("--remoteClusterTimeout", "0")
	patient.Launch()
	hasty, client := p.start("--remoteClusterTimeout", "300ms")
	client.Expect(p.near)
	expectCluster(t, hasty, "west", func(row clusterRow) bool { return row.SyncStatus == "timeout" && !row.Up })
	expectGauge(t, hasty, 1, "remote_cluster_sync_timeouts_total")
	expectCluster(t, patient, "west", hasSyncStatus("syncing"))
	if status, body := patient.Get("/ready"); status != http.StatusServiceUnavailable || !strings.Contains(body, "remote clusters (west)") {
		t.Errorf("with no timeout, /ready = %d %q", status, body)
	}

	p.relay.Cut()
	hasty.ExpectBody("/debug/findings", "the cluster joins when a retry succeeds")
	p.relay.Restore()
	client.Expect(p.near, p.far)
	patient.WaitReady()
	cluster := lab.ClusterName(p.local.Host("echo"))
	one, other := p.watchEcho(hasty, p.near, p.far), p.watchEcho(patient, p.near, p.far)
	p.expectNeverLost(other, p.near, p.far)
	if a, b := one.Held(lab.EDS)[cluster], other.Held(lab.EDS)[cluster]; !proto.Equal(a, b) {
		t.Errorf("replicas differ:\n%v\n%v", a, b)
	}
}

func TestHungRemoteIsShownAndExpiresOnlyOnRequest(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	vm := lab.StartBackend(t, "vm")
	p.putRemoteVM(vm)
	p.putWest("")
	keeping, kept := p.start()
	expiring, expired := p.start("--remoteClusterExpiry", "1s")
	expired.Expect(p.near, p.far, vm)
	load := expired.StartLoad()

	p.relay.Hang()
	expectCluster(t, keeping, "west", func(row clusterRow) bool {
		return row.SyncStatus == "synced" && !row.Up && strings.Contains(row.LastError, "no answer")
	})
	expectGauge(t, keeping, 0, "pilotd_cluster_up", "cluster=west")
	staleness := func() float64 { return keeping.Metric("pilotd_cluster_staleness_seconds", "cluster=west") }
	before := staleness()
	lab.Eventually(t, func() error {
		if now := staleness(); now <= before {
			return fmt.Errorf("staleness went from %v to %v", before, now)
		}
		return nil
	})
	expectCluster(t, expiring, "west", hasSyncStatus("expired"))
	expired.Expect(p.near)
	kept.Expect(p.near, p.far, vm)

	p.relay.Restore()
	expired.Expect(p.near, p.far, vm)
	expectGauge(t, keeping, 1, "pilotd_cluster_up", "cluster=west")
	expectNumber(t, "staleness", 0, staleness)
	load.ExpectNoFailures()
}

func TestForbiddenSecretsLeaveOneCluster(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	p.putWest("")
	token := grantToken(p.local, "narrow", "list, watch", endpointResources)
	p.local.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s-narrow}, rules: [
 {apiGroups: ["", discovery.k8s.io], verbs: [list, watch], resources: [%s, configmaps]},
 {apiGroups: [networking.istio.io, security.istio.io], verbs: [list, watch], resources: ["*"]}]}`, p.local.Name, endpointResources))
	kubeconfig := p.local.Cluster.Kubeconfig(t, lab.Access{Token: token})
	pilot, client := p.start("--kubeconfig", kubeconfig)
	client.Expect(p.near)
	pilot.ExpectBody("/debug/findings", "secrets in namespace "+p.local.Name, "403 Forbidden")
	expectGauge(t, pilot, 1, "pilotd_cluster_up", "cluster=east")

	grantToken(p.local, "narrow", "list, watch", `"*"`)
	client.Expect(p.near, p.far)
	expectAbsent(t, pilot, "/debug/findings", "secrets in namespace")
}

func TestRemoteClusterTimeoutFromTheEnvironment(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{"soon": "$PILOT_REMOTE_CLUSTER_TIMEOUT", "-1s": "must not be negative"} {
		if result := lab.RunPilotd(t, "PILOT_REMOTE_CLUSTER_TIMEOUT="+value, "discovery"); result.ExitCode == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("with %q: %+v, want an error with %q", value, result, want)
		}
	}
}
