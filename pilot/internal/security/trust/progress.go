package trust

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// AnyCluster stands in a WorkloadID where the cluster is not known for certain.
const AnyCluster = "-"

// WorkloadID returns CLUSTER/NAMESPACE/NAME. The escapes keep an agent from naming itself into another namespace.
func WorkloadID(cluster, namespace, name string) string {
	return url.PathEscape(cluster) + "/" + namespace + "/" + url.PathEscape(name)
}

// Progress is what one replica knows of how far the mesh has followed its CA.
type Progress struct {
	Replica string `json:"replica"`
	// State is the ca.Signer's.
	State string `json:"state,omitempty"`
	// Obstacles holds what the replica itself has not done, or does not know.
	Obstacles []string `json:"obstacles,omitempty"`
	// Lags is as from Service.Lags.
	Lags map[string]string `json:"lags,omitempty"`
	// Expected holds the WorkloadIDs of ready pods with an agent, and of authenticated clients. Each must report to some replica.
	Expected []string `json:"expected,omitempty"`
	// Serving is for how long it has taken streams, and Departed for how long each agent outside a pod has been gone.
	Serving  time.Duration            `json:"serving"`
	Departed map[string]time.Duration `json:"departed,omitempty"`
}

// Patience says what a rotation waits for.
type Patience struct {
	// Ignored holds patterns of NAMESPACE/NAME.
	Ignored []string
	// Reconnect is how long a VM's agent may be between streams. Nothing else tells that it is missing.
	Reconnect time.Duration
}

// Awaited lists what keeps replicas, and their workloads, from all being at the given states.
func (p Patience) Awaited(replicas []Progress, states []string) (awaited []string) {
	lags, reporting := map[string]string{}, map[string]bool{}
	for _, r := range replicas {
		if len(r.Obstacles) == 0 && !slices.Contains(states, r.State) {
			awaited = append(awaited, "replica "+r.Replica+": it has not loaded this CA")
		} else if len(r.Obstacles) == 0 && r.Serving < p.Reconnect {
			awaited = append(awaited, "replica "+r.Replica+": it has only just started, and VMs may have yet to reconnect")
		}
		for _, obstacle := range r.Obstacles {
			awaited = append(awaited, "replica "+r.Replica+": "+obstacle)
		}
		for id, lag := range r.Lags {
			_, name, _ := strings.Cut(id, "/")
			lags[id], reporting[id], reporting[AnyCluster+"/"+name] = cmp.Or(lags[id], lag), true, true
		}
	}
	for _, state := range states {
		if len(awaited) == 0 && !slices.ContainsFunc(replicas, func(r Progress) bool { return r.State == state }) {
			awaited = append(awaited, "no --server leads to a replica that has one of the CAs")
		}
	}
	for _, r := range replicas {
		for id, gone := range r.Departed {
			if !reporting[id] && gone < p.Reconnect {
				lags[id] = "its agent has disconnected, and may return"
			}
		}
		for _, id := range r.Expected {
			if !reporting[id] {
				lags[id] = "its agent does not report; it is down, older, Istio's, or served by a pilotd that no --server names"
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(lags)) {
		_, name, _ := strings.Cut(id, "/")
		if lags[id] != "" && !slices.ContainsFunc(p.Ignored, func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched }) {
			awaited = append(awaited, strings.TrimPrefix(id, AnyCluster+"/")+": "+lags[id])
		}
	}
	return awaited
}
