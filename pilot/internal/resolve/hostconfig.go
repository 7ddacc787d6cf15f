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
	streamRoutes    HostRules[*ir.RouteSet]
	merging         HostRules[*ir.RouteSet]
	forStreams      bool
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
	return cmp.Or(model.TrueFirst(OwnsHost(a), OwnsHost(b)), a.Created.Compare(b.Created), cmp.Compare(a.Namespace, b.Namespace))
}

// Equal implements Input.
func (hostConfig HostConfig) Equal(input Input) bool {
	other := input.(HostConfig)
	return slices.EqualFunc(hostConfig.Services, other.Services, (*model.Service).Equal) &&
		slices.Equal(hostConfig.BackendPolicies, other.BackendPolicies) && slices.Equal(hostConfig.RouteSets, other.RouteSets) &&
		slices.Equal(hostConfig.streamRoutes, other.streamRoutes) && slices.Equal(hostConfig.merging, other.merging) &&
		maps.Equal(hostConfig.delegates, other.delegates)
}

// ServiceFor returns the definition that a client gets, or nil: the host's
// owner, else that of its own namespace, else the oldest that is exported to it.
func (hostConfig HostConfig) ServiceFor(client *model.TrackedProxy) *model.Service {
	var oldest *model.Service
	for _, service := range hostConfig.Services {
		switch {
		case service.NeedsSidecar() && !client.IsManaged():
		case !client.Sees(hostConfig.exportOf(service), service.Namespace):
		case len(hostConfig.Services) == 1 || OwnsHost(service) || client.In(service.Namespace):
			return service
		case oldest == nil:
			oldest = service
		}
	}
	return oldest
}

func (hostConfig HostConfig) exportOf(service *model.Service) model.ExportTo {
	return exportOr(service.ExportTo, hostConfig.Mesh.Config.ServiceExportTo)
}

// Findings reports the definitions that lose to another for some clients.
func (hostConfig HostConfig) Findings() []model.Finding {
	var findings []model.Finding
	for i, loser := range hostConfig.Services {
		for _, winner := range hostConfig.Services[:i] {
			effect := "clients that see both get that one, unless they are in this namespace"
			if OwnsHost(winner) {
				effect = "clients that see both get that one; to add endpoints to it, move this entry to its namespace"
			} else if !hostConfig.exportOf(winner).Includes(winner.Namespace, "") || !hostConfig.exportOf(loser).Includes(loser.Namespace, "") {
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

// OwnsHost reports whether the host is the service's by its namespace, so that
// no ServiceEntry elsewhere can take its traffic.
func OwnsHost(service *model.Service) bool {
	return service.Origin.Kind != "ServiceEntry" || NamespaceOf(service.Host) == service.Namespace
}
