package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Audit finds the faults that show only when objects are put together. It asks
// the resolver what sample clients would get, so it has no precedence of its own.
type Audit struct {
	Settings
	// Rules holds the objects for which IsRule is true.
	Rules []*config.Object
	// Services holds the definitions of each host.
	Services map[string][]*model.Service
	// Partial means that the mesh may have other services, as when these come from files.
	Partial bool
}

// auditor is one run of an Audit, and the Catalog of its resolvers.
type auditor struct {
	Audit
	rules    *Rules
	plans    map[string]Plan
	findings []model.Finding
	// hostsIn lists the hosts by the namespace in their name, which may be "".
	hostsIn map[string][]string
	hints   map[string]string
	// unchecked holds the hosts that may or may not exist.
	unchecked map[string]bool
	delegated map[*config.Object]bool
}

// Findings runs the audit. It reorders the slices that it was given.
func (audit Audit) Findings() []model.Finding {
	a := &auditor{
		Audit: audit, rules: NewRules(audit.Settings).Replace(audit.Rules), plans: map[string]Plan{},
		hostsIn: map[string][]string{}, hints: map[string]string{}, unchecked: map[string]bool{}, delegated: map[*config.Object]bool{},
	}
	for host := range a.Services {
		a.hostsIn[namespaceOf(host)] = append(a.hostsIn[namespaceOf(host)], host)
	}
	routed, governed := map[string]bool{}, map[string]bool{}
	for _, object := range a.Rules {
		switch spec := object.Spec.(type) {
		case *networking.VirtualService:
			for _, host := range a.virtualService(virtualService{Object: object, spec: spec}) {
				routed[host] = true
			}
		case *networking.DestinationRule:
			governed[a.destinationRule(object, spec)] = true
		case *networking.Sidecar:
			a.sidecar(object, spec)
		case *security.PeerAuthentication:
			a.peerAuthentication(object, spec)
		case *security.AuthorizationPolicy:
			a.provider(object, spec)
			a.identityTests(object, spec)
		}
	}
	a.transports()
	for host := range routed {
		a.rivalRoutes(host)
	}
	for host := range governed {
		a.rivalPolicies(host)
	}
	for _, delegate := range a.rules.delegates {
		if !a.delegated[delegate.Object] {
			a.warn(delegate.Object, "spec.hosts", "it has no hosts, and no VirtualService of the mesh delegates to it", noEffect)
		}
	}
	a.services()
	return model.SortFindings(a.findings)
}

const noEffect = "the rule has no effect"

// Plan implements Catalog.
func (a *auditor) Plan(host string) Plan {
	p, ok := a.plans[host]
	if !ok {
		p = a.rules.Plan(host, a.Services[host])
		a.plans[host] = p
	}
	return p
}

func (a *auditor) resolver(client *model.Viewer) Resolver {
	return Resolver{Catalog: a, Domain: a.Domain, Client: client}
}

func (a *auditor) warn(object *config.Object, field, cause, effect string) {
	a.findings = append(a.findings, object.Finding(model.Warning, field, cause, effect))
}

// services reports on the definitions. A server has Plan.Findings already, and
// would drown in the port names of services that no rule is about.
func (a *auditor) services() {
	if !a.Partial {
		for _, p := range a.plans {
			for _, service := range p.services {
				for _, port := range service.Ports {
					if finding, ok := ProtocolFinding(service, port); ok {
						a.findings = append(a.findings, finding)
					}
				}
			}
		}
		return
	}
	for host := range a.Services {
		a.findings = append(a.findings, a.Plan(host).Findings()...)
	}
	if len(a.unchecked) > 0 {
		a.findings = append(a.findings, model.Finding{
			Severity: model.Warning, Cause: "these hosts and their ports could not be checked: " + some(slices.Sorted(maps.Keys(a.unchecked))),
			Effect: "they are taken to exist (to check them, pass their Services or ServiceEntries too)",
		})
	}
}

// ProtocolFinding reports a port of a Kubernetes Service for which Istio's protocol selection gives nothing.
func ProtocolFinding(service *model.Service, port model.Port) (model.Finding, bool) {
	if service.Origin.Kind != "Service" || config.IsProtocol(port.Protocol) {
		return model.Finding{}, false
	}
	cause := fmt.Sprintf("port %d has no appProtocol, and its name %.60q does not start with a protocol, as grpc-api does", port.Number, port.Name)
	if port.Protocol != "" {
		cause = fmt.Sprintf("port %d has the appProtocol %.60q, which Istio does not know", port.Number, strings.ToLower(port.Protocol))
	}
	return model.Finding{
		Severity: model.Warning, Object: service.Origin, Field: "spec.ports", Cause: cause,
		Effect: "gRPC clients are served all the same, but Envoy speaks HTTP/1.1 to it",
	}, true
}

// mayExist reports, and notes, a host that is undefined only for all we know.
// Files that define a service of a namespace are taken to define them all.
func (a *auditor) mayExist(host string) bool {
	if !a.Partial || len(a.Services[host]) > 0 {
		return false
	}
	if namespace := namespaceOf(host); len(a.Services) > 0 && (namespace == "" || len(a.hostsIn[namespace]) > 0) {
		return false
	}
	a.unchecked[host] = true
	return true
}

// noService says that a host is undefined, and names the nearest that is.
func (a *auditor) noService(host string) string {
	hint, ok := a.hints[host]
	if !ok {
		hint = a.nearestHost(host)
		a.hints[host] = hint
	}
	return "there is no service " + host + hint
}

func (a *auditor) nearestHost(host string) string {
	if full := expandShortName(host, "", a.Domain); len(a.Services[full]) > 0 {
		return fmt.Sprintf(" (did you mean %q? a rule's host is expanded only if it has no dot)", full)
	}
	namespace := namespaceOf(host)
	candidates := slices.Sorted(slices.Values(a.hostsIn[namespace]))
	if namespace == "" {
		return config.Suggest(host, candidates)
	}
	// The suffix that they share would make any two names look near.
	for i := range candidates {
		candidates[i], _, _ = strings.Cut(candidates[i], ".")
	}
	name, _, _ := strings.Cut(host, ".")
	if hint := config.Suggest(name, candidates); hint != "" && !slices.Contains(candidates, name) {
		return hint
	}
	for _, other := range slices.Sorted(maps.Keys(a.hostsIn)) {
		if full := model.ClusterLocalKey(name, other, a.Domain).Host; len(a.Services[full]) > 0 {
			return fmt.Sprintf(" (did you mean %q?)", full)
		}
	}
	return ""
}

// some joins the first few of a list.
func some(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// nameOf names a rule in another's finding.
func nameOf(object *config.Object) string {
	return object.Ref.Kind + " " + object.Ref.Namespace + "/" + object.Ref.Name
}
