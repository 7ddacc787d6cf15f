package ir

import (
	"cmp"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// BackendPolicy says how a host is called and which subsets it has, as in a DestinationRule.
type BackendPolicy struct {
	*Source
	// Host may start with "*".
	Host     string
	ExportTo model.ExportTo
	// Selector, if set, keeps the policy to some clients in its own namespace.
	Selector Optional[model.Labels]
	// Policy may be nil.
	Policy *PolicyByPort
	// Subsets may repeat a name. The first counts.
	Subsets []Subset
}

// Subset is the endpoints of a host that have some labels. Its policy, which may be nil, overrides the host's.
type Subset struct {
	Name   string
	Labels model.Labels
	Policy *PolicyByPort
}

// PolicyByPort is a traffic policy, with exceptions for some ports.
type PolicyByPort struct {
	TrafficPolicy
	// Ports may repeat a number. The first counts.
	Ports []PortPolicy
}

// PortPolicy inherits none of the parts that it could set.
type PortPolicy struct {
	Port uint16
	TrafficPolicy
}

// Over returns what is in force for a port, given what would be without p.
func (p *PolicyByPort) Over(base TrafficPolicy, port uint16) TrafficPolicy {
	if p == nil {
		return base
	}
	all := p.TrafficPolicy.Over(base)
	if i := p.PortIndex(port); i >= 0 {
		own := p.Ports[i]
		all.LoadBalancer, all.ConnectionPool, all.Outlier, all.TLS = own.LoadBalancer, own.ConnectionPool, own.Outlier, own.TLS
	}
	return all
}

// PortIndex returns the place of a port's exception in Ports, or -1.
func (p *PolicyByPort) PortIndex(port uint16) int {
	for i := range p.Ports {
		if p.Ports[i].Port == port {
			return i
		}
	}
	return -1
}

// TrafficPolicy is how one cluster is called.
type TrafficPolicy struct {
	LoadBalancer   Optional[LoadBalancer]
	ConnectionPool Optional[ConnectionPool]
	Outlier        Optional[OutlierDetection]
	// TLS, if unset, follows what the servers require.
	TLS    Optional[ClientTLS]
	Tunnel Optional[Tunnel]
	// ProxyProtocol is the version of the header that starts each connection.
	ProxyProtocol Optional[uint8]
	RetryBudget   Optional[RetryBudget]
}

// Over returns the policy with the parts that it does not set taken from base.
func (p TrafficPolicy) Over(base TrafficPolicy) TrafficPolicy {
	return TrafficPolicy{
		LoadBalancer:   cmp.Or(p.LoadBalancer, base.LoadBalancer),
		ConnectionPool: cmp.Or(p.ConnectionPool, base.ConnectionPool),
		Outlier:        cmp.Or(p.Outlier, base.Outlier),
		TLS:            cmp.Or(p.TLS, base.TLS),
		Tunnel:         cmp.Or(p.Tunnel, base.Tunnel),
		ProxyProtocol:  cmp.Or(p.ProxyProtocol, base.ProxyProtocol),
		RetryBudget:    cmp.Or(p.RetryBudget, base.RetryBudget),
	}
}

// Algorithm returns the way that endpoints are chosen.
func (p TrafficPolicy) Algorithm() Algorithm { return p.LoadBalancer.Get().Algorithm }

// RequiresTLS reports whether the policy itself forbids plaintext.
func (p TrafficPolicy) RequiresTLS() bool { return p.TLS.Get().Mode != Plaintext }
