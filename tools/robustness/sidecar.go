package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/tools/internal/echo"
	"github.com/pilotd/pilotd/tools/internal/lab"
)

// sidecarPod takes a name and pilotd's address. It is the injector's output cut short, since the replicas serve no webhook
// and each pod must stay with one of them. The application runs in this process.
const sidecarPod = `
metadata: {name: %[1]s, labels: {app: sidecar}}
spec:
  automountServiceAccountToken: false
  containers: [{name: app, image: pilotd, args: [version]}]
  initContainers:
  - name: istio-init
    image: pilotd
    args: [capture, --copyTo=/var/lib/istio/bin]
    securityContext: {runAsUser: 0, capabilities: {add: [NET_ADMIN]}}
    volumeMounts: [{name: bin, mountPath: /var/lib/istio/bin}]
  - name: istio-proxy
    image: envoy
    restartPolicy: Always
    command: [/var/lib/istio/bin/pilotd, agent, --envoy=/usr/local/bin/envoy, "--server=%[2]s", --serverName=localhost, --clusterID=east, --labels=app=sidecar]
    env:
    - {name: POD_NAME, value: %[1]s}
    - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
    - {name: INSTANCE_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: SERVICE_ACCOUNT, value: default}
    securityContext: {runAsUser: 1337}
    startupProbe: {httpGet: {path: /healthz/ready, port: 15021}}
    volumeMounts:
    - {name: bin, mountPath: /var/lib/istio/bin}
    - {name: proxy, mountPath: /etc/istio/proxy}
    - {name: data, mountPath: /var/lib/istio/data}
    - {name: sds, mountPath: /var/run/secrets/workload-spiffe-uds}
    - {name: token, mountPath: /var/run/secrets/tokens}
    - {name: root, mountPath: /var/run/secrets/istio}
  volumes:
  - {name: bin, emptyDir: {}}
  - {name: proxy, emptyDir: {}}
  - {name: data, emptyDir: {}}
  - {name: sds, emptyDir: {}}
  - {name: token, projected: {sources: [{serviceAccountToken: {path: istio-token, audience: istio-ca}}]}}
  - {name: root, configMap: {name: istio-ca-root-cert}}`

// sidecar is a pod with capture rules and a real Envoy, which calls the services and guards a server.
type sidecar struct {
	*lab.RunningPod
	mesh *mesh
}

// startSidecars starts one for each replica.
func (m *mesh) startSidecars() (sidecars []*sidecar) {
	kubelet := m.vault.Cluster.StartKubelet(m.t)
	kubelet.Images["envoy"] = lab.FindTool(m.t, "envoy")
	m.vault.Put(lab.Service{Name: "guarded", Selector: map[string]string{"app": "sidecar"}, Ports: lab.Ports{"grpc": guardedPort}})
	// A call that was passed through would be answered too, and hide a lost route.
	m.vault.Apply("{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: default}, spec: {outboundTrafficPolicy: {mode: REGISTRY_ONLY}}}")
	for i, replica := range m.replicas {
		// The replicas listen on the lab's loopback, which a pod cannot reach.
		link := lab.StartRelayAt(m.t, netip.AddrPortFrom(lab.NewIP(lab.IPv4), 15012).String(), replica.SecureAddr)
		var pod corev1.Pod
		lab.Must(m.t, yaml.UnmarshalStrict(fmt.Appendf(nil, sidecarPod, fmt.Sprint("sidecar-", i), link.Addr), &pod))
		s := &sidecar{kubelet.CreatePod(m.vault, pod), m}
		lab.Must(m.t, s.Start())
		sidecars = append(sidecars, s)
	}
	return sidecars
}

// dial returns a client that knows nothing of xDS. Its authority picks the service, so it needs no DNS while the API server is down.
func (s *sidecar) dial(host string) *lab.Client {
	captured := netip.AddrPortFrom(lab.NewIP(lab.IPv4), lab.Port).String()
	conn, err := grpc.NewClient("passthrough:///"+host, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.Dial(ctx, "tcp", captured) }))
	lab.Must(s.mesh.t, err)
	return lab.NewClient(s.mesh.t, conn)
}

// serve starts a server that knows nothing of xDS, so that only the sidecar enforces the policies.
func (s *sidecar) serve() (addr string, stop func()) {
	server, listener := echo.NewServer(s.Name), s.Listen(guardedPort)
	go func() { _ = server.Serve(listener) }() // it ends only when stopped
	return s.Addr(guardedPort), server.Stop
}

// converged returns nil once Envoy holds the model's last endpoints.
func (s *sidecar) converged() error {
	admin := &http.Client{Timeout: callLimit, Transport: &http.Transport{DialContext: s.Dial, DisableKeepAlives: true}}
	response, err := admin.Get("http://127.0.0.1:15000/clusters?format=json")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var page struct {
		Clusters []struct {
			Name  string
			Hosts []struct {
				Address struct {
					Socket struct {
						Address string
						Port    int `json:"port_value"`
					} `json:"socket_address"`
				}
			} `json:"host_statuses"`
		} `json:"cluster_statuses"`
	}
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil {
		return err
	}
	held := map[string][]string{}
	for _, cluster := range page.Clusters {
		for _, host := range cluster.Hosts {
			held[cluster.Name] = append(held[cluster.Name], net.JoinHostPort(host.Address.Socket.Address, strconv.Itoa(host.Address.Socket.Port)))
		}
	}
	for i, name := range s.mesh.clusterNames() {
		if got, want := slices.Sorted(slices.Values(held[name])), s.mesh.services[i].latest(); !slices.Equal(got, want) {
			return fmt.Errorf("%w: %s of %s has %v, want %v", errDiverged, name, s.Name, got, want)
		}
	}
	return nil
}
