package resolve

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Dialled is what a sidecar does with its application's calls to one target.
type Dialled struct {
	// Name is the host and the port that the target stands for. It is unset if the sidecar knows of none.
	Name xds.ClusterName
	// Service is nil for a host that has only routes.
	Service  *model.DescribedService
	Protocol model.Protocol
	// Routes is for HTTP, and Streams for other connections. The last of those has no match.
	Routes  RouteConfig
	Streams []StreamRule
}

// Dial takes HOST, HOST:PORT or IP:PORT.
func (r Resolver) Dial(target string) (d Dialled) {
	if service, found := r.serviceDialled(target); found {
		d = Dialled{Name: service.cluster(), Service: service.DescribedService, Protocol: service.port.Speaks()}
		if !d.Protocol.IsHTTP() {
			var rules streamRules
			rest := r.addStreamRoutes(&rules, service, nil)
			d.Streams = slices.Concat(rules.list, []StreamRule{{StreamAction: rest}})
		}
	} else if host, port, _ := xds.SplitTarget(target); cmp.Or(port, defaultPort) == defaultPort {
		undefined := r.undefinedRouteHosts()
		for _, name := range slices.Concat(r.candidateHosts(host), wildcardsOver(host)) {
			if !d.Name.IsOutbound() && slices.Contains(undefined, name) {
				d = Dialled{Name: xds.ClusterName{Host: name, Port: defaultPort}, Protocol: model.HTTP}
			}
		}
	}
	if d.Name.IsOutbound() && d.Protocol.MayBeHTTP() {
		d.Routes, _ = r.route(d.Name).(RouteConfig)
	}
	return d
}

func (r Resolver) serviceDialled(target string) (servicePort, bool) {
	host, port, _ := xds.SplitTarget(target)
	hosts := slices.Concat(r.candidateHosts(host), []string{r.podHost(host)}, wildcardsOver(host))
	if address, err := netip.ParseAddrPort(target); err == nil {
		hosts, port = r.hostsAt(address.Addr()), address.Port()
	}
	for _, host := range hosts {
		if service, _ := r.serviceOrPod(host, port); service != nil {
			if found := r.servicesOn(cmp.Or(port, onlyPort(service), defaultPort), hostList{service.Host}); len(found) > 0 {
				return found[0], true
			}
		}
	}
	return servicePort{}, false
}

// wildcardsOver returns the patterns of whole labels that cover a host, the most specific first.
func wildcardsOver(host string) (patterns []string) {
	for _, rest, more := strings.Cut(host, "."); more; _, rest, more = strings.Cut(rest, ".") {
		patterns = append(patterns, "*."+rest)
	}
	return patterns
}

// RefusesUnknown reports whether a sidecar keeps its application from destinations that no service stands for.
func (r Resolver) RefusesUnknown() bool { return r.unknownTraffic() == xds.BlackHole }

// ScopeSource returns where the client's Scope comes from, or nil.
func (r Resolver) ScopeSource() *ir.Source { return r.scope().Source }

// RefusalSource is ScopeSource, if it is the Scope that refuses unknown destinations.
func (r Resolver) RefusalSource() *ir.Source {
	if !r.scope().RefuseUnknown.Get() {
		return nil
	}
	return r.ScopeSource()
}

// ForStreams returns a host's config with the RouteSets for TLS and TCP in place of those for HTTP.
func (hostConfig HostConfig) ForStreams() HostConfig {
	hostConfig.RouteSets, hostConfig.forStreams = hostConfig.streamRoutes, true
	return hostConfig
}
