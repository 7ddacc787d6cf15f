package e2e

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestRemoteClusterJoinsRotatesFailsAndLeaves(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	second, vm, late := lab.StartBackend(t, "second"), lab.StartBackend(t, "vm"), lab.StartBackend(t, "late")
	p.remote.Deploy("echo", p.far, second)
	p.putRemoteVM(vm)
	pilot, client := p.start()
	client.Expect(p.near)
	load := client.StartLoad()

	token := grantToken(p.remote, "reader", "list, watch", readerResources)
	p.putWest(token)
	client.Expect(p.near, p.far, second, vm)
	pilot.ExpectBody("/debug/endpointShardz", "Kubernetes/west", "External/west")
	expectCluster(t, pilot, "east", func(row clusterRow) bool { return row.Up && row.SyncStatus == "synced" })
	expectGauge(t, pilot, 1, "istiod_managed_clusters", "cluster_type=remote")
	expectGauge(t, pilot, 1, "istiod_remote_cluster_sync_status", "cluster=west", "status=synced")

	watcher := p.watchEcho(pilot, p.near, p.far, second, vm)
	for range 50 {
		p.rotate(pilot, p.kubeconfig(p.relay, p.remote.Token("reader")))
	}
	p.remote.Deploy("echo", p.far, second, late)
	p.expectEcho(watcher, p.near, p.far, second, vm, late)
	if n := len(watcher.Responses(lab.EDS)); n != 2 {
		t.Errorf("%d responses, want the first and one for the new endpoint", n)
	}

	p.relay.Cut()
	expectGauge(t, pilot, 0, "pilotd_cluster_up", "cluster=west")
	p.remote.Deploy("echo", p.far, second)
	load.Await(50)
	client.Expect(p.near, p.far, second, vm, late)
	p.relay.Restore()
	client.Expect(p.near, p.far, second, vm)
	expectGauge(t, pilot, 1, "pilotd_cluster_up", "cluster=west")
	p.expectNeverLost(watcher, p.near, p.far, second, vm)

	p.local.Delete("Secret", "west")
	client.Expect(p.near)
	expectConnections(t, p.relay, 0)
	for _, path := range []string{"/metrics", "/debug/clusterz", "/debug/endpointShardz", "/debug/findings"} {
		expectAbsent(t, pilot, path, `west"`)
	}
	p.expectNeverLost(watcher, p.near)
	load.ExpectNoFailures()
	if strings.Contains(pilot.Log(), token) {
		t.Error("the log holds the token")
	}
}

func TestRotationKeepsTheWorkingCredentialUntilTheNewOneWorks(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	p.putWest(grantToken(p.remote, "first", "list, watch", readerResources))
	pilot, _ := p.start()
	watcher := p.watchEcho(pilot, p.near, p.far)
	backends := []*lab.Backend{p.far}
	expectChangesToArrive := func() {
		t.Helper()
		backends = append(backends, lab.StartBackend(t, fmt.Sprint("added", len(backends))))
		p.remote.Deploy("echo", backends...)
		p.expectEcho(watcher, append([]*lab.Backend{p.near}, backends...)...)
	}

	moved := lab.StartRelay(t, p.remote.Cluster.Addr)
	for _, bad := range []struct{ kubeconfig, cause string }{
		{"clusters: [", "not valid YAML"},
		{p.kubeconfig(moved, "wrong"), "401 Unauthorized"},
		{p.kubeconfig(moved, grantToken(p.remote, "lister", "list", readerResources)), "watch: 403 Forbidden"},
	} {
		p.putSecret("west", "west", bad.kubeconfig)
		pilot.ExpectBody("/debug/findings", bad.cause, "stays in use")
		expectCluster(t, pilot, "west", func(row clusterRow) bool { return row.Up && row.Rotating && row.LastError != "" })
		expectChangesToArrive()
	}

	// A good credential, at another address that is slow to answer.
	slow := lab.StartRelay(t, p.remote.Cluster.Addr)
	slow.Hang()
	p.putSecret("west", "west", p.kubeconfig(slow, grantToken(p.remote, "second", "list, watch", readerResources)))
	expectConnections(t, moved, 0)
	expectChangesToArrive()
	slow.Restore()
	expectCluster(t, pilot, "west", func(row clusterRow) bool { return row.Up && !row.Rotating })
	expectConnections(t, p.relay, 0)
	expectAbsent(t, pilot, "/debug/findings", "stays in use")

	p.remote.Delete("ServiceAccount", "first")
	slow.Cut()
	slow.Restore()
	expectChangesToArrive()
	p.expectNeverLost(watcher, p.near, p.far)
}

