package analysis

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

func (a *auditor) liveAuthorization(policy *ir.Authorization) {
	namespace := a.reachOf(policy.Source)
	if policy.Fallback || !a.census().complete || a.selector(policy.Source, "spec.selector", namespace, policy.Selector) {
		return
	}
	if policy.DecidesOnWorkloads() {
		a.enforcers(policy.Source, namespace, policy.Selector)
	}
	for i, rule := range policy.Rules {
		for field, test := range testsOf(rule, model.ItemPath("spec.rules", i)) {
			for _, value := range test.Values {
				if cause := a.matchesNothing(policy, test, value); cause != "" {
					a.warn(model.CodeRuleMatchesNothing, policy.Source, field, cause, "no call of a known workload has this value")
					break
				}
			}
		}
	}
}

// testsOf yields a rule's tests under their fields.
func testsOf(rule ir.AuthorizationRule, path string) iter.Seq2[string, ir.Test] {
	return func(yield func(string, ir.Test) bool) {
		for _, list := range testLists(rule) {
			for i, tests := range list.items {
				for _, test := range tests {
					if !yield(list.field(path, i, test), test) {
						return
					}
				}
			}
		}
	}
}

// testList is a rule's from, to or when.
type testList struct {
	name, inner string
	items       []ir.Tests
}

func testLists(rule ir.AuthorizationRule) [3]testList {
	return [...]testList{{"from", ".source", rule.From}, {"to", ".operation", rule.To}, {"when", "", rule.When}}
}

func (l testList) field(rule string, index int, test ir.Test) string {
	return strings.TrimSuffix(model.ItemPath(rule+"."+l.name, index)+l.inner+"."+test.Field, ".")
}

func (a *auditor) livePeerAuthentication(policy *ir.PeerAuthentication) {
	namespace := policy.Ref.Namespace
	if policy.Fallback || namespace == a.mesh.RootNamespace() || a.selector(policy.Source, "spec.selector", namespace, policy.Selector) {
		return
	}
	for _, port := range slices.Sorted(maps.Keys(policy.Ports)) {
		if cause := a.servicePortFault(namespace, policy.Selector, port); cause != "" {
			a.warn(model.CodeRuleMatchesNothing, policy.Source, fmt.Sprint("spec.portLevelMtls.", port), cause, "this mode holds for no call")
		}
	}
}

// enforcers reports a policy that selects only pods which nothing guards.
func (a *auditor) enforcers(policy *ir.Source, namespace string, selector model.Labels) {
	mayEnforce := func(r *Resident) bool { return r.Dataplane != model.NoDataplane }
	if c := a.census(); c.first(namespace, selector, mayEnforce) == nil && c.first(namespace, selector, anyResident) != nil {
		a.warn(model.CodePolicyNotEnforced, policy, "spec.selector", "none of the pods that it selects has a sidecar or an agent", "they take every call")
	}
}

// matchesNothing says why one value of a test is that of no call, or returns "".
func (a *auditor) matchesNothing(policy *ir.Authorization, test ir.Test, value string) string {
	if strings.Contains(value, "*") && !strings.HasPrefix(value, "spiffe://") {
		return ""
	}
	switch test.Attribute {
	case ir.SourceNamespace:
		if namespaces := a.census().byNamespace; len(namespaces[value]) == 0 {
			return fmt.Sprintf("no workload runs in namespace %.63q%s", value, a.hints.suggest(value, maps.Keys(namespaces)))
		}
	case ir.SourceServiceAccount:
		namespace, account, qualified := strings.Cut(value, "/")
		if !qualified {
			namespace, account = policy.Ref.Namespace, value
		}
		return a.unknownAccount(namespace, account)
	case ir.SourcePrincipal:
		return a.unknownPrincipal(value)
	case ir.DestinationPort:
		if port, err := strconv.ParseUint(value, 10, 16); err == nil {
			return a.servicePortFault(a.reachOf(policy.Source), policy.Selector, uint16(port))
		}
	}
	return ""
}

func (a *auditor) unknownPrincipal(principal string) string {
	parts := strings.Split(principal, "/")
	if strings.HasPrefix(principal, "spiffe://") {
		return fmt.Sprintf("a principal is written without spiffe://, unlike %.200q", principal)
	}
	ofMesh := parts[0] == ir.DefaultTrustDomain || slices.Contains(a.index.TrustDomains(), parts[0])
	switch wellFormed := len(parts) == 5 && parts[1] == "ns" && parts[3] == "sa"; {
	case !wellFormed && (ofMesh || !strings.Contains(parts[0], ".")):
		return fmt.Sprintf("%.200q is not of the form TRUST_DOMAIN/ns/NAMESPACE/sa/ACCOUNT", principal)
	case !wellFormed:
		return ""
	case ofMesh:
		return a.unknownAccount(parts[2], parts[4])
	case a.accountsIn(parts[2])[parts[4]]:
		return fmt.Sprintf("the trust domain of %s/%s is %s, and not %.100q", parts[2], parts[4], a.index.TrustDomains()[0], parts[0])
	default:
		return "" // It may be of another mesh.
	}
}

func (a *auditor) unknownAccount(namespace, account string) string {
	switch accounts := a.accountsIn(namespace); {
	case accounts[account]:
		return ""
	case len(accounts) == 0:
		return fmt.Sprintf("no workload runs in namespace %.63q%s", namespace, a.hints.suggest(namespace, maps.Keys(a.census().byNamespace)))
	default:
		return fmt.Sprintf("no workload in namespace %s runs as the service account %.100q%s", namespace, account, a.hints.suggest(account, maps.Keys(accounts)))
	}
}

func (a *auditor) accountsIn(namespace string) map[string]bool {
	c := a.census()
	if c.accounts[namespace] == nil && namespace != everywhere {
		c.accounts[namespace] = map[string]bool{}
		for _, r := range c.byNamespace[namespace] {
			c.accounts[namespace][r.account()] = true
		}
	}
	return c.accounts[namespace]
}

// servicePortFault says that a policy names a Service's port, where all workloads that it selects listen on another. Or else it returns "".
func (a *auditor) servicePortFault(namespace string, selector model.Labels, port uint16) string {
	if selector.Empty() {
		return ""
	}
	key := sample{namespace, selector}
	if a.portFaults[key] == nil {
		a.portFaults[key] = a.portFaultsOf(namespace, selector)
	}
	return a.portFaults[key][port]
}

// portFaultsOf keeps the least cause of each port, so that the order of the workloads does not matter.
func (a *auditor) portFaultsOf(namespace string, selector model.Labels) map[uint16]string {
	faults := map[uint16]string{}
	for r := range a.census().selected(namespace, selector) {
		proxy := r.proxy()
		for number, service := range a.resolver(proxy.Track()).TargetPorts() {
			faults[number] = ""
			if earlier, has := faults[service.Port]; !has || earlier != "" {
				cause := fmt.Sprintf("%d is a port of %s, but policies go by the workload's own, which is %d", service.Port, service.Host, number)
				faults[service.Port] = min(cause, cmp.Or(earlier, cause))
			}
		}
	}
	return faults
}
