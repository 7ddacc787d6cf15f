package istio

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxRouteBytes bounds the matches and destinations of the routes that a VirtualService expands to, at half of what a client accepts.
const maxRouteBytes = 2 << 20

func validateVirtualService(r *Report, spec *networking.VirtualService) {
	isDelegate, forMesh := len(spec.GetHosts()) == 0, ir.Gateways(spec.GetGateways()).IncludeMesh()
	for i, host := range spec.GetHosts() {
		// A gateway may route by the server name that a sidecar makes up for a cluster.
		if forMesh || !strings.HasPrefix(host, "outbound_") {
			validateHostPattern(r, model.ItemPath("spec.hosts", i), host)
		}
	}
	validateExportTo(r, "spec.exportTo", spec.GetExportTo())
	if len(spec.GetHttp())+len(spec.GetTcp())+len(spec.GetTls()) == 0 {
		r.Refuse("spec.http", "at least one http, tcp or tls route is needed")
	}
	if isDelegate && len(spec.GetGateways())+len(spec.GetTcp())+len(spec.GetTls()) > 0 {
		r.Refuse("spec.hosts", "at least one host is needed; without hosts this is a delegate, which has only http routes")
	}
	routes, size := 0.0, 0.0
	for i, route := range spec.GetHttp() {
		path := model.ItemPath("spec.http", i)
		if isDelegate && route.GetDelegate() != nil {
			r.Refuse(path+".delegate", "a VirtualService without hosts is a delegate, and cannot delegate further")
		}
		validateAction(r, path, route)
		validateMirrors(r, path, route)
		validateOrigins(r, path+".corsPolicy.allowOrigins", route.GetCorsPolicy().GetAllowOrigins())
		chargeRegex(r, path+".rewrite.uriRegexRewrite.match", route.GetRewrite().GetUriRegexRewrite().GetMatch())
		validateRetries(r, path+".retries", route.GetRetries())
		validateFault(r, path+".fault", route.GetFault())
		validateDuration(r, path+".timeout", route.GetTimeout(), 0)
		action := actionSize(route)
		for j, match := range route.GetMatch() {
			copies := validateMatch(r, model.ItemPath(path+".match", j), match, forMesh)
			routes += copies
			size += copies * float64(proto.Size(match)+action)
		}
		if len(route.GetMatch()) == 0 {
			routes++
			size += float64(action)
		}
	}
	if routes > ir.MaxRoutes {
		r.CannotServe("spec.http", "it expands to more than %d routes (each withoutHeaders value doubles its match)", ir.MaxRoutes)
	} else if size > maxRouteBytes {
		r.CannotServe("spec.http", "it expands to more than %d MiB of routes (each withoutHeaders value doubles its match)", maxRouteBytes>>20)
	}
}

// actionSize estimates the bytes that each copy of a route takes beside its match.
func actionSize(route *networking.HTTPRoute) int {
	const restOfClusterName = 128
	size := len(route.GetName())
	for _, to := range route.GetRoute() {
		size += proto.Size(to.GetDestination()) + restOfClusterName
	}
	return size
}

func validateAction(r *Report, path string, route *networking.HTTPRoute) {
	actions := []bool{len(route.GetRoute()) > 0, route.GetRedirect() != nil, route.GetDirectResponse() != nil, route.GetDelegate() != nil}
	if len(slices.DeleteFunc(actions, func(set bool) bool { return !set })) != 1 {
		refuse := r.Refuse
		if route.GetDelegate() != nil && route.GetDirectResponse() != nil {
			refuse = r.CannotServe
		}
		refuse(path, "exactly one of route, redirect, directResponse and delegate is needed")
	}
	if delegate := route.GetDelegate(); delegate != nil && delegate.GetName() == "" {
		r.CannotServe(path+".delegate.name", "it is missing")
	}
	if response := route.GetDirectResponse(); response != nil {
		validateHTTPStatus(r, path+".directResponse.status", int64(response.GetStatus()))
	}
	var total int64
	for i, to := range route.GetRoute() {
		path, destination := model.ItemPath(path+".route", i), to.GetDestination()
		validateHostPattern(r, path+".destination.host", destination.GetHost())
		if destination.GetHost() == "*" {
			r.Refuse(path+".destination.host", `"*" is not a destination`)
		}
		if subset := destination.GetSubset(); subset != "" && !dnsLabel.MatchString(subset) {
			r.Refuse(path+".destination.subset", "%.60q is not a subset name", subset)
		}
		if destination.GetPort() != nil {
			validatePort(r, path+".destination.port.number", destination.GetPort().GetNumber())
		}
		validateRange(r, path+".weight", to.GetWeight(), math.MaxInt32)
		total += int64(to.GetWeight())
	}
	const badTotal = "the weights must add up to between 1 and %d, not %d"
	if len(route.GetRoute()) > 1 && total <= 0 {
		r.Refuse(path+".route", badTotal, math.MaxInt32, total)
	} else if total > math.MaxInt32 {
		r.CannotServe(path+".route", badTotal, math.MaxInt32, total)
	}
}

func validateMirrors(r *Report, path string, route *networking.HTTPRoute) {
	check := func(path string, to *networking.Destination) {
		if !portFits(to) {
			r.Warn(path+".port.number", fmt.Sprintf("%d is not a port", to.GetPort().GetNumber()), "no copy is sent")
		}
	}
	check(path+".mirror", route.GetMirror())
	for i, mirror := range route.GetMirrors() {
		check(model.ItemPath(path+".mirrors", i)+".destination", mirror.GetDestination())
	}
}

