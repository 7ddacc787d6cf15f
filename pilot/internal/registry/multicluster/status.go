package multicluster

import (
	"cmp"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
)

// SyncStatus says whether the mesh has a cluster's endpoints.
type SyncStatus string

// The first three are istiod's.
const (
	statusSyncing SyncStatus = "syncing"
	statusSynced  SyncStatus = "synced"
	statusTimeout SyncStatus = "timeout"
	statusRefused SyncStatus = "refused"
	statusExpired SyncStatus = "expired"
)

var syncStatuses = []SyncStatus{statusSyncing, statusSynced, statusTimeout, statusRefused, statusExpired}

// Status is one row of /debug/clusterz.
type Status struct {
	ID string `json:"id"`
	// SecretName is the namespace/name of the secret in use. It is empty for the local cluster.
	SecretName string     `json:"secretName"`
	SyncStatus SyncStatus `json:"syncStatus"`
	// Up means that the view is current. Otherwise StaleSeconds is the time since it was.
	Up           bool    `json:"up"`
	StaleSeconds float64 `json:"staleSeconds"`
	// Rotating means that the secret holds another credential than the one in use.
	Rotating  bool   `json:"rotating,omitempty"`
	LastError string `json:"lastError,omitempty"`
	// Expires is when the credential in use does, if it tells.
	Expires time.Time `json:"expires,omitzero"`
	// RootsUnknown means that the cluster's roots may not be read, and so are not compared with the local ones.
	RootsUnknown bool `json:"rootsUnknown,omitempty"`
}

// Status describes every cluster, the local one first.
func (m *Manager) Status() []Status {
	health := m.options.Local.Health()
	local := describe(m.options.LocalID, health, m.started, time.Now())
	if !health.LastCurrent.IsZero() {
		local.SyncStatus = statusSynced
	}
	return append([]Status{local}, m.report.Load().remotes...)
}

func (r *remote) status(now time.Time) Status {
	var health kubeclient.Health
	inUse, pendingErr := r.wanted, cmp.Or(r.wanted.refusal, r.connectErr)
	if r.candidate != nil {
		pendingErr = r.candidate.client.Health().Err
	}
	if r.active != nil {
		inUse, health = r.active.claim, r.active.client.Health()
	}
	health.Err = cmp.Or(health.Err, pendingErr)

	status := describe(r.id, health, r.added, now)
	status.SecretName = inUse.secret.Namespace + "/" + inUse.secret.Name
	status.Rotating, status.Expires = inUse.digest != r.wanted.digest, inUse.expires
	status.RootsUnknown = r.active != nil && forbidden(r.active.roots.client)
	switch {
	case r.expired:
		status.SyncStatus = statusExpired
	case r.joined:
		status.SyncStatus = statusSynced
	case r.wanted.refusal != nil:
		status.SyncStatus = statusRefused
	case r.timedOut:
		status.SyncStatus = statusTimeout
	}
	return status
}

func describe(id string, health kubeclient.Health, added, now time.Time) Status {
	status := Status{
		ID: id, SyncStatus: statusSyncing, Up: health.Good,
		StaleSeconds: staleness(health, added, now).Round(time.Millisecond).Seconds(),
	}
	if health.Err != nil {
		status.LastError = health.Err.Error()
	}
	return status
}

// staleness is the time since a view was current or, if it never was, since its cluster was added.
func staleness(health kubeclient.Health, added, now time.Time) time.Duration {
	if health.Good {
		return 0
	}
	return max(0, now.Sub(cmp.Or(health.LastCurrent, added)))
}
