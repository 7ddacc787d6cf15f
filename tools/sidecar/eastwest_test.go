//go:build interop

package sidecar

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// site is a cluster with its own pilotd, network and east-west gateway.
type site struct {
	*lab.Release
	name    string
	shop    *lab.Namespace
	gateway *pod
}

func installSite(t *testing.T, name string) *site {
	s := &site{name: name, Release: lab.InstallChart(t, fmt.Sprintf("--set=shutdownDrainSeconds=0,clusterID=%[1]s,gateways.eastWest.enabled=true,gateways.eastWest.network=%[1]s", name))}
	maps.Copy(s.Images, mesh.Images)
	s.System.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: istio-system, labels: {topology.istio.io/network: " + name + "}}}")
	s.shop = s.ApplySample()
	return s
}

// run runs one injected pod with one container in the namespace shop.
func (s *site) run(t *testing.T, name, template string, app corev1.Container) *pod {
	app.Name, app.SecurityContext = "app", &corev1.SecurityContext{RunAsUser: new(int64(appUID))}
	p := &pod{s.CreatePod(s.shop, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-" + s.name, Labels: map[string]string{"app": name, "security.istio.io/tlsMode": "istio"}, Annotations: map[string]string{
			"inject.istio.io/templates": template, "proxy.istio.io/config": `{concurrency: 1, proxyMetadata: {ISTIO_META_XDS_SNI: "true"}}`,
		}},
		Spec: corev1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []corev1.Container{app}},
	})}
	lab.Must(t, p.Start())
	t.Cleanup(func() { p.expectAllAccepted(t) })
	return p
}

func TestTwoNetworksCallEachOther(t *testing.T) {
	t.Parallel()
	east, west := installSite(t, "east"), installSite(t, "west")
	sites := map[*site]*site{east: west, west: east}
	east.RunPilotd()
	var root corev1.Secret
	east.System.Get("Secret", "istio-ca-secret", &root)
	west.System.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: istio-ca-secret}, stringData: {ca-cert.pem: %q, ca-key.pem: %q}}",
		root.Data["ca-cert.pem"], root.Data["ca-key.pem"]))
	west.RunPilotd()

	webs := map[*site]*pod{}
	for s, other := range sites {
		secret := lab.RunPilotd(t, "remote-secret", "--kubeconfig", s.Kubeconfig(), "--name", s.name, "--server", "https://"+s.APIAddr, "--duration", "1h")
		other.System.Apply(secret.Stdout)
		s.gateway = runDeployment(t, s.Release, s.System, "pilotd-eastwestgateway")
		var service corev1.Service
		s.System.Get("Service", "pilotd-eastwestgateway", &service)
		service.ManagedFields, service.ResourceVersion = nil, ""
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: s.gateway.IP.String()}}
		manifest, err := json.Marshal(service)
		lab.Must(t, err)
		s.System.Apply(string(manifest))

		s.shop.Apply("{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: " + servicePorts + "}}")
		s.shop.Apply("{apiVersion: v1, kind: Service, metadata: {name: rpc}, spec: {selector: {app: rpc}, ports: [{name: grpc, port: 7070}]}}")
		webs[s] = s.run(t, "web", "sidecar", corev1.Container{Image: "app"})
		s.run(t, "rpc", "grpc-agent", corev1.Container{Image: "smoke", Args: []string{"serve", ":7070", "rpc-" + s.name}})
		s.SyncServices(s.shop)
	}
	for s, other := range sites {
		web := webs[s]
		expect(t, web.get("http://web/"), answeredBy("web-east", "web-west"), calledBy(web))
		expectOf(t, 16, web.tcp("web:9000"), answeredBy("web-east", "web-west"))
		expectOf(t, 16, web.grpc("rpc:7070"), answeredBy("rpc-east", "rpc-west"))
		// The lab would let pods dial each other, so this shows that they were not told how.
		if clusters := web.admin(t, "/clusters"); strings.Contains(clusters, webs[other].Addr(8080)) || !strings.Contains(clusters, other.gateway.Addr(15443)) {
			t.Errorf("a sidecar in %s should know the far gateway, and no pod behind it:\n%s", s.name, clusters)
		}
		for _, service := range []string{"web", "rpc"} {
			log := s.run(t, "call-"+service, "grpc-agent", corev1.Container{
				Image: "smoke", Args: []string{"call", "xds:///" + service + ".shop.svc.cluster.local:7070", service + "-" + other.name},
				Env: []corev1.EnvVar{{Name: "GRPC_EXPERIMENTAL_XDS_SNI", Value: "true"}},
			}).Wait("app")
			if !strings.Contains(log, other.gateway.Addr(15443)) {
				t.Errorf("a proxyless call from %s to %s did not go through %s: %s", s.name, service, other.gateway.Addr(15443), log)
			}
		}
	}
}
