package cache

import (
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// telemetrySupportOf reads what an Envoy's build and its agent say of it.
func telemetrySupportOf(node *corev3.Node) model.TelemetrySupport {
	metadata, version := node.GetMetadata().GetFields(), node.GetUserAgentBuildVersion().GetVersion()
	files := strings.FieldsFunc(metadata["ACCESS_LOG_FILES"].GetStringValue(), func(c rune) bool { return c == ',' })
	return model.TelemetrySupport{
		StatsLogger: slices.ContainsFunc(node.GetExtensions(), func(extension *corev3.Extension) bool {
			return extension.GetName() == "envoy.access_loggers.stats" && !extension.GetDisabled()
		}),
		OldEnvoy:           version.GetMajorNumber() == 1 && version.GetMinorNumber() < 40,
		NamedInEnvironment: metadata["TELEMETRY_ENV"].GetStringValue() == "true",
		LogFiles:           model.ListOf(files...),
	}
}
