package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestTheAgentFallsBackAndReturns(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	first, spare := ns.StartPilot(), ns.StartPilot()
	ns.Apply(guardRule("PeerAuthentication", "strict", "mtls: {mode: STRICT}"))
	ns.Apply(meshObject("VirtualService", ns.Name+"/echo", "hosts: [echo], http: [{retries: {attempts: 0}, route: [{destination: {host: echo}}]}]"))
	// Nothing listens at the first fallback.
	options := lab.WorkloadOptions{Env: []string{"XDS_FALLBACK_SERVERS=" + lab.NewAddr() + ", " + spare.SecureAddr}}
	a, caller := ns.StartWorkload(first, options).Serve(lab.Port), ns.StartWorkload(first, options)
	ns.Deploy("echo", a)
	client := caller.Dial(ns.Target("echo"))
	client.Expect(a)
	load := client.StartLoad()

	// The new server gets its first certificate and its listener from the spare, and the client hears of it there.
	first.Kill()
	b := ns.StartWorkload(first, options).Serve(lab.Port)
	ns.Deploy("echo", a, b)
	client.Expect(a, b)
	lab.Must(t, caller.Ready())

	first.Start()
	first.ExpectBody("/debug/syncz", "~"+a.Name+".", "~"+b.Name+".", "~"+caller.Name+".")
	lab.Eventually(t, func() error {
		if _, body := spare.Get("/debug/syncz"); strings.Contains(body, "."+ns.Name+"~") {
			return fmt.Errorf("the spare still has streams: %s", body)
		}
		return nil
	})
	ns.Deploy("echo", b)
	client.Expect(b)
	load.ExpectNoFailures()
}

func TestAClientThatIgnoresDeletionsOutlastsItsService(t *testing.T) {
	t.Parallel()
	ns, a, b := lab.NewNamespace(t), lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	ns.Deploy("echo", a)
	pilot := ns.StartPilot()
	keeper := ns.StartWorkload(pilot, lab.WorkloadOptions{Flags: []string{"--ignoreResourceDeletion"}}).Dial(ns.Target("echo"))
	heedful := pilot.Dial(t, ns.Target("echo"))
	keeper.Expect(a)
	heedful.Expect(a)
	load := keeper.StartLoad()

	ns.Delete("Service", "echo")
	heedful.ExpectCode(codes.Unavailable)
	ns.Deploy("echo", b)
	load.Await(50)
	keeper.Expect(a)

	ns.Put(lab.Service{Name: "echo"})
	keeper.Expect(b)
	load.ExpectNoFailures()
}

func TestFallbackSettings(t *testing.T) {
	t.Parallel()
	const fallback, ignore = "XDS_FALLBACK_SERVERS=", "XDS_IGNORE_RESOURCE_DELETION="
	fromEnv := lab.RunPilotd(t, fallback+"a:1,b:1", ignore+"true", "bootstrap").Stdout
	if strings.Count(fromEnv, "ignore_resource_deletion") != 3 || !strings.Contains(fromEnv, `"b:1"`) {
		t.Errorf("the environment gave:\n%s", fromEnv)
	}
	fromFlags := lab.RunPilotd(t, fallback+"a:1", ignore+"true", "bootstrap", "--fallbackServer=c:1", "--ignoreResourceDeletion=false").Stdout
	if strings.Contains(fromFlags, "ignore_resource_deletion") || strings.Contains(fromFlags, `"a:1"`) || !strings.Contains(fromFlags, `"c:1"`) {
		t.Errorf("flags over the environment gave:\n%s", fromFlags)
	}
	spare := lab.NewAddr()
	plain := lab.StartAgent(t, "--plaintext", "--server", lab.NewAddr(), "--fallbackServer", spare)
	if config, err := os.ReadFile(plain.BootstrapFile); err != nil || !strings.Contains(string(config), spare) {
		t.Errorf("without the relay, the bootstrap must name the fallback: %s, %v", config, err)
	}

	for want, args := range map[string][]string{
		"$XDS_IGNORE_RESOURCE_DELETION": {ignore + "maybe", "bootstrap"},
		`address "spare": want HOST`:    {"bootstrap", "--fallbackServer=spare"},
		"HOST:PORT of a secure port":    {"agent", "--server=127.0.0.1:15012", "--fallbackServer=127.0.0.2:15010"},
		"only the relay falls back":     {"agent", "--envoy=envoy", "--fallbackServer=127.0.0.2:15010"},
	} {
		if got := lab.RunPilotd(t, args...); got.ExitCode == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q: got %+v, want an error with %q", args, got, want)
		}
	}
}
