package analysis

import (
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// fault is why a destination does not work for a client. The zero value is none.
type fault struct {
	field, cause string
	// possible means that only some calls fail, or that we cannot be sure.
	possible bool
}

// destinations reports those that lead nowhere: as an error if that is so for
// every client that takes the route, and otherwise as a warning that says for whom.
func (a *auditor) destinations(root resolve.RouteSet, hosts []string, branches []resolve.Branch) {
	type caller struct {
		sample
		port uint16
	}
	portsOf := map[caller][]uint16{}
	for _, b := range branches {
		for i, weighted := range b.Route.Destinations {
			to := weighted.Destination
			host := a.mesh.FullHost(to.Host, b.Owner.Ref.Namespace)
			all := a.samples([]string{sampleOf(b).namespace}, a.hostConfig(hosts[0]), a.hostConfig(host))
			faults, takers := map[fault][]sample{}, 0
			for _, s := range all {
				if from := sampleOf(b).namespace; from != "" && from != s.namespace {
					continue
				}
				dialled, known := portsOf[caller{s, portOf(b)}]
				if !known {
					dialled = a.dialledPorts(s, root, hosts, portOf(b))
					portsOf[caller{s, portOf(b)}] = dialled
				}
				if len(dialled) > 0 {
					f := a.destinationFault(s, b.Owner, host, to, dialled)
					faults[f], takers = append(faults[f], s), takers+1
				}
			}
			_, worksForSome := faults[fault{}]
			delete(faults, fault{})
			for f, clients := range faults {
				severity, effect := model.Error, callsFail
				if len(clients) < takers {
					effect += ", for " + audience(clients, all)
				}
				if worksForSome || f.possible {
					severity = model.Warning
				}
				if weighted.Weight == 0 && len(b.Route.Destinations) > 1 {
					severity, effect = model.Warning, "once it has a weight, "+effect
				}
				a.findings = append(a.findings, b.Owner.Finding(severity, destinationPath(routePath(b), i)+f.field, f.cause, effect).Coded(model.CodeMissingDestination))
			}
		}
	}
}

// dialledPorts returns the ports by which a client reaches a branch that asks for a port, or for 0. Among them, 0 is any.
func (a *auditor) dialledPorts(s sample, root resolve.RouteSet, hosts []string, asked uint16) []uint16 {
	if !a.hostConfig(hosts[0]).ExportsRoutes(root, s.namespace) {
		return nil
	}
	var ports []uint16
	for _, host := range hosts {
		hostConfig := a.hostConfig(host)
		switch service := hostConfig.ServiceFor(s.client()); {
		case service == nil && len(hostConfig.Services) > 0:
		case service == nil || service.Resolution == model.Alias || asked != 0:
			ports = append(ports, asked)
		default:
			for _, port := range service.Ports {
				ports = append(ports, port.Number)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func (a *auditor) destinationFault(s sample, owner resolve.RouteSet, host string, to ir.Destination, dialled []uint16) fault {
	return a.destinationFaultFor(a.resolver(s.client()), owner, host, to, dialled)
}

func (a *auditor) destinationFaultFor(r resolve.Resolver, owner resolve.RouteSet, host string, to ir.Destination, dialled []uint16) fault {
	service := r.Service(host)
	switch {
	case service != nil:
		host = service.Host
	case a.mayExist(host):
	case len(a.services.Of(host)) == 0:
		return fault{field: ".host", cause: a.noService(host)}
	default:
		return fault{field: ".host", cause: a.whyOutOfReach(r, host)}
	}
	hostConfig := a.hostConfig(host)
	rules := hostConfig.BackendPoliciesFor(r.Client, serviceNamespace(hostConfig, r.Client.Namespace(), owner.Ref.Namespace))
	if name := to.Subset; name != "" && resolve.SubsetOf(rules, name) == nil {
		f := fault{field: ".subset", cause: a.noSubset(hostConfig, name)}
		f.possible = service == nil && len(hostConfig.BackendPolicies.Named(host)) == 0
		return f
	}
	if service == nil {
		return fault{}
	}
	failing := slices.DeleteFunc(slices.Clone(dialled), func(port uint16) bool {
		_, ok := r.DestinationOf(hostConfig, owner, to, port)
		return ok || port == 0 && service.Resolution == model.Alias
	})
	switch {
	case len(failing) == 0:
		return fault{}
	case to.Port != 0:
		return fault{field: ".port", cause: noPort(service, to.Port)}
	case failing[0] == 0:
		return fault{".port", fmt.Sprintf("it is missing, so the dialled port is used, which may be none of those of %s (%s)", host, portList(service)), true}
	default:
		return fault{".port", "it is missing, so the dialled port is used, and " + noPort(service, failing[0]), len(failing) < len(dialled)}
	}
}

// whyOutOfReach says why a client gets no service for a host that has one.
func (a *auditor) whyOutOfReach(r resolve.Resolver, host string) string {
	switch exported := a.hostConfig(host).ServiceFor(r.Client); {
	case exported == nil:
		return host + " is not exported to the client's namespace"
	case !r.Imports(exported.Namespace, host):
		return resolve.NotImported + host
	default:
		return host + " is an alias that leads round in a circle"
	}
}
