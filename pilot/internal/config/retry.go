package config

import (
	"slices"
	"strconv"
	"strings"
)

// MaxRetries is the most that gRPC makes, whatever it is told.
const MaxRetries = 4

// retryCodes maps each retryOn condition to the gRPC statuses that gRPC can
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

// RetryConditions translates a retryOn field into gRPC's conditions, and
// returns the parts that have no equivalent. An empty field means Istio's default.
func RetryConditions(retryOn string) (conditions string, unsupported []string) {
	if strings.TrimSpace(retryOn) == "" {
		return "cancelled,unavailable", nil
	}
	var all []string
	for condition := range strings.SplitSeq(strings.ToLower(retryOn), ",") {
		condition = strings.TrimSpace(condition)
		codes, known := retryCodes[condition]
		if all = append(all, codes...); !known && condition != "" {
			unsupported = append(unsupported, condition)
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ","), unsupported
}

// EnvoyRetryConditions translates a retryOn field into Envoy's conditions and HTTP statuses. An empty field means Istio's default.
func EnvoyRetryConditions(retryOn string) (conditions string, statuses []uint32) {
	if strings.TrimSpace(retryOn) == "" {
		return "cancelled,connect-failure,refused-stream,unavailable", nil
	}
	var all []string
	for condition := range strings.SplitSeq(strings.ToLower(retryOn), ",") {
		condition = strings.TrimSpace(condition)
		if status, err := strconv.ParseUint(condition, 10, 32); err == nil {
			condition, statuses = "retriable-status-codes", append(statuses, uint32(status))
		}
		if condition != "" {
			all = append(all, condition) // Envoy skips those that it does not know.
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ","), statuses
}
