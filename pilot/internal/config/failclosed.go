package config

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	typev1 "istio.io/api/type/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

var (
	strictMTLS   = &security.PeerAuthentication_MutualTLS{Mode: security.PeerAuthentication_MutualTLS_STRICT}
	meshTLS      = &networking.ClientTLSSettings{Mode: networking.ClientTLSSettings_ISTIO_MUTUAL}
	registryOnly = &networking.OutboundTrafficPolicy{Mode: networking.OutboundTrafficPolicy_REGISTRY_ONLY}
)

// guardsAccess reports whether ignoring a field could open what its author meant to close.
func (d *decoder) guardsAccess(field string, m member) bool {
	switch d.object.Spec.(type) {
	case *security.AuthorizationPolicy, *security.PeerAuthentication, *security.RequestAuthentication:
		// Outside the spec, an API server sends only fields that it knows, though we may not.
		return strings.HasPrefix(field, "spec.") || d.object.Ref.File != ""
	case *networking.DestinationRule:
		hidesTLS := asksForTLS(m.value)
		d.lostTLS = d.lostTLS || hidesTLS
		return hidesTLS || strings.Contains(field, ".tls.") || d.misplacesTLS(field, m.key)
	case *networking.Gateway:
		return strings.HasPrefix(field, "spec.") && d.object.Ref.File != "" || strings.Contains(field, ".tls.")
	case *networking.Sidecar:
		hides := mentions(m.value, func(text string) bool { return text == registryOnly.GetMode().String() })
		d.lostRegistryOnly = d.lostRegistryOnly || hides
		return hides
	case *meshv1.MeshConfig:
		return hidesMeshSecurity(m)
	default:
		return false
	}
}

// misplacesTLS reports whether a key may be the namespace of a rule that asks for TLS.
func (d *decoder) misplacesTLS(field, key string) bool {
	return d.asksForTLS && strings.Count(field, ".") <= 1 && suggest.Resembles(key, "namespace")
}

// meshSecurityFields decide which policies apply, whom and what they name, and whether clients follow them.
var meshSecurityFields = []string{
	"rootNamespace", "trustDomain", "trustDomainAliases", "enableAutoMtls", "outboundTrafficPolicy", "pathNormalization", "meshMTLS",
}

// hidesMeshSecurity finds one of meshSecurityFields that is misspelt, misplaced, or quoted under another key.
func hidesMeshSecurity(m member) bool {
	return slices.ContainsFunc(m.value.members, hidesMeshSecurity) || slices.ContainsFunc(meshSecurityFields, func(field string) bool {
		return suggest.Resembles(m.key, field) || strings.Contains(m.value.text, field+":")
	})
}

// namespaceInDoubt reports whether a fault may have put an object in another namespace than its author meant.
func (d *decoder) namespaceInDoubt() bool {
	given := d.root.get("metadata").get("namespace").text != ""
	return slices.ContainsFunc(d.Faults, func(field string) bool {
		key := field[strings.LastIndex(field, ".")+1:]
		return field == "metadata" || field == "metadata.namespace" ||
			!given && !strings.HasPrefix(field, "spec.rules") && !strings.HasPrefix(field, "spec.jwtRules") &&
				(suggest.Resembles(key, "namespace") || strings.HasPrefix(field, `metadata["`))
	})
}

// asksForTLS finds a TLS mode at any depth, as under a misspelt or misplaced key.
func asksForTLS(n *node) bool {
	return mentions(n, func(text string) bool { return networking.ClientTLSSettings_TLSmode_value[text] != 0 })
}

func mentions(n *node, wanted func(text string) bool) bool {
	return wanted(n.text) || slices.ContainsFunc(n.items, func(item *node) bool { return mentions(item, wanted) }) ||
		slices.ContainsFunc(n.members, func(m member) bool { return mentions(m.value, wanted) })
}

