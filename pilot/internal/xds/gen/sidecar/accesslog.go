package sidecar

import (
	"maps"
	"slices"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	filelogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	celfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	otellogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/open_telemetry/v3"
	streamlogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	noqueryv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/formatter/req_without_query/v3"
	otlpv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/pilotd/pilotd/pilot/internal/cel"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

const stderrPath, nullPath = "/dev/stderr", "/dev/null"

// accessLog returns nil for a log that would have no entries. An entry must pass the filters as well as the log's own.
func accessLog(log resolve.AccessLog, support model.TelemetrySupport, filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	if log.Path == nullPath || !filterLoads(log.Filter, common.Notes{}) {
		return nil
	}
	if log.Filter != "" {
		filters = append(filters, &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{
			ExtensionFilter: &accesslogv3.ExtensionFilter{
				Name:       "envoy.access_loggers.extension_filters.cel",
				ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: common.Typed(&celfilterv3.ExpressionFilter{Expression: log.Filter})},
			},
		}})
	}
	if log.Path == "" {
		return logger("envoy.access_loggers.open_telemetry", collectorLog(log.AccessLog, support), filters...)
	}
	// The streams have loggers of their own, since their paths cannot be opened if they are sockets or another user's pipes.
	switch format := fileFormat(log.Format); {
	case log.Path == stderrPath:
		return logger("envoy.access_loggers.stderr",
			&streamlogv3.StderrAccessLog{AccessLogFormat: &streamlogv3.StderrAccessLog_LogFormat{LogFormat: format}}, filters...)
	case log.Path != ir.Stdout && slices.Contains(support.LogFiles.Slice(), log.Path):
		return logger("envoy.access_loggers.file",
			&filelogv3.FileAccessLog{Path: log.Path, AccessLogFormat: &filelogv3.FileAccessLog_LogFormat{LogFormat: format}}, filters...)
	default:
		return logger("envoy.access_loggers.stdout",
			&streamlogv3.StdoutAccessLog{AccessLogFormat: &streamlogv3.StdoutAccessLog_LogFormat{LogFormat: format}}, filters...)
	}
}

func logger(name string, config proto.Message, filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{Name: name, Filter: allLogFilters(filters...), ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: common.Typed(config)}}
}

func allLogFilters(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	switch len(filters) {
	case 0:
		return nil
	case 1:
		return filters[0]
	default:
		return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{AndFilter: &accesslogv3.AndFilter{Filters: filters}}}
	}
}

func logTypeFilter(when logdatav3.AccessLogType) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_LogTypeFilter{
		LogTypeFilter: &accesslogv3.LogTypeFilter{Types: []logdatav3.AccessLogType{when}},
	}}
}

// filterLoads is false for an expression that may get the listener rejected. As for one that fails in Envoy, nothing is logged then.
func filterLoads(expression string, n common.Notes) bool {
	if expression == "" {
		return true
	}
	err := cel.CheckForEnvoy(expression)
	if err != nil {
		n.Warn("", "the expression is none that Envoy is known to take: "+err.Error(), "sidecars log nothing under this rule")
	}
	return err == nil
}

func fileFormat(format ir.LogFormat) *corev3.SubstitutionFormatString {
	out := &corev3.SubstitutionFormatString{OmitEmptyValues: format.OmitEmpty, Formatters: formatExtensions(format)}
	if format.JSON {
		fields := lowerLogFields(format.Fields, common.Notes{})
		if fields == nil {
			fields = defaultLogFields()
		}
		out.Format = &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: fields}
		return out
	}
	line := strings.TrimSuffix(lowerLogText(format.Text, common.Notes{}), "\n") + "\n"
	out.Format = &corev3.SubstitutionFormatString_TextFormatSource{
		TextFormatSource: &corev3.DataSource{Specifier: &corev3.DataSource_InlineString{InlineString: line}},
	}
	return out
}

// withoutQuery is the one operator that Envoy has only as an extension.
const withoutQuery = "REQ_WITHOUT_QUERY"

func formatExtensions(format ir.LogFormat) []*corev3.TypedExtensionConfig {
	// Fields are looked at once they are decoded, since JSON may spell a letter as an escape.
	if !strings.Contains(format.Text+lowerLogFields(format.Fields, common.Notes{}).String(), withoutQuery) {
		return nil
	}
	return []*corev3.TypedExtensionConfig{{Name: "envoy.formatter.req_without_query", TypedConfig: common.Typed(&noqueryv3.ReqWithoutQuery{})}}
}

func collectorLog(log ir.AccessLog, support model.TelemetrySupport) *otellogv3.OpenTelemetryAccessLogConfig {
	config := &otellogv3.OpenTelemetryAccessLogConfig{
		DisableBuiltinLabels: true, Formatters: formatExtensions(log.Format), Body: otlpText(lowerLogText(log.Format.Text, common.Notes{})),
	}
	if support.OldEnvoy {
		//nolint:staticcheck // The fields that replace it are too new.
		config.CommonConfig = &grpclogv3.CommonGrpcAccessLogConfig{
			LogName: log.Name, GrpcService: collectorService(log.Collector), TransportApiVersion: corev3.ApiVersion_V3,
		}
	} else {
		config.LogName, config.GrpcService = log.Name, collectorService(log.Collector)
	}
	if attributes := logAttributes(log.Format.Fields, common.Notes{}); len(attributes) > 0 {
		config.Attributes = &otlpv1.KeyValueList{Values: attributes}
	}
	return config
}

func logAttributes(text string, n common.Notes) (attributes []*otlpv1.KeyValue) {
	fields := lowerLogFields(text, n).GetFields()
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if format, ok := fields[name].GetKind().(*structpb.Value_StringValue); ok {
			attributes = append(attributes, &otlpv1.KeyValue{Key: name, Value: otlpText(format.StringValue)})
		} else {
			n.Warn(model.ChildPath("", name), "an attribute must be text", "it is left out")
		}
	}
	return attributes
}

func otlpText(text string) *otlpv1.AnyValue {
	return &otlpv1.AnyValue{Value: &otlpv1.AnyValue_StringValue{StringValue: text}}
}

// collectorService may name a cluster that does not exist. Envoy looks for it only when it has something to send.
func collectorService(to ir.Collector) *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{
		EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: resolve.CollectorCluster(to).String(), Authority: to.Host},
	}}
}

func reviewLogPath(path string, n common.Notes) {
	if !slices.Contains([]string{"", ir.Stdout, stderrPath, nullPath}, path) {
		n.Warn("", "Envoy rejects its listeners if it cannot open this file",
			"a sidecar logs to its standard output instead, unless its ISTIO_META_ACCESS_LOG_FILES lists the path")
	}
}
