package istio

import (
	"cmp"

	networking "istio.io/api/networking/v1alpha3"
	typev1 "istio.io/api/type/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (t translator) backendPolicy(spec *networking.DestinationRule) *ir.BackendPolicy {
	return &ir.BackendPolicy{
		Source: t.source, Host: spec.GetHost(), ExportTo: spec.GetExportTo(), Selector: optional(spec.GetWorkloadSelector(), selector),
		Policy: t.policyByPort("spec.trafficPolicy", spec.GetTrafficPolicy()),
		Subsets: eachAt("spec.subsets", spec.GetSubsets(), func(path string, subset *networking.Subset) ir.Subset {
			return ir.Subset{Name: subset.GetName(), Labels: model.NewLabels(subset.GetLabels()), Policy: t.policyByPort(path+".trafficPolicy", subset.GetTrafficPolicy())}
		}),
	}
}

func selector(s *typev1.WorkloadSelector) model.Labels { return model.NewLabels(s.GetMatchLabels()) }

func (t translator) policyByPort(path string, policy *networking.TrafficPolicy) *ir.PolicyByPort {
	if policy == nil {
		return nil
	}
	all := t.trafficPolicy(path, policy)
	all.Tunnel = optional(policy.GetTunnel(), func(tunnel *networking.TrafficPolicy_TunnelSettings) ir.Tunnel {
		return ir.Tunnel{Protocol: tunnel.GetProtocol(), TargetHost: tunnel.GetTargetHost(), TargetPort: tunnel.GetTargetPort()}
	})
	all.ProxyProtocol = optional(policy.GetProxyProtocol(), func(p *networking.TrafficPolicy_ProxyProtocol) uint8 { return uint8(p.GetVersion()) + 1 })
	all.RetryBudget = optional(policy.GetRetryBudget(), func(budget *networking.TrafficPolicy_RetryBudget) ir.RetryBudget {
		return ir.RetryBudget{Percent: wrapped(budget.GetPercent()), MinConcurrency: budget.GetMinRetryConcurrency(), Interval: duration(budget.GetBudgetInterval())}
	})
	ports := eachAt(path+".portLevelSettings", policy.GetPortLevelSettings(), func(path string, p *networking.TrafficPolicy_PortTrafficPolicy) ir.PortPolicy {
		return ir.PortPolicy{Port: uint16(p.GetPort().GetNumber()), TrafficPolicy: t.trafficPolicy(path, p)}
	})
	return &ir.PolicyByPort{TrafficPolicy: all, Ports: ports}
}

func (t translator) trafficPolicy(path string, policy portPolicy) ir.TrafficPolicy {
	return ir.TrafficPolicy{
		LoadBalancer: optional(policy.GetLoadBalancer(), func(settings *networking.LoadBalancerSettings) ir.LoadBalancer {
			return t.loadBalancer(path+".loadBalancer", settings)
		}),
		ConnectionPool: optional(policy.GetConnectionPool(), connectionPool),
		Outlier:        optional(policy.GetOutlierDetection(), outlierDetection),
		TLS:            optional(policy.GetTls(), clientTLS),
	}
}

func connectionPool(pool *networking.ConnectionPoolSettings) ir.ConnectionPool {
	tcp, http := pool.GetTcp(), pool.GetHttp()
	var upgrade ir.Optional[bool]
	if policy := http.GetH2UpgradePolicy(); policy != networking.ConnectionPoolSettings_HTTPSettings_DEFAULT {
		upgrade = ir.Some(policy == networking.ConnectionPoolSettings_HTTPSettings_UPGRADE)
	}
	return ir.ConnectionPool{
		TCP: ir.TCPPool{
			MaxConnections: uint32(tcp.GetMaxConnections()), ConnectTimeout: duration(tcp.GetConnectTimeout()),
			MaxConnectionDuration: duration(tcp.GetMaxConnectionDuration()), IdleTimeout: duration(tcp.GetIdleTimeout()),
			Keepalive: optional(tcp.GetTcpKeepalive(), func(k *networking.ConnectionPoolSettings_TCPSettings_TcpKeepalive) ir.TCPKeepalive {
				return ir.TCPKeepalive{Probes: k.GetProbes(), Time: k.GetTime().AsDuration(), Interval: k.GetInterval().AsDuration()}
			}),
		},
		HTTP: ir.HTTPPool{
			MaxRequests: uint32(http.GetHttp2MaxRequests()), MaxPendingRequests: uint32(http.GetHttp1MaxPendingRequests()), MaxRetries: uint32(http.GetMaxRetries()),
			MaxRequestsPerConnection: uint32(http.GetMaxRequestsPerConnection()), MaxConcurrentStreams: uint32(http.GetMaxConcurrentStreams()),
			IdleTimeout: duration(http.GetIdleTimeout()), UpgradeToHTTP2: upgrade, UseClientProtocol: http.GetUseClientProtocol(),
			Keepalive: optional(http.GetHttp2KeepAlive(), func(k *networking.ConnectionPoolSettings_HTTPSettings_ConnectionKeepalive) ir.HTTP2Keepalive {
				return ir.HTTP2Keepalive{Interval: duration(k.GetInterval()), Timeout: duration(k.GetTimeout())}
			}),
		},
	}
}

func outlierDetection(outlier *networking.OutlierDetection) ir.OutlierDetection {
	return ir.OutlierDetection{
		ServerErrors:        wrapped(outlier.GetConsecutive_5XxErrors()),
		GatewayErrors:       cmp.Or(outlier.GetConsecutiveGatewayErrors().GetValue(), uint32(max(outlier.GetConsecutiveErrors(), 0))), //nolint:staticcheck // Older rules have it.
		LocalOriginFailures: outlier.GetConsecutiveLocalOriginFailures().GetValue(), FailurePercent: outlier.GetFailurePercentageThreshold().GetValue(),
		SplitLocalOriginErrors: outlier.GetSplitExternalLocalOriginErrors(), ErrorStatuses: model.ListOf(outlier.GetOutlierDetectionHttpErrorCodes()...),
		Interval: duration(outlier.GetInterval()), BaseEjectionTime: duration(outlier.GetBaseEjectionTime()),
		MaxEjectionPercent: uint32(outlier.GetMaxEjectionPercent()), MinHealthPercent: uint32(outlier.GetMinHealthPercent()),
	}
}

// clientTLS takes a mode that it does not know for the strictest.
func clientTLS(tls *networking.ClientTLSSettings) ir.ClientTLS {
	mode := ir.MeshTLS
	switch tls.GetMode() {
	case networking.ClientTLSSettings_DISABLE:
		mode = ir.Plaintext
	case networking.ClientTLSSettings_SIMPLE:
		mode = ir.SimpleTLS
	case networking.ClientTLSSettings_MUTUAL:
		mode = ir.MutualTLS
	}
	return ir.ClientTLS{
		Mode: mode, SNI: tls.GetSni(), SubjectAltNames: model.ListOf(tls.GetSubjectAltNames()...), SkipVerify: tls.GetInsecureSkipVerify().GetValue(),
		Credential: tls.GetCredentialName(), CACredential: tls.GetCaCertCredentialName(),
		CertificateFile: tls.GetClientCertificate(), KeyFile: tls.GetPrivateKey(), CAFile: tls.GetCaCertificates(), CRLFile: tls.GetCaCrl(),
	}
}
