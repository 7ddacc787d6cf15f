package gatewayapi

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// PolicyOutcome is that of a BackendTLSPolicy.
type PolicyOutcome struct {
	Outcome
	// Conditions is by host. They hold for each Gateway that routes there.
	Conditions map[string][]metav1.Condition
}

// BackendTLS returns nil for a policy that does not exist. One that is not valid still keeps its backends from plaintext.
func (t Translator) BackendTLS(id model.ObjectID) *PolicyOutcome {
	object := t.Object(id)
	policy, exists := object.Resource.(*v1.BackendTLSPolicy)
	if !exists {
		return nil
	}
	outcome := &PolicyOutcome{Conditions: map[string][]metav1.Condition{}}
	tls, refusal, unresolved := t.clientTLS(object, policy.Spec.Validation)
	outcome.report(object, "spec.validation", cmp.Or(unresolved, refusal), "unless other roots are valid, gateways do not call the backends")
	translated := &ir.BackendTLS{Source: &object.Source, TLS: tls, Closed: refusal.exists()}
	for i, target := range policy.Spec.TargetRefs {
		field := model.ItemPath("spec.targetRefs", i)
		if target.Group != "" || target.Kind != "Service" {
			outcome.report(object, field, FaultOf(v1.PolicyReasonInvalid, "expected a Service, found %.63q", target.Kind), "the target is ignored")
			continue
		}
		port := ir.NamedPort{Host: t.hostOf(id.Namespace, string(target.Name)), Name: or(target.SectionName, "")}
		translated.Ports = append(translated.Ports, port)
		own := t.targetFault(id, target, port)
		outcome.report(object, field, own, "this policy has no effect on the target")
		if _, set := outcome.Conditions[port.Host]; !set || own.exists() {
			outcome.Conditions[port.Host] = []metav1.Condition{cmp.Or(own, refusal).Condition(accepted), unresolved.Condition(resolvedRefs)}
		}
	}
	outcome.Objects = []ir.Object{translated}
	return outcome
}

func (t Translator) targetFault(policy model.ObjectID, target v1.LocalPolicyTargetReferenceWithSectionName, port ir.NamedPort) Fault {
	isSame := func(other v1.LocalPolicyTargetReferenceWithSectionName) bool {
		return other.LocalPolicyTargetReference == target.LocalPolicyTargetReference && or(other.SectionName, "") == port.Name
	}
	for _, rival := range t.Listed(policiesOf(policy.Namespace, string(target.Name))) {
		if rival.Source.Ref.ID() == policy {
			break
		}
		if slices.ContainsFunc(rival.Resource.(*v1.BackendTLSPolicy).Spec.TargetRefs, isSame) {
			return FaultOf(v1.PolicyReasonConflicted, "%s is older, and has the same target", rival.Source.Name())
		}
	}
	service := t.Service(port.Host)
	if service != nil && service.Resolution == model.Alias && t.Service(service.AliasFor) != nil {
		return FaultOf(v1.PolicyReasonInvalid, "the Service is only another name for %.253s, which needs the policy itself", service.AliasFor)
	}
	if service != nil && port.Name != "" && !slices.ContainsFunc(service.Ports, func(own model.Port) bool { return own.Name == port.Name }) {
		return FaultOf(v1.PolicyReasonTargetNotFound, "the Service has no port named %.63q", port.Name)
	}
	return Fault{}
}

func (t Translator) clientTLS(object Object, validation v1.BackendTLSPolicyValidation) (tls ir.ClientTLS, refusal, unresolved Fault) {
	tls = ir.ClientTLS{Mode: ir.SimpleTLS, SNI: string(validation.Hostname)}
	names := []string{tls.SNI}
	if len(validation.SubjectAltNames) > 0 {
		names = nil
	}
	for _, name := range validation.SubjectAltNames {
		names = append(names, cmp.Or(string(name.Hostname), string(name.URI)))
	}
	if !isHostname(tls.SNI) || slices.Contains(names, "") {
		return ir.ClientTLS{Mode: ir.SimpleTLS}, FaultOf(v1.PolicyReasonInvalid, "it needs a hostname, and no empty subjectAltNames"), unresolved
	}
	tls.SubjectAltNames = model.ListOf(names...)
	for _, ref := range validation.CACertificateRefs {
		id := model.ObjectID{Kind: string(ref.Kind), Namespace: object.Source.Ref.Namespace, Name: string(ref.Name)}
		roots, fault := t.roots(object.Source.Ref, ref.Group, id, string(v1.BackendTLSPolicyReasonInvalidKind))
		tls.Roots, unresolved = tls.Roots+string(roots), cmp.Or(unresolved, fault)
	}
	if tls.Roots == "" && (len(validation.CACertificateRefs) > 0 || or(validation.WellKnownCACertificates, "") != string(v1.WellKnownCACertificatesSystem)) {
		refusal = FaultOf(v1.BackendTLSPolicyReasonNoValidCACertificate, "it has no valid caCertificateRefs, nor wellKnownCACertificates: System")
	}
	return tls, refusal, unresolved
}
