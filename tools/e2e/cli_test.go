package e2e

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	for args, texts := range map[string][]string{
		"--help":           {"discovery", "bootstrap", "version"},
		"discovery --help": {"--kubeconfig", "--configDir", "--namespace", "--clusterID", "--domain", "127.0.0.1:15010", ":8080", ":15014"},
		"bootstrap --help": {"GRPC_XDS_BOOTSTRAP", "POD_NAMESPACE"},
		"version":          {"pilotd"},
	} {
		result := lab.RunPilotd(t, strings.Fields(args)...)
		for _, text := range texts {
			if result.ExitCode != 0 || !strings.Contains(result.Stdout, text) {
				t.Errorf("pilotd %s: want status 0 and %q, got %+v", args, text, result)
			}
		}
	}
}

func TestCommandLineErrorsNameTheCause(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	missing, garbage := filepath.Join(dir, "missing"), filepath.Join(dir, "garbage")
	saveFile(t, garbage, "{not a kubeconfig")
	busy, err := net.Listen("tcp", lab.NewAddr())
	lab.Must(t, err)
	defer busy.Close()
	discovery := func(flags ...string) []string {
		return append([]string{"discovery", "--grpcAddr", lab.NewAddr(), "--secureGRPCAddr", lab.NewAddr(), "--httpAddr", lab.NewAddr(), "--monitoringAddr", lab.NewAddr()}, flags...)
	}
	for _, tc := range []struct{ args, want []string }{
		{[]string{"discover"}, []string{"discovery"}},
		{discovery(), []string{"--kubeconfig", "--configDir"}},
		{discovery("--configdir", dir), []string{"--configdir"}},
		{discovery("--configDir", dir, "stray"), []string{"stray"}},
		{discovery("--configDir", missing), []string{missing}},
		{discovery("--kubeconfig", missing), []string{missing}},
		{discovery("--kubeconfig", garbage), []string{garbage}},
		{discovery("--configDir", dir, "--grpcAddr", "nonsense"), []string{"--grpcAddr", "nonsense"}},
		{discovery("--configDir", dir, "--httpAddr", busy.Addr().String()), []string{"--httpAddr", "in use"}},
		{discovery("--configDir", dir, "--ackTimeout", "-1s"), []string{"--ackTimeout"}},
		{discovery("--configDir", dir, "--shutdownDrain", "-1s"), []string{"--shutdownDrain"}},
		{discovery("--configDir", dir, "--discoveryAddress", "istiod"), []string{"--discoveryAddress", "HOST:PORT"}},
		{discovery("--configDir", dir, "--webhookConfigName", "pilotd"), []string{"--webhookConfigName needs a cluster"}},
		{[]string{"bootstrap", "--server", "pilotd"}, []string{"HOST:PORT"}},
		{[]string{"INSTANCE_IP=nowhere", "bootstrap"}, []string{"INSTANCE_IP", "nowhere"}},
		{[]string{"bootstrap", "--locality", "a/b/c/d"}, []string{"--locality"}},
		{[]string{"bootstrap", "-o", dir}, []string{dir, "not a regular file"}},
	} {
		result := lab.RunPilotd(t, tc.args...)
		for _, text := range tc.want {
			if result.ExitCode == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, text) {
				t.Errorf("pilotd %q: want a failure with %q on stderr, got %+v", tc.args, text, result)
			}
		}
	}
}

func TestBootstrapCommandMakesAWorkingFile(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	pilot, _ := pilotOnFiles(t, staticEntry("echo", a))
	args := []string{
		"POD_NAME=web-1", "POD_NAMESPACE=shop", "INSTANCE_IP=198.18.0.9", "CLUSTER_ID=ignored",
		"bootstrap", "--server", pilot.GRPCAddr, "--clusterID", "Kubernetes", "--labels", "app=web", "--locality", "eu/eu-1",
	}
	printed := lab.RunPilotd(t, args...).Stdout
	path := filepath.Join(t.TempDir(), "grpc", "bootstrap.json")
	if result := lab.RunPilotd(t, append(args, "-o", path)...); result != (lab.Result{}) {
		t.Fatalf("want a silent success, got %+v", result)
	}
	written, err := os.ReadFile(path)
	lab.Must(t, err)
	if string(written) != printed {
		t.Errorf("wrote %s\nbut printed %s", written, printed)
	}

	var got, want struct{ Node map[string]any }
	lab.Must(t, json.Unmarshal(written, &got))
	lab.Must(t, json.Unmarshal([]byte(`{"node": {
		"id": "sidecar~198.18.0.9~web-1.shop~shop.svc.cluster.local",
		"locality": {"region": "eu", "zone": "eu-1"},
		"metadata": {"GENERATOR": "grpc", "NAMESPACE": "shop", "CLUSTER_ID": "Kubernetes", "INSTANCE_IPS": "198.18.0.9", "LABELS": {"app": "web"}}}}`), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("node (-want +got):\n%s", diff)
	}
	lab.Dial(t, "echo", written).Expect(a)
}
