package config

const (
	ignored        = "it is ignored"
	envoyOnly      = "only Envoy's clusters get it"
	roundRobin     = "gRPC clients use round robin"
	noInterception = "there is no proxy to intercept traffic"
	ownConnections = "gRPC manages its own connections, one to each endpoint"
)

// support classifies every field of the traffic and security rules and of MeshConfig.
// supportWalk.values reports the honoured fields that have unsupported values.
var support = map[string]messageSupport{
	"VirtualService": {honoured: "hosts gateways http exportTo", omitted: []omission{
		{"tcp tls", "gRPC routes calls, not connections", "these routes are ignored"},
	}},
	"HTTPRoute": {honoured: "name match route delegate timeout retries fault", omitted: []omission{
		{"redirect", "gRPC cannot redirect a call", "gRPC clients' matching calls fail with UNAVAILABLE"},
		{"directResponse", "gRPC cannot answer a call itself", "gRPC clients' matching calls fail with the gRPC equivalent of the status, and no body"},
		{"rewrite", "gRPC cannot rewrite a path or an authority", "gRPC clients send calls unchanged"},
		{"mirror mirrors mirrorPercent mirrorPercentage", "gRPC cannot mirror calls", "no copy is sent"},
		{"corsPolicy", "gRPC has no CORS", ignored},
		{"headers", "gRPC cannot edit headers", "gRPC clients leave them as they are"},
	}},
	"HTTPMatchRequest": {
		honoured:  "name uri port sourceLabels gateways ignoreUriCase sourceNamespace",
		elsewhere: "scheme method authority queryParams headers withoutHeaders", // plan.Audit
		omitted:   []omission{{"statPrefix", "gRPC keeps no statistics by route", ignored}},
	},
	"StringMatch": {honoured: "exact prefix regex"},
	"HTTPRouteDestination": {honoured: "destination weight", omitted: []omission{
		{"headers", "gRPC cannot edit headers", "gRPC clients leave them as they are"},
	}},
	"Destination":  {honoured: "host subset port"},
	"PortSelector": {honoured: "number"},
	"Delegate":     {honoured: "name namespace"},
	"HTTPRetry": {honoured: "attempts retryOn backoff", omitted: []omission{
		{"perTryTimeout", "gRPC has no timeout for one attempt", "in gRPC clients only the route's timeout and the call's deadline apply"},
		{"retryRemoteLocalities retryIgnorePreviousHosts", "gRPC balances a retry like any other call", "a gRPC client may try the same endpoint again"},
	}},
	"HTTPFaultInjection": {honoured: "delay abort"},
	"HTTPFaultInjection.Delay": {honoured: "percent fixedDelay percentage", omitted: []omission{
		{"exponentialDelay", "gRPC has only a fixed delay", "no call is delayed"},
	}},
	"HTTPFaultInjection.Abort": {honoured: "httpStatus grpcStatus percentage", omitted: []omission{
		{"http2Error", "gRPC aborts only with a status", "no call is aborted"},
	}},
	"Percent": {honoured: "value"},

	"DestinationRule":               {honoured: "host trafficPolicy subsets exportTo workloadSelector"},
	"Subset":                        {honoured: "name labels trafficPolicy"},
	"type.v1beta1.WorkloadSelector": {honoured: "matchLabels"},
	"TrafficPolicy": {honoured: "loadBalancer connectionPool outlierDetection portLevelSettings tls", omitted: []omission{
		{"tunnel", "pilotd does not set up tunnels", "clients connect straight to the endpoints"},
		{"proxyProtocol", "pilotd does not set up the PROXY protocol", "connections start without its header"},
		{"retryBudget", "gRPC takes no retry budget from xDS", "only a route's attempts limit retries"},
	}},
	"TrafficPolicy.PortTrafficPolicy": {honoured: "port loadBalancer connectionPool outlierDetection tls"},
	"ClientTLSSettings": {
		honoured:  "mode subjectAltNames sni caCertCredentialName",
		elsewhere: "clientCertificate privateKey caCertificates credentialName insecureSkipVerify caCrl", // validateClientTLS
	},
	"LoadBalancerSettings": {honoured: "simple consistentHash backendUtilization localityLbSetting zoneAwareLbSetting", omitted: []omission{
		{"warmup warmupDurationSecs", "gRPC has no slow start", "a new endpoint gets its full share of gRPC calls at once"},
	}},
	"LoadBalancerSettings.ConsistentHashLB": {
		honoured: "httpHeaderName useSourceIp ringHash minimumRingSize", elsewhere: "maglev", // supportWalk.hash
		omitted: []omission{{"httpCookie httpQueryParameterName", "gRPC hashes only a header or the channel", roundRobin + ", with no affinity"}},
	},
	"LoadBalancerSettings.ConsistentHashLB.RingHash": {honoured: "minimumRingSize"},
	"LoadBalancerSettings.BackendUtilizationLB": {
		honoured: "weightStabilizationPeriod weightExpirationPeriod weightUpdatePeriod errorUtilizationPenaltyPercent metricNamesForComputingUtilization",
	},
	"LocalityLoadBalancerSetting":            {honoured: "distribute failover failoverPriority enabled"},
	"LocalityLoadBalancerSetting.Distribute": {honoured: "from to"},
	"LocalityLoadBalancerSetting.Failover":   {honoured: "from to"},
	"ZoneAwareLoadBalancerSetting": {honoured: "enabled failover failoverPriority", omitted: []omission{
		{"minClusterSize", "zones are ranked whatever their size", ignored},
	}},
	"ZoneAwareLoadBalancerSetting.Failover": {honoured: "from to"},
	"ConnectionPoolSettings":                {honoured: "tcp http"},
	"ConnectionPoolSettings.TCPSettings": {omitted: []omission{
		{"maxConnections connectTimeout tcpKeepalive maxConnectionDuration idleTimeout", ownConnections, envoyOnly},
	}},
	"ConnectionPoolSettings.HTTPSettings": {honoured: "http2MaxRequests", omitted: []omission{
		{"http1MaxPendingRequests maxRetries", "gRPC limits only the calls in flight, by http2MaxRequests", envoyOnly},
		{"maxRequestsPerConnection idleTimeout maxConcurrentStreams http2KeepAlive", ownConnections, envoyOnly},
		{"h2UpgradePolicy useClientProtocol", "gRPC always speaks HTTP/2", envoyOnly},
	}},
	"OutlierDetection": {
		honoured: "interval baseEjectionTime maxEjectionPercent failurePercentageThreshold " +
			"consecutiveErrors consecutive5xxErrors consecutiveGatewayErrors consecutiveLocalOriginFailures",
		omitted: []omission{
			{"splitExternalLocalOriginErrors outlierDetectionHttpErrorCodes", "gRPC does not tell kinds of failure apart", "in gRPC clients every status but OK counts"},
			{"minHealthPercent", "gRPC has no panic threshold", "only maxEjectionPercent limits what gRPC clients eject"},
		},
	},

	"Sidecar": {honoured: "workloadSelector egress", omitted: []omission{
		{"ingress inboundConnectionPool", noInterception, "servers take connections directly"},
		{"outboundTrafficPolicy", noInterception, outboundEffect},
	}},
	"WorkloadSelector": {honoured: "labels"},
	"IstioEgressListener": {honoured: "hosts", elsewhere: "port", omitted: []omission{ // Only a port's number matters.
		{"bind captureMode", noInterception, ignored},
	}},

	"security.v1beta1.PeerAuthentication":           {honoured: "selector mtls portLevelMtls"},
	"security.v1beta1.PeerAuthentication.MutualTLS": {honoured: "mode"},
	// validateAuthorizationPolicy reports the fields that are elsewhere.
	"security.v1beta1.AuthorizationPolicy": {honoured: "selector rules action", elsewhere: "targetRef targetRefs provider"},
	"security.v1beta1.Rule":                {honoured: "from to when"},
	"security.v1beta1.Rule.From":           {honoured: "source"},
	"security.v1beta1.Rule.To":             {honoured: "operation"},
	"security.v1beta1.Source": {
		honoured: "principals notPrincipals namespaces notNamespaces serviceAccounts notServiceAccounts trustDomains notTrustDomains " +
			"ipBlocks notIpBlocks remoteIpBlocks notRemoteIpBlocks",
		elsewhere: "requestPrincipals notRequestPrincipals",
	},
	"security.v1beta1.Operation": {honoured: "hosts notHosts ports notPorts methods notMethods paths notPaths"},
	"security.v1beta1.Condition": {honoured: "key values notValues"},

	"mesh.v1alpha1.MeshConfig": {
		honoured: "rootNamespace defaultServiceExportTo defaultVirtualServiceExportTo defaultDestinationRuleExportTo " +
			"localityLbSetting zoneAwareLbSetting serviceSettings defaultHttpRetryPolicy defaultTrafficPolicy " +
			"trustDomain trustDomainAliases enableAutoMtls",
		// An extension provider does nothing until a CUSTOM policy names it, and plan.Audit reports on that.
		elsewhere: "defaultConfig discoverySelectors configSources serviceEntryVisibility extensionProviders",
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
	"mesh.v1alpha1.MeshConfig.DefaultTrafficPolicy":     {honoured: "connectionPool outlierDetection"},
}

const outboundEffect = "an xds:/// target must be in the mesh, and other connections are neither blocked nor redirected"
