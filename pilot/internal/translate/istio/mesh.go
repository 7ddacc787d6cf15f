package istio

import (
	"cmp"
	"strings"
	"time"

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
		Providers: each(spec.GetExtensionProviders(), provider), Telemetry: meshTelemetry(spec), Sidecars: sidecarSettings(spec),
	}
}

func sidecarSettings(spec *meshv1.MeshConfig) ir.SidecarSettings {
	pool := connectionPool(&networking.ConnectionPoolSettings{Tcp: &networking.ConnectionPoolSettings_TCPSettings{TcpKeepalive: spec.GetTcpKeepalive()}})
	settings := ir.SidecarSettings{
		RefuseUnknown: spec.GetOutboundTrafficPolicy() != nil && spec.GetOutboundTrafficPolicy().GetMode() == meshv1.MeshConfig_OutboundTrafficPolicy_REGISTRY_ONLY,
		Paths:         pathNormalizations[spec.GetPathNormalization().GetNormalization()], SniffTimeout: max(spec.GetProtocolDetectionTimeout().AsDuration(), 0),
		TrustedProxies:   spec.GetDefaultConfig().GetGatewayTopology().GetNumTrustedProxies(),
		OnlyTLS13:        spec.GetMeshMTLS().GetMinProtocolVersion() == meshv1.MeshConfig_TLSConfig_TLSV1_3,
		PeerTrustDomains: peerTrustDomains(spec),
		Keepalive:        pool.TCP.Keepalive, UpgradeToHTTP2: spec.GetH2UpgradePolicy() == meshv1.MeshConfig_UPGRADE,
	}
	if spec.GetConnectTimeout().AsDuration() >= time.Millisecond {
		settings.ConnectTimeout = duration(spec.GetConnectTimeout())
	}
	return settings
}

var pathNormalizations = map[meshv1.MeshConfig_ProxyPathNormalization_NormalizationType]ir.PathNormalization{
	meshv1.MeshConfig_ProxyPathNormalization_NONE:                     ir.RawPaths,
	meshv1.MeshConfig_ProxyPathNormalization_MERGE_SLASHES:            ir.MergeSlashes,
	meshv1.MeshConfig_ProxyPathNormalization_DECODE_AND_MERGE_SLASHES: ir.DecodeSlashes,
}
