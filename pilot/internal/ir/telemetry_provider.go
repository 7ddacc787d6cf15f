package ir

import (
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// The providers that every mesh has, unless it defines their names itself.
const (
	EnvoyProvider      = "envoy"
	PrometheusProvider = "prometheus"
)

// Stdout is the path of a proxy's standard output.
const Stdout = "/dev/stdout"

// MeshTelemetry is what holds where no Telemetry says otherwise.
type MeshTelemetry struct {
	// LogFile, if set, is the access log of the workloads that have no provider for one.
	LogFile string
	// LogFormat is that of LogFile, and of the provider EnvoyProvider if that has none of its own.
	LogFormat LogFormat

	DefaultLogging, DefaultTracing []string
	// DefaultMetrics, if unset, is PrometheusProvider.
	DefaultMetrics Optional[model.List[string]]
	Tracing        TraceSettings
	// Providers has an item for each of the Mesh's, whatever it is for.
	Providers []TelemetryProvider
}

// Provider finds one by its name, in any case.
func (m MeshTelemetry) Provider(name string) (TelemetryProvider, bool) {
	for _, provider := range m.Providers {
		if strings.EqualFold(provider.Name, name) {
			if log := provider.Log.Get(); provider.Name == EnvoyProvider && log.Path != "" && log.Format == (LogFormat{}) {
				provider.Log = Some(AccessLog{Path: log.Path, Format: m.LogFormat})
			}
			return provider, true
		}
	}
	switch strings.ToLower(name) {
	case EnvoyProvider:
		return TelemetryProvider{Name: EnvoyProvider, Kind: "envoyFileAccessLog", Log: Some(AccessLog{Path: Stdout, Format: m.LogFormat})}, true
	case PrometheusProvider:
		return TelemetryProvider{Name: PrometheusProvider, Kind: "prometheus", Prometheus: true}, true
	default:
		return TelemetryProvider{}, false
	}
}

// TelemetryProvider takes access logs, spans or metrics. One of a Kind that the model lacks takes none.
type TelemetryProvider struct {
	Name, Kind string
	Log        Optional[AccessLog]
	Tracer     Optional[Tracer]
	Prometheus bool
}

// AccessLog goes to the file at Path, or else to an OpenTelemetry collector.
type AccessLog struct {
	Path      string
	Collector Collector
	// Name is the log's, for the collector.
	Name   string
	Format LogFormat
}

// LogFormat is written with Envoy's command operators. An empty Text or Fields stands for Istio's default.
type LogFormat struct {
	Text string
	// Fields is a JSON object. A collector gets it as attributes beside Text, and a file in place of Text if JSON is set.
	Fields    string
	JSON      bool
	OmitEmpty bool
}

// Collector is the port of a service that takes OTLP.
type Collector struct {
	// Namespace, unless empty, is the only one whose service may stand for the host.
	Namespace string
	Host      string
	Port      uint16
}

// Tracer exports spans to an OpenTelemetry collector.
type Tracer struct {
	Collector Collector
	// Path is set for OTLP over HTTP, and empty for gRPC.
	Path    string
	Timeout Optional[time.Duration]
	Headers model.List[NameValue]
	// MaxPathLength cuts the URL in a span short.
	MaxPathLength uint32
	// DescribeFromEnvironment adds the proxy's OTEL_RESOURCE_ATTRIBUTES.
	DescribeFromEnvironment bool
}
