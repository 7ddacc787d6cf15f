package model

// TelemetrySupport is what a sidecar says of itself that decides how it can report on its traffic.
type TelemetrySupport struct {
	// StatsLogger says that its Envoy has the access logger that makes metrics.
	StatsLogger bool
	// OldEnvoy marks a release before 1.40, which may reject what that one takes.
	OldEnvoy bool
	// NamedInEnvironment says that Envoy's environment names the workload, as pilotd's agent has it.
	NamedInEnvironment bool
	// LogFiles are the paths that it can open. Envoy rejects a listener for one that it cannot.
	LogFiles List[string]
}

// Telemetry is part of every ProxyKey.
func (t *TrackedProxy) Telemetry() TelemetrySupport { return t.client.Telemetry }
