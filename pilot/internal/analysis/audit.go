// Package analysis finds the faults that show only when objects are put together, and explains what a client gets.
// It asks the resolver what sample clients would get, so it has no precedence of its own.
package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
	"github.com/pilotd/pilotd/pilot/internal/xds/gen"
)

// auditor is one run of an audit.
type auditor struct {
	// partial means that the mesh may have other services, as when these come from files.
	partial  bool
	mesh     resolve.Mesh
	index    *resolve.ConfigIndex
	services resolve.Services
	// catalog caches what has been looked up, and so tells which hosts the rules are about.
	catalog  resolve.Recorder
	findings []model.Finding
	// routed and governed hold the hosts of the VirtualServices and DestinationRules that were looked at.
	routed, governed map[string]bool
	// unchecked holds the hosts that may or may not exist.
	unchecked map[string]bool

	gateways      []*ir.Gateway
	hints         hints
	sampled       map[sampledRules][]sample
	peers         peerAudit
	tlsMismatches map[mismatch][]string

	// The rest is set only where a server's view of the workloads is at hand.
	live       Live
	residents  *census
	classes    map[servicePort]map[endpointClass]bool
	vacancies  map[subsetOf]vacancy
	portFaults map[sample]map[uint16]string
}

func newAuditor(snapshot resolve.Snapshot) *auditor {
	return &auditor{
		mesh: snapshot.Index.Mesh, index: snapshot.Index, services: snapshot.Services, catalog: snapshot.Record(),
		routed: map[string]bool{}, governed: map[string]bool{}, unchecked: map[string]bool{},
		hints: newHints(), sampled: map[sampledRules][]sample{}, peers: newPeerAudit(),
		tlsMismatches: map[mismatch][]string{},
	}
}

// Audit returns the findings of a whole mesh.
func Audit(snapshot resolve.Snapshot) []model.Finding { return newAuditor(snapshot).auditAll() }

// AuditFiles is Audit for some files, beside which the mesh may have more.
func AuditFiles(snapshot resolve.Snapshot) []model.Finding {
	a := newAuditor(snapshot)
	a.partial = true
	return a.auditAll()
}

func (a *auditor) auditAll() []model.Finding {
	for object := range a.index.Objects() {
		a.checkObject(object)
	}
	if !a.index.Empty() {
		for host := range a.services.Matching("*") {
			a.transports(host)
		}
	}
	a.conclude()
	a.checkDefinitions()
	return model.SortFindings(a.findings)
}

// Concerns reports whether some edits hold routes that can change an audit, and whether they hold anything but routes.
// An audit has nothing to say of the Gateway API's routes at gateways.
func Concerns(before *resolve.ConfigIndex, edits ir.Edits) (routes, others bool) {
	for key, next := range edits {
		for _, object := range [...]ir.Object{before.Object(key), next} {
			if set, isRoutes := object.(*ir.RouteSet); isRoutes {
				routes = routes || !set.Merges || len(set.Services) > 0
			} else if object != nil {
				others = true
			}
		}
	}
	return routes, others
}

// maxPreviewedHosts bounds a preview of a rule that covers many. The audit that follows looks at all.
const maxPreviewedHosts = 256

// Preview returns the findings that an object would get from an audit, were it stored.
// It looks only at the hosts and the workloads that the object is about.
func Preview(snapshot resolve.Snapshot, object ir.Object) []model.Finding {
	snapshot.Index, _ = snapshot.Index.With(ir.EditsOf(object))
	a := newAuditor(snapshot)
	a.checkObject(object)
	previewed := 0
	for host := range a.transportsOf(object) {
		previewed++
		if previewed > maxPreviewedHosts {
			break
		}
		a.transports(host)
	}
	if set, ok := object.(*ir.RouteSet); ok && len(set.Hosts) == 0 {
		for root := range a.index.RootsOf(resolve.RouteSetOf(set).ObjectName()) {
			a.checkObject(root.Object)
		}
	}
	a.conclude()
	return model.SortFindings(slices.DeleteFunc(a.findings, func(f model.Finding) bool { return f.Object != object.Origin().Ref }))
}

func (a *auditor) checkObject(object ir.Object) {
	switch object := object.(type) {
	case *ir.Gateway:
		a.gateway(object)
	case *ir.RouteSet:
		set := resolve.RouteSetOf(object)
		if object.Merges {
			a.mergingRoutes(object)
			return
		}
		a.gatewayRoutes(set)
		for _, host := range a.routeSet(set) {
			a.routed[host] = true
		}
		a.checkOrphan(set)
	case *ir.BackendPolicy:
		a.governed[a.backendPolicy(object)] = true
	case *ir.Telemetry:
		a.telemetry(object)
	case *ir.Mesh:
		a.meshTelemetry(object)
	case *ir.Scope:
		a.scope(object)
	case *ir.PeerAuthentication:
		a.peerAuthentication(object)
	case *ir.Authorization:
		a.provider(object)
		a.identityTests(object)
	}
}

