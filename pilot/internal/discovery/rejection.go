package discovery

import (
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/plan"
)

// Rejected implements ads.Session.
func (s *session) Rejected(typ ads.Type, message string) {
	if typ != ads.Cluster {
		return
	}
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	s.rejectedClusters = message
	for _, sub := range slices.Collect(maps.Values(s.subscriptions[ads.Endpoint])) {
		s.engine.resolve(sub)
	}
}

// failClosed takes the endpoints away from a client that rejected their cluster
// while a rule requires TLS. A client without a certificate provider does that,
// and would go on with the plaintext cluster that it had before.
func (s *session) failClosed(name string, variant plan.Variant) plan.Variant {
	assignment, ok := variant.(plan.Assignment)
	if !ok || !assignment.NeedsTLS || s.rejectedClusters == "" {
		return variant
	}
	// A complaint names the clusters that it is about, unless it names none or was cut short.
	complaint := s.rejectedClusters
	if strings.Contains(complaint, name) || !strings.Contains(complaint, "outbound|") || strings.HasSuffix(complaint, "...") {
		return plan.Assignment{Name: assignment.Name}
	}
	return variant
}
