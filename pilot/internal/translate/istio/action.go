package istio

import (
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func httpAction(route *networking.HTTPRoute) ir.HTTPAction {
	return ir.HTTPAction{
		Redirect:       optional(route.GetRedirect(), redirect),
		DirectResponse: optional(route.GetDirectResponse(), directResponse),
		Timeout:        duration(route.GetTimeout()),
		Retry:          optional(route.GetRetries(), retry),
		Fault:          optional(route.GetFault(), fault),
		Rewrite:        optional(route.GetRewrite(), rewrite),
		Headers:        optional(route.GetHeaders(), headerEdits),
		CORS:           optional(route.GetCorsPolicy(), cors),
	}
}

func redirect(to *networking.HTTPRedirect) ir.Redirect {
	return ir.Redirect{
		Status: to.GetRedirectCode(), Scheme: to.GetScheme(), Authority: to.GetAuthority(), Path: to.GetUri(), PathPrefix: to.GetPrefixRewrite(),
		Port: to.GetPort(), PortFromRequest: to.GetDerivePort() == networking.HTTPRedirect_FROM_REQUEST_PORT,
	}
}

func directResponse(response *networking.HTTPDirectResponse) ir.DirectResponse {
	return ir.DirectResponse{Status: response.GetStatus(), Body: response.GetBody().GetString_() + string(response.GetBody().GetBytes())}
}

func retry(retries *networking.HTTPRetry) ir.Retry {
	on := ir.DefaultRetry.On
	if text := strings.ToLower(retries.GetRetryOn()); strings.TrimSpace(text) != "" {
		on = model.ListOf(slices.DeleteFunc(each(strings.Split(text, ","), strings.TrimSpace), func(condition string) bool { return condition == "" })...)
	}
	return ir.Retry{
		Attempts: uint32(retries.GetAttempts()), On: on, PerTryTimeout: duration(retries.GetPerTryTimeout()), Backoff: duration(retries.GetBackoff()),
		AvoidPreviousHosts: wrapped(retries.GetRetryIgnorePreviousHosts()), OtherLocalities: wrapped(retries.GetRetryRemoteLocalities()),
	}
}

func fault(injection *networking.HTTPFaultInjection) ir.Fault {
	return ir.Fault{
		Delay: optional(injection.GetDelay(), func(delay *networking.HTTPFaultInjection_Delay) ir.Delay {
			return ir.Delay{
				Percent: wrapped(delay.GetPercentage()).Or(float64(delay.GetPercent())), //nolint:staticcheck // Older rules have it.
				Fixed:   delay.GetFixedDelay().AsDuration(), Exponential: duration(delay.GetExponentialDelay()),
			}
		}),
		Abort: optional(injection.GetAbort(), func(abort *networking.HTTPFaultInjection_Abort) ir.Abort {
			byReset, _ := abort.GetErrorType().(*networking.HTTPFaultInjection_Abort_Http2Error)
			return ir.Abort{
				Percent: abort.GetPercentage().GetValue(), HTTPStatus: uint32(abort.GetHttpStatus()), GRPCStatus: strings.ToUpper(abort.GetGrpcStatus()),
				HTTP2Error: optional(byReset, func(reset *networking.HTTPFaultInjection_Abort_Http2Error) string { return reset.Http2Error }),
			}
		}),
	}
}

func rewrite(to *networking.HTTPRewrite) ir.Rewrite {
	return ir.Rewrite{
		Authority: to.GetAuthority(), PathPrefix: to.GetUri(),
		PathRegex: optional(to.GetUriRegexRewrite(), func(regex *networking.RegexRewrite) ir.Substitution {
			return ir.Substitution{Pattern: regex.GetMatch(), Replacement: regex.GetRewrite()}
		}),
	}
}

func headerEdits(headers *networking.Headers) ir.HeaderEdits {
	byName := func(values map[string]string) model.List[ir.NameValue] {
		return model.ListOf(each(slices.Sorted(maps.Keys(values)), func(name string) ir.NameValue { return ir.NameValue{Name: name, Value: values[name]} })...)
	}
	operations := func(o *networking.Headers_HeaderOperations) ir.HeaderOperations {
		return ir.HeaderOperations{Set: byName(o.GetSet()), Add: byName(o.GetAdd()), Remove: model.ListOf(o.GetRemove()...)}
	}
	return ir.HeaderEdits{Request: operations(headers.GetRequest()), Response: operations(headers.GetResponse())}
}

func cors(policy *networking.CorsPolicy) ir.CORS {
	// An empty origin, as an unset value of a template gives, must not match every one.
	origins := each(slices.DeleteFunc(slices.Clone(policy.GetAllowOrigins()), isEmpty), textMatch)
	if len(policy.GetAllowOrigins()) == 0 {
		exactly := func(origin string) ir.TextMatch { return ir.TextMatch{Kind: ir.Exact, Value: origin} }
		origins = each(policy.GetAllowOrigin(), exactly) //nolint:staticcheck // Older rules have it.
	}
	return ir.CORS{
		AllowOrigins: model.ListOf(origins...), AllowMethods: model.ListOf(policy.GetAllowMethods()...),
		AllowHeaders: model.ListOf(policy.GetAllowHeaders()...), ExposeHeaders: model.ListOf(policy.GetExposeHeaders()...),
		MaxAge: duration(policy.GetMaxAge()), AllowCredentials: wrapped(policy.GetAllowCredentials()),
		AnswerOtherOrigins: policy.GetUnmatchedPreflights() == networking.CorsPolicy_IGNORE,
	}
}

func isEmpty(match *networking.StringMatch) bool {
	return match.GetExact()+match.GetPrefix()+match.GetRegex() == ""
}
