package istio

const ignored = "it is ignored"

// support classifies every field of Sidecar and MeshConfig. The model carries all of the other kinds.
var support = map[string]messageSupport{
	"Sidecar":             {honoured: "workloadSelector egress ingress outboundTrafficPolicy", elsewhere: "inboundConnectionPool"},
	"WorkloadSelector":    {honoured: "labels"},
	"IstioEgressListener": {honoured: "hosts bind captureMode", elsewhere: "port"}, // Only a port's number matters.
	"IstioIngressListener": {honoured: "defaultEndpoint", elsewhere: "port captureMode connectionPool", omitted: []omission{
		{"bind", "a sidecar takes a captured port on all of the pod's addresses", ignored},
		{"tls", "a sidecar ends only the mesh's own TLS", "the port takes nothing else, as if it were STRICT"},
	}},
	"OutboundTrafficPolicy": {honoured: "mode", omitted: []omission{
		{"egressProxy", "pilotd does not relay unknown traffic through a proxy", "sidecars refuse that traffic"},
	}},
	"mesh.v1alpha1.MeshConfig": {
		honoured: "rootNamespace defaultServiceExportTo defaultVirtualServiceExportTo defaultDestinationRuleExportTo " +
			"serviceSettings trustDomain trustDomainAliases enableAutoMtls h2UpgradePolicy pathNormalization meshMTLS",
		// validateMeshConfig reports on these, or the generators do. An extension provider
		// does nothing until a policy names it, and the audit reports on that.
		elsewhere: "defaultConfig discoverySelectors caCertificates configSources serviceEntryVisibility " +
			"localityLbSetting zoneAwareLbSetting defaultHttpRetryPolicy defaultTrafficPolicy extensionProviders " +
			"outboundTrafficPolicy protocolDetectionTimeout connectTimeout tcpKeepalive " +
			"enableTracing accessLogFile accessLogFormat accessLogEncoding enableEnvoyAccessLogService disableEnvoyListenerLog " +
			"inboundClusterStatName outboundClusterStatName enablePrometheusMerge defaultProviders",
		omitted: []omission{
			{"proxyListenPort proxyInboundListenPort proxyHttpPort", "a sidecar's ports are fixed, and it is no explicit HTTP proxy", ignored},
			{"inboundTrafficPolicy", "sidecars call the address that was dialled", "only a Sidecar's ingress can name loopback"},
			{"defaultInboundHttpRetryPolicy", "sidecars retry only a request that the application never got", ignored},
			{"dnsRefreshRate", "sidecars go by each record's TTL, and other clients by their own defaults", ignored},
			{"ingressClass ingressService ingressControllerMode ingressSelector", "pilotd does not serve Ingress objects", ignored},
			{"ca", "an outside CA is named by --caAddress", ignored},
			{"certificates verifyCertificateAtClient tlsDefaults", "clients take their roots from their agent, and keep their own TLS parameters", ignored},
			{"serviceScopeConfigs", "it is for ambient mode", "only serviceSettings keeps a host to its cluster"},
			{"hboneIdleTimeout", "it is for ambient mode", ignored},
		},
	},
	"mesh.v1alpha1.MeshConfig.ProxyPathNormalization": {honoured: "normalization"},
	"mesh.v1alpha1.MeshConfig.TLSConfig": {honoured: "minProtocolVersion", omitted: []omission{
		{"ecdhCurves cipherSuites", "clients keep their own defaults", ignored},
	}},
	"mesh.v1alpha1.MeshConfig.ServiceSettings":          {honoured: "settings hosts"},
	"mesh.v1alpha1.MeshConfig.ServiceSettings.Settings": {honoured: "clusterLocal"},
}
