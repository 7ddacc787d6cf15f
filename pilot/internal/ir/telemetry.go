package ir

import (
	"cmp"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Telemetry says how some workloads log, count and trace their traffic. Of its rules, a later one overrides an earlier.
type Telemetry struct {
	*Source
	Attachment
	Logging []LoggingRule
	Tracing []TracingRule
	Metrics []MetricsRule
}

// WorkloadMode is a workload's part in a request or a connection.
type WorkloadMode string

// The modes.
const (
	ClientAndServer WorkloadMode = ""
	AsClient        WorkloadMode = "CLIENT"
	AsServer        WorkloadMode = "SERVER"
)

// Covers reports whether a rule for m holds in another mode.
func (m WorkloadMode) Covers(other WorkloadMode) bool { return m == ClientAndServer || m == other }

// LoggingRule turns access logs on or off. Without Providers, it is about those that are in use.
type LoggingRule struct {
	Mode      WorkloadMode
	Providers []string
	Disabled  bool
	// Filter is a CEL expression that is true of what is to be logged.
	Filter string
}

// TracingRule changes what it sets. Only the first of its Providers counts.
type TracingRule struct {
	Mode      WorkloadMode
	Providers []string
	TraceSettings
}

// TraceSettings says which spans are made, and what they hold.
type TraceSettings struct {
	// Sampling is the percentage of the requests without a trace that start one.
	Sampling                Optional[float64]
	Disabled, NoPropagation Optional[bool]
	// ByRequestID takes the decision to sample from the request's id. IstioTags names the workload in each span.
	ByRequestID, IstioTags Optional[bool]
	Tags                   model.List[SpanTag]
}

// Under fills in what is unset from wider settings.
func (s TraceSettings) Under(wider TraceSettings) TraceSettings {
	return TraceSettings{
		Sampling: cmp.Or(s.Sampling, wider.Sampling),
		Disabled: cmp.Or(s.Disabled, wider.Disabled), NoPropagation: cmp.Or(s.NoPropagation, wider.NoPropagation),
		ByRequestID: cmp.Or(s.ByRequestID, wider.ByRequestID), IstioTags: cmp.Or(s.IstioTags, wider.IstioTags),
		Tags: cmp.Or(s.Tags, wider.Tags),
	}
}

// SpanTag is an attribute of each span.
type SpanTag struct {
	Name string
	From TagSource
	// Value is the text itself, the name of a variable or a header, or a format.
	Value, Default string
}

// TagSource is where a SpanTag's value comes from.
type TagSource string

// The sources.
const (
	FromLiteral     TagSource = "literal"
	FromEnvironment TagSource = "environment"
	FromHeader      TagSource = "header"
	FromFormat      TagSource = "formatter"
)

// MetricsRule changes the metrics of its Providers or, without any, of those that are in use.
type MetricsRule struct {
	Providers []string
	Overrides []MetricOverride
	// HasInterval means that it says how often open connections are reported.
	HasInterval bool
}

// MetricOverride changes one metric, or all.
type MetricOverride struct {
	Mode     WorkloadMode
	Metric   Metric
	Disabled Optional[bool]
	// Tags has a CEL expression for each tag that is set, and "" for each that is removed.
	Tags []NameValue
}

// Metric is one of Istio's standard metrics, or any other name.
type Metric string

// The metrics.
const (
	AllMetrics           Metric = ""
	RequestCount         Metric = "REQUEST_COUNT"
	RequestDuration      Metric = "REQUEST_DURATION"
	RequestSize          Metric = "REQUEST_SIZE"
	ResponseSize         Metric = "RESPONSE_SIZE"
	TCPOpenedConnections Metric = "TCP_OPENED_CONNECTIONS"
	TCPClosedConnections Metric = "TCP_CLOSED_CONNECTIONS"
	TCPSentBytes         Metric = "TCP_SENT_BYTES"
	TCPReceivedBytes     Metric = "TCP_RECEIVED_BYTES"
)

// StandardMetrics lists those that are on by default.
var StandardMetrics = []Metric{
	RequestCount, RequestDuration, RequestSize, ResponseSize, TCPOpenedConnections, TCPClosedConnections, TCPSentBytes, TCPReceivedBytes,
}
