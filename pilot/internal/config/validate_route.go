package config

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// MaxRoutes bounds the routes that one VirtualService may expand to, so that
// they fit in a response. Each withoutHeaders value doubles its match.
const MaxRoutes = 4096

// maxRouteBytes bounds the matches and destinations of those routes, at half of what a client accepts.
const maxRouteBytes = 2 << 20

var headerName = regexp.MustCompile("^:?[-!#$%&'*+.^_`|~0-9a-zA-Z]+$")

func validateVirtualService(r *report, spec *networking.VirtualService) {
	isDelegate := len(spec.GetHosts()) == 0
	for i, host := range spec.GetHosts() {
		// A gateway may route by the server name that a sidecar makes up for a cluster.
		if ForMesh(spec.GetGateways()) || !strings.HasPrefix(host, "outbound_") {
			validateHostPattern(r, model.ItemPath("spec.hosts", i), host)
		}
	}
	validateExportTo(r, "spec.exportTo", spec.GetExportTo())
	if len(spec.GetHttp())+len(spec.GetTcp())+len(spec.GetTls()) == 0 {
		r.refuse("spec.http", "at least one http, tcp or tls route is needed")
	}
	if isDelegate && len(spec.GetGateways())+len(spec.GetTcp())+len(spec.GetTls()) > 0 {
		r.refuse("spec.hosts", "at least one host is needed; without hosts this is a delegate, which has only http routes")
	}
	routes, size := 0.0, 0.0
	for i, route := range spec.GetHttp() {
		path := model.ItemPath("spec.http", i)
		if isDelegate && route.GetDelegate() != nil {
			r.refuse(path+".delegate", "a VirtualService without hosts is a delegate, and cannot delegate further")
		}
		validateAction(r, path, route)
		validateRetries(r, path+".retries", route.GetRetries())
		validateFault(r, path+".fault", route.GetFault())
		validateDuration(r, path+".timeout", route.GetTimeout(), 0)
		action := actionSize(route)
		for j, match := range route.GetMatch() {
			copies := validateMatch(r, model.ItemPath(path+".match", j), match)
			routes += copies
			size += copies * float64(proto.Size(match)+action)
		}
		if len(route.GetMatch()) == 0 {
			routes++
			size += float64(action)
		}
	}
	if routes > MaxRoutes {
		r.cannotServe("spec.http", "it expands to more than %d routes (each withoutHeaders value doubles its match)", MaxRoutes)
	} else if size > maxRouteBytes {
		r.cannotServe("spec.http", "it expands to more than %d MiB of routes (each withoutHeaders value doubles its match)", maxRouteBytes>>20)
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

func validateAction(r *report, path string, route *networking.HTTPRoute) {
	actions := []bool{len(route.GetRoute()) > 0, route.GetRedirect() != nil, route.GetDirectResponse() != nil, route.GetDelegate() != nil}
	if len(slices.DeleteFunc(actions, func(set bool) bool { return !set })) != 1 {
		refuse := r.refuse
		if route.GetDelegate() != nil && route.GetDirectResponse() != nil {
			refuse = r.cannotServe
		}
		refuse(path, "exactly one of route, redirect, directResponse and delegate is needed")
	}
	if delegate := route.GetDelegate(); delegate != nil && delegate.GetName() == "" {
		r.cannotServe(path+".delegate.name", "it is missing")
	}
	if response := route.GetDirectResponse(); response != nil {
		validateHTTPStatus(r, path+".directResponse.status", int64(response.GetStatus()))
	}
	var total int64
	for i, to := range route.GetRoute() {
		path, destination := model.ItemPath(path+".route", i), to.GetDestination()
		if validateHostPattern(r, path+".destination.host", destination.GetHost()); destination.GetHost() == "*" {
			r.refuse(path+".destination.host", `"*" is not a destination`)
		}
		if subset := destination.GetSubset(); subset != "" && !dnsLabel.MatchString(subset) {
			r.refuse(path+".destination.subset", "%.60q is not a subset name", subset)
		}
		if destination.GetPort() != nil {
			validatePort(r, path+".destination.port.number", destination.GetPort().GetNumber())
		}
		validateRange(r, path+".weight", to.GetWeight(), math.MaxInt32)
		total += int64(to.GetWeight())
	}
	const badTotal = "the weights must add up to between 1 and %d, not %d"
	if len(route.GetRoute()) > 1 && total <= 0 {
		r.refuse(path+".route", badTotal, math.MaxInt32, total)
	} else if total > math.MaxInt32 {
		r.cannotServe(path+".route", badTotal, math.MaxInt32, total)
	}
}

// validateMatch returns the number of routes that the match expands to.
func validateMatch(r *report, path string, match *networking.HTTPMatchRequest) float64 {
	validateStringMatch(r, path+".uri", match.GetUri())
	validateStringMatch(r, path+".method", match.GetMethod())
	validateLabels(r, path+".sourceLabels", match.GetSourceLabels())
	validateRange(r, path+".port", match.GetPort(), math.MaxUint16)
	validateHeaders(r, path+".headers", match.GetHeaders())
	validateHeaders(r, path+".withoutHeaders", match.GetWithoutHeaders())
	routes := 1.0
	for _, value := range match.GetWithoutHeaders() {
		if !MatchesAnything(value) {
			routes *= 2
		}
	}
	return routes
}

func validateHeaders(r *report, path string, headers map[string]*networking.StringMatch) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !isClaim(name) {
			validateHeaderName(r, model.ChildPath(path, name), name)
		} else if ForMesh(r.object.Spec.(*networking.VirtualService).GetGateways()) {
			r.refuse(model.ChildPath(path, name), "only a VirtualService that is for gateways alone can route by a JWT's claims")
		}
		validateStringMatch(r, model.ChildPath(path, name), headers[name])
	}
}

