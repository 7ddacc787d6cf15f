package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func nodeWithLabels(count int) *corev3.Node {
	labels := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for i := range count {
		labels.Fields[fmt.Sprint("label", i)] = structpb.NewStringValue("x")
	}
	return &corev3.Node{Id: "labelled", Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{"LABELS": structpb.NewStructValue(labels)}}}
}

func TestAClientPastALimitIsRefusedAndLogged(t *testing.T) {
	t.Parallel()
	a := lab.StartBackend(t, "a")
	pilot, _ := pilotOnFiles(t, staticEntry("echo", a))
	known, unknown := []string{fileCluster("echo")}, func(n int) []string { return strings.Split(numbered(n, "outbound|80||gone#"), ", ") }
	for _, c := range []struct {
		node  *corev3.Node
		names []string
		code  codes.Code
		cause string
	}{
		{nodeWithLabels(100_000), known, codes.ResourceExhausted, "at most 512 KiB"},
		{nodeWithLabels(1001), known, codes.ResourceExhausted, "at most 1000 labels"},
		{&corev3.Node{Id: "far", Locality: &corev3.Locality{Zone: strings.Repeat("z", 2000)}}, known, codes.InvalidArgument, "at most 1024 bytes"},
		{nil, unknown(100_000), codes.ResourceExhausted, "at most 10000 names that do not exist"},
	} {
		xds := pilot.XDS(t, lab.XDSOptions{Node: c.node})
		xds.Subscribe(lab.EDS, c.names...)
		if err := xds.AwaitErr(); status.Code(err) != c.code || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want %v and %q", err, c.code, c.cause)
		}
		lab.Eventually(t, func() error {
			if !strings.Contains(pilot.Log(), c.cause) {
				return fmt.Errorf("the log lacks %q", c.cause)
			}
			return nil
		})
	}
	within := pilot.XDS(t, lab.XDSOptions{Node: nodeWithLabels(1000)})
	within.Subscribe(lab.EDS, append(unknown(10_000), known...)...)
	within.ExpectEndpoints(fileCluster("echo"), a.Addr())
}

// rejectOften has a client reject so many responses, each with a new and long text.
func rejectOften(t *testing.T, pilot *lab.Pilot, times int) {
	xds := pilot.XDS(t, lab.XDSOptions{Delta: true})
	for i := range times {
		xds.Reject(lab.EDS, fmt.Sprint(i, strings.Repeat(" no", 600)))
		xds.Subscribe(lab.EDS, fmt.Sprint("outbound|80||gone", i))
		xds.AwaitResponses(lab.EDS, i+1)
	}
}

func TestRejectionsCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	pilot, _ := pilotOnFiles(t, staticEntry("echo"))
	const times = 500
	rejectOften(t, pilot, times)
	pilot.Stop()
	if lines := strings.Count(pilot.Log(), "client rejected a response"); lines == 0 || lines > times/2 {
		t.Errorf("%d rejections made %d lines", times, lines)
	}
}

func TestPushesGoOnWhileNothingReadsTheLog(t *testing.T) {
	t.Parallel()
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	file := filepath.Join(t.TempDir(), "mesh.yaml")
	saveFile(t, file, staticEntry("echo", a))
	unread, stderr, err := os.Pipe()
	lab.Must(t, err)
	defer unread.Close()
	pilot := lab.NewPilot(t) // It only lends its addresses.
	cmd := exec.CommandContext(t.Context(), lab.Pilotd(), "discovery", "--configDir", filepath.Dir(file),
		"--grpcAddr", pilot.GRPCAddr, "--secureGRPCAddr=", "--httpAddr=", "--monitoringAddr=")
	cmd.Stderr = stderr
	lab.Must(t, cmd.Start())
	stderr.Close()
	t.Cleanup(func() { _ = cmd.Wait() }) // The end of the test has killed it.
	client := pilot.Dial(t, fileTarget("echo"))
	client.Expect(a)

	// These fill the pipe. Then a host in two namespaces makes a finding, which the engine logs.
	rejectOften(t, pilot, 100)
	rival := strings.Replace(staticEntry("echo"), "namespace: shop", "namespace: other", 1)
	saveFile(t, file, staticEntry("echo", b), rival)
	client.Expect(b)
}
