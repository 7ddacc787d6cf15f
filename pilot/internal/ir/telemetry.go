package ir

// Telemetry says how some workloads log, count and trace their traffic.
type Telemetry struct {
	*Source
	Attachment
}

// MeshTelemetry is what holds where no Telemetry says otherwise.
type MeshTelemetry struct{}
