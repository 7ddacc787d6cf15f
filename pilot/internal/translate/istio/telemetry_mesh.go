package istio

import (
	"cmp"
	"encoding/json"
	"math"
	"strings"

	"google.golang.org/protobuf/types/known/structpb"
	meshv1 "istio.io/api/mesh/v1alpha1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func meshTelemetry(spec *meshv1.MeshConfig) ir.MeshTelemetry {
	defaults, tracing := spec.GetDefaultProviders(), spec.GetDefaultConfig().GetTracing()
	mesh := ir.MeshTelemetry{
		LogFile: spec.GetAccessLogFile(), LogFormat: ir.LogFormat{Text: spec.GetAccessLogFormat()},
		DefaultLogging: defaults.GetAccessLogging(), DefaultTracing: defaults.GetTracing(),
		Tracing: ir.TraceSettings{IstioTags: wrapped(tracing.GetEnableIstioTags()), Tags: model.ListOf(eachByName(tracing.GetCustomTags(), meshSpanTag)...)},
		Providers: each(spec.GetExtensionProviders(), func(extension *meshv1.MeshConfig_ExtensionProvider) ir.TelemetryProvider {
			return telemetryProvider(extension, tracing.GetMaxPathTagLength())
		}),
	}
	if spec.GetAccessLogEncoding() == meshv1.MeshConfig_JSON {
		mesh.LogFormat = ir.LogFormat{JSON: true, Fields: spec.GetAccessLogFormat()}
	}
	// An empty list that is not nil was written, and turns metrics off.
	if defaults.GetMetrics() != nil {
		mesh.DefaultMetrics = ir.Some(model.ListOf(defaults.GetMetrics()...))
	}
	if sampling := tracing.GetSampling(); sampling != 0 && isPercentage(sampling) {
		mesh.Tracing.Sampling = ir.Some(sampling)
	}
	return mesh
}

func isPercentage(value float64) bool { return value >= 0 && value <= 100 }

func meshSpanTag(name string, tag *meshv1.Tracing_CustomTag) ir.SpanTag {
	switch from := tag.GetType().(type) {
	case *meshv1.Tracing_CustomTag_Environment:
		return ir.SpanTag{Name: name, From: ir.FromEnvironment, Value: from.Environment.GetName(), Default: from.Environment.GetDefaultValue()}
	case *meshv1.Tracing_CustomTag_Header:
		return ir.SpanTag{Name: name, From: ir.FromHeader, Value: from.Header.GetName(), Default: from.Header.GetDefaultValue()}
	default:
		return ir.SpanTag{Name: name, From: ir.FromLiteral, Value: tag.GetLiteral().GetValue()}
	}
}

func telemetryProvider(extension *meshv1.MeshConfig_ExtensionProvider, maxPathLength uint32) ir.TelemetryProvider {
	p := ir.TelemetryProvider{Name: extension.GetName(), Prometheus: extension.GetPrometheus() != nil}
	message := extension.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().ByName("provider")); field != nil {
		p.Kind = field.JSONName()
	}
	if file := extension.GetEnvoyFileAccessLog(); file != nil {
		format := file.GetLogFormat()
		p.Log = ir.Some(ir.AccessLog{Path: cmp.Or(file.GetPath(), ir.Stdout), Format: ir.LogFormat{
			Text: format.GetText(), Fields: jsonFields(format.GetLabels()), JSON: format.GetLabels() != nil, OmitEmpty: file.GetOmitEmptyValues(),
		}})
	}
	if to, ok := collectorOf(extension.GetEnvoyOtelAls()); ok {
		logs := extension.GetEnvoyOtelAls()
		p.Log = ir.Some(ir.AccessLog{Collector: to, Name: cmp.Or(logs.GetLogName(), "otel_envoy_accesslog"), Format: ir.LogFormat{
			Text: logs.GetLogFormat().GetText(), Fields: jsonFields(logs.GetLogFormat().GetLabels()),
		}})
	}
	if to, ok := collectorOf(extension.GetOpentelemetry()); ok {
		p.Tracer = ir.Some(tracer(extension.GetOpentelemetry(), to, maxPathLength))
	}
	return p
}

// jsonFields uses encoding/json, whose output, unlike protojson's, is stable.
func jsonFields(labels *structpb.Struct) string {
	text, err := json.Marshal(labels.AsMap())
	if err != nil || len(labels.GetFields()) == 0 {
		return ""
	}
	return string(text)
}

// collectorProvider is one that sends to a service.
type collectorProvider interface {
	GetService() string
	GetPort() uint32
}

// collectorOf reads HOSTNAME or NAMESPACE/HOSTNAME.
func collectorOf(provider collectorProvider) (ir.Collector, bool) {
	namespace, host, qualified := strings.Cut(provider.GetService(), "/")
	if !qualified || !IsNamespace(namespace) {
		namespace, host = "", provider.GetService()
	}
	to := ir.Collector{Namespace: namespace, Host: strings.TrimSuffix(strings.ToLower(host), "."), Port: uint16(provider.GetPort())}
	return to, isHostname(host) && provider.GetPort() > 0 && provider.GetPort() <= math.MaxUint16
}

func tracer(spec *meshv1.MeshConfig_ExtensionProvider_OpenTelemetryTracingProvider, to ir.Collector, maxPathLength uint32) ir.Tracer {
	t := ir.Tracer{
		Collector: to, Timeout: duration(spec.GetGrpc().GetTimeout()), MaxPathLength: cmp.Or(spec.GetMaxTagLength(), maxPathLength),
		DescribeFromEnvironment: spec.GetResourceDetectors().GetEnvironment() != nil,
	}
	if http := spec.GetHttp(); http != nil {
		t.Path, t.Timeout = "/"+strings.TrimPrefix(cmp.Or(http.GetPath(), "/v1/traces"), "/"), duration(http.GetTimeout())
	}
	_, written := exportHeaders(spec)
	var headers []ir.NameValue
	for _, header := range written {
		if header.GetEnvName() == "" {
			headers = append(headers, ir.NameValue{Name: header.GetName(), Value: header.GetValue()})
		}
	}
	t.Headers = model.ListOf(headers...)
	return t
}

func exportHeaders(spec *meshv1.MeshConfig_ExtensionProvider_OpenTelemetryTracingProvider) (field string, headers []*meshv1.MeshConfig_ExtensionProvider_HttpHeader) {
	if spec.GetHttp() != nil {
		return "http.headers", spec.GetHttp().GetHeaders()
	}
	return "grpc.initialMetadata", spec.GetGrpc().GetInitialMetadata()
}
