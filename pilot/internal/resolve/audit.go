package resolve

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

// Audit finds the faults that show only when objects are put together. It asks the resolver
// what sample clients would get, so it has no precedence of its own. It takes objects as
// they come from files; a server has them indexed already, and calls ConfigIndex.Audit.
type Audit struct {
	Settings
	// Rules holds the objects for which IsRule is true.
	Rules []*config.Object
	// Services holds the definitions of each host.
	Services map[string][]*model.Service
	// Partial means that the mesh may have other services, as when these come from files.
	Partial bool
}

// auditor is one run of an audit, and the Catalog of its resolvers.
type auditor struct {
	Settings
	Partial     bool
	rules       *ConfigIndex
	services    Services
	hostConfigs map[string]HostConfig
	findings    []model.Finding
	// routed and governed hold the hosts of the VirtualServices and DestinationRules that were looked at.
	routed, governed map[string]bool
	// unchecked holds the hosts that may or may not exist.
	unchecked map[string]bool

	hints         hints
	sampled       map[sampledRules][]sample
	peers         peerAudit
	tlsPlaces     map[*networking.ClientTLSSettings]mismatch
	tlsMismatches map[mismatch][]string
}

func newAuditor(rules *ConfigIndex, services Services) *auditor {
	return &auditor{
		Settings: rules.mesh.Settings, rules: rules, services: services, hostConfigs: map[string]HostConfig{},
		routed: map[string]bool{}, governed: map[string]bool{}, unchecked: map[string]bool{},
		hints: newHints(), sampled: map[sampledRules][]sample{}, peers: newPeerAudit(),
		tlsPlaces: map[*networking.ClientTLSSettings]mismatch{}, tlsMismatches: map[mismatch][]string{},
	}
}

// Findings runs the audit.
func (audit Audit) Findings() []model.Finding {
	var services Services
	for host, definitions := range audit.Services {
		services = services.With(host, definitions)
	}
	a := newAuditor(NewConfigIndex(audit.Settings).Replace(audit.Rules), services)
	a.Partial = audit.Partial
	return a.everything()
}

// Audit returns the findings of a whole mesh.
func (r *ConfigIndex) Audit(services Services) []model.Finding {
	return newAuditor(r, services).everything()
}

func (a *auditor) everything() []model.Finding {
	for object := range a.rules.objects.under("") {
		a.object(object)
	}
	if a.rules.objects.len() > 0 {
		for host := range a.services.Matching("*") {
			a.transports(host)
		}
	}
	a.conclude()
	a.definitions()
	return model.SortFindings(a.findings)
}

// maxPreviewedHosts bounds a preview of a rule that covers many. The audit that follows looks at all.
const maxPreviewedHosts = 256

// Preview returns the findings that an object would get from an audit, were it stored.
// It looks only at the hosts and the workloads that the object is about.
func (r *ConfigIndex) Preview(object *config.Object, services Services) []model.Finding {
	rules, _ := r.With(Edits{object.Key(): object})
	a := newAuditor(rules, services)
	a.object(object)
	previewed := 0
	for host := range a.transportsOf(object) {
		if previewed++; previewed > maxPreviewedHosts {
			break
		}
		a.transports(host)
	}
	if spec, ok := object.Spec.(*networking.VirtualService); ok && len(spec.GetHosts()) == 0 {
		for root := range rules.rootsOf(objectName{object.Ref.Namespace, object.Ref.Name}) {
			a.object(root.Object)
		}
	}
	a.conclude()
	return model.SortFindings(slices.DeleteFunc(a.findings, func(f model.Finding) bool { return f.Object != object.Ref }))
}

func (a *auditor) object(object *config.Object) {
	if object.Unread {
		return
	}
	switch spec := object.Spec.(type) {
	case *networking.VirtualService:
		rule := virtualService{Object: object, spec: spec}
		for _, host := range a.virtualService(rule) {
			a.routed[host] = true
		}
		a.orphan(rule)
	case *networking.DestinationRule:
		a.governed[a.destinationRule(object, spec)] = true
	case *networking.Sidecar:
		a.sidecar(object, spec)
	case *security.PeerAuthentication:
		a.peerAuthentication(object, spec)
	case *security.AuthorizationPolicy:
		a.provider(object, spec)
		a.identityTests(object, spec)
	}
}

// orphan reports a delegate that nothing delegates to.
func (a *auditor) orphan(rule virtualService) {
	if len(rule.spec.GetHosts()) > 0 {
		return
	}
	for range a.rules.rootsOf(rule.name()) {
		return
	}
	a.warn(rule.Object, "spec.hosts", "it has no hosts, and no VirtualService of the mesh delegates to it", noEffect)
}

// conclude reports what takes more than one object or host to tell.
func (a *auditor) conclude() {
	for host := range a.routed {
		a.conflictingRoutes(host)
	}
	for host := range a.governed {
		a.conflictingPolicies(host)
	}
	for m, targets := range a.tlsMismatches {
		slices.Sort(targets)
		a.warn(m.object, m.field, m.cause+": "+some(slices.Compact(targets)), m.effect)
	}
}

const noEffect = "the rule has no effect"

// HostConfig implements Catalog.
func (a *auditor) HostConfig(host string) HostConfig {
	p, ok := a.hostConfigs[host]
	if !ok {
		p = a.rules.HostConfig(host, a.services.Of(host))
		a.hostConfigs[host] = p
	}
	return p
}

func (a *auditor) resolver(client *model.TrackedProxy) Resolver {
	return Resolver{Catalog: a, Domain: a.Domain, Client: client}
}

func (a *auditor) warn(object *config.Object, field, cause, effect string) {
	a.findings = append(a.findings, object.Finding(model.Warning, field, cause, effect))
}

// definitions reports on the definitions. A server has HostConfig.Findings already, and
// would drown in the port names of services that no rule is about.
func (a *auditor) definitions() {
	if !a.Partial {
		for _, p := range a.hostConfigs {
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
	for host := range a.services.Matching("*") {
		a.findings = append(a.findings, a.HostConfig(host).Findings()...)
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
	if !a.Partial || len(a.services.Of(host)) > 0 {
		return false
	}
	if namespace := namespaceOf(host); a.services.byHost.len() > 0 && (namespace == "" || a.anyService(a.hostsOf(namespace))) {
		return false
	}
	a.unchecked[host] = true
	return true
}

// hostsOf returns the pattern for the hosts that have a namespace in their name.
func (a *auditor) hostsOf(namespace string) string {
	return model.ClusterLocalKey("*", namespace, a.Domain).Host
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