// checkOrphan reports a delegate that nothing delegates to.
func (a *auditor) checkOrphan(rule resolve.RouteSet) {
	if len(rule.Object.Hosts) > 0 {
		return
	}
	for range a.index.RootsOf(rule.ObjectName()) {
		return
	}
	a.warn(model.CodeUnknownReference, rule.Source, "spec.hosts", "it has no hosts, and no VirtualService delegates to it", noEffect)
}

// conclude reports what takes more than one object or host to tell.
func (a *auditor) conclude() {
	a.conflictingServers()
	for host := range a.routed {
		a.conflictingRoutes(host)
	}
	for host := range a.governed {
		a.conflictingPolicies(host)
	}
	for m, targets := range a.tlsMismatches {
		slices.Sort(targets)
		a.warn(model.CodeTLSMismatch, m.object, m.field, m.cause+": "+joinFirstFew(slices.Compact(targets)), m.effect)
	}
}

const noEffect = "the rule has no effect"

func (a *auditor) hostConfig(host string) resolve.HostConfig { return a.resolver(nil).Host(host) }

func (a *auditor) resolver(client *model.TrackedProxy) resolve.Resolver {
	return resolve.Resolver{Catalog: &a.catalog, Client: client, Lowering: gen.LoweringFor(true)}
}

func (a *auditor) warn(code model.Code, object *ir.Source, field, cause, effect string) {
	a.findings = append(a.findings, object.Finding(model.Warning, field, cause, effect).Coded(code))
}

// checkDefinitions reports services' unknown protocols and, for files, conflicting hosts. A server has HostConfig.Findings already, and
// would drown in the port names of services that no rule is about.
func (a *auditor) checkDefinitions() {
	if !a.partial {
		for _, config := range a.catalog.Read {
			host, _ := config.(resolve.HostInput)
			for _, service := range host.Services {
				for _, port := range service.Ports {
					if finding, ok := ProtocolFinding(service.Service, port); ok {
						a.findings = append(a.findings, finding)
					}
				}
			}
		}
		return
	}
	for host := range a.services.Matching("*") {
		a.findings = append(a.findings, a.hostConfig(host).Findings()...)
	}
	if len(a.unchecked) > 0 {
		a.findings = append(a.findings, model.Finding{
			Severity: model.Warning, Cause: "these hosts and their ports could not be checked: " + joinFirstFew(slices.Sorted(maps.Keys(a.unchecked))),
			Effect: "they are taken to exist (to check them, pass their Services or ServiceEntries too)",
		})
	}
}

// ProtocolFinding reports a port of a Kubernetes Service for which Istio's protocol selection gives nothing.
func ProtocolFinding(service *model.Service, port model.Port) (model.Finding, bool) {
	if service.Origin.Kind != "Service" || slices.Contains(model.Protocols, port.Protocol) {
		return model.Finding{}, false
	}
	cause := fmt.Sprintf("port %d has no appProtocol, and its name %.60q does not start with a protocol, as grpc-api does", port.Number, port.Name)
	if port.Protocol != "" {
		cause = fmt.Sprintf("port %d has the appProtocol %.60q, which Istio does not know", port.Number, strings.ToLower(port.Protocol))
	}
	return model.Finding{
		Severity: model.Warning, Code: model.CodeUnknownProtocol, Object: service.Origin, Field: "spec.ports", Cause: cause,
		Effect: "gRPC clients are served all the same, but a plain Envoy speaks HTTP/1.1 to it, and a sidecar sniffs each connection",
	}, true
}

// mayExist reports, and notes, a host that is undefined only for all we know.
// Files that define a service of a namespace are taken to define them all.
func (a *auditor) mayExist(host string) bool {
	if !a.partial || len(a.services.Of(host)) > 0 {
		return false
	}
	if namespace := resolve.NamespaceOf(host); !a.services.Empty() && (namespace == "" || a.anyService(a.hostsOf(namespace))) {
		return false
	}
	a.unchecked[host] = true
	return true
}

// hostsOf returns the pattern for the hosts that have a namespace in their name.
func (a *auditor) hostsOf(namespace string) string {
	return model.KubeServiceKey("*", namespace, a.mesh.Domain).Host
}

// joinFirstFew joins the first few of a list.
func joinFirstFew(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