// fallback returns what takes the place of a refused object that has no earlier
// valid version, or nil. Doing without a security rule would open what it closes.
func (d *decoder) fallback() (spec proto.Message, effect string) {
	faulty := func(part string) bool {
		return slices.ContainsFunc(d.Faults, func(field string) bool { return strings.Contains(field, part) })
	}
	selector := func(own *typev1.WorkloadSelector) *typev1.WorkloadSelector {
		if faulty("elector") { // Also a misspelt one.
			return nil
		}
		return own
	}
	// What is for a gateway closes that and no workload, as long as it can be told which.
	targets := func(own *typev1.WorkloadSelector, one *typev1.PolicyTargetReference, many []*typev1.PolicyTargetReference) []*typev1.PolicyTargetReference {
		if len(many) == 0 && one != nil {
			many = []*typev1.PolicyTargetReference{one}
		}
		isLost := func(target *typev1.PolicyTargetReference) bool {
			return target.GetKind() == "" || target.GetName() == ""
		}
		if own != nil || faulty("elector") || slices.ContainsFunc(many, isLost) {
			return nil
		}
		return many
	}
	switch spec := d.object.Spec.(type) {
	case *security.RequestAuthentication:
		closed := &security.RequestAuthentication{Selector: selector(spec.GetSelector()), TargetRefs: targets(spec.GetSelector(), spec.GetTargetRef(), spec.GetTargetRefs())}
		return closed, "the sidecars and gateways that it selects deny every HTTP request"
	case *security.PeerAuthentication:
		return &security.PeerAuthentication{Selector: selector(spec.GetSelector()), Mtls: strictMTLS}, "the workloads that it selects are STRICT"
	case *security.AuthorizationPolicy:
		closed := &security.AuthorizationPolicy{Selector: selector(spec.GetSelector()), TargetRefs: targets(spec.GetSelector(), spec.GetTargetRef(), spec.GetTargetRefs())}
		onlyRules := !slices.ContainsFunc(d.Faults, func(field string) bool { return !strings.HasPrefix(field, "spec.rules") })
		switch action := spec.GetAction(); {
		case action == security.AuthorizationPolicy_AUDIT && !faulty("spec.action"):
			return nil, ""
		case onlyRules && action == security.AuthorizationPolicy_ALLOW:
			return closed, "it allows no call"
		}
		closed.Action, closed.Rules = security.AuthorizationPolicy_DENY, []*security.Rule{{}}
		return closed, "the workloads that it selects deny every call"
	case *networking.Gateway:
		if closed := closedServers(spec); len(closed) > 0 && (d.object.Ref.File != "" || faulty(".tls")) {
			return &networking.Gateway{Selector: spec.GetSelector(), Servers: closed}, "its TLS servers close the connections for their hosts"
		}
	case *networking.Sidecar:
		policy := spec.GetOutboundTrafficPolicy()
		if d.lostRegistryOnly || faulty("outboundTrafficPolicy") || policy != nil && policy.GetMode() == registryOnly.GetMode() {
			closed := &networking.Sidecar{WorkloadSelector: spec.GetWorkloadSelector(), OutboundTrafficPolicy: registryOnly}
			if faulty("elector") {
				closed.WorkloadSelector = nil
			}
			return closed, "all that counts of it is that its sidecars refuse unknown destinations"
		}
	case *networking.DestinationRule:
		if tls := firstTLS(spec); (tls != nil || d.lostTLS || faulty(".tls")) && spec.GetHost() != "" && !faulty("spec.host") {
			exportTo := spec.GetExportTo()
			if faulty("exportTo") {
				exportTo = nil
			}
			if tls == nil || faulty(".tls") {
				tls = meshTLS
			}
			return &networking.DestinationRule{
				Host: spec.GetHost(), ExportTo: exportTo, WorkloadSelector: selector(spec.GetWorkloadSelector()),
				TrafficPolicy: &networking.TrafficPolicy{Tls: tls},
			}, "all that counts of it is that the host needs TLS"
		}
	}
	return nil, ""
}

// closedServers returns servers that lack their settings, and so keep their hosts from a wider one.
func closedServers(spec *networking.Gateway) (closed []*networking.Server) {
	for _, server := range spec.GetServers() {
		port := server.GetPort()
		if protocol := strings.ToUpper(port.GetProtocol()); (protocol == "HTTPS" || protocol == "TLS") && port.GetNumber() > 0 && port.GetNumber() <= math.MaxUint16 {
			closed = append(closed, &networking.Server{Port: port, Hosts: server.GetHosts()})
		}
	}
	return closed
}

// wasAdmitted reports whether a refused object is a cluster's, and was taken there as sound.
func (r *Result) wasAdmitted() bool { return r.Ref.File == "" && !r.Invalid }

// supersedes reports whether the fallback must replace the last valid version too.
// Whoever made an edit that was admitted counts on it, and it may have closed something.
func (r *Result) supersedes(previous *Object) bool {
	old, isRule := previous.Spec.(*networking.DestinationRule)
	if !isRule {
		return r.wasAdmitted()
	}
	fallback := r.Fallback.Spec.(*networking.DestinationRule)
	return r.wasAdmitted() && (old.GetHost() != fallback.GetHost() || !proto.Equal(firstTLS(old), firstTLS(fallback)))
}

// firstTLS returns the first settings of a rule that turn TLS on, or nil.
func firstTLS(spec *networking.DestinationRule) *networking.ClientTLSSettings {
	policies := []*networking.TrafficPolicy{spec.GetTrafficPolicy()}
	for _, subset := range spec.GetSubsets() {
		policies = append(policies, subset.GetTrafficPolicy())
	}
	var all []*networking.ClientTLSSettings
	for _, policy := range policies {
		all = append(all, policy.GetTls())
		for _, forPort := range policy.GetPortLevelSettings() {
			all = append(all, forPort.GetTls())
		}
	}
	for _, tls := range all {
		if tls.GetMode() != networking.ClientTLSSettings_DISABLE {
			return tls
		}
	}
	return nil
}
