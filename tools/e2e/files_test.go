package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func fileHost(service string) string    { return service + ".shop.svc.cluster.local" }
func fileTarget(service string) string  { return fmt.Sprintf("%s:%d", fileHost(service), lab.Port) }
func fileCluster(service string) string { return lab.ClusterName(fileHost(service)) }

// staticEntry returns the YAML document of a ServiceEntry for fileHost(service).
func staticEntry(service string, backends ...*lab.Backend) string {
	endpoints := make([]string, len(backends))
	for i, b := range backends {
		endpoints[i] = fmt.Sprintf("{address: %q}", b.IP())
	}
	return fmt.Sprintf(`---
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {name: %s, namespace: shop}
spec:
  hosts: [%s]
  ports: [{name: grpc, number: %d, protocol: GRPC}]
  resolution: STATIC
  endpoints: [%s]
`, service, fileHost(service), lab.Port, strings.Join(endpoints, ", "))
}

// saveFile renames a new file into place, making its folder if need be.
func saveFile(t *testing.T, path string, documents ...string) {
	t.Helper()
	draft := filepath.Join(t.TempDir(), "draft")
	lab.Must(t, os.WriteFile(draft, []byte(strings.Join(documents, "")), 0o644))
	lab.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lab.Must(t, os.Rename(draft, path))
}

// pilotOnFiles starts a pilotd, with no cluster, on a folder of one file, and returns that file's path.
func pilotOnFiles(t *testing.T, documents ...string) (pilot *lab.Pilot, file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "mesh.yaml")
	saveFile(t, file, documents...)
	return lab.StartPilot(t, "--configDir", filepath.Dir(file)), file
}

func TestCallsFollowFiles(t *testing.T) {
	t.Parallel()
	a, b, c := lab.StartBackend(t, "a"), lab.StartBackend(t, "b", lab.IPv6), lab.StartBackend(t, "c")
	pilot, file := pilotOnFiles(t, staticEntry("echo", a))
	client := pilot.Dial(t, fileTarget("echo"))
	load := client.StartLoad()
	client.Expect(a)

	saveFile(t, file, staticEntry("echo", a, b))
	client.Expect(a, b)
	// Writing in place leaves the file empty for a moment.
	for _, backend := range []*lab.Backend{c, a, b, c} {
		lab.Must(t, os.WriteFile(file, []byte(staticEntry("echo", backend)), 0o644))
		client.Expect(backend)
	}
	load.ExpectNoFailures()

	lab.Must(t, os.Remove(file))
	client.ExpectCode(codes.Unavailable)
	saveFile(t, filepath.Join(filepath.Dir(file), "new", "folder", "echo.yml"), staticEntry("echo", a))
	client.Expect(a)
}

func TestBrokenFileKeepsItsLastGoodContent(t *testing.T) {
	t.Parallel()
	a, b := lab.StartBackend(t, "a"), lab.StartBackend(t, "b")
	pilot, file := pilotOnFiles(t, staticEntry("echo", a))
	client := pilot.Dial(t, fileTarget("echo"))
	load := client.StartLoad()
	client.Expect(a)

	saveFile(t, file, strings.TrimSuffix(staticEntry("echo", b), "}]\n"))
	pilot.ExpectBody("/debug/findings", "mesh.yaml", `"line": 8`, "invalid YAML")
	client.Expect(a)
	pilot.Dial(t, fileTarget("echo")).Expect(a)
	// Other files still take effect.
	saveFile(t, filepath.Join(filepath.Dir(file), "other.yaml"), staticEntry("other", b))
	pilot.Dial(t, fileTarget("other")).Expect(b)

	saveFile(t, file, staticEntry("echo", b))
	client.Expect(b)
	lab.Eventually(t, func() error {
		if _, body := pilot.Get("/debug/findings"); strings.Contains(body, "mesh.yaml") {
			return fmt.Errorf("the mended file still has a finding: %s", body)
		}
		return nil
	})
	load.ExpectNoFailures()
}

