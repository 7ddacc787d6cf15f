// Package autoregistration keeps a WorkloadEntry for each connected VM that names a WorkloadGroup, as istiod does.
//
// The replica with a VM's newest stream owns its entry, and deletes it soon after that stream has ended.
// Each replica renews a Lease, so that the others can clear up after one that has crashed.
package autoregistration

// What an agent sends on its ADS stream. GroupKey and HealthType are Istio's.
const (
	// GroupKey is the node metadata that names the WorkloadGroup.
	GroupKey = "AUTO_REGISTER_GROUP"
	// ReportsHealthKey is "true" in that of pilotd's own agent.
	ReportsHealthKey = "REPORTS_HEALTH"
	// A request for HealthType says that the workload is healthy, unless it has an error detail.
	HealthType = "type.googleapis.com/istio.v1.HealthInformation"
	// A request for ProbeType gets the group's probe, which may be empty, and again whenever that changes.
	ProbeType = "type.googleapis.com/istio.networking.v1alpha3.ReadinessProbe"
)
