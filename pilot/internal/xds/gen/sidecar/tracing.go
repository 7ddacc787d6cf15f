package sidecar

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	uuidv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/request_id/uuid/v3"
	detectorsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/tracers/opentelemetry/resource_detectors/v3"
	tracingv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

const (
	// defaultSampling is Istio's, in percent.
	defaultSampling      = 1
	defaultExportTimeout = 5 * time.Second
	maxExportTimeout     = time.Hour
	// maxSpanTags bounds what every filter chain has a copy of.
	maxSpanTags = 64
)

// istioSpanTags name the workload, by the variables that the injector sets.
var istioSpanTags = []ir.SpanTag{
	{Name: "istio.canonical_revision", From: ir.FromEnvironment, Value: "CANONICAL_REVISION", Default: "latest"},
	{Name: "istio.canonical_service", From: ir.FromEnvironment, Value: "CANONICAL_SERVICE", Default: unknownLabel},
	{Name: "istio.cluster_id", From: ir.FromEnvironment, Value: "ISTIO_META_CLUSTER_ID", Default: unknownLabel},
	{Name: "istio.mesh_id", From: ir.FromEnvironment, Value: "ISTIO_META_MESH_ID", Default: unknownLabel},
	{Name: "istio.namespace", From: ir.FromEnvironment, Value: "POD_NAMESPACE", Default: unknownLabel},
}

func tracingConfig(tracing resolve.Tracing, support model.TelemetrySupport) *hcmv3.HttpConnectionManager_Tracing {
	config := &hcmv3.HttpConnectionManager_Tracing{
		RandomSampling: &typev3.Percent{Value: tracing.Sampling.Or(defaultSampling)}, MaxPathTagLength: common.Positive(tracing.MaxPathLength),
		NoContextPropagation: tracing.NoPropagation.Get(),
		Provider: &tracev3.Tracing_Http{
			Name: "envoy.tracers.opentelemetry", ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: common.Typed(openTelemetryTracer(tracing))},
		},
	}
	tags := lowerSpanTags(tracing.Tags, common.Notes{})
	for _, tag := range istioSpanTags {
		if tracing.IstioTags.Or(true) && !slices.ContainsFunc(tags, func(own ir.SpanTag) bool { return own.Name == tag.Name }) {
			tags = append(tags, tag)
		}
	}
	for _, tag := range tags {
		if tag.From != ir.FromFormat || !support.OldEnvoy {
			config.CustomTags = append(config.CustomTags, customTag(tag))
		}
	}
	return config
}

// requestIDs returns nil for Envoy's default.
func requestIDs(tracing resolve.Tracing) *hcmv3.RequestIDExtension {
	if tracing.ByRequestID.Or(true) {
		return nil
	}
	return &hcmv3.RequestIDExtension{TypedConfig: common.Typed(&uuidv3.UuidRequestIdConfig{UseRequestIdForTraceSampling: wrapperspb.Bool(false)})}
}

func openTelemetryTracer(tracing resolve.Tracing) *tracev3.OpenTelemetryConfig {
	config := &tracev3.OpenTelemetryConfig{ServiceName: tracing.Service}
	if tracing.DescribeFromEnvironment || tracing.Service == "" {
		config.ResourceDetectors = []*corev3.TypedExtensionConfig{{
			Name: "envoy.tracers.opentelemetry.resource_detectors.environment", TypedConfig: common.Typed(&detectorsv3.EnvironmentResourceDetectorConfig{}),
		}}
	}
	headers, timeout := exportHeaders(tracing.Tracer, common.Notes{}), exportTimeout(tracing.Tracer, common.Notes{})
	if tracing.Path == "" {
		config.GrpcService = collectorService(tracing.Collector)
		config.GrpcService.Timeout, config.GrpcService.InitialMetadata = timeout, headers
		return config
	}
	config.HttpService = &corev3.HttpService{HttpUri: &corev3.HttpUri{
		Uri:              "http://" + tracing.Collector.Host + exportPath(tracing.Tracer, common.Notes{}),
		HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: resolve.CollectorCluster(tracing.Collector).String()}, Timeout: timeout,
	}}
	for _, header := range headers {
		config.HttpService.RequestHeadersToAdd = append(config.HttpService.RequestHeadersToAdd,
			&corev3.HeaderValueOption{Header: header, AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD})
	}
	return config
}

