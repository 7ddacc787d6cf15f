//go:build conformance

// Package conformance runs the Gateway API's own suite, unchanged, against the chart's pilotd, a real API server and real Envoys.
// The lab has no controllers, so cluster_test.go does what the suite needs of them, and kubelet_test.go answers for exec and logs.
package conformance

import (
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	confv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

func TestMain(m *testing.M) { lab.MainWithUsers(m, lab.IPv4) }

// meshFeatures have no object to be listed in. MeshClusterIPMatching is left out: as in Istio, a sidecar routes HTTP by its Host.
var meshFeatures = []features.FeatureName{
	features.SupportMesh, features.SupportMeshConsumerRoute, features.SupportMeshHTTPRouteRewritePath, features.SupportMeshHTTPRouteSchemeRedirect,
	features.SupportMeshHTTPRouteRedirectPort, features.SupportMeshHTTPRouteRedirectPath, features.SupportMeshHTTPRouteBackendRequestHeaderModification,
	features.SupportMeshHTTPRouteQueryParamMatching, features.SupportMeshHTTPRouteNamedRouteRule,
}

func TestConformance(t *testing.T) {
	release := lab.InstallChart(t, "--set=gateways.enabled=true,shutdownDrainSeconds=1", "--set=meshConfig.defaultConfig.concurrency=1",
		"--set=meshConfig.defaultConfig.terminationDrainDuration=1s")
	release.Images["envoy"] = lab.FindTool(t, "envoy")
	release.Images["echo-basic"] = lab.Build(t, "sigs.k8s.io/gateway-api/conformance/echo-basic")
	release.Images["echo-advanced"] = lab.Build(t, "./tools/sidecar/app")
	pilot := release.RunPilotd().Pilot()
	// The CRDs come after pilotd has started. Only the experimental ones have retries.
	release.System.Cluster.InstallGatewayCRDs(t, "experimental")
	t.Setenv("KUBECONFIG", release.Kubeconfig())

	options := conformance.DefaultOptions(t)
	startCluster(t, release, options.RestConfig)
	var class v1.GatewayClass
	lab.Eventually(t, func() error {
		if err := options.Client.Get(t.Context(), client.ObjectKey{Name: "pilotd"}, &class); err != nil || len(class.Status.SupportedFeatures) == 0 {
			return fmt.Errorf("the class lists no features: %w", err)
		}
		return nil
	})
	options.GatewayClassName, options.SupportedFeatures = class.Name, meshFeatures
	for _, feature := range class.Status.SupportedFeatures {
		options.SupportedFeatures = append(options.SupportedFeatures, features.FeatureName(feature.Name))
	}
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName, suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName, suite.MeshHTTPConformanceProfileName, suite.MeshGRPCConformanceProfileName,
	}
	const home = "https://github.com/pilotd/pilotd"
	options.Implementation = confv1.Implementation{Organization: "pilotd", Project: "pilotd", URL: home, Version: "main", Contact: []string{home + "/issues"}}
	options.UsableNetworkAddresses, options.UnusableNetworkAddresses = []v1.GatewaySpecAddress{{Value: usableAddress}}, []v1.GatewaySpecAddress{{Value: "192.0.2.2"}}
	options.ReportOutputPath, options.CleanupBaseResources = lab.InModule("out/conformance-report.yaml"), false
	options.TimeoutConfig.DefaultPollInterval = 100 * time.Millisecond
	t.Cleanup(func() {
		if rejected := pilot.Metric("pilot_total_xds_rejects"); rejected != 0 {
			t.Errorf("Envoys have rejected %v updates", rejected)
		}
	})
	conformance.RunConformanceWithOptions(t, options)
}
