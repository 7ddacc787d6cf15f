package analysis

import (
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// MayMistakeTLS reports whether WorkloadFindings could have anything to say of a service.
func MayMistakeTLS(index *resolve.ConfigIndex, service *model.DescribedService) bool {
	return !service.MeshExternal && service.TLSClaims != 0 && service.TLSClaims != model.ClaimsNothing &&
		(service.TLSClaims&model.ClaimsTLS != 0 || index.PeerModes(service.Namespace) != resolve.PeerModes{})
}

// WorkloadFindings reports where a service's workloads and its clients' TLS do not fit. It names no pod,
// so that it does not change with each. hasAgent tells a pod that has shown a credential, though its spec has no agent.
func WorkloadFindings(index *resolve.ConfigIndex, service *model.DescribedService, shards model.EndpointShards, hasAgent func(cluster, pod string) bool) (findings []model.Finding) {
	// A rule that the service's own namespace gets settles the matter for a port, and the audit of rules speaks of that.
	rules := index.HostConfig(service.Host, nil).BackendPoliciesFor(sample{namespace: service.Namespace}.client(), service.Namespace)
	tls := resolve.Resolver{Catalog: resolve.Snapshot{Index: index}, Client: resolve.Stranger()}.MeshTLS(service, ir.TrafficPolicy{})
	var secured, plain, lacksAgent, refusesPlaintext bool
	for _, shard := range shards {
		for _, e := range shard.Endpoints {
			if index.Mesh.Policy(rules, nil, e.ServicePort).TLS.IsSet() {
				continue
			}
			w, cluster := e.Workload, shard.Key.Cluster
			covered := tls.Covers(w, cluster, e.Port)
			secured, plain = secured || covered, plain || !covered
			lacksAgent = lacksAgent || covered && w.TLSClaims()&model.LacksAgent != 0 && !hasAgent(cluster, w.Name)
			inMesh := w.Dataplane == model.Proxyless || w.Dataplane == model.Sidecar
			refusesPlaintext = refusesPlaintext || !covered && inMesh && tls.Modes.Strict(w, cluster, e.Port)
		}
	}
	report := func(applies bool, cause, effect string) {
		if applies {
			findings = append(findings, model.Finding{Severity: model.Warning, Code: model.CodeTLSMismatch, Object: service.Origin, Cause: cause, Effect: effect})
		}
	}
	const label = "the label " + model.TLSModeLabel
	report(secured && plain && service.TLSClaims&(model.ClaimsTLS|model.ClaimsPlaintext) != 0,
		"by "+label+", some workloads of "+service.Host+" take mutual TLS and others plaintext",
		"where a cluster has both, all clients but sidecars call only those with mutual TLS")
	report(lacksAgent, "PeerAuthentication makes "+service.Host+" STRICT, but some of its pods have no agent and no sidecar",
		"calls to them fail, except from sidecars; inject them, or give them "+label+": disabled to be called in plaintext")
	report(refusesPlaintext, "some workloads of "+service.Host+" ask for plaintext by "+label+", but PeerAuthentication makes their servers STRICT",
		"they refuse those calls")
	return findings
}
