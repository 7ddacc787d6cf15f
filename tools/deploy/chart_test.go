package deploy

import (
	"strings"
	"testing"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestValuesRenderWhatAnAPIServerAccepts(t *testing.T) {
	t.Parallel()
	cluster := lab.StartAPIServer(t)
	for namespace, tc := range map[string]struct{ set, has, lacks []string }{
		"defaults": {has: []string{"- --grpcAddr=\n", "https-dns", "https-webhook,", "PodDisruptionBudget", "HorizontalPodAutoscaler"}, lacks: []string{"15010", "CustomResourceDefinition", "--caAddress", "--autoRegister", "ServiceMonitor"}},
		"takeover": {set: []string{"service.name=istiod", "plaintext=true"}, has: []string{"istiod.takeover.svc:15012", "{name: grpc-xds, port: 15010}"}},
		"dual":     {set: []string{"ipFamilyPolicy=RequireDualStack", "ipFamilies={IPv6,IPv4}", "etcd.bundled.enabled=true"}, has: []string{`["IPv6","IPv4"]`, "NetworkPolicy"}},
		"bare":     {set: []string{"injection.enabled=false", "validation.enabled=false", "autoscaling.enabled=false"}, has: []string{"replicas: 2"}, lacks: []string{"ebhook", "Autoscaler"}},
		"operator": {
			set: []string{
				"affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey=rack", "podLabels.team=mesh", "serviceAccount.annotations.role=reader",
				"env[0].name=GOGC", "env[0].value=off", "extraVolumes[0].name=more", "extraVolumes[0].secret.secretName=s", "extraVolumeMounts[0].name=more", "extraVolumeMounts[0].mountPath=/more",
			},
			has: []string{`"topologyKey":"rack"`, "team: mesh", `annotations: {"role":"reader"}`, `{"name":"GOGC","value":"off"}`, `"secretName":"s"`, `"mountPath":"/more"`},
		},
		"revision": {
			set:   []string{"revision=next", "revisionedNames=true", "crds.install=true", "etcd.bundled.enabled=true", "gateways.ingress.enabled=true"},
			has:   []string{"--discoveryAddress=pilotd-next.revision.svc:15012", "discoveryAddress: pilotd-next.revision.svc:15012", "--etcdEndpoints=http://pilotd-etcd.revision.svc:2379", "NetworkPolicy"},
			lacks: []string{"CustomResourceDefinition", "StatefulSet"},
		},
		"networks": {
			set: []string{"meshNetworks.networks.east.gateways[0].port=15443"},
			has: []string{"meshNetworks: |\n    networks:\n      east:", "--networksConfig=/etc/istio/config/meshNetworks"},
		},
		"external-ca": {
			set: []string{"externalCA.address=csr.certs.svc:443", "externalCA.tlsSecret=own"},
			has: []string{
				"--caAddress=csr.certs.svc:443", "--tlsCertFile=/etc/external-ca/tls/tls.crt", "--tlsKeyFile=/etc/external-ca/tls/tls.key",
				"--caCertFile=/etc/external-ca/root/root-cert.pem", `secretName: "own"`, `name: "istio-ca-root-cert"`,
			},
		},
		"auto-register": {set: []string{"autoRegister=true"}, has: []string{"- --autoRegister\n"}},
		"own-etcd": {
			set: []string{"etcd.endpoints={https://a:2379,https://b:2379}", "etcd.caSecret=ca", "etcd.clientSecret=client", "etcd.userSecret=user"},
			has: []string{"--etcdEndpoints=https://a:2379,https://b:2379", "--etcdPasswordFile"},
		},
	} {
		args := []string{"--set=crds.install=false"}
		for _, value := range tc.set {
			args = append(args, "--set="+value)
		}
		manifest, err := lab.RenderChart(t, namespace, args...)
		lab.Must(t, err)
		cluster.Namespace(t, namespace).Apply(manifest)
		for _, text := range tc.has {
			if !strings.Contains(manifest, text) {
				t.Errorf("%s lacks %q", namespace, text)
			}
		}
		for _, text := range tc.lacks {
			if strings.Contains(manifest, text) {
				t.Errorf("%s has %q", namespace, text)
			}
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		"revisionedNames=true":                                   "needs a revision",
		"revisionedNames=true,revision=1.2":                      "lower-case letters",
		"revisionedNames=true,revision=pilotd":                   "another revision",
		"revisionedNames=true,revision=etcd":                     "may name another object",
		"podLabels.app=mine":                                     "podLabels may not have app",
		"env[0].name=POD_NAME":                                   "env may not have POD_NAME",
		"affinity.node.a=b":                                      "affinity",
		"serviceMonitor.interval=often":                          "serviceMonitor/interval",
		"meshNetworks.east.a=b":                                  "meshNetworks",
		"externalCA.address=ca:443":                              "needs externalCA.tlsSecret",
		"externalCA.tlsSecret=own":                               "needs externalCA.address",
		"externalCA.address=https://ca,externalCA.tlsSecret=own": "externalCA/address",
		"replica=3":          "replica",
		"replicas=9":         "maxReplicas",
		"ipFamilies={IPv5}":  "ipFamilies",
		"service.name=other": "service/name",
		"maxConnectionAge=1": "maxConnectionAge",
		"etcd.caSecret=ca":   "need etcd.endpoints",
		"etcd.bundled.enabled=true,etcd.endpoints={http://a:2379}": "not both",
	} {
		_, err := lab.RenderChart(t, "istio-system", "--set="+value)
		if err == nil {
			t.Errorf("--set %s was accepted", value)
		} else if _, printed, _ := strings.Cut(err.Error(), "\n"); !strings.Contains(printed, want) {
			t.Errorf("--set %s: got %q, want %q", value, printed, want)
		}
	}
}

// TestDefaultInstall shares one cluster among its parts, which run in order.
func TestDefaultInstall(t *testing.T) {
	t.Parallel()
	release := lab.InstallChart(t)
	// Nothing answers the webhooks yet, and the namespace both asks for injection and is strict.
	release.System.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: istio-system,
		labels: {istio-injection: enabled, pod-security.kubernetes.io/enforce: restricted}}}`)
	shop := release.ApplySample("canary/split.yaml", "canary/workloads.yaml")
	lab.Eventually(t, func() error { return refusal(shop, pod("grpc-agent", "", ""), "failed calling webhook") })
	if _, err := shop.Create(pod("", "", ""), nil); err != nil {
		t.Errorf("a pod that asks for nothing waits for pilotd: %v", err)
	}
	pilot := release.RunPilotd().Pilot()

	if got, want := pilot.Metric("go_gc_gomemlimit_bytes"), float64(2<<30*9/10); got != want {
		t.Errorf("the runtime's memory limit is %.0f, want %.0f", got, want)
	}
	release.RunWorkload(shop, "Deployment", "echo-v1")
	release.RunWorkload(shop, "Deployment", "echo-v2")
	t.Log(release.RunWorkload(shop, "Job", "call-canary").Wait("call"))
	if findings := pilot.Metric("pilotd_findings") + pilot.Metric("pilot_total_xds_rejects"); findings != 0 {
		t.Errorf("the canary sample has %v findings or rejections", findings)
	}

	t.Run("injection", func(t *testing.T) { testInjection(t, release.System.Cluster) })
	t.Run("validation", func(t *testing.T) { testValidation(t, release.System.Cluster.Namespace(t, "shop")) })
	t.Run("a new root", func(t *testing.T) { testNewRoot(t, release.System.Cluster.Namespace(t, "istio-system")) })
	for _, name := range []string{"sidecar_injection_success_total", "sidecar_injection_failure_total", "galley_validation_passed", "galley_validation_failed"} {
		if pilot.Metric(name) == 0 {
			t.Errorf("%s is 0", name)
		}
	}
}
