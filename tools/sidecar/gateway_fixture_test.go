//go:build interop

package sidecar

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// istioGateway is a pod of the template gateway, with the label istio=$NS, and the Service edge before it. Its account may get the Secrets named.
func (s *scene) istioGateway(secrets ...string) podSpec {
	s.t.Helper()
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: edge}, spec: {selector: {app: edge}, ports: [
		{name: http, port: 80, targetPort: 8080}, {name: https, port: 443, targetPort: 8443}, {name: tcp, port: 9000}, {name: tls, port: 9443}]}}`)
	s.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: edge},
		rules: [{apiGroups: [""], resources: [secrets], resourceNames: [none, %s], verbs: [get]}]}`, strings.Join(secrets, ", "))
	s.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: edge},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: edge}, subjects: [{kind: ServiceAccount, name: edge, namespace: $NS}]}`)
	return podSpec{
		Name: "edge", ServiceAccount: "edge", Labels: map[string]string{"istio": s.Name}, Annotations: map[string]string{"inject.istio.io/templates": "gateway"},
		Edit: func(p *corev1.Pod) { p.Spec.Containers = []corev1.Container{{Name: proxy, Image: "auto"}} },
	}
}

// servers applies the Gateway edge, for the pod of istioGateway.
func (s *scene) servers(servers ...string) {
	s.t.Helper()
	s.istio("Gateway", "edge", "{selector: {istio: $NS}, servers: [%s]}", strings.Join(servers, ", "))
}

func httpsServer(host, settings string) string {
	return fmt.Sprintf("{port: {number: 443, name: https-%[1]s, protocol: HTTPS}, hosts: [%[1]s.test], tls: {%s}}", host, settings)
}

// gatewayAPI applies one of that API's resources, whose spec is formatted as for apply.
func (s *scene) gatewayAPI(kind, name, spec string, args ...any) {
	s.t.Helper()
	s.apply("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, fmt.Sprintf(spec, args...))
}

// runDeployment waits for a Deployment, and runs one pod of it.
func runDeployment(t *testing.T, release *lab.Release, ns *lab.Namespace, name string) *pod {
	t.Helper()
	lab.Eventually(t, func() error { return ns.TryGet("Deployment", name, &appsv1.Deployment{}) })
	p := &pod{release.RunWorkload(ns, "Deployment", name)}
	release.SyncServices(ns)
	t.Cleanup(func() { p.expectAllAccepted(t) })
	return p
}

// putCertificate stores a new one for a host in a Secret, and returns it.
func putCertificate(t *testing.T, ns *lab.Namespace, secret, host string) (certificate, key []byte) {
	t.Helper()
	certificate, key = ownRoot(t, host)
	putSecret(ns, secret, certificate, key)
	return certificate, key
}

func putSecret(ns *lab.Namespace, name string, certificate, key []byte) {
	ns.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {tls.crt: %q, tls.key: %q}}", name, certificate, key))
}

// visitor returns a client in the pod that takes every host for HOST:PORT, and with a root trusts only that.
func (p *pod) visitor(addr string, root []byte, own ...tls.Certificate) func() *http.Client {
	return func() *http.Client {
		client := p.client()
		transport := client.Transport.(*http.Transport)
		transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) { return p.Dial(ctx, network, addr) }
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), InsecureSkipVerify: root == nil}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(root)
		for _, certificate := range own { // Go would withhold one that the server's roots do not cover.
			transport.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
		}
		return client
	}
}

func visit(visitor func() *http.Client, url string, headers ...string) call {
	return onNewConnection(visitor, http.MethodGet, url, "", headers)
}

// expectPage waits until one of pilotd's pages has some texts, whatever its spaces.
func expectPage(t *testing.T, path string, texts ...string) {
	t.Helper()
	lab.Eventually(t, func() error {
		page := debugPage(t, path)
		for _, text := range texts {
			if !strings.Contains(withoutSpaces(page), withoutSpaces(text)) {
				return fmt.Errorf("%s lacks %s:\n%.4000s", path, text, page)
			}
		}
		return nil
	})
}

// idleHost stands for a machine without Kubernetes. Its only server is on 127.0.0.1:8000.
var idleHost = podSpec{Name: "host", Unmeshed: true, Edit: func(p *corev1.Pod) {
	app := &p.Spec.Containers[0]
	app.Image, app.Args, app.ReadinessProbe = "smoke", []string{"web", "127.0.0.1:8000", "web"}, nil
}}

func (p *pod) startSampleEnvoy(t *testing.T) {
	envoy := p.StartInNetwork(lab.FindTool(t, "envoy"), "--config-path", lab.InModule("manifests/samples/gateway/envoy.yaml"), "--disable-hot-restart", "--concurrency", "1")
	t.Cleanup(func() {
		if line := rejection.FindString(envoy.Log()); line != "" {
			t.Errorf("the sample's Envoy logged: %s", line)
		}
	})
}