func TestTwoSecretsForOneCluster(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	other := lab.StartRelay(t, p.remote.Cluster.Addr)
	first, second := p.kubeconfig(p.relay, ""), p.kubeconfig(other, "")
	p.putSecret("a", "west", first, "east", first)
	early, _ := p.start()
	watcher := p.watchEcho(early, p.near, p.far)
	p.putSecret("b", "west", second)
	p.putSecret("c", "west", second)
	late, _ := p.start()
	expectWinner := func(name string) {
		t.Helper()
		for _, pilot := range []*lab.Pilot{early, late} {
			expectCluster(t, pilot, "west", func(row clusterRow) bool { return row.Up && row.SecretName == p.local.Name+"/"+name })
		}
	}
	expectWinner("a")
	early.ExpectBody("/debug/findings", "secret a names the same cluster", "the id of the local cluster", `"name": "c"`)

	p.local.Delete("Secret", "c")
	expectAbsent(t, early, "/debug/findings", `"name": "c"`)
	expectWinner("a")
	expectConnections(t, other, 0)

	p.local.Delete("Secret", "a")
	expectWinner("b")
	expectConnections(t, p.relay, 0)
	added := lab.StartBackend(t, "added")
	p.remote.Deploy("echo", p.far, added)
	p.expectEcho(watcher, p.near, p.far, added)
	p.expectNeverLost(watcher, p.near, p.far)
}

func TestSeveralClustersInOneSecret(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	other := lab.StartRelay(t, p.remote.Cluster.Addr)
	west := p.kubeconfig(p.relay, "")
	p.putSecret("both", "west", west, "north", p.kubeconfig(other, ""))
	pilot, client := p.start()
	pilot.ExpectBody("/debug/endpointShardz", "Kubernetes/west", "Kubernetes/north")
	watcher := p.watchEcho(pilot, p.near, p.far)

	p.putSecret("both", "west", west)
	expectAbsent(t, pilot, "/debug/endpointShardz", "Kubernetes/north")
	expectConnections(t, other, 0)
	client.Expect(p.near, p.far)
	p.expectNeverLost(watcher, p.near, p.far)
}

func TestRemoteWorkloadEntriesAreOptional(t *testing.T) {
	t.Parallel()
	p := newClusterPair(t)
	vm := lab.StartBackend(t, "vm")
	p.putRemoteVM(vm)
	narrow := grantToken(p.remote, "reader", "list, watch", endpointResources)
	p.putWest(narrow)
	pilot, client := p.start("--remoteClusterTimeout", "0")
	client.Expect(p.near, p.far)
	pilot.ExpectBody("/debug/findings", "workloadentries", "403 Forbidden")
	expectGauge(t, pilot, 1, "pilotd_cluster_up", "cluster=west")

	p.putWest("")
	client.Expect(p.near, p.far, vm)
	p.putWest(narrow)
	client.Expect(p.near, p.far)
}

var heapAlloc = regexp.MustCompile(`# HeapAlloc = (\d+)`)

// It is not parallel, since the objects of other tests would count as growth.
func TestRotationsLeaveNothingBehind(t *testing.T) {
	p := newClusterPair(t)
	p.putWest("")
	pilot, client := p.start()
	kubeconfig, version := p.kubeconfig(p.relay, ""), 0
	churn := func(rotations int) {
		for range rotations {
			if version++; version%5 == 0 {
				p.local.Delete("Secret", "west")
				expectConnections(t, p.relay, 0)
				p.putWest("")
				// The status would not do: for a moment after its connections close, it is still that of the cluster that was removed.
				expectNumber(t, "joins", float64(1+version/5), func() float64 { return float64(strings.Count(pilot.Log(), "remote cluster joined")) })
			}
			p.rotate(pilot, fmt.Sprintf("%s# %d\n", kubeconfig, version))
		}
		client.Expect(p.near, p.far)
		expectConnections(t, p.relay, 1)
	}
	measure := func() (goroutines float64, heap int) {
		pilot.Get("/debug/pprof/heap?gc=1") // Pools take two collections to empty.
		_, profile := pilot.Get("/debug/pprof/heap?gc=1&debug=1")
		heap, err := strconv.Atoi(heapAlloc.FindStringSubmatch(profile)[1])
		lab.Must(t, err)
		return pilot.Metric("go_goroutines"), heap
	}

	churn(10)
	baseGoroutines, baseHeap := measure()
	churn(200)
	lab.Eventually(t, func() error {
		goroutines, heap := measure()
		change := fmt.Sprintf("goroutines went from %v to %v, and the heap from %d to %d bytes", baseGoroutines, goroutines, baseHeap, heap)
		if goroutines > baseGoroutines+3 || heap > baseHeap+1<<20 { // One kept connection takes about 50 kB.
			return fmt.Errorf("after 200 rotations, %s", change)
		}
		t.Log(change)
		return nil
	})
}
