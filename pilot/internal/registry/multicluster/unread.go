package multicluster

import (
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// unlistedClusters stands for the clusters of secrets that cannot be listed. No secret's key can be spelled so.
const unlistedClusters = "(remote secrets)"

// expectation is a source that the mesh was told to expect, and has no word from. The zero value is none.
type expectation struct {
	key model.ShardKey
	to  model.ShardSink
}

func (m *Manager) expect(cluster string) expectation {
	key := model.ShardKey{Provider: model.Kubernetes, Cluster: cluster}
	m.options.Expect(key)
	return expectation{key, m.options.Shards}
}

// giveUp says that the source has nothing, so that no name is withheld for its sake any longer.
func (e *expectation) giveUp() {
	if e.to != nil {
		e.to.UpdateShards(model.ShardUpdate{Key: e.key, Complete: true})
		*e = expectation{}
	}
}

// secretsListing is the wait for the first listing of the secrets.
type secretsListing struct {
	// since is when the local API server was first seen to list anything. An outage before that is not the secrets' own.
	since               time.Time
	forbidden, timedOut bool
	unread              expectation
}

// awaitsSecrets reports whether the first sync should go on waiting for secrets that are not listed yet.
func (m *Manager) awaitsSecrets(now time.Time) bool {
	l := &m.listing
	if l.since.IsZero() {
		if len(m.options.Local.Progress()) == 0 {
			return true
		}
		l.since = now
	}
	// An API server that is starting forbids everything, until it has read its roles.
	if forbidden(m.secretsClient) && m.secretsClient.Health().Failed.After(l.since) {
		l.forbidden = true
	}
	waited := now.Sub(l.since)
	if timeout := m.options.Timeout; !l.forbidden && !l.timedOut && timeout > 0 && waited >= timeout {
		l.timedOut, l.unread = true, m.expect(unlistedClusters)
		m.options.Log.Warn("the remote secrets have not been listed in time; their clusters will join when they are", "timeout", timeout)
	}
	if expiry := m.options.Expiry; l.forbidden || expiry > 0 && waited >= expiry {
		l.unread.giveUp()
	}
	return !l.forbidden && !l.timedOut
}
