package istio

import (
	"cmp"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (t translator) mesh(spec *meshv1.MeshConfig) *ir.Mesh {
	discoveryHost, _, _ := strings.Cut(spec.GetDefaultConfig().GetDiscoveryAddress(), ":")
	return &ir.Mesh{
		Source: t.source, RootNamespace: spec.GetRootNamespace(),
		TrustDomains: model.ListOf(append([]string{cmp.Or(spec.GetTrustDomain(), ir.DefaultTrustDomain)}, spec.GetTrustDomainAliases()...)...),
		NoAutoMTLS:   !wrapped(spec.GetEnableAutoMtls()).Or(true),

		ServiceExportTo: spec.GetDefaultServiceExportTo(), RouteExportTo: spec.GetDefaultVirtualServiceExportTo(),
		BackendExportTo: spec.GetDefaultDestinationRuleExportTo(),
		Retry:           optional(spec.GetDefaultHttpRetryPolicy(), retry),
		Policy: ir.TrafficPolicy{
			ConnectionPool: optional(spec.GetDefaultTrafficPolicy().GetConnectionPool(), connectionPool),
			Outlier:        optional(spec.GetDefaultTrafficPolicy().GetOutlierDetection(), outlierDetection),
		},
		Locality: locality(spec.GetLocalityLbSetting(), spec.GetZoneAwareLbSetting()),

		DiscoveryHost: discoveryHost,
		ClusterLocal: each(spec.GetServiceSettings(), func(setting *meshv1.MeshConfig_ServiceSettings) ir.ClusterLocal {
			return ir.ClusterLocal{Hosts: setting.GetHosts(), Local: setting.GetSettings().GetClusterLocal()}
		}),
		Providers: each(spec.GetExtensionProviders(), provider), Telemetry: meshTelemetry(spec),
	}
}

func (t translator) scope(spec *networking.Sidecar) *ir.Scope {
	return &ir.Scope{
		Source: t.source, Selector: model.NewLabels(spec.GetWorkloadSelector().GetLabels()),
		Egress: each(spec.GetEgress(), func(listener *networking.IstioEgressListener) ir.Egress {
			return ir.Egress{Port: optional(listener.GetPort(), (*networking.SidecarPort).GetNumber), Imports: each(listener.GetHosts(), importOf)}
		}),
	}
}

// importOf reads NAMESPACE/HOST. A "~" before the namespace excludes, and on its own excludes from all.
func importOf(entry string) ir.Import {
	namespace, host, _ := strings.Cut(entry, "/")
	namespace, excludes := strings.CutPrefix(namespace, "~")
	return ir.Import{Namespace: cmp.Or(namespace, "*"), Host: strings.ToLower(host), Exclude: excludes}
}
