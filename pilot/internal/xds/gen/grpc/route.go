package grpc

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// Route builds a rule that has been lowered.
func Route(rule resolve.RouteRule) *routev3.Route {
	action := common.RouteAction(rule)
	if rule.Timeout.Get() > 0 { // gRPC reads this field, and not timeout.
		action.MaxStreamDuration = &routev3.RouteAction_MaxStreamDuration{MaxStreamDuration: action.GetTimeout()}
	}
	if retry := rule.Retry.Get(); retry.Attempts > 0 {
		action.RetryPolicy = common.RetryPolicy(retry)
		action.RetryPolicy.RetryOn = strings.Join(retry.On.Slice(), ",")
	}
	action.HashPolicy = common.HashPolicies(rule.Hash.Get())
	r := &routev3.Route{Name: rule.Name, Match: common.RouteMatch(rule.Match), Action: &routev3.Route_Route{Route: action}}
	if fault := httpFault(rule); fault != nil {
		r.TypedPerFilterConfig = map[string]*anypb.Any{common.FaultFilter: common.Typed(fault)}
	}
	return r
}

// httpFault aborts every call in place of a direct response.
func httpFault(rule resolve.RouteRule) *faultv3.HTTPFault {
	fault := rule.Fault.Get()
	if rule.DirectResponse.IsSet() {
		fault.Abort = ir.Some(ir.Abort{Percent: 100, HTTPStatus: rule.DirectResponse.Get().Status})
	}
	return common.Fault(fault)
}
