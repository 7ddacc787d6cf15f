package istio

const (
	ignored        = "it is ignored"
	noInterception = "there is no proxy to intercept traffic"
)

// support classifies every field of Sidecar and MeshConfig. The model carries all of the other kinds.
var support = map[string]messageSupport{
	"Sidecar": {honoured: "workloadSelector egress", omitted: []omission{
		{"ingress inboundConnectionPool", noInterception, "servers take connections directly"},
		{"outboundTrafficPolicy", noInterception, outboundEffect},
	}},
	"WorkloadSelector": {honoured: "labels"},
	"IstioEgressListener": {honoured: "hosts", elsewhere: "port", omitted: []omission{ // Only a port's number matters.
		{"bind captureMode", noInterception, ignored},
	}},

	"mesh.v1alpha1.MeshConfig": {
		honoured: "rootNamespace defaultServiceExportTo defaultVirtualServiceExportTo defaultDestinationRuleExportTo " +
			"serviceSettings trustDomain trustDomainAliases enableAutoMtls",
		// validateMeshConfig reports on the first four, and the generators on the next. An extension provider
		// does nothing until a CUSTOM policy names it, and the audit reports on that.
		elsewhere: "defaultConfig discoverySelectors configSources serviceEntryVisibility " +
			"localityLbSetting zoneAwareLbSetting defaultHttpRetryPolicy defaultTrafficPolicy extensionProviders",
		omitted: []omission{
			{"outboundTrafficPolicy", noInterception, outboundEffect},
			{"proxyListenPort proxyInboundListenPort proxyHttpPort hboneIdleTimeout protocolDetectionTimeout inboundTrafficPolicy " +
				"pathNormalization defaultInboundHttpRetryPolicy", noInterception, ignored},
			{"connectTimeout tcpKeepalive h2UpgradePolicy dnsRefreshRate", "clients keep their own defaults for connections and DNS", ignored},
			{"ingressClass ingressService ingressControllerMode ingressSelector", "pilotd does not drive gateways", ignored},
			{"enableTracing accessLogFile accessLogFormat accessLogEncoding enableEnvoyAccessLogService disableEnvoyListenerLog " +
				"inboundClusterStatName outboundClusterStatName enablePrometheusMerge defaultProviders", "pilotd does not configure telemetry", ignored},
			{"ca caCertificates certificates verifyCertificateAtClient meshMTLS tlsDefaults", "gRPC takes its roots and TLS parameters from its own setup", ignored},
			{"serviceScopeConfigs", "it is for ambient mode", "only serviceSettings keeps a host to its cluster"},
		},
	},
	"mesh.v1alpha1.MeshConfig.ServiceSettings":          {honoured: "settings hosts"},
	"mesh.v1alpha1.MeshConfig.ServiceSettings.Settings": {honoured: "clusterLocal"},
}

const outboundEffect = "an xds:/// target must be in the mesh, and other connections are neither blocked nor redirected"
