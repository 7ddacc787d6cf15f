// Package golden_test records what pilotd makes of some config, in files that a person can read.
//
// Each folder of testdata is one mesh. Its input is config.yaml, client.yaml and, if there is
// one, mesh.yaml. All other files are output, which this command rewrites:
//
//	go test ./pilot/internal/golden -update
package golden_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestGolden(t *testing.T) {
	cases, err := os.ReadDir("testdata")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name(), func(t *testing.T) {
			t.Chdir("testdata/" + c.Name())
			mesh, client := startMesh(t), readClient(t)
			compare(t, "model.yaml", mesh.model)
			compare(t, "findings.txt", mesh.findings)

			calls := client.call(mesh.connect(t, client.node("gRPC Go")))
			compare(t, "grpc.yaml", calls.String())
			compare(t, "java.yaml", client.call(mesh.connect(t, client.node("gRPC Java"))).unlike(calls).String())
			compare(t, "envoy.yaml", proxy(mesh.connect(t, client.node("envoy")), calls.routeNames()).String())

			compare(t, "sidecar.yaml", managed(mesh.connect(t, client.sidecarNode()), client.SidecarIPs != "").String())
			compare(t, "gateway.yaml", managed(mesh.connect(t, client.gatewayNode()), client.Gateway).String())
			serves := client.serve(mesh.connect(t, client.node("gRPC Go")))
			compare(t, "server.yaml", serves.String())
			compare(t, "server-node.yaml", client.serve(mesh.connect(t, client.node("gRPC Node Pure JS"))).unlike(serves).String())
		})
	}
}

// compare takes a missing file for empty output.
func compare(t *testing.T, file, got string) {
	t.Helper()
	if *update {
		err := os.RemoveAll(file)
		if err == nil && got != "" {
			err = os.WriteFile(file, []byte(got), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if err != nil && !os.IsNotExist(err) {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.Split(string(want), "\n"), strings.Split(got, "\n")); diff != "" {
		t.Errorf("%s differs (-file +now); if that is meant, run the test with -update:\n%s", file, diff)
	}
}
