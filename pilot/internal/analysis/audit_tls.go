package analysis

import (
	"cmp"
	"iter"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// mismatch is a finding that may hold for many clusters.
type mismatch struct {
	object               *ir.Source
	field, cause, effect string
}

// transportsOf yields the hosts on whose TLS an object may get a finding.
func (a *auditor) transportsOf(object ir.Object) iter.Seq[string] {
	if spec, ok := object.(*ir.BackendPolicy); ok {
		return a.services.Matching(a.mesh.FullHost(spec.Host, spec.Ref.Namespace))
	}
	return func(yield func(string) bool) {
		spec, ok := object.(*ir.PeerAuthentication)
		if !ok || spec.Selector.Empty() {
			return
		}
		for service := range a.services.In(spec.Ref.Namespace) {
			// A subset's labels add to the service's.
			hasSubsets := a.index.HasBackendPolicy(service.Host)
			if (hasSubsets || overlap(service.Selector, spec.Selector)) && !yield(service.Host) {
				return
			}
		}
	}
}

// transports notes the clusters of a host whose clients and servers disagree about TLS.
func (a *auditor) transports(host string) {
	hostConfig := a.index.HostConfig(host, a.services.Of(host))
	if len(hostConfig.BackendPolicies) == 0 && a.index.PeerAuthentications == nil {
		return
	}
	for _, s := range a.samples(nil, hostConfig) {
		if service := hostConfig.ServiceFor(s.client()); service != nil && !service.MeshExternal && service.Resolution != model.Alias {
			a.serviceTransports(service, hostConfig.BackendPoliciesFor(s.client(), service.Namespace))
		}
	}
}

// placedPolicy is a policy, which may be nil, with the place where it is written.
type placedPolicy struct {
	*ir.PolicyByPort
	object *ir.Source
	path   string
}

// tlsField returns the field that decides a port's TLS, or "" if the policy leaves that to a wider one.
func (p placedPolicy) tlsField(port uint16) string {
	switch {
	case p.PolicyByPort == nil:
		return ""
	case p.PortIndex(port) >= 0:
		return model.ItemPath(p.path+".portLevelSettings", p.PortIndex(port)) + ".tls.mode"
	case p.TLS.IsSet():
		return p.path + ".tls.mode"
	default:
		return ""
	}
}

var claimsTLS = model.NewLabels(map[string]string{model.TLSModeLabel: "istio"})

func hostPolicyOf(rules []resolve.BackendPolicy) placedPolicy {
	if i := slices.IndexFunc(rules, func(rule resolve.BackendPolicy) bool { return rule.Object.Policy != nil }); i >= 0 {
		return placedPolicy{rules[i].Object.Policy, rules[i].Source, "spec.trafficPolicy"}
	}
	return placedPolicy{}
}

func (a *auditor) serviceTransports(service *model.DescribedService, rules []resolve.BackendPolicy) {
	ofHost := hostPolicyOf(rules)
	a.subsetTransports(service, rules, &ir.Subset{}, ofHost)
	for _, rule := range rules {
		for i := range rule.Object.Subsets {
			subset := &rule.Object.Subsets[i]
			a.subsetTransports(service, rules, subset, placedPolicy{subset.Policy, rule.Source, model.ItemPath("spec.subsets", i) + ".trafficPolicy"}, ofHost)
		}
	}
}

// subsetTransports takes the policies that are in force for the subset, the narrowest first.
func (a *auditor) subsetTransports(service *model.DescribedService, rules []resolve.BackendPolicy, subset *ir.Subset, policies ...placedPolicy) {
	selector := service.Selector.With(subset.Labels)
	unselected := selector.Empty()
	if service.TLSClaims == model.ClaimsTLS { // All workloads have that label too.
		selector = selector.With(claimsTLS)
	}
	for _, port := range service.Ports {
		servers := a.serversOf(service.Namespace, selector).on(cmp.Or(port.TargetNumber, port.Number))
		if unselected && servers.strict && servers.plaintext {
			continue // Nothing says which of the namespace's workloads these are.
		}
		if service.TLSClaims == model.ClaimsPlaintext {
			servers = modes{plaintext: true, disabled: true}
		}
		tls := a.mesh.Policy(rules, subset, port.Number).TLS
		m, faulty := tlsMismatch(tls, servers)
		switch {
		case !faulty || service.AllSidecars && !servers.disabled && (!tls.IsSet() || tls.Get().Mode == ir.MeshTLS):
			continue
		case tls.IsSet():
			decides := policies[slices.IndexFunc(policies, func(p placedPolicy) bool { return p.tlsField(port.Number) != "" })]
			m.object, m.field = decides.object, decides.tlsField(port.Number)
		default:
			m.object, m.field = a.divider(service.Namespace, selector), "spec.selector"
		}
		if m.object != nil {
			a.tlsMismatches[m] = append(a.tlsMismatches[m], xds.HostPort(service.Host, port.Number))
		}
	}
}

func tlsMismatch(tls ir.Optional[ir.ClientTLS], servers modes) (mismatch, bool) {
	const fail = "calls to those servers fail"
	switch mode := tls.Get().Mode; {
	case !tls.IsSet():
		return mismatch{
			cause:  "it leaves only some of the servers behind a port STRICT",
			effect: "while a STRICT one is ready, all clients but sidecars use mutual TLS and leave the plaintext ones out",
		}, servers.strict && servers.plaintext
	case mode == ir.Plaintext || mode == ir.SimpleTLS:
		return mismatch{cause: "with " + cmp.Or(string(mode), "DISABLE") + " clients show no certificate, but PeerAuthentication makes servers STRICT", effect: fail}, servers.strict
	default:
		// With MUTUAL, a server may well have TLS of its own.
		return mismatch{cause: "ISTIO_MUTUAL needs STRICT, or pods labelled " + model.TLSModeLabel + ": istio, but PeerAuthentication leaves servers in plaintext", effect: fail + ", unless they have sidecars"},
			servers.plaintext && mode == ir.MeshTLS
	}
}
