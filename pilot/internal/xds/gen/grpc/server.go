package grpc

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

const (
	denyFilter  = "envoy.filters.http.rbac.DENY"
	allowFilter = "envoy.filters.http.rbac"
)

// ServerListener builds the listener of an xDS-enabled server.
func ServerListener(v resolve.ServerListener) *listenerv3.Listener {
	var filters []*hcmv3.HttpFilter
	if v.Route.Guarded {
		// The filters allow nothing until the routes say what to allow.
		closed := &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW}
		deny, allow := closed, closed
		if v.Inline != (resolve.ServerRoute{}) {
			deny, allow = authorization(v.Inline)
		}
		filters = append(filters, httpFilter(denyFilter, &rbacfilterv3.RBAC{Rules: deny}), httpFilter(allowFilter, &rbacfilterv3.RBAC{Rules: allow}))
	}
	chain := &listenerv3.FilterChain{Name: "inbound-plaintext", Filters: []*listenerv3.Filter{{
		Name:       "envoy.filters.network.http_connection_manager",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: connectionManager("inbound", v.Route.String(), filters)},
	}}}
	if v.Strict {
		chain.Name = "inbound-mtls"
		chain.TransportSocket = common.TLSSocket(&tlsv3.DownstreamTlsContext{
			CommonTlsContext: tlsContext(ir.ClientTLS{Mode: ir.MeshTLS}, nil, false), RequireClientCertificate: wrapperspb.Bool(true),
		})
	}
	return &listenerv3.Listener{
		Name: v.Name,
		Address: &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
			Address: v.IP, PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(v.Route.Port)},
		}}},
		TrafficDirection: corev3.TrafficDirection_INBOUND,
		FilterChains:     []*listenerv3.FilterChain{chain},
	}
}

// ServerRoutes builds the routes of such a server, which hold its policies.
func ServerRoutes(v resolve.ServerRoute) *routev3.RouteConfiguration {
	host := &routev3.VirtualHost{Name: "inbound", Domains: []string{"*"}}
	route := &routev3.Route{
		Match:  common.RouteMatch(ir.RequestMatch{}),
		Action: &routev3.Route_NonForwardingAction{NonForwardingAction: &routev3.NonForwardingAction{}},
	}
	if v.Name.Guarded {
		deny, allow := authorization(v)
		route.TypedPerFilterConfig = map[string]*anypb.Any{
			denyFilter:  common.Typed(&rbacfilterv3.RBACPerRoute{Rbac: &rbacfilterv3.RBAC{Rules: deny}}),
			allowFilter: common.Typed(&rbacfilterv3.RBACPerRoute{Rbac: &rbacfilterv3.RBAC{Rules: allow}}),
		}
	}
	if v.Name.Guarded || !v.Restricts() && (v.Name.BehindTLS || !v.Strict) {
		host.Routes = []*routev3.Route{route}
	}
	return &routev3.RouteConfiguration{Name: v.Name.String(), VirtualHosts: []*routev3.VirtualHost{host}}
}
