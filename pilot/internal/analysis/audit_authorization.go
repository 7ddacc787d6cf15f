package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// provider reports a CUSTOM policy whose provider leads nowhere.
func (a *auditor) provider(policy *ir.Authorization) {
	const field, effect = "spec.provider.name", "the calls that the policy matches are denied"
	name := policy.Provider
	if name == "" {
		return
	}
	if a.partial && a.mesh.Config == ir.DefaultMesh {
		a.warn(model.CodeUnknownReference, policy.Source, field, "there is no MeshConfig to look the provider up in", "it is taken to exist (to check it, pass --meshConfig)")
	} else if cause := a.providerFault(name); cause != "" {
		a.findings = append(a.findings, policy.Finding(model.Error, field, cause, effect).Coded(model.CodeUnknownReference))
	}
}

func (a *auditor) providerFault(name string) string {
	switch providers := a.mesh.Config.ProvidersNamed(name); {
	case len(providers) == 0:
		var known []string
		for _, provider := range a.mesh.Config.Providers {
			known = append(known, provider.Name)
		}
		return fmt.Sprintf("MeshConfig's extensionProviders has no %.80q%s", name, suggest.Hint(name, known))
	case len(providers) > 1:
		return fmt.Sprintf("MeshConfig's extensionProviders has more than one %.80q", name)
	case !providers[0].Authorizer.IsSet():
		return fmt.Sprintf("provider %.80q is neither envoyExtAuthzHttp nor envoyExtAuthzGrpc", name)
	default:
		authorizer := providers[0].Authorizer.Get()
		if cause := cmp.Or(authorizer.Fault, a.providerServiceFault(authorizer)); cause != "" {
			return fmt.Sprintf("provider %.80q: %s", name, cause)
		}
		return ""
	}
}

// providerServiceFault resolves NAMESPACE/HOSTNAME, or a hostname that only one namespace defines.
func (a *auditor) providerServiceFault(authorizer ir.Authorizer) string {
	namespace, host, ok := authorizer.ServiceName()
	if !ok {
		return fmt.Sprintf("expected its service as HOSTNAME or NAMESPACE/HOSTNAME, found %.80q", authorizer.Service)
	}
	qualified, port := namespace != "", authorizer.Port
	var namespaces []string
	var service *model.DescribedService
	for _, defined := range a.services.Of(host) {
		namespaces = append(namespaces, defined.Namespace)
		if qualified && defined.Namespace == namespace || !qualified && (service == nil || resolve.OwnsHost(defined)) {
			service = defined
		}
	}
	slices.Sort(namespaces)
	switch {
	case a.mayExist(host):
		return ""
	case len(namespaces) == 0:
		return a.noService(host)
	case service == nil:
		return fmt.Sprintf("%s is not defined in namespace %.63q, but in %s", host, namespace, joinFirstFew(namespaces))
	case !qualified && len(namespaces) > 1 && !resolve.OwnsHost(service):
		return fmt.Sprintf("%s is defined in several namespaces (%s), so it must be written NAMESPACE/HOSTNAME", host, joinFirstFew(namespaces))
	}
	found, ok := resolve.PortOf(service, uint16(port))
	if !ok || port != uint32(uint16(port)) {
		return fmt.Sprintf("%s has no port %d (it has %s)", host, port, portList(service))
	}
	return resolve.AuthorizerFault(service, found, authorizer)
}

// identityTests reports the rules that ask who the caller is where a server may not know.
func (a *auditor) identityTests(policy *ir.Authorization) {
	if !policy.DecidesOnWorkloads() || !a.knowsPeerModes() || !a.selectsPlaintext(policy.Ref.Namespace, policy.Selector) {
		return
	}
	effect := "a plaintext caller has none: at a sidecar it matches no name, and at a gRPC server such a test fails, so it allows no call"
	if policy.Action != ir.Allow {
		effect = "a plaintext caller has none: at a sidecar it matches no name, and at a gRPC server such a test counts as met, so it denies every caller"
	}
	for i, rule := range policy.Rules {
		if slices.ContainsFunc(rule.Tests(), ir.Test.OfIdentity) {
			a.warn(model.CodeIdentityWithoutTLS, policy.Source, model.ItemPath("spec.rules", i), "it tests the caller's identity, but not all ports of the selected workloads are STRICT", effect)
		}
	}
}

// selectsPlaintext reports whether a policy covers a port that is not STRICT.
func (a *auditor) selectsPlaintext(namespace string, selector model.Labels) bool {
	namespaces := []string{namespace}
	if namespace == a.mesh.RootNamespace() {
		namespaces = slices.AppendSeq(namespaces, a.index.PeerAuthentications.Namespaces())
	}
	return slices.ContainsFunc(namespaces, func(namespace string) bool { return a.serversOf(namespace, selector).anyPlaintext() })
}