func validateOrigins(r *Report, path string, origins []*networking.StringMatch) {
	for i, origin := range origins {
		if isEmpty(origin) {
			r.Warn(model.ItemPath(path, i), "it is empty", "it allows no origin")
		}
		chargeRegex(r, model.ItemPath(path, i)+".regex", origin.GetRegex())
	}
}

// validateMatch returns the number of routes that the match expands to.
func validateMatch(r *Report, path string, match *networking.HTTPMatchRequest, forMesh bool) float64 {
	validateStringMatch(r, path+".uri", match.GetUri())
	validateStringMatch(r, path+".method", match.GetMethod())
	chargeRegex(r, path+".authority.regex", match.GetAuthority().GetRegex())
	chargeRegex(r, path+".scheme.regex", match.GetScheme().GetRegex())
	for _, name := range slices.Sorted(maps.Keys(match.GetQueryParams())) {
		chargeRegex(r, model.ChildPath(path+".queryParams", name)+".regex", match.GetQueryParams()[name].GetRegex())
	}
	ValidateLabels(r, path+".sourceLabels", match.GetSourceLabels())
	validateRange(r, path+".port", match.GetPort(), math.MaxUint16)
	validateHeaders(r, path+".headers", match.GetHeaders(), forMesh)
	validateHeaders(r, path+".withoutHeaders", match.GetWithoutHeaders(), forMesh)
	routes := 1.0
	for _, value := range match.GetWithoutHeaders() {
		if textMatch(value).Kind != ir.AnyText {
			routes *= 2
		}
	}
	return routes
}

func validateHeaders(r *Report, path string, headers map[string]*networking.StringMatch, forMesh bool) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !isClaim(name) {
			validateHeaderName(r, model.ChildPath(path, name), name)
		} else if forMesh {
			r.Refuse(model.ChildPath(path, name), "only a VirtualService that is for gateways alone can route by a JWT's claims")
		}
		validateStringMatch(r, model.ChildPath(path, name), headers[name])
	}
}

// isClaim reports whether a header's name stands for a claim of the request's JWT.
func isClaim(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), "@request.auth.claims")
}

func validateHeaderName(r *Report, path, name string) {
	if !ir.IsHeaderName(name) {
		r.Refuse(path, "%.60q is not a header name", name)
	}
}

func validateStringMatch(r *Report, path string, match *networking.StringMatch) {
	if textMatch(match).Kind == ir.Regex {
		validateRegex(r, path+".regex", match.GetRegex())
	}
}

func validateRetries(r *Report, path string, retries *networking.HTTPRetry) {
	validateRange(r, path+".attempts", retries.GetAttempts(), math.MaxInt32)
	validateDuration(r, path+".perTryTimeout", retries.GetPerTryTimeout(), 0)
	validateDuration(r, path+".backoff", retries.GetBackoff(), time.Millisecond)
	if retries.GetAttempts() == 0 && proto.Size(retries) > 0 {
		r.note(path+".attempts", "it is missing or 0", "no call is retried, whatever the other fields say")
	}
}

func validateFault(r *Report, path string, fault *networking.HTTPFaultInjection) {
	if delay := fault.GetDelay(); delay != nil {
		validateRange(r, path+".delay.percentage.value", delay.GetPercentage().GetValue(), 100)
		r.BeyondIstio(func() { validateRange(r, path+".delay.percent", delay.GetPercent(), 100) }) //nolint:staticcheck // Older rules have it.
		validateDuration(r, path+".delay.fixedDelay", delay.GetFixedDelay(), time.Millisecond)
		if delay.GetHttpDelayType() == nil {
			r.Warn(path+".delay.fixedDelay", "it is missing", "no call is delayed")
		} else if delay.GetFixedDelay() != nil && delay.GetPercentage() == nil && delay.GetPercent() == 0 { //nolint:staticcheck // Older rules have it.
			r.note(path+".delay.percentage", "it is missing", "no call is delayed")
		}
	}
	abort := fault.GetAbort()
	validateRange(r, path+".abort.percentage.value", abort.GetPercentage().GetValue(), 100)
	if abort != nil && abort.GetHttp2Error() == "" && abort.GetPercentage() == nil {
		r.note(path+".abort.percentage", "it is missing", "no call is aborted")
	}
	switch kind := abort.GetErrorType().(type) {
	case *networking.HTTPFaultInjection_Abort_HttpStatus:
		validateHTTPStatus(r, path+".abort.httpStatus", int64(kind.HttpStatus))
	case *networking.HTTPFaultInjection_Abort_GrpcStatus:
		if _, known := code.Code_value[strings.ToUpper(kind.GrpcStatus)]; !known {
			r.Refuse(path+".abort.grpcStatus", "expected a gRPC status such as UNAVAILABLE, found %.60q", kind.GrpcStatus)
		}
	case nil:
		if abort != nil {
			r.Warn(path+".abort", "it has neither httpStatus nor grpcStatus", "no call is aborted")
		}
	}
}

func validateHTTPStatus(r *Report, path string, status int64) {
	const outOfRange = "expected an HTTP status from 200 to 599, found %d"
	if status == 600 { // Istio's check is one off.
		r.CannotServe(path, outOfRange, status)
	} else if status < 200 || status > 599 {
		r.Refuse(path, outOfRange, status)
	}
}
