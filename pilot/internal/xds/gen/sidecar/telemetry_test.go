package sidecar

import (
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen/common"
)

func TestFormatsKeepOnlyKnownOperators(t *testing.T) {
	for _, known := range []string{defaultLogText, "100%% %REQ(a?:b):9% %START_TIME(%s.%3f)% %CEL(1 % 2):3% %FILTER_STATE(a.b:PLAIN)%"} {
		if got := lowerFormat(known, common.Notes{}); got != known {
			t.Errorf("%s became %s", known, got)
		}
	}
	for format, want := range map[string]string{
		"100%": "100%%", "%%%": "%%%%", "%A%DURATION%": "-DURATION%%", "%REQ(%DURATION%": "%%REQ(%DURATION%", "%REQ(a\nb)%": "%%REQ(a\nb)%%",
		"%DURATION:3%": "-", "%REQ(a?b?c)%": "-", "%START_TIME(%n)%": "-", "%CLUSTER_METADATA(a):3%": "-", "%CEL(nope())%": "-",
	} {
		if got := lowerFormat(format, common.Notes{}); got != want {
			t.Errorf("%q became %q, want %q", format, got, want)
		}
	}
}

func TestLoggersFitTheProxy(t *testing.T) {
	reporting := resolve.Reporting{
		Logs: model.ListOf(resolve.AccessLog{AccessLog: ir.AccessLog{Path: "/log"}}), Metrics: model.ListOf(resolve.Metric{Metric: ir.RequestCount}),
	}
	for support, want := range map[model.TelemetrySupport]string{
		{}:                                  "stdout",
		{StatsLogger: true}:                 "stats stdout",
		{StatsLogger: true, OldEnvoy: true}: "stdout",
		{LogFiles: model.ListOf("/log")}:    "file",
		{LogFiles: model.ListOf("/other")}:  "stdout",
	} {
		manager := &hcmv3.HttpConnectionManager{}
		observeHTTP(manager, resolve.Telemetry{Server: reporting, Support: support}, corev3.TrafficDirection_INBOUND)
		var names []string
		for _, log := range manager.GetAccessLog() {
			names = append(names, strings.TrimPrefix(log.GetName(), "envoy.access_loggers."))
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%+v gets %q, want %q", support, got, want)
		}
	}
}
