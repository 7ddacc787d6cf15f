package plan

import (
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/ads"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// maxAliasHops ends a cycle of ExternalName Services.
const maxAliasHops = 8

// Catalog gives the plan of any host. A variant stays right until the plan of
// a host that was asked for during its resolution changes.
type Catalog interface {
	Plan(host string) Plan
}

// Resolver resolves resource names for one client.
type Resolver struct {
	Catalog Catalog
	// Domain is the suffix of Kubernetes service names, such as cluster.local.
	Domain string
	Client *model.Client
}

// Resolve returns what a name means to the client, or nil if no such resource exists.
func (r Resolver) Resolve(typ ads.Type, name string) Variant {
	if typ == ads.Listener {
		return r.listener(name)
	}
	cluster, ok := ParseClusterName(name)
	if !ok || cluster.Subset != "" {
		return nil
	}
	to, ok := r.destination(cluster)
	switch {
	case !ok:
		return nil
	case typ == ads.Cluster:
		return r.cluster(cluster, to)
	case cluster.Member != "":
		return nil
	case typ == ads.Route:
		return Route{Name: cluster}
	default:
		return Assignment{Name: cluster, Backends: to.backends, Preference: to.preference}
	}
}

// WildcardNames returns the names that a wildcard subscription covers for one host.
func (r Resolver) WildcardNames(typ ads.Type, host string) []string {
	service := r.Catalog.Plan(host).ServiceFor(r.Client.Namespace)
	if service == nil {
		return nil
	}
	names := make([]string, len(service.Ports))
	for i, port := range service.Ports {
		if typ == ads.Listener {
			names[i] = HostPort(host, port.Number)
		} else {
			names[i] = ClusterName{Host: host, Port: port.Number}.String()
		}
	}
	return names
}

// InWildcard reports whether a wildcard subscription covers a name.
func (r Resolver) InWildcard(typ ads.Type, name string) bool {
	cluster, _ := ParseClusterName(name)
	host := cluster.Host
	if typ == ads.Listener {
		host, _, _ = SplitTarget(name)
	}
	return slices.Contains(r.WildcardNames(typ, host), name)
}

func (r Resolver) listener(target string) Variant {
	host, port, ok := SplitTarget(target)
	if !ok {
		return nil
	}
	var service *model.Service
	if full := expandShortName(host, r.Client.Namespace, r.Domain); full != "" {
		service = r.service(full)
	}
	if service == nil {
		service = r.service(strings.TrimSuffix(host, "."))
	}
	if service == nil {
		return nil
	}
	if port == 0 && len(service.Ports) == 1 {
		port = service.Ports[0].Number
	}
	if _, ok := portOf(service, port); !ok {
		return nil
	}
	return Listener{Name: target, Route: ClusterName{Host: service.Host, Port: port}}
}

func (r Resolver) cluster(name ClusterName, to destination) Variant {
	service, port := to.service, to.port
	cluster := Cluster{Name: name, Proxyless: r.Client.Proxyless, Resolution: service.Resolution, AliasFor: service.AliasFor}
	byDNS := service.Resolution == model.DNS || service.Resolution == model.DNSRoundRobin
	if name.Member != "" {
		_, memberPort, _ := SplitTarget(name.Member)
		if !byDNS || !r.Client.Proxyless || name.Member != IPMember && memberPort == 0 {
			return nil
		}
	} else if byDNS {
		cluster.Backends = to.backends
	}
	if !r.Client.Proxyless {
		cluster.HTTP2 = port.Protocol == "GRPC" || port.Protocol == "HTTP2" || port.Protocol == "GRPC-WEB"
		cluster.WeighLocalities = to.preference.Distribute != nil
		cluster.EDS = r.Client.EDS
	}
	return cluster
}

// service returns the service that the client knows under a host, or nil. It
// follows aliases as far as they stay in the mesh.
func (r Resolver) service(host string) *model.Service {
	var found *model.Service
	for range maxAliasHops {
		next := r.Catalog.Plan(host).ServiceFor(r.Client.Namespace)
		if next == nil {
			return found
		}
		if next.Resolution != model.Alias {
			return next
		}
		found, host = next, next.AliasFor
	}
	return nil
}

// destination is what a cluster name stands for.
type destination struct {
	service    *model.Service
	port       model.Port
	backends   Backends
	preference Preference
}

func (r Resolver) destination(name ClusterName) (destination, bool) {
	service := r.service(name.Host)
	if service == nil {
		return destination{}, false
	}
	port, ok := portOf(service, name.Port)
	p := r.Catalog.Plan(service.Host)
	policy := policyOf(p.destinationRulesFor(r.Client, service.Namespace), port.Number)
	to := destination{
		service: service, port: port,
		backends:   Backends{Service: service.ServiceKey, Port: port.Number, PortName: port.Name},
		preference: p.mesh.preference(r.Client, service, policy),
	}
	if p.mesh.clusterLocal(service.Host) {
		to.backends.Cluster = r.Client.Cluster
	}
	return to, ok
}

// portOf finds a port. An alias has every port, as it is only a DNS record.
func portOf(service *model.Service, number uint16) (model.Port, bool) {
	port, ok := service.Port(number)
	if !ok && service.Resolution == model.Alias {
		return model.Port{Number: number}, number != 0
	}
	return port, ok
}
