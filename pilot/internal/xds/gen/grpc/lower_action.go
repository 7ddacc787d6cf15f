package grpc

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// maxRetries is the most that gRPC makes, whatever it is told.
const maxRetries = 4

// lowerAction leaves targets, a timeout, retries, a fault, a hash key, and a
// DirectResponse whose status stands for the one that every call fails with.
func lowerAction(rule resolve.RouteRule, n common.Notes) resolve.RouteRule {
	if rule.DirectResponse.IsSet() {
		n.Warn("directResponse", "gRPC cannot answer a call itself", "gRPC clients' matching calls fail with the gRPC equivalent of the status, and no body")
		rule.DirectResponse = ir.Some(ir.DirectResponse{Status: rule.DirectResponse.Get().Status})
	}
	if rule.Redirect.IsSet() {
		rule.DirectResponse = ir.Some(ir.DirectResponse{Status: http.StatusServiceUnavailable})
	}
	common.Drop(n, &rule.Redirect, "redirect", "gRPC cannot redirect a call", "gRPC clients' matching calls fail with UNAVAILABLE")
	common.Drop(n, &rule.Rewrite, "rewrite", "gRPC cannot rewrite a path or an authority", "gRPC clients send calls unchanged")
	common.Drop(n, &rule.CORS, "corsPolicy", "gRPC has no CORS", "in gRPC clients "+ignored)
	dropHeaders(&rule.Headers, n)
	for i, target := range rule.Targets.Slice() {
		dropHeaders(&target.Headers, n.Item("route", i))
	}
	for i := range rule.Mirrors.Slice() {
		n.Item("mirrors", i).Warn("", "gRPC cannot mirror calls", "gRPC clients send no copy")
	}
	rule.Targets, rule.Mirrors = common.MergeTargets(rule.Targets), model.List[resolve.Mirror]{}
	rule.Retry = lowerRetry(rule.Retry, n.At("retries"))
	rule.Fault = lowerOptional(rule.Fault, n.At("fault"), lowerFault)
	return rule
}

func dropHeaders(edits *ir.Optional[ir.HeaderEdits], n common.Notes) {
	common.Drop(n, edits, "headers", "gRPC cannot edit headers", "gRPC clients leave them as they are")
}

func lowerFault(fault ir.Fault, n common.Notes) ir.Fault {
	fault.Delay = lowerOptional(fault.Delay, n.At("delay"), func(delay ir.Delay, n common.Notes) ir.Delay {
		common.Drop(n, &delay.Exponential, "exponentialDelay", "gRPC has only a fixed delay", "no call is delayed")
		return delay
	})
	fault.Abort = lowerOptional(fault.Abort, n.At("abort"), func(abort ir.Abort, n common.Notes) ir.Abort {
		common.Drop(n, &abort.HTTP2Error, "http2Error", "gRPC aborts only with a status", "no call is aborted")
		return abort
	})
	return fault
}

// retryCodes maps each condition to the gRPC statuses that gRPC can
// retry on. HTTP statuses follow the usual mapping of gRPC's onto them.
var retryCodes = map[string][]string{
	"cancelled": {"cancelled"}, "deadline-exceeded": {"deadline-exceeded"}, "internal": {"internal"},
	"resource-exhausted": {"resource-exhausted"}, "unavailable": {"unavailable"},

	"connect-failure": {"unavailable"}, "refused-stream": {"unavailable"},
	"reset": {"unavailable"}, "reset-before-request": {"unavailable"},
	"5xx": {"unavailable", "internal", "deadline-exceeded"}, "gateway-error": {"unavailable", "deadline-exceeded"},
	"429": {"resource-exhausted"}, "499": {"cancelled"}, "500": {"internal"},
	"502": {"unavailable"}, "503": {"unavailable"}, "504": {"deadline-exceeded"},
	"retriable-status-codes": {}, // It only announces the numbers beside it.
}

// lowerRetry leaves only gRPC's statuses as conditions, and nothing if no call is retried.
func lowerRetry(policy ir.Optional[ir.Retry], n common.Notes) ir.Optional[ir.Retry] {
	const sameEndpoint, mayRepeat = "gRPC balances a retry like any other call", "a gRPC client may try the same endpoint again"
	retry := policy.Get()
	common.Drop(n, &retry.PerTryTimeout, "perTryTimeout", "gRPC has no timeout for one attempt",
		"in gRPC clients only the route's timeout and the call's deadline apply")
	common.Drop(n, &retry.OtherLocalities, "retryRemoteLocalities", sameEndpoint, mayRepeat)
	common.Drop(n, &retry.AvoidPreviousHosts, "retryIgnorePreviousHosts", sameEndpoint, mayRepeat)
	if retry.Attempts == 0 {
		return ir.Optional[ir.Retry]{}
	}
	if retry.Attempts > maxRetries {
		n.Warn("attempts", fmt.Sprintf("gRPC retries at most %d times", maxRetries), fmt.Sprintf("for gRPC clients, %d is used in place of %d", maxRetries, retry.Attempts))
		retry.Attempts = maxRetries
	}
	retry.On = lowerConditions(retry.On, n)
	if retry.On.Empty() {
		return ir.Optional[ir.Retry]{}
	}
	return ir.Some(retry)
}

// defaultConditions is what ir.DefaultRetry comes to. Nobody wrote that, so it needs no note.
var defaultConditions = model.ListOf("cancelled", "unavailable")

func lowerConditions(conditions model.List[string], n common.Notes) model.List[string] {
	if conditions == ir.DefaultRetry.On {
		return defaultConditions
	}
	var statuses, unsupported, mapped []string
	for condition := range conditions.All() {
		codes, known := retryCodes[condition]
		statuses = append(statuses, codes...)
		if !known {
			unsupported = append(unsupported, condition)
		} else if len(codes) > 0 && codes[0] != condition {
			mapped = append(mapped, condition)
		}
	}
	slices.Sort(statuses)
	statuses = slices.Compact(statuses)
	effect := "gRPC clients' calls are retried on " + strings.Join(statuses, ", ")
	if len(statuses) == 0 {
		effect = "no call is retried by gRPC clients"
	}
	if len(unsupported) > 0 {
		n.Warn("retryOn", fmt.Sprintf("gRPC cannot retry on %.120q", strings.Join(unsupported, ",")), effect)
	} else if len(statuses) == 0 {
		n.Warn("retryOn", "it names no status", effect)
	}
	if len(mapped) > 0 {
		n.Warn("retryOn", fmt.Sprintf("gRPC retries by its own statuses, so %.120q is mapped to them", strings.Join(mapped, ",")), effect)
	}
	return model.ListOf(statuses...)
}
