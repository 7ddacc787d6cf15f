package envoy

import (
	"cmp"
	"math"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

const defaultConnectTimeout = 10 * time.Second

// SetConnectionPool gives a cluster its limits, its timeouts and its version of HTTP.
func SetConnectionPool(c *clusterv3.Cluster, settings ir.Optional[ir.ConnectionPool], http2 bool) {
	pool := settings.Get()
	limit := func(value uint32) *wrapperspb.UInt32Value { return wrapperspb.UInt32(cmp.Or(value, math.MaxUint32)) }
	c.ConnectTimeout = common.Capped(pool.TCP.ConnectTimeout.Or(defaultConnectTimeout))
	c.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections:     limit(pool.TCP.MaxConnections),
		MaxPendingRequests: limit(pool.HTTP.MaxPendingRequests),
		MaxRequests:        limit(pool.HTTP.MaxRequests),
		MaxRetries:         limit(pool.HTTP.MaxRetries),
	}}}
	if keepalive := pool.TCP.Keepalive.Get(); pool.TCP.Keepalive.IsSet() {
		c.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{TcpKeepalive: &corev3.TcpKeepalive{
			KeepaliveProbes:   common.Positive(keepalive.Probes),
			KeepaliveTime:     common.Positive(uint32(keepalive.Time / time.Second)),
			KeepaliveInterval: common.Positive(uint32(keepalive.Interval / time.Second)),
		}}
	}
	if http2 || settings.IsSet() { // Otherwise Envoy's default, plain HTTP/1.1, is right.
		c.TypedExtensionProtocolOptions = map[string]*anypb.Any{
			"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": common.Typed(httpOptions(pool, http2)),
		}
	}
}

func httpOptions(pool ir.ConnectionPool, http2 bool) *upstreamhttpv3.HttpProtocolOptions {
	options := &upstreamhttpv3.HttpProtocolOptions{CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
		IdleTimeout:              common.Duration(cmp.Or(pool.HTTP.IdleTimeout, pool.TCP.IdleTimeout)),
		MaxConnectionDuration:    common.Duration(pool.TCP.MaxConnectionDuration),
		MaxRequestsPerConnection: common.Positive(pool.HTTP.MaxRequestsPerConnection),
	}}
	h1, h2 := &corev3.Http1ProtocolOptions{}, &corev3.Http2ProtocolOptions{MaxConcurrentStreams: common.Positive(pool.HTTP.MaxConcurrentStreams)}
	if keepalive := pool.HTTP.Keepalive.Get(); keepalive.Timeout.IsSet() {
		h2.ConnectionKeepalive = &corev3.KeepaliveSettings{Interval: common.Duration(keepalive.Interval), Timeout: common.Duration(keepalive.Timeout)}
	}
	if pool.HTTP.UseClientProtocol {
		options.UpstreamProtocolOptions = &upstreamhttpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
			UseDownstreamProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_UseDownstreamHttpConfig{HttpProtocolOptions: h1, Http2ProtocolOptions: h2},
		}
		return options
	}
	explicit := &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: h1},
	}
	if http2 || pool.HTTP.UpgradeToHTTP2.Get() {
		explicit.ProtocolConfig = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: h2}
	}
	options.UpstreamProtocolOptions = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: explicit}
	return options
}
