package sidecar

import (
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

// observer is all that decides how one kind of filter chain reports.
type observer struct {
	resolve.Reporting
	support      model.TelemetrySupport
	inbound, tcp bool
}

func observerOf(t resolve.Telemetry, direction corev3.TrafficDirection, tcp bool) observer {
	if direction == corev3.TrafficDirection_INBOUND {
		return observer{Reporting: t.Server, support: t.Support, inbound: true, tcp: tcp}
	}
	return observer{Reporting: t.Client, support: t.Support, tcp: tcp}
}

// observation is what an observer adds to a filter. Filters share it, so none may change it.
type observation struct {
	logs []*accesslogv3.AccessLog
	// onConnect has the logs called when a connection opens too.
	onConnect bool
	tracing   *hcmv3.HttpConnectionManager_Tracing
	requestID *hcmv3.RequestIDExtension
}

// observations spares each of a sidecar's listeners the checking of the same formats and expressions.
var observations, _ = lru.New[observer, observation](256)

func (o observer) observation() observation {
	if made, ok := observations.Get(o); ok {
		return made
	}
	var made observation
	if o.support.StatsLogger && !o.support.OldEnvoy {
		made.logs, made.onConnect = o.metricLoggers()
	}
	var when []*accesslogv3.AccessLogFilter
	if made.onConnect {
		when = []*accesslogv3.AccessLogFilter{logTypeFilter(logdatav3.AccessLogType_TcpConnectionEnd)}
	}
	for log := range o.Logs.All() {
		if built := accessLog(log, o.support, when...); built != nil {
			made.logs = append(made.logs, built)
		}
	}
	if o.Tracing.IsSet() && !o.tcp {
		made.tracing, made.requestID = tracingConfig(o.Tracing.Get(), o.support), requestIDs(o.Tracing.Get())
	}
	observations.Add(o, made)
	return made
}

// observeHTTP completes a connection manager, whose last HTTP filter is the router.
func observeHTTP(manager *hcmv3.HttpConnectionManager, t resolve.Telemetry, direction corev3.TrafficDirection) {
	made := observerOf(t, direction, false).observation()
	manager.AccessLog = append(manager.AccessLog, made.logs...)
	manager.Tracing, manager.RequestIdExtension = made.tracing, made.requestID
}

// observeTCP completes a TCP proxy.
func observeTCP(proxy *tcpproxyv3.TcpProxy, t resolve.Telemetry, direction corev3.TrafficDirection) {
	made := observerOf(t, direction, true).observation()
	proxy.AccessLog = append(proxy.AccessLog, made.logs...)
	if made.onConnect {
		proxy.AccessLogOptions = &tcpproxyv3.TcpProxy_TcpAccessLogOptions{FlushAccessLogOnConnected: true}
	}
}

// observeCluster completes a cluster. The service is the one that it leads to or, if it is inbound, the first that has its port. It may be unset.
func observeCluster(cluster *clusterv3.Cluster, service model.ServiceKey) {
	if cluster.Metadata == nil {
		cluster.Metadata = &corev3.Metadata{}
	}
	describeDestination(cluster.Metadata, cluster.GetName(), service)
}

// reviewTelemetry notes what a sidecar does not do of an object as it is written.
func reviewTelemetry(object ir.Object, n common.Notes) {
	switch object := object.(type) {
	case *ir.Telemetry:
		for i, rule := range object.Logging {
			filterLoads(rule.Filter, n.Item("spec.accessLogging", i).At("filter.expression"))
		}
		for i, rule := range object.Tracing {
			lowerSpanTags(rule.Tags, n.Item("spec.tracing", i))
		}
		for i, rule := range object.Metrics {
			reviewMetrics(rule, n.Item("spec.metrics", i))
		}
	case *ir.Mesh:
		reviewLogPath(object.Telemetry.LogFile, n.At("accessLogFile"))
		lowerLogText(object.Telemetry.LogFormat.Text, n.At("accessLogFormat"))
		lowerLogFields(object.Telemetry.LogFormat.Fields, n.At("accessLogFormat"))
		lowerSpanTags(object.Telemetry.Tracing.Tags, n.At("defaultConfig.tracing"))
		for i, provider := range object.Telemetry.Providers {
			reviewTelemetryProvider(provider, n.Item("extensionProviders", i).At(provider.Kind))
		}
	}
}

func reviewTelemetryProvider(provider ir.TelemetryProvider, n common.Notes) {
	log, tracer := provider.Log.Get(), provider.Tracer.Get()
	reviewLogPath(log.Path, n.At("path"))
	lowerLogText(log.Format.Text, n.At("logFormat.text"))
	if log.Path == "" {
		logAttributes(log.Format.Fields, n.At("logFormat.labels"))
	} else {
		lowerLogFields(log.Format.Fields, n.At("logFormat.labels"))
	}
	exportPath(tracer, n)
	exportTimeout(tracer, n)
	exportHeaders(tracer, n)
}
