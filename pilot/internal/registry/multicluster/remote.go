package multicluster

import (
	"context"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// remote is one cluster that a secret names. Only the manager's loop uses it.
type remote struct {
	*Manager
	id     string
	wanted claim

	// active is the connection whose view the mesh has, and candidate the one
	// that replaces it once it works. Either may be nil.
	active, candidate *connection
	// handover is set while the active connection is held for the candidate.
	handover *handover
	// connectErr is why there is no candidate for a claim that was not refused.
	connectErr error
	// opening is set while the active connection's view is on its way into the mesh. That
	// may wait for the DNS names of its gateways, so it is done aside from the other clusters.
	opening *task
	// entries runs on the active connection once that is done, unless the cluster has expired.
	entries *entryWatch
	// inherited is set while the store may hold a predecessor's WorkloadEntries.
	inherited bool
	expired   bool
	// joined is set once the mesh has had a view of the cluster.
	joined bool

	added time.Time
	// atStart is set if the cluster was in the first listing of secrets.
	atStart           bool
	settled, timedOut bool
	unread            expectation
}

// step moves the cluster towards what its secret asks for.
func (r *remote) step(now time.Time) {
	if r.opening != nil && r.opening.synced.Load() {
		r.opening, r.joined, r.entries = nil, true, r.watchEntries(r.active)
	}
	if r.opening == nil {
		r.chooseCandidate()
		if r.mayPromote(now) {
			r.promote()
		} else if r.active != nil && r.handover == nil {
			r.applyExpiry(now)
		}
	}
	// No retry mends a kubeconfig that is refused or makes no client.
	if expiry := r.options.Expiry; r.candidate == nil || expiry > 0 && now.Sub(r.added) >= expiry {
		r.unread.giveUp()
	}
	if r.entries != nil {
		r.followEntries()
	}
	r.followServing()
	timeout := r.options.Timeout
	if !r.settled && !r.timedOut && r.wanted.refusal == nil && timeout > 0 && now.Sub(r.added) >= timeout {
		r.timedOut = true
		r.timeouts.Inc()
		r.options.Log.Warn("remote cluster has not synced in time; it will join when it has", "cluster", r.id, "timeout", timeout)
	}
}

func (r *remote) chooseCandidate() {
	if r.candidate != nil && r.candidate.claim.digest != r.wanted.digest {
		r.candidate.close()
		r.candidate = nil
	}
	r.connectErr = nil
	switch {
	case r.active != nil && r.active.claim.digest == r.wanted.digest:
		r.active.claim = r.wanted // The same bytes may have moved to another secret.
	case r.candidate != nil:
		r.candidate.claim = r.wanted
	case r.wanted.refusal == nil:
		r.candidate, r.connectErr = r.connect(r.wanted)
	}
}

// promote ends the predecessor before the successor's first word, so the two
// never interleave. WorkloadEntries stay in the store until they are listed afresh.
func (r *remote) promote() {
	message := "remote cluster joined"
	r.inherited = r.active != nil
	if r.inherited {
		message = "remote cluster changed to a new credential"
	}
	r.stopEntries()
	r.active.close()
	r.active, r.candidate, r.handover = r.candidate, nil, nil
	r.publish(message)
}

// publish logs the message when it is done.
func (r *remote) publish(message string) {
	r.expired, r.unread = false, expectation{}
	gate, log := r.active.gate, r.options.Log.With("cluster", r.id, "secret", r.active.claim.secret.Name)
	r.opening = r.start(func(_ context.Context, opened func()) {
		gate.open()
		log.Info(message)
		opened()
	})
}

// withdraw takes the cluster's shards, pods and WorkloadEntries out of the mesh.
func (r *remote) withdraw() {
	r.active.gate.withdraw()
	r.dropEntries()
}

func (r *remote) applyExpiry(now time.Time) {
	health := r.active.client.Health()
	switch expiry := r.options.Expiry; {
	case r.expired && health.Good:
		r.publish("remote cluster is back")
	case !r.expired && expiry > 0 && staleness(health, r.added, now) >= expiry:
		r.expired = true
		r.withdraw()
	}
}

func (r *remote) followEntries() {
	switch {
	case r.entries.synced.Load():
		r.settled, r.inherited = true, false
	case forbidden(r.entries.client):
		r.settled = true
		if r.inherited {
			// Nothing would ever update them, and a replica that starts now has none.
			r.dropEntries()
			r.entries = r.watchEntries(r.active)
		}
	}
}

func (r *remote) stopEntries() {
	if r.entries != nil {
		r.entries.stop()
		r.entries = nil
	}
}

func (r *remote) dropEntries() {
	r.stopEntries()
	r.options.Config.RemoveCluster(r.id)
	r.inherited = false
}

// disconnect leaves what was published in place.
func (r *remote) disconnect() {
	if r.opening != nil {
		r.opening.stop()
	}
	r.stopEntries()
	r.candidate.close()
	r.active.close()
}

// holdsUpReadiness is true while the cluster is worth waiting for.
func (r *remote) holdsUpReadiness() bool {
	return r.atStart && !r.settled && !r.timedOut && r.wanted.refusal == nil && r.connectErr == nil
}

func (r *remote) findings() (findings []model.Finding) {
	addAs := func(code model.Code, c claim, severity model.Severity, err error, effect string) {
		if err != nil {
			findings = append(findings, c.finding(severity, err.Error(), effect).Coded(code))
		}
	}
	add := func(c claim, severity model.Severity, err error, effect string) {
		addAs(model.CodeSourceFailing, c, severity, err, effect)
	}
	effect := "the cluster joins when a retry succeeds"
	if r.active != nil {
		effect = "the previous credential stays in use, and the new one is retried"
	}
	add(r.wanted, model.Error, r.connectErr, effect)
	if c := r.candidate; c != nil {
		add(c.claim, model.Error, c.failure.of(c.client), effect)
	}
	if c := r.active; c != nil {
		addAs(model.CodeRootMismatch, c.claim, model.Error, r.rootFault(), "calls with mutual TLS between them fail, or go only to the caller's own cluster")
		addAs(model.CodeCredentialExpiring, c.claim, model.Warning, c.claim.expiryFault(), "the cluster's endpoints go stale then; replace it with pilotd remote-secret")
		switch err := c.failure.of(c.client); {
		case r.expired:
			add(c.claim, model.Error, err, "the cluster has been stale for longer than --remoteClusterExpiry, so its endpoints are dropped until it recovers")
		case err != nil:
			add(c.claim, model.Warning, err, "the cluster's last known endpoints stay in use")
		case r.entries != nil:
			add(c.claim, model.Warning, r.entries.failure.of(r.entries.client), "the cluster's WorkloadEntries are not followed until a retry succeeds")
		}
	}
	return findings
}
