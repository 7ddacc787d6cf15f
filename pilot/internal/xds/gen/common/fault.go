package common

import (
	"net/http"

	commonfaultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	"google.golang.org/genproto/googleapis/rpc/code"

	"github.com/pilotd/pilotd/pilot/internal/ir"
)

// FaultFilter is the name under which a route configures that HTTP filter.
const FaultFilter = "envoy.filters.http.fault"

// Fault returns the filter's config, or nil if it would do nothing.
func Fault(fault ir.Fault) *faultv3.HTTPFault {
	config := &faultv3.HTTPFault{Abort: faultAbort(fault.Abort.Get())}
	if delay := fault.Delay.Get(); delay.Fixed > 0 {
		config.Delay = &commonfaultv3.FaultDelay{
			FaultDelaySecifier: &commonfaultv3.FaultDelay_FixedDelay{FixedDelay: Capped(delay.Fixed)},
			Percentage:         Fraction(delay.Percent),
		}
	}
	if config.GetAbort() == nil && config.GetDelay() == nil {
		return nil
	}
	return config
}

func faultAbort(abort ir.Abort) *faultv3.FaultAbort {
	status, isGRPC := code.Code_value[abort.GRPCStatus]
	if abort.HTTPStatus == http.StatusOK { // C-core would take it for success, and let the call through.
		status, isGRPC = int32(code.Code_UNKNOWN), true
	}
	switch {
	case isGRPC:
		return &faultv3.FaultAbort{Percentage: Fraction(abort.Percent), ErrorType: &faultv3.FaultAbort_GrpcStatus{GrpcStatus: uint32(status)}}
	case abort.HTTPStatus != 0:
		return &faultv3.FaultAbort{Percentage: Fraction(abort.Percent), ErrorType: &faultv3.FaultAbort_HttpStatus{HttpStatus: abort.HTTPStatus}}
	default:
		return nil
	}
}
