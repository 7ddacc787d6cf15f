package e2e

import (
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

var entryVersions = []string{"v1alpha3", "v1beta1", "v1"}

// entryHost returns a host outside the cluster's domain that no other test uses.
func (c registryCase) entryHost(name string) string { return name + "." + c.Name + ".example.com" }

// serviceEntry returns the manifest of an entry with the port "grpc" and more of a spec.
func (c registryCase) serviceEntry(version, name, host, spec string) string {
	return fmt.Sprintf(`{apiVersion: networking.istio.io/%s, kind: ServiceEntry, metadata: {name: %s, namespace: %s},
  spec: {hosts: [%s], ports: [{name: grpc, number: 7070, protocol: GRPC}], %s}}`, version, name, c.Name, host, spec)
}

// putEntry applies a ServiceEntry for a host of its own, and returns the host.
func (c registryCase) putEntry(name, spec string, args ...any) string {
	c.t.Helper()
	c.Apply(c.serviceEntry("v1", name, c.entryHost(name), fmt.Sprintf(spec, args...)))
	return c.entryHost(name)
}

// workloadEntry returns the manifest of an entry for a backend, with the label app.
func (c registryCase) workloadEntry(version string, b *lab.Backend, app string) string {
	return fmt.Sprintf(`{apiVersion: networking.istio.io/%s, kind: WorkloadEntry, metadata: {name: %s, namespace: %s},
  spec: {address: "%s", ports: {grpc: %d}, labels: {app: %s}}}`, version, b.Name, c.Name, b.IP(), b.Port, app)
}

// expectVersionServed writes both kinds in an API version, and follows them to a backend.
func (c registryCase) expectVersionServed(version string) {
	c.t.Helper()
	vm, host := c.backend(version), c.entryHost(version)
	c.Apply(c.serviceEntry(version, version, host, "resolution: STATIC, workloadSelector: {labels: {app: "+version+"}}"))
	c.Apply(c.workloadEntry(version, vm, version))
	c.expect(host, vm)
}

func TestEntries(t *testing.T) {
	runRegistryCases(t, map[string]func(registryCase){
		"static": func(c registryCase) {
			a, b := c.backend("a"), lab.StartBackendAt(c.t, "b", 17070, lab.NewIP(lab.IPv6))
			host := c.putEntry("db", `resolution: STATIC, endpoints: [{address: "%s"}, {address: "%s", ports: {grpc: 17070}}]`, a.IP(), b.IP())
			c.expect(host, a, b)
			c.putEntry("db", `resolution: STATIC, endpoints: [{address: "%s", locality: eu/z1/r1}]`, a.IP())
			c.expectLocality(host, a.Addr(), "eu/z1/r1")
			c.Delete("ServiceEntry", "db")
			c.expectGone(host)
		},
		"every API version": func(c registryCase) {
			for _, version := range entryVersions {
				c.expectVersionServed(version)
			}
		},
		"DNS": func(c registryCase) {
			outside := startLocalhostBackend(c.t)
			for name, resolution := range map[string]string{"dns": "DNS", "round-robin": "DNS_ROUND_ROBIN"} {
				c.dial(c.putEntry(name, "resolution: %s, endpoints: [{address: localhost, ports: {grpc: %d}}]", resolution, outside.Port)).Expect(outside)
			}
		},
		"a ServiceEntry selects pods and WorkloadEntries": func(c registryCase) {
			a, vm, stranger := c.backend("a"), c.backend("vm"), c.backend("stranger")
			labels := map[string]string{"app": "db"}
			pod := lab.Pod{Name: "a", IPs: a.IPs, Labels: labels}
			lab.NewNamespace(c.t).Put(lab.Pod{Name: "stranger", IPs: stranger.IPs, Labels: labels})
			c.Put(pod)
			c.Apply(c.workloadEntry("v1", vm, "db"))
			host := c.putEntry("db", "resolution: STATIC, workloadSelector: {labels: {app: db}}")
			c.expect(host, a, vm)

			pod.Unready = true
			c.Put(pod)
			c.expect(host, vm)
			pod.Unready = false
			c.Put(pod)
			c.Apply(c.workloadEntry("v1", vm, "other"))
			c.expect(host, a)

			// It still says that it is ready, so only its phase can take it out.
			c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app: db}}, spec: {containers: [{name: app, image: echo}]},
  status: {phase: Succeeded, podIP: "%[1]s", podIPs: [{ip: "%[1]s"}], conditions: [{type: Ready, status: "True"}]}}`, a.IP()))
			c.expect(host)
		},
		"a Service selects a WorkloadEntry, with its port": func(c registryCase) {
			a, vm := c.backend("a"), lab.StartBackendAt(c.t, "vm", 17070, lab.NewIP(lab.IPv4))
			c.Apply(c.workloadEntry("v1", vm, "echo"))
			c.Deploy("echo", a)
			c.expect(c.Host("echo"), a, vm)
			c.Put(lab.Service{Name: "echo", Selector: map[string]string{"app": "other"}})
			c.expect(c.Host("echo"), a)
		},
		"a ready endpoint in another shard beats a terminating one": func(c registryCase) {
			leaving, vm := c.backend("leaving"), c.backend("vm")
			c.Put(lab.Service{Name: "echo", Selector: map[string]string{"app": "echo"}}, echoSlice("one", lab.Endpoint{IP: leaving.IP(), Terminating: true}))
			c.expect(c.Host("echo"), leaving)
			c.Apply(c.workloadEntry("v1", vm, "echo"))
			c.expect(c.Host("echo"), vm)
			c.Delete("WorkloadEntry", "vm")
			c.expect(c.Host("echo"), leaving)
		},
		"one address from several sources": func(c registryCase) {
			a, b, d := c.backend("a"), c.backend("b"), c.backend("d")
			c.Deploy("echo", a)
			c.Apply(c.workloadEntry("v1", a, "echo"))
			c.Apply(c.workloadEntry("v1", b, "echo"))
			c.Apply(c.serviceEntry("v1", "more", c.Host("echo"), fmt.Sprintf(
				`resolution: STATIC, endpoints: [{address: "%s", locality: us/z}, {address: "%s"}, {address: "%[2]s"}]`, a.IP(), d.IP())))
			c.expect(c.Host("echo"), a, b, d)
			c.Deploy("echo")
			c.Delete("ServiceEntry", "more")
			c.expect(c.Host("echo"), a, b)
		},
		"huge weights": func(c registryCase) {
			a, b, d := c.backend("a"), c.backend("b"), c.backend("d")
			host := c.putEntry("db", `resolution: STATIC, endpoints: [{address: "%[2]s", weight: %[1]d},
  {address: "%[3]s", weight: %[1]d}, {address: "%[4]s", weight: %[1]d, locality: us/z}]`, uint32(math.MaxUint32), a.IP(), b.IP(), d.IP())
			c.expect(host, a, b, d)
		},
		"a host name where an IP belongs": func(c registryCase) {
			a := c.backend("a")
			host := c.putEntry("db", `resolution: STATIC, endpoints: [{address: db.example.com}, {address: "%s"}]`, a.IP())
			c.expect(host, a)
			c.expectReport("ServiceEntry "+c.Name+"/db", "db.example.com")
		},
		"one bad object harms no other": func(c registryCase) {
			a := c.backend("a")
			c.putEntry("bad", `resolution: STATIC, endpoints: [{address: "%s"}]`, netip.AddrPortFrom(a.IP(), 80))
			c.expectReport("ServiceEntry "+c.Name+"/bad", "spec.endpoints[0].address")
			c.expect(c.putEntry("good", `resolution: STATIC, endpoints: [{address: "%s"}]`, a.IP()), a)
		},
	})
}

func TestEntriesInFilesJoinTheCluster(t *testing.T) {
	t.Parallel()
	ns, dir := lab.NewNamespace(t), t.TempDir()
	c := newRegistryCase(t, ns, ns.StartPilot("--configDir", dir))
	a, vm := c.backend("a"), c.backend("vm")
	c.Deploy("echo", a)
	entry := c.serviceEntry("v1", "db", c.entryHost("db"), "resolution: STATIC, workloadSelector: {labels: {app: echo}}")
	lab.Must(t, os.WriteFile(filepath.Join(dir, "mesh.yaml"), []byte(entry+"\n---\n"+c.workloadEntry("v1", vm, "echo")), 0o600))
	c.expect(c.Host("echo"), a, vm)
	c.expect(c.entryHost("db"), a, vm)
}

// The steps share one cluster, because starting it takes longer than all of them.
func TestEntriesFollowTheirCRDs(t *testing.T) {
	t.Parallel()
	cluster := lab.StartAPIServer(t)
	ns := cluster.Namespace(t, "shop")
	c := newRegistryCase(t, ns, ns.StartPilot())
	a, b := c.backend("a"), c.backend("b")
	c.Deploy("echo", a)
	c.expect(c.Host("echo"), a)

	t.Log("the CRDs appear")
	cluster.InstallIstioCRDs(t)
	const static = `resolution: STATIC, endpoints: [{address: "%s"}]`
	host := c.putEntry("db", static, a.IP())
	c.expect(host, a)
	seen := len(c.xds.Responses(lab.EDS))

	t.Log("the API server restarts")
	cluster.Stop()
	c.expectReport("cannot read from Kubernetes", "serviceentries")
	c.dial(host).Expect(a)
	cluster.Start(t)
	c.expectReport("can be read again", "serviceentries")
	c.expectReport("can be read again", "endpointslices")
	if pushes := len(c.xds.Responses(lab.EDS)) - seen; pushes > 0 {
		t.Errorf("the restart changed nothing, yet caused %d pushes", pushes)
	}
	c.Deploy("echo", b)
	c.putEntry("db", static, b.IP())
	c.expect(c.Host("echo"), b)
	c.expect(host, b)

	for _, version := range entryVersions {
		t.Log("only", version, "is served")
		c.Apply(crdServingOnly(version, "ServiceEntry", "serviceentries"))
		c.Apply(crdServingOnly(version, "WorkloadEntry", "workloadentries"))
		c.expectVersionServed(version)
		c.expect(host, b)
	}

	t.Log("the CRD goes")
	c.Delete("CustomResourceDefinition", "serviceentries.networking.istio.io")
	c.expectGone(host)
	c.expect(c.Host("echo"), b)
}

func crdServingOnly(served, kind, plural string) string {
	var versions []string
	for _, version := range entryVersions {
		versions = append(versions, fmt.Sprintf(
			"{name: %s, served: %t, storage: %[2]t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}",
			version, version == served))
	}
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.networking.istio.io},
  spec: {group: networking.istio.io, scope: Namespaced, names: {plural: %[1]s, kind: %s}, versions: [%s]}}`, plural, kind, strings.Join(versions, ", "))
}
