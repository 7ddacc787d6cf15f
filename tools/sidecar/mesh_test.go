//go:build interop

package sidecar

import (
	"encoding/json"
	"fmt"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// nodeName is where pods run unless their spec says otherwise.
const nodeName = "node"

// sharedMesh is the chart, installed in a cluster.
type sharedMesh struct {
	*lab.Release
	// pilotd's container is "discovery". Its debug pages answer calls to localhost:15014.
	pilotd *pod
}

var mesh *sharedMesh

const chartValues = "--set=shutdownDrainSeconds=1,autoRegister=true,gateways.enabled=true,gateways.ingress.enabled=true,gateways.ingress.secrets={shop}"

func startMesh(t lab.T) *sharedMesh {
	m := &sharedMesh{Release: lab.InstallChart(t, chartValues)}
	m.System.Cluster.InstallGatewayCRDs(t, "standard")
	m.Images["envoy"], m.Images["app"] = lab.FindTool(t, "envoy"), lab.Build(t, "./tools/sidecar/app")
	m.System.Put(lab.Node{Name: nodeName})
	m.pilotd = &pod{m.RunPilotd()}
	return m
}

// alone panics in a parallel test, as Setenv does.
func alone(t *testing.T) { t.Setenv("PILOTD_TEST_ALONE", t.Name()) }

// setMeshConfig gives pilotd a MeshConfig until the test ends, and waits until it has read it.
func setMeshConfig(t *testing.T, fields string) {
	t.Helper()
	alone(t)
	t.Cleanup(func() { writeMeshConfig(t, "") })
	writeMeshConfig(t, fields)
}

func writeMeshConfig(t *testing.T, fields string) {
	t.Helper()
	want := &meshv1.MeshConfig{}
	text, err := yaml.YAMLToJSON([]byte(fields))
	lab.Must(t, err)
	if fields != "" {
		lab.Must(t, protojson.Unmarshal(text, want))
	}
	want.RootNamespace = mesh.System.Name
	text, err = protojson.Marshal(want)
	lab.Must(t, err)
	systemNamespace(t).Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: pilotd}, data: {mesh: %q, meshNetworks: '{}'}}", text))
	mesh.pilotd.RefreshConfigMaps()
	lab.Eventually(t, func() error {
		var objects []struct {
			Kind string
			Spec json.RawMessage
		}
		lab.Must(t, json.Unmarshal([]byte(debugPage(t, "/debug/configz")), &objects))
		for _, o := range objects {
			got := &meshv1.MeshConfig{}
			if o.Kind == "MeshConfig" && protojson.Unmarshal(o.Spec, got) == nil && proto.Equal(got, want) {
				return nil
			}
		}
		return fmt.Errorf("pilotd has not taken the MeshConfig; its findings are %s", debugPage(t, "/debug/findings"))
	})
}

// systemNamespace is the root namespace. What a test puts there holds for all tests, until it deletes it.
func systemNamespace(t *testing.T) *lab.Namespace {
	return mesh.System.Cluster.Namespace(t, mesh.System.Name)
}

// debugPage fetches a page from pilotd's monitoring port.
func debugPage(t *testing.T, path string) string {
	t.Helper()
	return mesh.pilotd.page(t, "http://localhost:15014"+path)
}

// stopPilotd ends pilotd with a signal. It comes back when start is called, or else when the test ends.
func stopPilotd(t *testing.T, signal syscall.Signal) (start func()) {
	t.Helper()
	alone(t)
	start = func() {
		if !mesh.pilotd.Running("discovery") {
			lab.Must(t, mesh.pilotd.Restart("discovery"))
		}
	}
	t.Cleanup(start)
	mesh.pilotd.Signal("discovery", signal)
	if code := mesh.pilotd.ExitCode("discovery"); signal == syscall.SIGTERM && code != 0 {
		t.Errorf("pilotd exited with %d", code)
	}
	return start
}
