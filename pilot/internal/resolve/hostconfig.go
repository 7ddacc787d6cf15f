package resolve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// HostConfig is all that is defined for one hostname.
type HostConfig struct {
	Host string
	Mesh Mesh
	// Services holds at most one definition per namespace, in order of precedence.
	Services        []*model.Service
	BackendPolicies HostRules[*IndexedPolicy]
	RouteSets       HostRules[*ir.RouteSet]
	delegates       map[ir.ObjectName]RouteSet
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

// Equal implements Config.
func (p HostConfig) Equal(config Config) bool {
	other := config.(HostConfig)
	return slices.EqualFunc(p.Services, other.Services, (*model.Service).Equal) &&
		slices.Equal(p.BackendPolicies, other.BackendPolicies) && slices.Equal(p.RouteSets, other.RouteSets) && maps.Equal(p.delegates, other.delegates)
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
