package kube

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func TestGatewayRole(t *testing.T) {
	const west, port = "topology.istio.io/network: west", ", networking.istio.io/gatewayPort: "
	usable := func(port uint16, hosts ...string) model.GatewayRole {
		return model.GatewayRole{Network: "west", Port: port, Hosts: model.ListOf(hosts...)}
	}
	for name, c := range map[string]struct {
		labels, spec, ingress string
		want                  model.GatewayRole
		finding               string
	}{
		"no label":     {spec: "ports: [{port: 15443}]"},
		"another port": {labels: west, spec: "ports: [{port: 80}]"},
		"pending":      {labels: west, spec: "ports: [{port: 15443}]", want: usable(15443)},
		"addresses": {
			labels: west, spec: "ports: [{port: 15443}], externalIPs: [192.0.2.2, 192.0.2.1]",
			ingress: "{ip: 192.0.2.1, hostname: unused.test}, {hostname: lb.test}, {}", want: usable(15443, "192.0.2.1", "192.0.2.2", "lb.test"),
		},
		"own port":          {labels: west + port + `"443"`, spec: "ports: [{port: 443}, {port: 15443}]", want: usable(443)},
		"port not exposed":  {labels: west + port + `"443"`, spec: "ports: [{port: 15443}]", want: usable(0), finding: `"443" is not one of`},
		"port out of range": {labels: west + port + `"70000"`, spec: "ports: [{port: 65535}]", want: usable(0), finding: `"70000" is not one of`},
		"HBONE":             {labels: west, spec: "ports: [{port: 15008}]", want: usable(0), finding: "HBONE"},
		"NodePort":          {labels: west, spec: "type: NodePort, ports: [{port: 15443}]", want: usable(0), finding: "node ports"},
	} {
		var object corev1.Service
		manifest := fmt.Sprintf("{metadata: {labels: {%s}}, spec: {%s}, status: {loadBalancer: {ingress: [%s]}}}", c.labels, c.spec, c.ingress)
		if err := yaml.UnmarshalStrict([]byte(manifest), &object); err != nil {
			t.Fatal(err)
		}
		service, findings := Define(&object, model.ObjectRef{}, "cluster.local")
		if service.Gateway != c.want || (len(findings) > 0) != (c.finding != "") || !strings.Contains(fmt.Sprint(findings), c.finding) {
			t.Errorf("%s: got %+v and %v, want %+v and %q", name, service.Gateway, findings, c.want, c.finding)
		}
	}
}
