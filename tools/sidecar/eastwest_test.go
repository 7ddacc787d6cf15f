//go:build interop

package sidecar

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// installNetwork gives a site a network and an east-west gateway. East's pods are in theirs by a label, and west's by meshNetworks.
func installNetwork(t *testing.T, name string) *site {
	s := installSite(t, name, "--set=gateways.eastWest.enabled=true,meshNetworks.networks.west.endpoints[0].fromRegistry=west,gateways.eastWest.network="+name)
	if name == "east" {
		s.System.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: istio-system, labels: {topology.istio.io/network: east}}}")
	}
	return s
}

func TestTwoNetworksCallEachOther(t *testing.T) {
	t.Parallel()
	east, west := installNetwork(t, "east"), installNetwork(t, "west")
	sites := map[*site]*site{east: west, west: east}
	east.RunPilotd()
	west.takeRootOf(east)
	west.RunPilotd()

	webs := map[*site]*pod{}
	for s, other := range sites {
		other.read(t, s)
		s.gateway = runDeployment(t, s.Release, s.System, "pilotd-eastwestgateway")
		var service corev1.Service
		s.System.Get("Service", "pilotd-eastwestgateway", &service)
		service.ManagedFields, service.ResourceVersion = nil, ""
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: s.gateway.IP.String()}}
		manifest, err := json.Marshal(service)
		lab.Must(t, err)
		s.System.Apply(string(manifest))

		s.shop.Apply(webService)
		s.shop.Apply("{apiVersion: v1, kind: Service, metadata: {name: rpc}, spec: {selector: {app: rpc}, ports: [{name: grpc, port: 7070}]}}")
		webs[s] = s.run(t, "web", "sidecar", webContainer())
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
