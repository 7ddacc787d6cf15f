package resolve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// provider reports a CUSTOM policy whose provider leads nowhere.
func (a *auditor) provider(object *config.Object, spec *security.AuthorizationPolicy) {
	const field, effect = "spec.provider.name", "the calls that the policy matches are denied"
	name := spec.GetProvider().GetName()
	if name == "" {
		return
	}
	if a.Partial && a.rules.mesh.config == nil {
		a.warn(object, field, "there is no MeshConfig to look the provider up in", "it is taken to exist (to check it, pass --meshConfig)")
	} else if cause := a.providerFault(name); cause != "" {
		a.findings = append(a.findings, object.Finding(model.Error, field, cause, effect))
	}
}

func (a *auditor) providerFault(name string) string {
	var known []string
	for _, provider := range a.rules.mesh.config.GetExtensionProviders() {
		if known = append(known, provider.GetName()); provider.GetName() != name {
			continue
		}
		http, grpc := provider.GetEnvoyExtAuthzHttp(), provider.GetEnvoyExtAuthzGrpc()
		if http == nil && grpc == nil {
			return fmt.Sprintf("provider %.80q is neither envoyExtAuthzHttp nor envoyExtAuthzGrpc", name)
		}
		if cause := a.providerServiceFault(cmp.Or(http.GetService(), grpc.GetService()), cmp.Or(http.GetPort(), grpc.GetPort())); cause != "" {
			return fmt.Sprintf("provider %.80q: %s", name, cause)
		}
		return ""
	}
	return fmt.Sprintf("MeshConfig's extensionProviders has no %.80q%s", name, suggest.Hint(name, known))
}

// providerServiceFault resolves NAMESPACE/HOSTNAME, or a hostname that only one namespace defines.
func (a *auditor) providerServiceFault(reference string, port uint32) string {
	namespace, host, qualified := strings.Cut(reference, "/")
	if !qualified {
		namespace, host = "", reference
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if host == "" || qualified && namespace == "" || strings.ContainsFunc(host, func(c rune) bool { return c == '/' || c <= ' ' }) {
		return fmt.Sprintf("expected its service as HOSTNAME or NAMESPACE/HOSTNAME, found %.80q", reference)
	}
	var namespaces []string
	var service *model.Service
	for _, defined := range a.services.Of(host) {
		if namespaces = append(namespaces, defined.Namespace); !qualified || defined.Namespace == namespace {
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
		return fmt.Sprintf("%s is not defined in namespace %.63q, but in %s", host, namespace, some(namespaces))
	case !qualified && len(namespaces) > 1:
		return fmt.Sprintf("%s is defined in several namespaces (%s), so it must be written NAMESPACE/HOSTNAME", host, some(namespaces))
	}
	if _, ok := portOf(service, uint16(port)); !ok || port != uint32(uint16(port)) {
		return fmt.Sprintf("%s has no port %d (it has %s)", host, port, portList(service))
	}
	return ""
}

// identityTests reports the rules that ask who the caller is where a server may not know.
func (a *auditor) identityTests(object *config.Object, spec *security.AuthorizationPolicy) {
	if !enforced(object, spec) || !a.knowsPeerModes() || !a.selectsPlaintext(object.Ref.Namespace, spec.GetSelector().GetMatchLabels()) {
		return
	}
	effect := "on a plaintext port such a test fails, so it allows no call"
	if spec.GetAction() != security.AuthorizationPolicy_ALLOW {
		effect = "on a plaintext port such a test counts as met, so it denies every caller"
	}
	for i, rule := range spec.GetRules() {
		var tests []config.Test
		for _, from := range rule.GetFrom() {
			tests = slices.AppendSeq(tests, config.SourceTests(from.GetSource()))
		}
		for _, when := range rule.GetWhen() {
			tests = slices.AppendSeq(tests, config.ConditionTests(when))
		}
		if slices.ContainsFunc(tests, config.Test.OfIdentity) {
			a.warn(object, model.ItemPath("spec.rules", i), "it tests the caller's identity, but not all ports of the selected workloads are STRICT", effect)
		}
	}
}

// selectsPlaintext reports whether a policy covers a port that is not STRICT.
func (a *auditor) selectsPlaintext(namespace string, selector map[string]string) bool {
	namespaces := []string{namespace}
	if mesh := a.rules.mesh; namespace == mesh.rootNamespace() {
		namespaces = slices.AppendSeq(namespaces, mesh.peerAuthentications.namespaces())
	}
	return slices.ContainsFunc(namespaces, func(namespace string) bool { return a.serversOf(namespace, selector).anyPlaintext() })
}
