package resolve

import "github.com/pilotd/pilotd/pilot/internal/xds"

// Telemetry is how a sidecar logs, counts and traces its traffic. It is comparable.
type Telemetry struct{}

// Clusters returns those that the sidecar must have, whatever its Scope imports.
func (Telemetry) Clusters() []xds.ClusterName { return nil }

func (Resolver) telemetry() Telemetry { return Telemetry{} }