func TestConfigMapSymlinkSwap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// What the kubelet does: fill a new folder, swap the ..data link, remove the old folder.
	mount := func(b *lab.Backend) {
		old, _ := os.Readlink(filepath.Join(dir, "..data")) // none the first time
		saveFile(t, filepath.Join(dir, ".."+b.Name, "echo.yaml"), staticEntry("echo", b))
		lab.Must(t, os.Symlink(".."+b.Name, filepath.Join(dir, "..data_tmp")))
		lab.Must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
		if old != "" {
			lab.Must(t, os.RemoveAll(filepath.Join(dir, old)))
		}
	}
	mount(lab.StartBackend(t, "first"))
	lab.Must(t, os.Symlink("..data/echo.yaml", filepath.Join(dir, "echo.yaml")))
	client := lab.StartPilot(t, "--configDir", dir).Dial(t, fileTarget("echo"))
	load := client.StartLoad()
	for i := range 5 {
		b := lab.StartBackend(t, fmt.Sprint("b", i))
		mount(b)
		client.Expect(b)
	}
	load.ExpectNoFailures()
}

func TestFilesServeBesideACluster(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	pod, vm := lab.StartBackend(t, "pod"), lab.StartBackend(t, "vm")
	ns.Deploy("echo", pod)
	dir := t.TempDir()
	saveFile(t, filepath.Join(dir, "vm.yaml"), staticEntry("vm", vm))
	pilot := ns.StartPilot("--configDir", dir)
	pilot.Dial(t, ns.Target("echo")).Expect(pod)
	pilot.Dial(t, fileTarget("vm")).Expect(vm)
}

func TestARestartOnABrokenPolicyFileOpensNothing(t *testing.T) {
	t.Parallel()
	ns, other := lab.NewNamespace(t), lab.NewNamespace(t)
	policy := fmt.Sprintf(`apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: guests, namespace: %s}
spec:
  action: DENY
  rules: [{when: [{key: 'request.headers[x-role]', values: [guest]}]}]
`, ns.Name)
	file := filepath.Join(t.TempDir(), "policy.yaml")
	saveFile(t, file, policy)
	pilot := ns.StartPilot("--configDir", filepath.Dir(file))
	workload := ns.StartWorkload(pilot, lab.WorkloadOptions{})
	server := workload.Serve(lab.Port)
	ns.Deploy("echo", server)
	member := pilot.Dial(t, ns.Target("echo"))
	guest := member.WithHeaders("x-role", "guest")
	member.Expect(server)
	guest.ExpectCode(codes.PermissionDenied)

	saveFile(t, file, strings.TrimSuffix(policy, "]\n"))
	pilot.ExpectBody("/debug/findings", "invalid YAML")
	pilot.Stop()
	pilot.Start()
	// Another namespace is served all the same.
	elsewhere := other.StartWorkload(pilot, lab.WorkloadOptions{}).Serve(lab.Port)
	other.Deploy("echo", elsewhere)
	pilot.Dial(t, other.Target("echo")).Expect(elsewhere)
	pilot.ExpectBody("/debug/syncz", workload.Name+"."+ns.Name)
	for range 200 {
		if _, err := guest.Call(); err == nil {
			t.Fatal("a denied call has passed")
		}
	}
	pilot.ExpectBody("/debug/findings", "policy.yaml", "has never been read")

	saveFile(t, file, strings.Replace(policy, "[guest]", "[nobody]", 1))
	guest.Expect(server)
}

func TestOnlyARevisionsOwnConfigIsLive(t *testing.T) {
	t.Parallel()
	ns := lab.NewNamespace(t)
	pod, vm := lab.StartBackend(t, "pod"), lab.StartBackend(t, "vm")
	ns.Deploy("echo", pod)
	label := func(revision string) {
		ns.Apply(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: echo, labels: {istio.io/rev: %s}},
			spec: {hosts: [echo], http: [{route: [{destination: {host: vm}}]}]}}`, revision))
	}
	ns.Deploy("vm", vm)
	label("canary")
	stable, canary := ns.StartPilot().Dial(t, ns.Target("echo")), ns.StartPilot("--revision", "canary").Dial(t, ns.Target("echo"))
	stable.Expect(pod)
	canary.Expect(vm)
	label("default")
	stable.Expect(vm)
	canary.Expect(pod)
}
