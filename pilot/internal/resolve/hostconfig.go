// Package resolve decides what a resource name means to a client. It is pure.
//
// A HostConfig holds all that could apply to one hostname. A Resolver reads host configs and
// a client, and yields a ResourceSpec: a comparable value with exactly the inputs of
// one resource. Generators see the spec and never the client, so clients
// with equal specs can share bytes, and no cache key can miss an input.
//
// Clients also share a resolution if they agree in all that it looked at. So code
// here looks at a client only once a rule makes it matter, and prefers In to Namespace.
package resolve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// HostConfig is all that is defined for one hostname. The zero value defines nothing.
type HostConfig struct {
	Host         string
	Mesh         Mesh
	clusterLocal bool
	// Services holds at most one definition per namespace, in order of precedence.
	Services        []*model.Service
	BackendPolicies HostRules[*IndexedPolicy]
	RouteSets       HostRules[*ir.RouteSet]
	delegates       map[ir.ObjectName]RouteSet
	// workloads and authorization are set only for the made-up hosts.
	workloads     workloadConfig
	authorization []authorizationRule
}

// workloadConfig is what a made-up host says of a namespace's own workloads.
type workloadConfig struct {
	scopes              *NamespaceRules[*ir.Scope]
	peerModes           PeerModes
	authorizationShapes model.List[Shape]
}

// sortedServices puts a host's definitions in order of precedence, and leaves its argument alone.
func sortedServices(services []*model.Service) []*model.Service {
	if slices.IsSortedFunc(services, compareServices) {
		return services
	}
	return slices.SortedFunc(slices.Values(services), compareServices)
}

func compareServices(a, b *model.Service) int {
	return cmp.Or(model.TrueFirst(ownsHost(a), ownsHost(b)), a.Created.Compare(b.Created), cmp.Compare(a.Namespace, b.Namespace))
}

// Equal reports whether two host configs resolve every name alike.
func (p HostConfig) Equal(other HostConfig) bool {
	sameService := func(a, b *model.Service) bool {
		return a.Equal(b) && p.Mesh.PeerModes(a.Namespace) == other.Mesh.PeerModes(a.Namespace)
	}
	return p.Mesh.sameForAll(other.Mesh) && p.workloads == other.workloads &&
		slices.EqualFunc(p.authorization, other.authorization, func(a, b authorizationRule) bool { return a.Source == b.Source }) &&
		slices.EqualFunc(p.Services, other.Services, sameService) &&
		slices.Equal(p.BackendPolicies, other.BackendPolicies) &&
		slices.Equal(p.RouteSets, other.RouteSets) && maps.Equal(p.delegates, other.delegates)
}

// ServiceFor returns the definition that a client gets, or nil: the host's
// owner, else that of its own namespace, else the oldest that is exported to it.
func (p HostConfig) ServiceFor(client *model.TrackedProxy) *model.Service {
	var oldest *model.Service
	for _, service := range p.Services {
		switch {
		case !client.Sees(p.exportOf(service), service.Namespace):
		case len(p.Services) == 1 || ownsHost(service) || client.In(service.Namespace):
			return service
		case oldest == nil:
			oldest = service
		}
	}
	return oldest
}

func (p HostConfig) exportOf(service *model.Service) model.ExportTo {
	return exportOr(service.ExportTo, p.Mesh.Config.ServiceExportTo)
}

// Findings reports the definitions that lose to another for some clients.
func (p HostConfig) Findings() []model.Finding {
	var findings []model.Finding
	for i, loser := range p.Services {
		for _, winner := range p.Services[:i] {
			effect := "clients that see both get that one, unless they are in this namespace"
			if ownsHost(winner) {
				effect = "clients that see both get that one; to add endpoints to it, move this entry to its namespace"
			} else if !p.exportOf(winner).Includes(winner.Namespace, "") || !p.exportOf(loser).Includes(loser.Namespace, "") {
				continue // Entries with a narrow exportTo are meant to live side by side.
			}
			findings = append(findings, model.Finding{
				Severity: model.Warning, Object: loser.Origin, Field: "spec.hosts",
				Cause: fmt.Sprintf("host %s is also defined by %s", loser.Host, winner.Origin), Effect: effect,
			})
			break
		}
	}
	return findings
}

// ownsHost reports whether the host is the service's by its namespace, so that
// no ServiceEntry elsewhere can take its traffic.
func ownsHost(service *model.Service) bool {
	return service.Origin.Kind != "ServiceEntry" || NamespaceOf(service.Host) == service.Namespace
}
