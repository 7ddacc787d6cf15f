//go:build interop

package sidecar

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// selectShop labels shop for injection, and perhaps for the mesh's discoverySelectors.
func (s *site) selectShop(selected bool) {
	s.shop.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio-injection: enabled, meshed: "%t"}}}`, selected))
}

func TestFleetServesAClusterWithNoControlPlane(t *testing.T) {
	t.Parallel()
	east := installSite(t, "east", "--set=service.type=LoadBalancer", "--set-string=meshConfig.discoverySelectors[0].matchLabels.meshed=true")
	east.selectShop(true)
	east.pilotd = &pod{east.RunPilotd()}
	cluster := lab.StartAPIServer(t)
	west := &site{name: "west", Release: &lab.Release{Kubelet: cluster.StartKubelet(t), System: cluster.Namespace(t, "istio-system")}, shop: cluster.Namespace(t, "shop")}
	maps.Copy(west.Images, east.Images)
	west.selectShop(false)
	webs := map[*site]*pod{east: east.runWeb(t)}
	l := startLoad(t, map[string]call{"east's own calls": webs[east].get("http://web/")})

	kubeconfig := lab.JoinKubeconfigs(t, map[string]*lab.APIServer{"east": east.System.Cluster, "west": cluster})
	onboard := []string{"onboard", "--kubeconfig", kubeconfig, "--name", "west", "--primary", "east", "--server", "https://" + west.APIAddr, "--duration", "1h", "--context"}
	for context, cause := range map[string]string{"east": "has a control plane already", "west": "has no outside address"} {
		if result := lab.RunPilotd(t, append(onboard, context)...); result.ExitCode != 1 || !strings.Contains(result.Stderr, cause) {
			t.Errorf("onboarding %s should fail with %q: %+v", context, cause, result)
		}
	}
	west.System.Apply("{apiVersion: v1, kind: Service, metadata: {name: istiod-1-24}, spec: {selector: {app: istiod}, ports: [{port: 15012}]}}")
	if result := lab.RunPilotd(t, append(onboard, "west")...); !strings.Contains(result.Stderr, "behind its Service istio-system/istiod-1-24") {
		t.Errorf("onboarding beside a revision of istiod: %+v", result)
	}
	west.System.Delete("Service", "istiod-1-24")
	// The cluster address stands in for a load balancer's, since the lab's clusters share a network.
	var service corev1.Service
	east.System.Get("Service", "pilotd", &service)
	service.ManagedFields, service.ResourceVersion = nil, ""
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: service.Spec.ClusterIP}}
	manifest, err := json.Marshal(service)
	lab.Must(t, err)
	east.System.Apply(string(manifest))
	for range 2 {
		mustRun(t, append(onboard, "west")...)
	}
	west.SyncServices(west.System)

	lab.Eventually(t, func() error {
		_, err := west.shop.Create(`{apiVersion: v1, kind: Pod, metadata: {generateName: early-, annotations: {inject.istio.io/templates: sidecar}},
			spec: {serviceAccountName: default, containers: [{name: app, image: app}]}}`, nil)
		if !strings.Contains(fmt.Sprint(err), "discoverySelectors leave out the namespace shop") {
			return fmt.Errorf("a pod in a namespace that is not selected: %w", err)
		}
		return nil
	})
	if west.shop.TryGet("ConfigMap", "istio-ca-root-cert", nil) == nil {
		t.Error("a namespace that is not selected has the root")
	}

	west.selectShop(true)
	webs[west] = west.runWeb(t)
	if !slices.ContainsFunc(webs[west].Spec.InitContainers, func(c corev1.Container) bool { return slices.Contains(c.Args, "--clusterID=west") }) {
		t.Errorf("the pod is not told its cluster: %+v", webs[west].Spec.InitContainers)
	}
	for _, web := range webs {
		expect(t, web.get("http://web/"), answeredBy("web-east", "web-west"), calledBy(web))
	}
	west.expectProxylessAnswers(t, "call", "web.shop.svc.cluster.local:7070", "web-east", "web-west")

	far := startLoad(t, map[string]call{"west's calls": webs[west].tcp("web:9000")})
	for s, web := range webs {
		s.refreshRoots(t, web)
	}
	mustRun(t, "ca", "rotate", "--reconnectTime", "0s", "--kubeconfig", east.Kubeconfig(), "--server", east.pilotd.forwardMonitoring(t))

	// The chart's profile takes the place of what the command made, and gets the new root from pilotd.
	west.System.Apply("{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: other}}")
	west.System.Delete("MutatingWebhookConfiguration", "pilotd-istio-system")
	address, _, _ := net.SplitHostPort(east.System.ServiceAddr("pilotd", 443))
	profile, err := lab.RenderChart(t, "istio-system", "--set=profile=remote,clusterID=west,crds.install=false,remote.address="+address)
	lab.Must(t, err)
	if strings.Contains(profile, "kind: Deployment") || strings.Contains(profile, "kind: ClusterRole") {
		t.Errorf("the profile remote has a control plane's objects:\n%s", profile)
	}
	west.System.Apply(profile)
	lab.Eventually(t, func() error {
		var admitted corev1.Pod
		_, err := west.shop.Create(`{apiVersion: v1, kind: Pod, metadata: {generateName: late-, annotations: {inject.istio.io/templates: grpc-agent}},
			spec: {serviceAccountName: default, containers: [{name: app, image: app}]}}`, &admitted)
		if err == nil && !strings.Contains(fmt.Sprint(admitted.Spec.InitContainers), "--clusterID=west") {
			return fmt.Errorf("the profile's webhook has not injected %s", admitted.Name)
		}
		return err
	})
	far.await(10)
	far.stop()

	west.selectShop(false)
	expectOf(t, 16, webs[east].get("http://web/"), answeredBy("web-east"))
	l.await(10)
}
