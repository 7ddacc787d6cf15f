package e2e

import (
	"fmt"
	"strings"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// envoy starts pilotd on the rules and returns a client that has asked for all clusters.
func (m *ruleMesh) envoy(delta bool, rules ...string) *lab.XDS {
	m.start(rules...)
	xds := m.pilot.XDS(m.T, lab.XDSOptions{Delta: delta})
	xds.Subscribe(lab.CDS)
	xds.AwaitResponses(lab.CDS, 1)
	return xds
}

func TestBalancingInEnvoysTerms(t *testing.T) {
	inBothForms(t, func(t *testing.T, delta bool) {
		m := newRuleMesh(t)
		xds := m.envoy(delta, meshObject("DestinationRule", "shop/echo", `host: echo,
  trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST}, outlierDetection: {consecutive5xxErrors: 3},
    connectionPool: {tcp: {connectTimeout: 2s, maxConnections: 7}, http: {http2MaxRequests: 9}}},
  subsets: [{name: v2, labels: {version: v2}, trafficPolicy: {loadBalancer: {consistentHash: {httpCookie: {name: id}, maglev: {}}}}}]`))
		for subset, balancer := range map[string]string{"": "LEAST_REQUEST", "v2": "MAGLEV"} {
			c, _ := xds.Held(lab.CDS)[subsetCluster(subset)].(*clusterv3.Cluster)
			if c == nil {
				t.Fatalf("no cluster for the subset %q", subset)
			}
			limits, outlier := c.GetCircuitBreakers().GetThresholds()[0], c.GetOutlierDetection()
			got := fmt.Sprintln(c.GetLbPolicy(), c.GetConnectTimeout().AsDuration(), limits.GetMaxConnections().GetValue(),
				limits.GetMaxRequests().GetValue(), outlier.GetConsecutive_5Xx().GetValue(), outlier.GetEnforcingFailurePercentage().GetValue())
			if want := balancer + " 2s 7 9 3 0"; strings.TrimSpace(got) != want {
				t.Errorf("subset %q: got %s, want %s", subset, got, want)
			}
		}
		xds.ExpectEndpoints(subsetCluster("v2"), m.v2.Addr())
	})
}

// Envoy keeps a changed cluster warming until it gets that cluster's endpoints again.
func TestBalancingChangeIsFollowedByEndpoints(t *testing.T) {
	inBothForms(t, func(t *testing.T, delta bool) {
		m := newRuleMesh(t)
		xds := m.envoy(delta, echoPolicy("connectionPool: {tcp: {connectTimeout: 1s}}"))
		xds.ExpectEndpoints(fileCluster("echo"), m.v1.Addr(), m.v2.Addr(), m.v3.Addr())
		seen := len(xds.Responses(lab.EDS))
		m.save(echoPolicy("connectionPool: {tcp: {connectTimeout: 2s}}"))
		if got := xds.AwaitResponses(lab.EDS, seen+1)[seen].Addresses(fileCluster("echo")); len(got) != 3 {
			t.Errorf("the endpoints came again as %v", got)
		}
		if got := xds.Held(lab.CDS)[fileCluster("echo")].(*clusterv3.Cluster).GetConnectTimeout(); got.GetSeconds() != 2 {
			t.Errorf("the endpoints came while the connect timeout was %v", got)
		}
	})
}
