package discovery

import (
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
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
	for _, typ := range [...]ads.Type{ads.Cluster, ads.Endpoint} {
		for _, sub := range slices.Collect(maps.Values(s.subscriptions[typ])) {
			sub.askAgain()
		}
	}
}

// failClosed takes the endpoints away from a client that rejected their cluster
// while a rule requires TLS. A client without a certificate provider does that,
// and would go on with the plaintext cluster that it had before.
func (s *session) failClosed(name string, variant plan.Variant) plan.Variant {
	if s.rejectedClusters == "" && len(s.refusedTLS) == 0 {
		return variant
	}
	switch v := variant.(type) {
	case plan.Assignment:
		if v.NeedsTLS && s.complainsOf(name) {
			return plan.Assignment{Name: v.Name}
		}
	case plan.Cluster:
		// A DNS name is in the cluster itself, so the client needs another that it
		// accepts. That ends its complaint, which must therefore be remembered.
		if v.Resolution == model.Static || v.Policy.TLS.GetMode() == networking.ClientTLSSettings_DISABLE {
			delete(s.refusedTLS, name)
		} else if s.refusedTLS[name] == v.Policy.TLS || s.complainsOf(name) {
			if s.refusedTLS == nil {
				s.refusedTLS = map[string]*networking.ClientTLSSettings{}
			}
			s.refusedTLS[name] = v.Policy.TLS
			return plan.Cluster{Name: v.Name, Proxyless: v.Proxyless, EDS: v.EDS, Closed: true}
		}
	}
	return variant
}

// complainsOf relies on a complaint naming the clusters that it is about, unless it names none or was cut short.
func (s *session) complainsOf(cluster string) bool {
	complaint := s.rejectedClusters
	return complaint != "" && (strings.Contains(complaint, cluster) || !strings.Contains(complaint, "outbound|") || strings.HasSuffix(complaint, "..."))
}
