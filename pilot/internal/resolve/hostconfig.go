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
	Services []*model.DescribedService
	hostRules
	forStreams bool
}

// hostRules is the policy that covers a host.
type hostRules struct {
	BackendPolicies HostRules[*IndexedPolicy]
	RouteSets       HostRules[*ir.RouteSet]
	streamRoutes    HostRules[*ir.RouteSet]
	merging         HostRules[*ir.RouteSet]
	delegates       map[ir.ObjectName]RouteSet
}

// HostInput is what a HostConfig is made of. One is kept for each host that a client depends on, and most have no rule.
type HostInput struct {
	Services []*model.DescribedService
	rules    *hostRules
}

var noRules = &hostRules{}

func (in HostInput) config(host string, mesh Mesh) HostConfig {
	return HostConfig{Host: host, Mesh: mesh, Services: in.Services, hostRules: *in.rules}
}

// sortedServices puts a host's definitions in order of precedence, and leaves its argument alone.
func sortedServices(services []*model.DescribedService) []*model.DescribedService {
	if slices.IsSortedFunc(services, compareServices) {
		return services
	}
	return slices.SortedFunc(slices.Values(services), compareServices)
}

func compareServices(a, b *model.DescribedService) int {
	return cmp.Or(model.TrueFirst(OwnsHost(a), OwnsHost(b)), a.Created.Compare(b.Created), cmp.Compare(a.Namespace, b.Namespace))
}

// Equal implements Input.
func (in HostInput) Equal(input Input) bool {
	other := input.(HostInput)
	a, b := in.rules, other.rules
	return slices.EqualFunc(in.Services, other.Services, (*model.DescribedService).Equal) &&
		slices.Equal(a.BackendPolicies, b.BackendPolicies) && slices.Equal(a.RouteSets, b.RouteSets) &&
		slices.Equal(a.streamRoutes, b.streamRoutes) && slices.Equal(a.merging, b.merging) && maps.Equal(a.delegates, b.delegates)
}

// ServiceFor returns the definition that a client gets, or nil: the host's
// owner, else that of its own namespace, else the oldest that is exported to it.
func (hostConfig HostConfig) ServiceFor(client *model.TrackedProxy) *model.DescribedService {
	var oldest *model.DescribedService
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

func (hostConfig HostConfig) exportOf(service *model.DescribedService) model.ExportTo {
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
func OwnsHost(service *model.DescribedService) bool {
	return service.Origin.Kind != "ServiceEntry" || NamespaceOf(service.Host) == service.Namespace
}
