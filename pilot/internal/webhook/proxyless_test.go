package webhook

import (
	"strings"
	"testing"

	meshv1 "istio.io/api/mesh/v1alpha1"
	corev1 "k8s.io/api/core/v1"
)

func TestProxylessPodsGetTheirOutageSettings(t *testing.T) {
	mesh := Mesh{SecureAddress: "a:15012", PlaintextAddress: "a:15010", Config: func() *meshv1.MeshConfig {
		return &meshv1.MeshConfig{DefaultConfig: &meshv1.ProxyConfig{ProxyMetadata: map[string]string{
			"XDS_FALLBACK_SERVERS": "b:15012", "XDS_IGNORE_RESOURCE_DELETION": "true", "XDS_FOR_SIDECARS": "true",
		}}}
	}}
	for _, tc := range []struct{ template, own, want string }{
		{"grpc-agent", "", "XDS_FALLBACK_SERVERS=b:15012 XDS_IGNORE_RESOURCE_DELETION=true"},
		{"grpc-agent", "XDS_FALLBACK_SERVERS: ''", "XDS_IGNORE_RESOURCE_DELETION=true XDS_FALLBACK_SERVERS="},
		{"grpc-simple", "XDS_FALLBACK_SERVERS: 'b:15010'", "XDS_FALLBACK_SERVERS=b:15010"},
	} {
		var pod corev1.Pod
		pod.Annotations = map[string]string{proxyConfigAnnotation: "proxyMetadata: {" + tc.own + "}"}
		p, err := templates[tc.template](mesh, &pod)
		var got []string
		for _, variable := range p.container.Env {
			if strings.HasPrefix(variable.Name, "XDS_") {
				got = append(got, variable.Name+"="+variable.Value)
			}
		}
		if err != nil || strings.Join(got, " ") != tc.want {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}
