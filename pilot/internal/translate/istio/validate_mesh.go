package istio

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

func validateMeshConfig(r *Report, spec *meshv1.MeshConfig) {
	if root := spec.GetRootNamespace(); root != "" && !IsNamespace(root) {
		r.Refuse("rootNamespace", "%.60q is not a namespace name", root)
	} else {
		WarnOfCapitals(r, "rootNamespace", root)
	}
	validateTrustDomain(r, "trustDomain", spec.GetTrustDomain())
	for i, alias := range spec.GetTrustDomainAliases() {
		validateTrustDomain(r, model.ItemPath("trustDomainAliases", i), alias)
	}
	validateExportTo(r, "defaultServiceExportTo", spec.GetDefaultServiceExportTo())
	validateExportTo(r, "defaultVirtualServiceExportTo", spec.GetDefaultVirtualServiceExportTo())
	validateExportTo(r, "defaultDestinationRuleExportTo", spec.GetDefaultDestinationRuleExportTo())
	validateProviders(r, spec)
	validateMeshTelemetry(r, spec)
	validateLocalitySetting(r, "localityLbSetting", spec.GetLocalityLbSetting())
	validateRetries(r, "defaultHttpRetryPolicy", spec.GetDefaultHttpRetryPolicy())
	validateConnectionPool(r, "defaultTrafficPolicy.connectionPool", spec.GetDefaultTrafficPolicy().GetConnectionPool())
	validateOutlierDetection(r, "defaultTrafficPolicy.outlierDetection", spec.GetDefaultTrafficPolicy().GetOutlierDetection())
	for i, setting := range spec.GetServiceSettings() {
		for j, host := range setting.GetHosts() {
			validateHostPattern(r, model.ItemPath(model.ItemPath("serviceSettings", i)+".hosts", j), host)
		}
	}
	reportProxyDefaults(r, spec.GetDefaultConfig())
	validateDiscoverySelectors(r, spec)
	validatePeerRoots(r, spec)
	if len(spec.GetConfigSources()) > 0 {
		r.Warn("configSources", "pilotd reads config only from its cluster and from --configDir", "these sources are not read")
	}
	if spec.GetServiceEntryVisibility() != nil {
		r.Warn("serviceEntryVisibility", "pilotd does not act on it", "only exportTo limits who sees a ServiceEntry")
	}
}

// validateTrustDomain refuses what no certificate can have, since a DENY of its principals would match nobody.
func validateTrustDomain(r *Report, path, name string) {
	if strings.ContainsAny(name, "/, \t\n") {
		r.Refuse(path, "%.80q is not a trust domain (write one name, without spiffe://)", name)
	}
}

// proxyDefaults are the fields of defaultConfig that the injector or the generators read, or that say what pilotd does anyway.
var proxyDefaults = strings.Fields(`discoveryAddress tracing concurrency drainDuration terminationDrainDuration proxyMetadata proxyStatsMatcher
	holdApplicationUntilProxyStarts gatewayTopology`)

func reportProxyDefaults(r *Report, proxy *meshv1.ProxyConfig) {
	var unread []string
	for field := range proxy.ProtoReflect().Range {
		if !slices.Contains(proxyDefaults, field.JSONName()) {
			unread = append(unread, field.JSONName())
		}
	}
	if topology := proxy.GetGatewayTopology(); topology != nil && !proto.Equal(topology, &meshv1.Topology{NumTrustedProxies: topology.GetNumTrustedProxies()}) {
		unread = append(unread, "gatewayTopology, apart from numTrustedProxies")
	}
	if len(unread) > 0 {
		slices.Sort(unread)
		r.Warn("defaultConfig", "pilotd does not act on "+strings.Join(unread, ", "), "those fields are ignored")
	}
}
