package resolve

import (
	"cmp"
	"iter"
	"maps"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// mismatch is a finding that may hold for many clusters.
type mismatch struct {
	object               *config.Object
	field, cause, effect string
}

// transportsOf yields the hosts on whose TLS an object may get a finding.
func (a *auditor) transportsOf(object *config.Object) iter.Seq[string] {
	if spec, ok := object.Spec.(*networking.DestinationRule); ok {
		return a.services.Matching(a.rules.mesh.fullHost(spec.GetHost(), object.Ref.Namespace))
	}
	return func(yield func(string) bool) {
		spec, _ := object.Spec.(*security.PeerAuthentication)
		selector := spec.GetSelector().GetMatchLabels()
		if len(selector) == 0 {
			return
		}
		for service := range a.services.In(object.Ref.Namespace) {
			// A subset's labels add to the service's.
			hasSubsets := len(a.rules.destinationRules.lookup(service.Host)) > 0
			if (hasSubsets || overlap(maps.Collect(service.Selector.All()), selector)) && !yield(service.Host) {
				return
			}
		}
	}
}

// transports notes the clusters of a host whose clients and servers disagree about TLS.
func (a *auditor) transports(host string) {
	p := a.rules.HostConfig(host, a.services.Of(host))
	if !a.knowsPeerModes() || len(p.destinationRules) == 0 && p.mesh.peerAuthentications == nil {
		return
	}
	for _, s := range a.samples(nil, p) {
		if service := p.ServiceFor(s.client()); service != nil && !service.MeshExternal && service.Resolution != model.Alias {
			a.serviceTransports(service, p.destinationRulesFor(s.client(), service.Namespace))
		}
	}
}

func (a *auditor) serviceTransports(service *model.Service, rules []destinationRule) {
	subsets := []*networking.Subset{nil}
	for _, rule := range rules {
		subsets = append(subsets, rule.spec.GetSubsets()...)
	}
	for _, subset := range subsets {
		selector := maps.Collect(service.Selector.All())
		maps.Copy(selector, subset.GetLabels())
		unselected := len(selector) == 0
		if service.TLSClaims == model.ClaimsTLS { // All workloads have that label too.
			selector[model.TLSModeLabel] = "istio"
		}
		for _, port := range service.Ports {
			servers := a.serversOf(service.Namespace, selector).on(cmp.Or(port.TargetNumber, port.Number))
			if unselected && servers.strict && servers.plaintext {
				continue // Nothing says which of the namespace's workloads these are.
			}
			if service.TLSClaims == model.ClaimsPlaintext {
				servers = modes{plaintext: true}
			}
			tls := a.rules.mesh.policy(rules, subset, port.Number).TLS
			m, faulty := tlsMismatch(tls, servers)
			switch {
			case !faulty:
				continue
			case tls != nil:
				place := a.placeOfTLS(rules, tls)
				m.object, m.field = place.object, place.field
			default:
				m.object, m.field = a.divider(service.Namespace, selector), "spec.selector"
			}
			if m.object != nil {
				a.tlsMismatches[m] = append(a.tlsMismatches[m], xds.HostPort(service.Host, port.Number))
			}
		}
	}
}

func tlsMismatch(tls *networking.ClientTLSSettings, servers modes) (mismatch, bool) {
	const fail = "calls to those servers fail"
	switch mode := tls.GetMode(); {
	case tls == nil:
		return mismatch{
			cause:  "it leaves only some of the servers behind a port STRICT",
			effect: "while a STRICT one is ready, clients use mutual TLS and leave the plaintext ones out",
		}, servers.strict && servers.plaintext
	case mode == networking.ClientTLSSettings_DISABLE || mode == networking.ClientTLSSettings_SIMPLE:
		return mismatch{cause: "with " + mode.String() + " clients show no certificate, but PeerAuthentication makes servers STRICT", effect: fail}, servers.strict
	default:
		// With MUTUAL, a server may well have TLS of its own.
		return mismatch{cause: "ISTIO_MUTUAL needs STRICT, or pods labelled " + model.TLSModeLabel + ": istio, but PeerAuthentication leaves servers in plaintext", effect: fail},
			servers.plaintext && mode == networking.ClientTLSSettings_ISTIO_MUTUAL
	}
}

// placeOfTLS finds the rule and the field that hold the settings. It goes through each rule once in an audit.
func (a *auditor) placeOfTLS(rules []destinationRule, tls *networking.ClientTLSSettings) mismatch {
	if place, ok := a.tlsPlaces[tls]; ok {
		return place
	}
	for _, rule := range rules {
		note := func(path string, policy *networking.TrafficPolicy) {
			a.tlsPlaces[policy.GetTls()] = mismatch{object: rule.Object, field: path + ".tls.mode"}
			for i, forPort := range policy.GetPortLevelSettings() {
				a.tlsPlaces[forPort.GetTls()] = mismatch{object: rule.Object, field: model.ItemPath(path+".portLevelSettings", i) + ".tls.mode"}
			}
		}
		note("spec.trafficPolicy", rule.spec.GetTrafficPolicy())
		for i, subset := range rule.spec.GetSubsets() {
			note(model.ItemPath("spec.subsets", i)+".trafficPolicy", subset.GetTrafficPolicy())
		}
	}
	return a.tlsPlaces[tls]
}
