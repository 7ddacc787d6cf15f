package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func expectStatus(t *testing.T, pilot *lab.Pilot, path string, want int) {
	t.Helper()
	if got, body := pilot.Get(path); got != want {
		t.Errorf("GET %s = %d %q, want %d", path, got, body, want)
	}
}

// pilotBehindRelay starts a pilotd whose link to the API server the test can break.
func pilotBehindRelay(t *testing.T, ns *lab.Namespace) (*lab.Pilot, *lab.Relay) {
	t.Helper()
	relay := lab.StartRelay(t, ns.Cluster.Addr)
	pilot := ns.NewPilot(relay.Addr)
	pilot.Start()
	return pilot, relay
}

func TestRestartServesNothingUntilSynced(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	ns.Deploy("echo", a)
	pilot, relay := pilotBehindRelay(t, ns)
	client := pilot.Dial(t, ns.Target("echo"))
	client.Expect(a)
	load := client.StartLoad()

	pilot.Kill()
	relay.Hang()
	pilot.Launch()
	ns.Deploy("echo", a, b)
	cluster := lab.ClusterName(ns.Host("echo"))
	early := pilot.XDS(t, lab.XDSOptions{})
	early.Subscribe(lab.CDS)
	early.Subscribe(lab.EDS, cluster)
	if err := early.AwaitErr(); status.Code(err) != codes.Unavailable {
		t.Errorf("before the sync the stream ended with %v, want Unavailable", err)
	}
	if n := len(early.Responses(lab.CDS)) + len(early.Responses(lab.EDS)); n > 0 {
		t.Errorf("%d responses came before the sync", n)
	}
	expectStatus(t, pilot, "/ready", http.StatusServiceUnavailable)
	expectStatus(t, pilot, "/livez", http.StatusOK)

	// This stream races with the sync. Whenever it is answered, the answer is whole.
	early.Connect(pilot)
	relay.Restore()
	lab.Eventually(t, func() error {
		if early.Err() != nil {
			early.Connect(pilot)
		}
		if len(early.Responses(lab.EDS)) == 0 {
			return fmt.Errorf("no endpoints for %s", cluster)
		}
		return nil
	})
	if early.AwaitResponses(lab.CDS, 1)[0].Resources[cluster] == nil {
		t.Errorf("the first CDS response lacks %s", cluster)
	}
	if got := early.Responses(lab.EDS)[0].Addresses(cluster); len(got) != 2 {
		t.Errorf("the first EDS response holds %v, want both backends", got)
	}
	expectStatus(t, pilot, "/ready", http.StatusOK)
	client.Expect(a, b)
	load.ExpectNoFailures()
}

func TestLastGoodStateOutlivesTheAPIServer(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	ns.Deploy("echo", a)
	pilot, relay := pilotBehindRelay(t, ns)
	client := pilot.Dial(t, ns.Target("echo"))
	load := client.StartLoad()
	client.Expect(a)

	relay.Cut()
	ns.Deploy("echo", b)
	load.Await(50)
	expectStatus(t, pilot, "/ready", http.StatusOK)
	pilot.Dial(t, ns.Target("echo")).Expect(a)

	relay.Restore()
	client.Expect(b)
	load.ExpectNoFailures()
}

func TestMetricsFollowClients(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	pilot, _ := pilotOnFiles(t, staticEntry("echo", a))
	expectStreams := func(want float64) {
		t.Helper()
		lab.Eventually(t, func() error {
			if got := pilot.Metric("pilot_xds"); got != want {
				return fmt.Errorf("pilot_xds = %v, want %v", got, want)
			}
			return nil
		})
	}
	expectStreams(0)
	client := pilot.Dial(t, fileTarget("echo"))
	client.Expect(a)
	expectStreams(1)
	for _, typ := range []string{"lds", "rds", "cds", "eds"} {
		if got := pilot.Metric("pilot_xds_pushes", "type="+typ); got != 1 {
			t.Errorf("pilot_xds_pushes{type=%q} = %v, want 1", typ, got)
		}
	}
	client.Close()
	expectStreams(0)
}

func TestMetricsCountKubernetesEvents(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	pilot := ns.StartPilot()
	ns.Deploy("echo", lab.StartBackend(t, "a"))
	ns.Deploy("echo", lab.StartBackend(t, "b"))
	ns.Apply(meshObject("DestinationRule", ns.Name+"/echo", "host: echo"))
	pilot.ExpectBody("/metrics", `pilot_k8s_reg_events{event="add",type="Services"}`, `pilot_k8s_reg_events{event="update",type="EndpointSlice"}`,
		`pilot_k8s_reg_events{event="delete",type="Pods"}`, `pilot_k8s_cfg_events{event="add",type="DestinationRule"}`)
}
