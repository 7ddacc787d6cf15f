package grpc

import (
	"fmt"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

const (
	envoyOnly  = "only Envoy's clusters get it"
	roundRobin = "gRPC clients use round robin"
	// clientRingCap is the size to which gRPC cuts a ring, unless the application raises it.
	clientRingCap = 4096
)

func lowerPolicy(policy ir.TrafficPolicy, n common.Notes) ir.TrafficPolicy {
	policy.LoadBalancer = lowerOptional(policy.LoadBalancer, n.At("loadBalancer"), lowerBalancer)
	policy.ConnectionPool = lowerOptional(policy.ConnectionPool, n.At("connectionPool"), lowerPool)
	policy.Outlier = lowerOptional(policy.Outlier, n.At("outlierDetection"), lowerOutlier)
	reviewTLS(policy.TLS.Get(), n.At("tls"))
	common.Drop(n, &policy.Tunnel, "tunnel", "only a sidecar sets up tunnels", "other clients connect straight to the endpoints")
	common.Drop(n, &policy.ProxyProtocol, "proxyProtocol", "only a sidecar sends the PROXY protocol", "other clients' connections start without its header")
	common.Drop(n, &policy.RetryBudget, "retryBudget", "gRPC takes no retry budget from xDS", "except in sidecars, only a route's attempts limit retries")
	return policy
}

// lowerBalancer leaves round robin, least request, utilization and ring hash.
func lowerBalancer(balancer ir.LoadBalancer, n common.Notes) ir.LoadBalancer {
	switch balancer.Algorithm {
	case ir.Random:
		n.Warn("simple", "gRPC has no RANDOM", roundRobin)
		balancer.Algorithm = ir.RoundRobin
	case ir.Passthrough:
		n.Warn("simple", "PASSTHROUGH needs a sidecar", "other clients use round robin over the service's endpoints")
		balancer.Algorithm = ir.RoundRobin
	case ir.RingHash, ir.Maglev:
		balancer.Algorithm = lowerHash(balancer, n.At("consistentHash"))
	}
	common.Drop(n, &balancer.SlowStart, "warmup", "gRPC has no slow start", "a new endpoint gets its full share of gRPC calls at once")
	reviewLocality(balancer.Locality.Get(), n)
	return balancer
}

// lowerHash gives round robin without a key that gRPC has, since a ring without one is only a worse random.
func lowerHash(balancer ir.LoadBalancer, n common.Notes) ir.Algorithm {
	const noSuchKey, noAffinity = "gRPC hashes only a header or the channel", roundRobin + ", with no affinity"
	switch key := balancer.Hash.Get(); {
	case key.SourceIP:
		n.Warn("useSourceIp", "gRPC hashes the channel, not the address", "in gRPC clients each channel keeps to one endpoint, and a new channel may get another")
	case isHidden(key.Header):
		n.Warn("httpHeaderName", "gRPC does not hash pseudo-headers or binary headers", "gRPC clients spread calls at random")
	case key.Cookie.IsSet():
		n.Warn("httpCookie", noSuchKey, noAffinity)
		return ir.RoundRobin
	case key.QueryParameter != "":
		n.Warn("httpQueryParameterName", noSuchKey, noAffinity)
		return ir.RoundRobin
	case key.Header == "":
		n.Warn("", "it names nothing to hash", roundRobin)
		return ir.RoundRobin
	}
	if balancer.Algorithm == ir.Maglev {
		n.Warn("maglev", "gRPC has no Maglev", "gRPC clients use a ring hash on the same key")
	}
	if balancer.MinRingSize > clientRingCap {
		n.Warn("ringHash.minimumRingSize", fmt.Sprintf("gRPC caps a ring at %d entries", clientRingCap), "gRPC clients use that size, unless they raise their own cap")
	}
	return ir.RingHash
}

// reviewLocality changes nothing, since priorities are worked out in resolution, and alike for all clients.
func reviewLocality(locality ir.LocalityPolicy, n common.Notes) {
	if locality.ZoneAware && locality.Enabled.Or(true) {
		n.Warn("zoneAwareLbSetting", "gRPC cannot spill calls over by the zones' capacity", "calls stay in the nearest zone for as long as it has an endpoint")
	}
	common.Drop(n, &locality.MinClusterSize, "zoneAwareLbSetting.minClusterSize", "zones are ranked whatever their size", ignored)
}

// lowerPool leaves only the limit on calls in flight.
func lowerPool(pool ir.ConnectionPool, n common.Notes) ir.ConnectionPool {
	const (
		ownConnections = "gRPC manages its own connections, one to each endpoint"
		onlyInFlight   = "gRPC limits only the calls in flight, by http2MaxRequests"
		alwaysHTTP2    = "gRPC always speaks HTTP/2"
	)
	common.Drop(n, &pool.TCP.MaxConnections, "tcp.maxConnections", ownConnections, envoyOnly)
	common.Drop(n, &pool.TCP.ConnectTimeout, "tcp.connectTimeout", ownConnections, envoyOnly)
	common.Drop(n, &pool.TCP.Keepalive, "tcp.tcpKeepalive", ownConnections, envoyOnly)
	common.Drop(n, &pool.TCP.MaxConnectionDuration, "tcp.maxConnectionDuration", ownConnections, envoyOnly)
	common.Drop(n, &pool.TCP.IdleTimeout, "tcp.idleTimeout", ownConnections, envoyOnly)
	common.Drop(n, &pool.HTTP.MaxPendingRequests, "http.http1MaxPendingRequests", onlyInFlight, envoyOnly)
	common.Drop(n, &pool.HTTP.MaxRetries, "http.maxRetries", onlyInFlight, envoyOnly)
	common.Drop(n, &pool.HTTP.MaxRequestsPerConnection, "http.maxRequestsPerConnection", ownConnections, envoyOnly)
	common.Drop(n, &pool.HTTP.IdleTimeout, "http.idleTimeout", ownConnections, envoyOnly)
	common.Drop(n, &pool.HTTP.MaxConcurrentStreams, "http.maxConcurrentStreams", ownConnections, envoyOnly)
	common.Drop(n, &pool.HTTP.Keepalive, "http.http2KeepAlive", ownConnections, envoyOnly)
	common.Drop(n, &pool.HTTP.UpgradeToHTTP2, "http.h2UpgradePolicy", alwaysHTTP2, envoyOnly)
	common.Drop(n, &pool.HTTP.UseClientProtocol, "http.useClientProtocol", alwaysHTTP2, envoyOnly)
	return pool
}

// lowerOutlier leaves one count of errors, ServerErrors: the lowest of those that are on, or 0.
func lowerOutlier(outlier ir.OutlierDetection, n common.Notes) ir.OutlierDetection {
	const oneKind, allCount = "gRPC does not tell kinds of failure apart", "in gRPC clients every status but OK counts"
	fewest := outlier.ServerErrors.Or(defaultConsecutiveErrors)
	for _, count := range [...]uint32{outlier.GatewayErrors, outlier.LocalOriginFailures} {
		if count > 0 && (fewest == 0 || count < fewest) {
			fewest = count
		}
	}
	if fewest > 0 {
		n.Warn("", "gRPC does not count consecutive errors", "a gRPC client ejects an endpoint that had that many calls in one interval, "+
			"if the share that failed is above failurePercentageThreshold (85% by default)")
	}
	outlier.ServerErrors, outlier.GatewayErrors, outlier.LocalOriginFailures = ir.Some(fewest), 0, 0
	common.Drop(n, &outlier.SplitLocalOriginErrors, "splitExternalLocalOriginErrors", oneKind, allCount)
	common.Drop(n, &outlier.ErrorStatuses, "outlierDetectionHttpErrorCodes", oneKind, allCount)
	common.Drop(n, &outlier.MinHealthPercent, "minHealthPercent", "gRPC has no panic threshold", "only maxEjectionPercent limits what gRPC clients eject")
	return outlier
}

// reviewTLS changes nothing, since even a file that gRPC cannot read says that the system's roots are not meant.
func reviewTLS(tls ir.ClientTLS, n common.Notes) {
	if tls.Mode != ir.SimpleTLS && tls.Mode != ir.MutualTLS {
		return
	}
	if tls.CAFile+tls.CertificateFile+tls.KeyFile != "" {
		n.Warn("", "xDS cannot make a gRPC client read a file", `it uses the certificate provider "default" of its bootstrap; name another with credentialName`)
	}
	if tls.Credential != "" {
		n.Warn("credentialName", "pilotd does not hand out Secrets",
			"gRPC uses the certificate provider of this name in its bootstrap, and Envoy the secret; each fails calls without one")
	}
	if tls.SkipVerify {
		n.Warn("insecureSkipVerify", "gRPC always verifies the certificate chain", "in gRPC, only the check of the server's name is skipped")
	}
	if tls.CRLFile != "" {
		n.Warn("caCrl", "gRPC takes no revocation list over xDS", "in gRPC, revoked certificates are accepted")
	}
}
