package istio

import (
	"fmt"
	"maps"
	"slices"

	meshv1 "istio.io/api/mesh/v1alpha1"
	telemetry "istio.io/api/telemetry/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/cel"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxFilterBytes bounds the CEL of one object, which is slow to parse.
const maxFilterBytes = 16 * cel.MaxLength

func validateTelemetry(r *Report, spec *telemetry.Telemetry) {
	validateSelector(r, "spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	if targets := len(attachment(spec).Targets) > 0; targets && spec.GetSelector() != nil {
		r.Refuse("spec.selector", "it cannot be set together with targetRefs")
	} else if targetsWaypoint(spec) {
		r.Warn("spec.targetRefs", noWaypoints, "the object has no effect there; use a selector")
	}
	filterBytes := 0
	for i, rule := range spec.GetAccessLogging() {
		path := model.ItemPath("spec.accessLogging", i)
		validateProviderNames(r, path, rule.GetProviders())
		path, expression := path+".filter.expression", rule.GetFilter().GetExpression()
		filterBytes += len(expression)
		switch {
		case rule.GetFilter() == nil:
		case len(expression) > cel.MaxLength || filterBytes > maxFilterBytes:
			r.CannotServe(path, "a filter may have %d bytes, and all of an object's %d", cel.MaxLength, maxFilterBytes)
		default:
			if err := cel.CheckSyntax(expression); err != nil {
				r.Refuse(path, "it is not a CEL expression: %.200s", err)
			}
		}
	}
	for i, rule := range spec.GetTracing() {
		validateTracing(r, model.ItemPath("spec.tracing", i), rule)
	}
	for i, rule := range spec.GetMetrics() {
		path := model.ItemPath("spec.metrics", i)
		validateProviderNames(r, path, rule.GetProviders())
		for j, override := range rule.GetOverrides() {
			validateMetricOverride(r, model.ItemPath(path+".overrides", j), override)
		}
	}
}

func validateProviderNames(r *Report, path string, providers []*telemetry.ProviderRef) {
	for i, provider := range providers {
		if provider.GetName() == "" {
			r.Refuse(model.ItemPath(path+".providers", i)+".name", "it is missing")
		}
	}
}

func validateTracing(r *Report, path string, rule *telemetry.Tracing) {
	validateProviderNames(r, path, rule.GetProviders())
	if len(rule.GetProviders()) > 1 {
		r.Warn(path+".providers", oneTracer, firstIsUsed)
	}
	if sampling := rule.GetRandomSamplingPercentage().GetValue(); !isPercentage(sampling) {
		r.Refuse(path+".randomSamplingPercentage", "expected a percentage from 0 to 100, found %g", sampling)
	}
	for _, name := range slices.Sorted(maps.Keys(rule.GetCustomTags())) {
		path, tag := model.ChildPath(path+".customTags", name), rule.GetCustomTags()[name]
		switch {
		case name == "":
			r.Refuse(path, "a tag needs a name")
		case tag.GetType() == nil || tag.GetFormatter() != nil: // Istio takes these whatever they hold.
		case spanTag(name, tag).Value == "":
			r.Refuse(path, "a literal needs a value, and a variable or a header its name")
		}
	}
}

func validateMetricOverride(r *Report, path string, override *telemetry.MetricsOverrides) {
	if custom, ok := override.GetMatch().GetMetricMatch().(*telemetry.MetricSelector_CustomMetric); ok && custom.CustomMetric == "" {
		r.Refuse(path+".match.customMetric", "it is empty")
	}
	for _, name := range slices.Sorted(maps.Keys(override.GetTagOverrides())) {
		tag := override.GetTagOverrides()[name]
		if (tag.GetOperation() == telemetry.MetricsOverrides_TagOverride_UPSERT) != (tag.GetValue() != "") {
			r.Refuse(model.ChildPath(path+".tagOverrides", name), "a value is needed with operation UPSERT, and allowed with no other")
		}
	}
}

const oneTracer, firstIsUsed = "a proxy has one tracer at a time", "only the first is used"

// validateMeshTelemetry refuses nothing: a fault in how traffic is seen must not hold up the rest of the mesh's settings.
func validateMeshTelemetry(r *Report, spec *meshv1.MeshConfig) {
	const ownStats = "Envoy's own statistics keep the names of their clusters"
	for _, unused := range []struct {
		set          bool
		field, cause string
	}{
		{spec.GetEnableEnvoyAccessLogService(), "enableEnvoyAccessLogService", "access logs go only to files and to OpenTelemetry"},
		{spec.GetInboundClusterStatName() != "", "inboundClusterStatName", ownStats},
		{spec.GetOutboundClusterStatName() != "", "outboundClusterStatName", ownStats},
	} {
		if unused.set {
			r.note(unused.field, unused.cause, ignored)
		}
	}
	tracing := spec.GetDefaultConfig().GetTracing()
	if tracing.GetTracer() != nil || tracing.GetTlsSettings() != nil {
		r.note("defaultConfig.tracing", "spans go only to an extension provider of the kind opentelemetry", "this tracer gets none")
	}
	if !isPercentage(tracing.GetSampling()) {
		r.Warn("defaultConfig.tracing.sampling", fmt.Sprintf("expected a percentage from 0 to 100, found %g", tracing.GetSampling()), ignored)
	}
	if len(spec.GetDefaultProviders().GetTracing()) > 1 {
		r.Warn("defaultProviders.tracing", oneTracer, firstIsUsed)
	}
	for i, extension := range spec.GetExtensionProviders() {
		path := model.ItemPath("extensionProviders", i)
		if logs := extension.GetEnvoyOtelAls(); logs != nil {
			validateCollector(r, path+".envoyOtelAls", logs)
		}
		if spans := extension.GetOpentelemetry(); spans != nil {
			validateTracer(r, path+".opentelemetry", spans)
		}
	}
}

func validateCollector(r *Report, path string, provider collectorProvider) {
	if _, ok := collectorOf(provider); !ok {
		r.Warn(path, fmt.Sprintf("expected a service as HOSTNAME or NAMESPACE/HOSTNAME and a port from 1 to 65535, found %.80q and %d",
			provider.GetService(), provider.GetPort()), "nothing is sent to this provider")
	}
}

func validateTracer(r *Report, path string, spec *meshv1.MeshConfig_ExtensionProvider_OpenTelemetryTracingProvider) {
	validateCollector(r, path, spec)
	if spec.GetHttp() != nil && spec.GetGrpc() != nil {
		r.Warn(path+".grpc", "http is set too", "spans go over HTTP")
	}
	if spec.GetDynatraceSampler() != nil {
		r.note(path+".dynatraceSampler", "pilotd does not set up Dynatrace's extensions", "requests are sampled by percentage")
	}
	if spec.GetResourceDetectors().GetDynatrace() != nil {
		r.note(path+".resourceDetectors.dynatrace", "pilotd does not set up Dynatrace's extensions", ignored)
	}
	if spec.GetServiceAttributeEnrichment() != meshv1.MeshConfig_ExtensionProvider_ISTIO_CANONICAL {
		r.note(path+".serviceAttributeEnrichment", "a span's service is always named for its application and namespace", ignored)
	}
	field, headers := exportHeaders(spec)
	for i, header := range headers {
		if header.GetEnvName() != "" {
			r.note(model.ItemPath(path+"."+field, i)+".envName", "pilotd sends nothing of its own environment to proxies", "the header is left out")
		}
	}
}
