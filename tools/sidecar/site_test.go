//go:build interop

package sidecar

import (
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

const webService = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: " + servicePorts + "}}"

// site is a cluster that belongs to one test. Its namespace shop is STRICT.
type site struct {
	*lab.Release
	name            string
	shop            *lab.Namespace
	pilotd, gateway *pod
}

func installSite(t *testing.T, name string, helmArgs ...string) *site {
	s := &site{name: name, Release: lab.InstallChart(t, append(helmArgs, "--set=shutdownDrainSeconds=0,clusterID="+name)...)}
	maps.Copy(s.Images, mesh.Images)
	s.shop = s.ApplySample()
	return s
}

// takeRootOf comes before the site's pilotd runs, and after the other's has.
func (s *site) takeRootOf(other *site) {
	var root corev1.Secret
	other.System.Get("Secret", "istio-ca-secret", &root)
	s.System.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: istio-ca-secret}, stringData: {ca-cert.pem: %q, ca-key.pem: %q}}",
		root.Data["ca-cert.pem"], root.Data["ca-key.pem"]))
}

// read has the site's pilotd read the endpoints of another.
func (s *site) read(t *testing.T, other *site) {
	t.Helper()
	s.System.Apply(mustRun(t, "remote-secret", "--kubeconfig", other.Kubeconfig(), "--name", other.name, "--server", "https://"+other.APIAddr, "--duration", "1h"))
}

func mustRun(t *testing.T, args ...string) (stdout string) {
	t.Helper()
	result := lab.RunPilotd(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("pilotd %q:\n%s%s", args, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// create has an injected pod with one container admitted to the namespace shop.
func (s *site) create(name, template string, app corev1.Container) *pod {
	app.Name, app.SecurityContext = "app", &corev1.SecurityContext{RunAsUser: new(int64(appUID))}
	return &pod{s.CreatePod(s.shop, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-" + s.name, Labels: map[string]string{"app": name, "security.istio.io/tlsMode": "istio"}, Annotations: map[string]string{
			"inject.istio.io/templates": template, "proxy.istio.io/config": `{concurrency: 1, proxyMetadata: {ISTIO_META_XDS_SNI: "true"}}`,
		}},
		Spec: corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{app}},
	})}
}

// run creates a pod and starts it.
func (s *site) run(t *testing.T, name, template string, app corev1.Container) *pod {
	p := s.create(name, template, app)
	lab.Must(t, p.Start())
	t.Cleanup(func() { p.expectAllAccepted(t) })
	return p
}

// runWeb runs the site's pod of the Service web, with a sidecar.
func (s *site) runWeb(t *testing.T) *pod {
	s.shop.Apply(webService)
	return s.run(t, "web", "sidecar", webContainer())
}

// webContainer is not ready, and so gets no call, until it listens.
func webContainer() corev1.Container {
	return corev1.Container{Image: "app", ReadinessProbe: appProbe()}
}

// expectProxylessAnswers runs an injected gRPC client until each of the pods has answered it over TLS.
func (s *site) expectProxylessAnswers(t *testing.T, name, target string, pods ...string) {
	t.Helper()
	caller := s.run(t, name, "grpc-agent", corev1.Container{Image: "smoke", Args: append([]string{"call", "xds:///" + target}, pods...)})
	caller.Wait("app")
	lab.Must(t, caller.Delete())
}

// inBackground repeats a step until the test ends, and for ten minutes at most.
func inBackground(t *testing.T, pause time.Duration, step func()) {
	var loop sync.WaitGroup
	t.Cleanup(loop.Wait)
	loop.Go(func() {
		for end := time.Now().Add(10 * time.Minute); t.Context().Err() == nil && time.Now().Before(end); time.Sleep(pause) {
			step()
		}
	})
}

// refreshRoots keeps the published root in the volumes of pods, and in the files of workloads, as kubelets do.
func (s *site) refreshRoots(t *testing.T, p *pod, workloads ...*lab.Workload) {
	inBackground(t, time.Second/4, func() {
		p.RefreshConfigMaps()
		for _, w := range workloads {
			lab.Must(t, os.WriteFile(w.RootFile+".new", s.shop.MeshRoot(), 0o600))
			lab.Must(t, os.Rename(w.RootFile+".new", w.RootFile))
		}
	})
}

// forwardMonitoring stands in for kubectl port-forward, and returns an address on loopback.
func (p *pod) forwardMonitoring(t *testing.T) string {
	listener, err := net.Listen("tcp", lab.NewAddr())
	lab.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either side sees the end.
		to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := p.Dial(t.Context(), "tcp", "localhost:15014"); err != nil {
				near.Close()
			} else {
				go pump(near, far)
				go pump(far, near)
			}
		}
	}()
	return listener.Addr().String()
}
