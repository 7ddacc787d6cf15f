package sidecar

import (
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/envoy"
)

// OutboundTable is a route table that lacks the virtual hosts of its services.
func OutboundTable(v resolve.OutboundRoutes) *routev3.RouteConfiguration {
	table := &routev3.RouteConfiguration{Name: v.Name, IgnorePortInHostMatching: true}
	longestBody := 0
	for group := range v.Groups.All() {
		longestBody = max(longestBody, group.LongestBody)
	}
	table.MaxDirectResponseBodySizeBytes = common.Positive(uint32(longestBody))
	if v.IsScope {
		table.RequestHeadersToRemove = []string{scopeHeader}
	}
	switch v.Unknown {
	case xds.Passthrough:
		table.VirtualHosts = append(table.VirtualHosts, anyHost("allow_any", forwardAll(xds.Passthrough)))
	case xds.BlackHole:
		refusal := resolve.RouteRule{HTTPAction: ir.HTTPAction{DirectResponse: ir.Some(ir.DirectResponse{Status: http.StatusBadGateway})}}
		table.VirtualHosts = append(table.VirtualHosts, anyHost("block_all", refusal))
	}
	return table
}

// VirtualHosts builds the routes of some hosts.
func VirtualHosts(v resolve.HostGroup) (hosts []*routev3.VirtualHost) {
	for host := range v.Hosts.All() {
		hosts = append(hosts, virtualHost(host))
	}
	return hosts
}

func virtualHost(v resolve.VirtualHost) *routev3.VirtualHost {
	host := &routev3.VirtualHost{Name: xds.HostPort(v.Name.Host, v.Name.Port), Domains: v.Domains.Slice(), IncludeRequestAttemptCount: true}
	if v.RequiresTLS {
		host.RequireTls = routev3.VirtualHost_ALL
	}
	for rule := range v.Rules.All() {
		host.Routes = append(host.Routes, envoy.Route(rule, v.Name.Port))
	}
	return host
}

// InboundTable builds the route table of one of the application's ports.
func InboundTable(v resolve.InboundRoutes) *routev3.RouteConfiguration {
	// The application may close an idle connection just as a request is put on it.
	rule := forwardAll(v.Cluster)
	rule.Retry = ir.Some(ir.Retry{Attempts: 2, On: model.ListOf("reset-before-request"), AvoidPreviousHosts: ir.Some(false)})
	host := anyHost("default", rule)
	host.Name, host.TypedPerFilterConfig = v.Name, guardRouteConfigs(v.Guard)
	// Istio's own proxy adds these for its peer, and not for the application.
	host.RequestHeadersToRemove = []string{"x-envoy-peer-metadata", "x-envoy-peer-metadata-id"}
	return &routev3.RouteConfiguration{Name: v.Name, VirtualHosts: []*routev3.VirtualHost{host}}
}

func forwardAll(cluster xds.ClusterName) resolve.RouteRule {
	return resolve.RouteRule{Targets: model.ListOf(resolve.Target{Cluster: cluster, Weight: 1})}
}

func anyHost(name string, rule resolve.RouteRule) *routev3.VirtualHost {
	rule.Name = name
	return &routev3.VirtualHost{Name: name, Domains: []string{"*"}, Routes: []*routev3.Route{envoy.Route(rule, 0)}}
}
