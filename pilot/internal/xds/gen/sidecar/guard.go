package sidecar

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// A request is checked in Istio's order: CUSTOM, tokens, AUDIT, DENY, ALLOW.
//
// The last three are in the routes, where an edit holds at once. The first two need filters of their own.

const (
	httpRBAC    = "envoy.filters.http.rbac"
	networkRBAC = "envoy.filters.network.rbac"
	// tcpStats and the prefixes of dry runs are Istio's.
	tcpStats = "tcp."
)

// stage is the RBAC filter of one action.
type stage struct {
	action      ir.AuthorizationAction
	httpName    string
	dryRunStats string
}

var stages = []stage{
	{ir.Audit, httpRBAC + ".AUDIT", ""},
	{ir.Deny, httpRBAC + ".DENY", "istio_dry_run_deny_"},
	{ir.Allow, httpRBAC, "istio_dry_run_allow_"},
}

// rules returns what the stage enforces, and what it only counts. Either may be nil.
func (s stage) rules(guard resolve.Guard, at enforcer) (enforced, dryRun *rbacv3.RBAC) {
	of := func(dryRun bool) *rbacv3.RBAC {
		return at.rules(guard, func(policy *ir.Authorization) bool { return policy.Action == s.action && policy.DryRun == dryRun })
	}
	return of(false), of(true)
}

func allowNothing() *rbacv3.RBAC { return &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW} }

// guardHTTPFilters come first in each inbound HTTP chain. A change to them drains the chain's connections.
func guardHTTPFilters(guard resolve.Guard) (filters []*hcmv3.HttpFilter) {
	if guard.Closed || guard.ClosedToHTTP {
		return []*hcmv3.HttpFilter{guardHTTPFilter(httpRBAC+".CLOSED", &httprbacv3.RBAC{Rules: allowNothing()})}
	}
	filters = customAndTokenFilters(guard)
	for _, s := range stages {
		// Nothing passes that the routes do not let pass.
		filters = append(filters, guardHTTPFilter(s.httpName, &httprbacv3.RBAC{Rules: allowNothing(), ShadowRulesStatPrefix: s.dryRunStats}))
	}
	return filters
}

func customAndTokenFilters(guard resolve.Guard) []*hcmv3.HttpFilter {
	filters := customHTTPFilters(guard)
	if !guard.Issuers.Empty() {
		filters = append(filters, guardHTTPFilter(jwtFilter, jwtAuthentication(guard.Issuers.Slice())))
	}
	return filters
}

// gatewayGuardFilters hold all rules themselves, since a request to a gateway may meet no route.
func gatewayGuardFilters(guard resolve.Guard) []*hcmv3.HttpFilter {
	if guard.Closed || guard.ClosedToHTTP {
		return guardHTTPFilters(guard)
	}
	filters := customAndTokenFilters(guard)
	for _, s := range stages {
		if enforced, dryRun := s.rules(guard, onRequests); enforced != nil || dryRun != nil {
			filters = append(filters, guardHTTPFilter(s.httpName, &httprbacv3.RBAC{Rules: enforced, ShadowRules: dryRun, ShadowRulesStatPrefix: s.dryRunStats}))
		}
	}
	return filters
}

// guardRouteConfigs configure those filters, by name, in the virtual host of each inbound route table.
func guardRouteConfigs(guard resolve.Guard) map[string]*anypb.Any {
	if guard.Closed || guard.ClosedToHTTP {
		return nil
	}
	configs := map[string]*anypb.Any{}
	for _, s := range stages {
		var config proto.Message = &routev3.FilterConfig{Disabled: true}
		if enforced, dryRun := s.rules(guard, onRequests); enforced != nil || dryRun != nil {
			config = &httprbacv3.RBACPerRoute{Rbac: &httprbacv3.RBAC{Rules: enforced, ShadowRules: dryRun, ShadowRulesStatPrefix: s.dryRunStats}}
		}
		configs[s.httpName] = common.Typed(config)
	}
	return configs
}

// guardNetworkFilters come before the proxy in each inbound TCP chain.
func guardNetworkFilters(guard resolve.Guard) []*listenerv3.Filter {
	if guard.Closed {
		return []*listenerv3.Filter{connectToNothing()}
	}
	filters := customNetworkFilters(guard)
	for _, s := range stages {
		enforced, dryRun := s.rules(guard, onConnections)
		if refusesAll(enforced) {
			return []*listenerv3.Filter{connectToNothing()}
		}
		if enforced != nil || dryRun != nil {
			config := &networkrbacv3.RBAC{StatPrefix: tcpStats, Rules: enforced, ShadowRules: dryRun, ShadowRulesStatPrefix: s.dryRunStats}
			filters = append(filters, guardNetworkFilter(networkRBAC, config))
		}
	}
	return filters
}

// connectToNothing overrules the TCP proxy's cluster. RBAC would decide only at the
// client's first byte, and until then let it hear a server that speaks first.
func connectToNothing() *listenerv3.Filter {
	return setFilterState(clusterChoice, xds.BlackHole.String())
}

func guardHTTPFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: common.Typed(config)}}
}

func guardNetworkFilter(name string, config proto.Message) *listenerv3.Filter {
	return &listenerv3.Filter{Name: name, ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: common.Typed(config)}}
}
