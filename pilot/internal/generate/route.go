package generate

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/pilotd/pilotd/pilot/internal/plan"
)

func routeConfiguration(v plan.Route) *routev3.RouteConfiguration {
	name := v.Name.String()
	authority := plan.HostPort(v.Name.Host, v.Name.Port)
	return &routev3.RouteConfiguration{
		Name: name,
		VirtualHosts: []*routev3.VirtualHost{{
			Name: authority,
			// The listener has chosen the service already, under whichever short name or alias.
			Domains: []string{authority, v.Name.Host, "*"},
			Routes: []*routev3.Route{{
				Name:  "default",
				Match: &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: "/"}},
				Action: &routev3.Route_Route{Route: &routev3.RouteAction{
					ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: name},
				}},
			}},
		}},
	}
}