// isClaim reports whether a header's name stands for a claim of the request's JWT.
func isClaim(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), "@request.auth.claims")
}

func validateHeaderName(r *report, path, name string) {
	if !headerName.MatchString(name) {
		r.refuse(path, "%.60q is not a header name", name)
	}
}

func validateStringMatch(r *report, path string, match *networking.StringMatch) {
	if _, isRegex := match.GetMatchType().(*networking.StringMatch_Regex); isRegex && !MatchesAnything(match) {
		validateRegex(r, path+".regex", match.GetRegex())
	}
}

// MatchesAnything reports whether a match is one of Istio's ways to ask only for presence.
func MatchesAnything(match *networking.StringMatch) bool {
	switch m := match.GetMatchType().(type) {
	case *networking.StringMatch_Exact:
		return false
	case *networking.StringMatch_Prefix:
		return m.Prefix == ""
	case *networking.StringMatch_Regex:
		return m.Regex == "*"
	default:
		return true
	}
}

func validateRetries(r *report, path string, retries *networking.HTTPRetry) {
	validateRange(r, path+".attempts", retries.GetAttempts(), math.MaxInt32)
	validateDuration(r, path+".perTryTimeout", retries.GetPerTryTimeout(), 0)
	validateDuration(r, path+".backoff", retries.GetBackoff(), time.Millisecond)
}

func validateFault(r *report, path string, fault *networking.HTTPFaultInjection) {
	if delay := fault.GetDelay(); delay != nil {
		validateRange(r, path+".delay.percentage.value", delay.GetPercentage().GetValue(), 100)
		r.beyondIstio(func() { validateRange(r, path+".delay.percent", delay.GetPercent(), 100) }) //nolint:staticcheck // Older rules have it.
		validateDuration(r, path+".delay.fixedDelay", delay.GetFixedDelay(), time.Millisecond)
		if delay.GetHttpDelayType() == nil {
			r.warn(path+".delay.fixedDelay", "it is missing", "no call is delayed")
		}
	}
	abort := fault.GetAbort()
	validateRange(r, path+".abort.percentage.value", abort.GetPercentage().GetValue(), 100)
	switch kind := abort.GetErrorType().(type) {
	case *networking.HTTPFaultInjection_Abort_HttpStatus:
		validateHTTPStatus(r, path+".abort.httpStatus", int64(kind.HttpStatus))
	case *networking.HTTPFaultInjection_Abort_GrpcStatus:
		if _, ok := ParseStatusCode(kind.GrpcStatus); !ok {
			r.refuse(path+".abort.grpcStatus", "expected a gRPC status such as UNAVAILABLE, found %.60q", kind.GrpcStatus)
		}
	case nil:
		if abort != nil {
			r.warn(path+".abort", "it has neither httpStatus nor grpcStatus", "no call is aborted")
		}
	}
}

// ParseStatusCode reads the name of a gRPC status, such as NOT_FOUND.
func ParseStatusCode(name string) (codes.Code, bool) {
	var code codes.Code
	err := code.UnmarshalJSON([]byte(strconv.Quote(strings.ToUpper(name))))
	return code, err == nil
}

func validateHTTPStatus(r *report, path string, status int64) {
	const outOfRange = "expected an HTTP status from 200 to 599, found %d"
	if status == 600 { // Istio's check is one off.
		r.cannotServe(path, outOfRange, status)
	} else if status < 200 || status > 599 {
		r.refuse(path, outOfRange, status)
	}
}

func validateSidecar(r *report, spec *networking.Sidecar) {
	validateSelector(r, "spec.workloadSelector.labels", spec.GetWorkloadSelector().GetLabels())
	for i, listener := range spec.GetEgress() {
		path := model.ItemPath("spec.egress", i) + ".hosts"
		if len(listener.GetHosts()) == 0 {
			r.refuse(path, "at least one host is needed")
		}
		for j, entry := range listener.GetHosts() {
			namespace, host, ok := strings.Cut(entry, "/")
			if namespace != "~" { // Before a namespace, it makes the item an exclusion.
				namespace = strings.TrimPrefix(namespace, "~")
			}
			if !ok || !isNamespace(namespace) && !slices.Contains([]string{"*", ".", "~"}, namespace) {
				r.refuse(model.ItemPath(path, j), `expected NAMESPACE/HOST, such as "./*", found %.80q`, entry)
			} else {
				validateHostPattern(r, model.ItemPath(path, j), host)
			}
		}
	}
}
