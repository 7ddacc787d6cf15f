package analysis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/resolve"
)

// mergingRoutes reports a route of the Gateway API that loses to a VirtualService. Its translator reports all else.
func (a *auditor) mergingRoutes(set *ir.RouteSet) {
	for _, service := range set.Services {
		hostConfig := a.hostConfig(service.Host)
		if len(set.HTTP) == 0 {
			hostConfig = hostConfig.ForStreams()
		}
		if rivals := hostConfig.RouteSets.Named(service.Host); len(rivals) > 0 {
			a.warn(model.CodeOverridden, set.Source, "spec.parentRefs", rivals[0].Name()+" routes "+service.Host+" too", "the clients that get that one ignore this route")
		}
	}
}

// gatewayRoutes reports the gateways of a VirtualService that do not take it and, unless the mesh's audit does, its missing destinations.
func (a *auditor) gatewayRoutes(set resolve.RouteSet) {
	for i, name := range set.Object.Gateways {
		field := model.ItemPath("spec.gateways", i)
		switch gateways := a.index.GatewaysNamed(name); {
		case name == "mesh" || len(gateways) == 0 && a.partial:
		case len(gateways) == 0:
			a.warn(model.CodeUnknownReference, set.Source, field, fmt.Sprintf("there is no Gateway %.120s", name), "the rule has no effect there")
		case !slices.ContainsFunc(gateways[0].Servers, func(server ir.Server) bool { return a.mesh.Takes(server, set) }):
			a.warn(model.CodeUnknownReference, set.Source, field, "no server of "+gateways[0].Source.Name()+" has one of its hosts for this namespace", "the rule has no effect there")
		}
	}
	if set.Object.Gateways.IncludeMesh() {
		return
	}
	a.streams(set, "spec.tls", set.Object.TLS)
	a.streams(set, "spec.tcp", set.Object.TCP)
	for i, route := range set.Object.HTTP {
		for j, to := range route.Destinations {
			var dialled []uint16
			if to.Port != 0 {
				dialled = []uint16{to.Port}
			}
			if f := a.destinationFault(sample{namespace: set.Ref.Namespace}, set, a.mesh.FullHost(to.Host, set.Ref.Namespace), to.Destination, dialled); f != (fault{}) {
				a.warn(model.CodeMissingDestination, set.Source, destinationPath(model.ItemPath("spec.http", i), j)+f.field, f.cause, "gateways answer its share with status 503")
			}
		}
	}
}

// serverClaim is a port, or one server name on it, of the proxies that have some labels.
type serverClaim struct {
	selector model.Labels
	port     uint16
	host     string
}

// gateway notes one of Istio's, whose servers are compared once all are known. The Gateway API's translator compares its own.
func (a *auditor) gateway(gateway *ir.Gateway) {
	if gateway.Class == "" {
		a.gateways = append(a.gateways, gateway)
	}
}

// conflictingServers reports those that lose to an earlier one with the same selector.
func (a *auditor) conflictingServers() {
	slices.SortFunc(a.gateways, resolve.ByAge)
	first := map[serverClaim]resolve.BoundServer{}
	for _, gateway := range a.gateways {
		for i := range gateway.Servers {
			server, field := resolve.BoundServer{Server: &gateway.Servers[i], Gateway: gateway}, model.ItemPath("spec.servers", i)
			claim := func(host string) resolve.BoundServer {
				key := serverClaim{gateway.Selector, server.Port, host}
				first[key] = cmp.Or(first[key], server)
				return first[key]
			}
			if earlier := claim(""); !server.SharesPortWith(earlier) || server.Bind != earlier.Bind {
				a.warn(model.CodeOverridden, gateway.Source, field, fmt.Sprintf("%s has port %d for another protocol or address", earlier.Gateway.Source.Name(), server.Port), "this server is ignored")
				continue
			}
			for j, own := range server.Hosts {
				if earlier := claim(own.Host); server.TLS.IsSet() && server.HTTP && earlier != server {
					a.warn(model.CodeOverridden, gateway.Source, model.ItemPath(field+".hosts", j), earlier.Gateway.Source.Name()+" has it on the same port", "that one gets its connections")
				}
			}
		}
	}
}