func exportPath(tracer ir.Tracer, n common.Notes) string {
	if strings.ContainsFunc(tracer.Path, func(c rune) bool { return c <= ' ' || c > '~' }) {
		n.Warn("http.path", "it has a character that a URL cannot", "spans go to /v1/traces")
		return "/v1/traces"
	}
	return tracer.Path
}

func exportTimeout(tracer ir.Tracer, n common.Notes) *durationpb.Duration {
	timeout := cmp.Or(tracer.Timeout.Get(), defaultExportTimeout)
	if timeout < time.Millisecond || timeout > maxExportTimeout {
		n.Warn("", "the timeout is not between 1ms and 1h", fmt.Sprintf("it is %s", defaultExportTimeout))
		timeout = defaultExportTimeout
	}
	return durationpb.New(timeout)
}

// exportHeaders escapes the values, which Envoy reads as formats. A note never quotes one, since it may be a token.
func exportHeaders(tracer ir.Tracer, n common.Notes) (headers []*corev3.HeaderValue) {
	for header := range tracer.Headers.All() {
		if !httpguts.ValidHeaderFieldName(header.Name) || strings.EqualFold(header.Name, "host") ||
			tracer.Path == "" && strings.Contains(header.Value, "%") || // Over gRPC, Envoy wants it escaped and then sends it so.
			!httpguts.ValidHeaderFieldValue(header.Value) || len(header.Name)+len(header.Value) > maxFormatBytes {
			n.Warn("", fmt.Sprintf("Envoy cannot send the header %.60q with this value", header.Name), "it is left out")
			continue
		}
		headers = append(headers, &corev3.HeaderValue{Key: strings.ToLower(header.Name), Value: strings.ReplaceAll(header.Value, "%", "%%")})
	}
	return headers
}

func lowerSpanTags(written model.List[ir.SpanTag], n common.Notes) (tags []ir.SpanTag) {
	const leftOut = "sidecars leave the tag out"
	for tag := range written.All() {
		field := model.ChildPath("customTags", tag.Name)
		switch {
		case len(tags) == maxSpanTags:
			n.Warn("customTags", fmt.Sprintf("there are more than %d", maxSpanTags), "sidecars leave out the rest, in the order of their names")
			return tags
		case tag.Name == "" || tag.Value == "" || len(tag.Name)+len(tag.Value)+len(tag.Default) > maxFormatBytes:
			n.Warn(field, fmt.Sprintf("it lacks a name or a value, or has more than %d bytes", maxFormatBytes), leftOut)
		case tag.From == ir.FromHeader && !httpguts.ValidHeaderFieldName(strings.TrimPrefix(tag.Value, ":")):
			n.Warn(field, fmt.Sprintf("%.60q is not a header's name", tag.Value), leftOut)
		case tag.From == ir.FromFormat && strings.Contains(tag.Value, withoutQuery):
			n.Warn(field, "Envoy has "+withoutQuery+" only in access logs; use %PATH(NQ)%", leftOut)
		case tag.From == ir.FromFormat:
			tag.Value = lowerFormat(tag.Value, n.At(field))
			tags = append(tags, tag)
		default:
			tags = append(tags, tag)
		}
	}
	return tags
}

func customTag(tag ir.SpanTag) *tracingv3.CustomTag {
	out := &tracingv3.CustomTag{Tag: tag.Name}
	switch tag.From {
	case ir.FromEnvironment:
		out.Type = &tracingv3.CustomTag_Environment_{Environment: &tracingv3.CustomTag_Environment{Name: tag.Value, DefaultValue: tag.Default}}
	case ir.FromHeader:
		out.Type = &tracingv3.CustomTag_RequestHeader{RequestHeader: &tracingv3.CustomTag_Header{Name: tag.Value, DefaultValue: tag.Default}}
	case ir.FromFormat:
		out.Type = &tracingv3.CustomTag_Value{Value: tag.Value}
	default:
		out.Type = &tracingv3.CustomTag_Literal_{Literal: &tracingv3.CustomTag_Literal{Value: tag.Value}}
	}
	return out
}
