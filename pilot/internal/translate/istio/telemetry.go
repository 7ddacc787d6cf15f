package istio

import (
	"maps"
	"slices"

	telemetry "istio.io/api/telemetry/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (t translator) telemetry(spec *telemetry.Telemetry) *ir.Telemetry {
	return &ir.Telemetry{
		Source: t.source, Attachment: attachment(spec),
		Logging: each(spec.GetAccessLogging(), func(rule *telemetry.AccessLogging) ir.LoggingRule {
			return ir.LoggingRule{
				Mode: workloadMode(rule.GetMatch().GetMode()), Providers: providerNames(rule.GetProviders()),
				Disabled: rule.GetDisabled().GetValue(), Filter: rule.GetFilter().GetExpression(),
			}
		}),
		Tracing: each(spec.GetTracing(), tracingRule),
		Metrics: each(spec.GetMetrics(), func(rule *telemetry.Metrics) ir.MetricsRule {
			return ir.MetricsRule{
				Providers: providerNames(rule.GetProviders()), Overrides: each(rule.GetOverrides(), metricOverride),
				HasInterval: rule.GetReportingInterval() != nil,
			}
		}),
	}
}

func workloadMode(mode telemetry.WorkloadMode) ir.WorkloadMode {
	if mode == telemetry.WorkloadMode_CLIENT_AND_SERVER {
		return ir.ClientAndServer
	}
	return ir.WorkloadMode(mode.String())
}

func providerNames(providers []*telemetry.ProviderRef) []string {
	return each(providers, (*telemetry.ProviderRef).GetName)
}

func tracingRule(rule *telemetry.Tracing) ir.TracingRule {
	return ir.TracingRule{
		Mode: workloadMode(rule.GetMatch().GetMode()), Providers: providerNames(rule.GetProviders()),
		TraceSettings: ir.TraceSettings{
			Sampling: wrapped(rule.GetRandomSamplingPercentage()),
			Disabled: wrapped(rule.GetDisableSpanReporting()), NoPropagation: wrapped(rule.GetDisableContextPropagation()),
			ByRequestID: wrapped(rule.GetUseRequestIdForTraceSampling()), IstioTags: wrapped(rule.GetEnableIstioTags()),
			Tags: model.ListOf(eachByName(rule.GetCustomTags(), spanTag)...),
		},
	}
}

// eachByName translates the entries of a map, in the order of their keys.
func eachByName[M, T any](messages map[string]M, translate func(name string, message M) T) []T {
	return each(slices.Sorted(maps.Keys(messages)), func(name string) T { return translate(name, messages[name]) })
}

func spanTag(name string, tag *telemetry.Tracing_CustomTag) ir.SpanTag {
	switch from := tag.GetType().(type) {
	case *telemetry.Tracing_CustomTag_Environment:
		return ir.SpanTag{Name: name, From: ir.FromEnvironment, Value: from.Environment.GetName(), Default: from.Environment.GetDefaultValue()}
	case *telemetry.Tracing_CustomTag_Header:
		return ir.SpanTag{Name: name, From: ir.FromHeader, Value: from.Header.GetName(), Default: from.Header.GetDefaultValue()}
	case *telemetry.Tracing_CustomTag_Formatter:
		return ir.SpanTag{Name: name, From: ir.FromFormat, Value: from.Formatter.GetValue()}
	default:
		return ir.SpanTag{Name: name, From: ir.FromLiteral, Value: tag.GetLiteral().GetValue()}
	}
}

// customMetrics holds the standard ones under the names that customMetric has for them.
var customMetrics = map[string]ir.Metric{
	"requests_total": ir.RequestCount, "request_duration_milliseconds": ir.RequestDuration,
	"request_bytes": ir.RequestSize, "response_bytes": ir.ResponseSize,
	"tcp_connections_opened_total": ir.TCPOpenedConnections, "tcp_connections_closed_total": ir.TCPClosedConnections,
	"tcp_sent_bytes_total": ir.TCPSentBytes, "tcp_received_bytes_total": ir.TCPReceivedBytes,
}

func metricOverride(override *telemetry.MetricsOverrides) ir.MetricOverride {
	match := override.GetMatch()
	metric := ir.Metric(match.GetCustomMetric())
	if standard, ok := customMetrics[match.GetCustomMetric()]; ok {
		metric = standard
	} else if match.GetMetric() != telemetry.MetricSelector_ALL_METRICS {
		metric = ir.Metric(match.GetMetric().String())
	}
	return ir.MetricOverride{
		Mode: workloadMode(match.GetMode()), Metric: metric, Disabled: wrapped(override.GetDisabled()),
		Tags: eachByName(override.GetTagOverrides(), func(name string, tag *telemetry.MetricsOverrides_TagOverride) ir.NameValue {
			return ir.NameValue{Name: name, Value: tag.GetValue()}
		}),
	}
}
