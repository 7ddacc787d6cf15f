package sidecar

import (
	"fmt"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	statslogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// maxSeries bounds a filter chain's counters, and likewise its histograms, whatever its peers send.
const maxSeries = 10_000

// metricDefinition says how Envoy's stats logger makes one of Istio's metrics.
type metricDefinition struct {
	name string
	tcp  bool
	// value is a format. Without one, each request or connection counts as 1.
	value string
	// unit is set for a histogram.
	unit statslogv3.Config_Histogram_Unit
}

var metricDefinitions = map[ir.Metric]metricDefinition{
	ir.RequestCount:         {name: "istio_requests_total"},
	ir.RequestDuration:      {name: "istio_request_duration_milliseconds", value: "%DURATION%", unit: statslogv3.Config_Histogram_Milliseconds},
	ir.RequestSize:          {name: "istio_request_bytes", value: "%DOWNSTREAM_WIRE_BYTES_RECEIVED%", unit: statslogv3.Config_Histogram_Bytes},
	ir.ResponseSize:         {name: "istio_response_bytes", value: "%DOWNSTREAM_WIRE_BYTES_SENT%", unit: statslogv3.Config_Histogram_Bytes},
	ir.TCPOpenedConnections: {name: "istio_tcp_connections_opened_total", tcp: true},
	ir.TCPClosedConnections: {name: "istio_tcp_connections_closed_total", tcp: true},
	ir.TCPSentBytes:         {name: "istio_tcp_sent_bytes_total", tcp: true, value: "%BYTES_SENT%"},
	ir.TCPReceivedBytes:     {name: "istio_tcp_received_bytes_total", tcp: true, value: "%BYTES_RECEIVED%"},
}

// metricLoggers also reports whether they must be called when a connection opens.
func (o observer) metricLoggers() (loggers []*accesslogv3.AccessLog, onConnect bool) {
	atEnd, atStart, labels := &statslogv3.Config{}, &statslogv3.Config{}, o.labels()
	for metric := range o.Metrics.All() {
		definition, config := metricDefinitions[metric.Metric], atEnd
		if definition.tcp != o.tcp {
			continue
		}
		// Envoy calls the application before the TLS handshake tells who the caller is, so an inbound connection counts at its end.
		if metric.Metric == ir.TCPOpenedConnections && !o.inbound {
			config, onConnect = atStart, true
		}
		stat, without := &statslogv3.Config_Stat{Name: definition.name}, metric.Without.Slice()
		for _, label := range labels {
			if !slices.Contains(without, label.Name) {
				stat.Tags = append(stat.Tags, &statslogv3.Config_Tag{Name: label.Name, ValueFormat: label.Value})
			}
		}
		switch {
		case definition.unit != statslogv3.Config_Histogram_Unspecified:
			config.Histograms = append(config.Histograms, &statslogv3.Config_Histogram{Stat: stat, Unit: definition.unit, ValueFormat: definition.value})
		case definition.value != "":
			config.Counters = append(config.Counters, &statslogv3.Config_Counter{Stat: stat, ValueFormat: definition.value})
		default:
			config.Counters = append(config.Counters, &statslogv3.Config_Counter{Stat: stat, ValueFixed: wrapperspb.UInt64(1)})
		}
	}
	if onConnect {
		return slices.Concat(statsLogger(atStart, opened()), statsLogger(atEnd, logTypeFilter(logdatav3.AccessLogType_TcpConnectionEnd))), true
	}
	return statsLogger(atEnd), false
}

// statsLogger returns none for a config without metrics.
func statsLogger(config *statslogv3.Config, filters ...*accesslogv3.AccessLogFilter) []*accesslogv3.AccessLog {
	if len(config.GetCounters())+len(config.GetHistograms()) == 0 {
		return nil
	}
	// The scope has no sharing name, with which Envoy 1.40 can crash as it exits. Series of one name are shared all the same.
	config.StatsScope = &typev3.Scope{MaxCounters: wrapperspb.UInt32(maxSeries), MaxHistograms: wrapperspb.UInt32(maxSeries)}
	return []*accesslogv3.AccessLog{logger("envoy.access_loggers.stats", config, filters...)}
}

// opened passes each connection once: when it reaches its upstream or, if it never does, when it ends.
func opened() *accesslogv3.AccessLogFilter {
	unreached := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{"UH", "UF", "UO", "URX", "NR", "NC"}},
	}}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{OrFilter: &accesslogv3.OrFilter{
		Filters: []*accesslogv3.AccessLogFilter{logTypeFilter(logdatav3.AccessLogType_TcpUpstreamConnected), unreached},
	}}}
}

func reviewMetrics(rule ir.MetricsRule, n common.Notes) {
	if rule.HasInterval {
		n.Warn("reportingInterval", "Envoy counts a connection's bytes when it closes", "it is ignored")
	}
	for i, override := range rule.Overrides {
		n := n.Item("overrides", i)
		if _, made := metricDefinitions[override.Metric]; !made && override.Metric != ir.AllMetrics && !override.Disabled.Get() {
			n.Warn("match", fmt.Sprintf("sidecars do not make the metric %.80q", override.Metric), "the override is ignored")
			continue
		}
		for _, tag := range override.Tags {
			if tag.Value != "" {
				n.Warn(model.ChildPath("tagOverrides", tag.Name), "sidecars can only remove a tag", "it is neither added nor changed")
			}
		}
	}
}
