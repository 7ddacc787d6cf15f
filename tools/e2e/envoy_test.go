package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// inBothForms runs a test on the state-of-the-world protocol and on delta.
func inBothForms(t *testing.T, test func(t *testing.T, delta bool)) {
	t.Parallel()
	for name, delta := range map[string]bool{"SotW": false, "delta": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, delta)
		})
	}
}

func TestEnvoyWildcard(t *testing.T) {
	inBothForms(t, func(t *testing.T, delta bool) {
		a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b", lab.IPv6)
		x, y, z := fileCluster("x"), fileCluster("y"), fileCluster("z")
		pilot, file := pilotOnFiles(t, staticEntry("x", a), staticEntry("y", b))
		ads := pilot.XDS(t, lab.XDSOptions{Delta: delta})
		cds := pilot.XDS(t, lab.XDSOptions{Delta: delta, Standalone: lab.CDS})
		eds := pilot.XDS(t, lab.XDSOptions{Delta: delta, Standalone: lab.EDS})
		ads.Subscribe(lab.CDS)
		cds.Subscribe(lab.CDS, "*")
		for _, client := range []*lab.XDS{ads, cds} {
			client.ExpectNames(lab.CDS, x, y)
		}
		for _, client := range []*lab.XDS{ads, eds} {
			client.ExpectEndpoints(x, a.Addr())
			client.ExpectEndpoints(y, b.Addr())
		}

		saveFile(t, file, staticEntry("x", a, b), staticEntry("z", b))
		for _, client := range []*lab.XDS{ads, cds} {
			client.ExpectNames(lab.CDS, x, z)
		}
		for _, client := range []*lab.XDS{ads, eds} {
			client.ExpectEndpoints(x, a.Addr(), b.Addr())
			client.ExpectEndpoints(z, b.Addr())
		}
	})
}

func TestDeltaReconnectsToAnotherReplica(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	kept, gone, added := fileCluster("kept"), fileCluster("gone"), fileCluster("added")
	first, file := pilotOnFiles(t, staticEntry("kept", a), staticEntry("gone", a))
	xds := first.XDS(t, lab.XDSOptions{Delta: true})
	xds.Subscribe(lab.CDS)
	xds.ExpectNames(lab.CDS, kept, gone)
	xds.Close()
	seen := len(xds.Responses(lab.CDS))

	saveFile(t, file, staticEntry("kept", a), staticEntry("added", a))
	xds.Connect(lab.StartPilot(t, "--configDir", filepath.Dir(file)))
	xds.ExpectNames(lab.CDS, kept, added)
	for _, response := range xds.Responses(lab.CDS)[seen:] {
		if response.Resources[kept] != nil {
			t.Errorf("%s was sent again, so the replicas disagree on its version", kept)
		}
	}
}

func TestRejectionIsShownAndNotAnsweredWithTheSameContent(t *testing.T) {
	inBothForms(t, func(t *testing.T, delta bool) {
		const reason = "the test refuses these endpoints"
		a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
		cluster := fileCluster("echo")
		pilot, file := pilotOnFiles(t, staticEntry("echo", a))
		xds := pilot.XDS(t, lab.XDSOptions{Delta: delta})
		expectShown := func(want bool) {
			t.Helper()
			lab.Eventually(t, func() error {
				var rows []struct {
					Proxy      string
					Rejections any
				}
				pilot.GetJSON("/debug/syncz", &rows)
				if len(rows) != 1 || rows[0].Proxy != xds.NodeID() || strings.Contains(fmt.Sprint(rows[0].Rejections), reason) != want {
					return fmt.Errorf("syncz = %+v, want one row for %s; with the rejection: %v", rows, xds.NodeID(), want)
				}
				return nil
			})
		}
		xds.Reject(lab.EDS, reason)
		xds.Subscribe(lab.EDS, cluster)
		expectShown(true)

		xds.Reject(lab.EDS, "")
		saveFile(t, file, staticEntry("echo", b))
		xds.ExpectEndpoints(cluster, b.Addr())
		expectShown(false)
		if got := len(xds.Responses(lab.EDS)); got != 2 {
			t.Errorf("%d responses, want the rejected one and the corrected one", got)
		}
		if got := pilot.Metric("pilot_total_xds_rejects", "type=eds"); got != 1 {
			t.Errorf("pilot_total_xds_rejects = %v, want 1", got)
		}
	})
}

func TestSidecarListenersAreRefusedPlainly(t *testing.T) {
	inBothForms(t, func(t *testing.T, delta bool) {
		pilot, _ := pilotOnFiles(t, staticEntry("echo"))
		sidecar := &corev3.Node{Id: "sidecar~198.18.0.9~web.shop~shop.svc.cluster.local", UserAgentName: "envoy"}
		for _, names := range [][]string{nil, {"*"}, {"virtualInbound"}} {
			xds := pilot.XDS(t, lab.XDSOptions{Delta: delta, Node: sidecar})
			xds.Subscribe(lab.LDS, names...)
			if err := xds.AwaitErr(); status.Code(err) != codes.Unimplemented || !strings.Contains(err.Error(), "not supported") {
				t.Errorf("listeners %q: the stream ended with %v, want Unimplemented and \"not supported\"", names, err)
			}
			if responses := xds.Responses(lab.LDS); len(responses) > 0 {
				t.Errorf("listeners %q: got %v; an empty list would delete the sidecar's listeners", names, responses)
			}
		}
	})
}
