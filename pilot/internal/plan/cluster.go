package plan

import (
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// destination is what a cluster name stands for.
type destination struct {
	name    ClusterName
	plan    Plan
	service *model.Service
	port    model.Port
	subset  *networking.Subset
	policy  Policy
}

// destination reports false if the service, its port or the subset does not exist.
func (r Resolver) destination(name ClusterName) (destination, bool) {
	service := r.service(name.Host)
	if service == nil {
		return destination{}, false
	}
	to := destination{name: name, plan: r.Catalog.Plan(service.Host), service: service}
	rules := to.plan.destinationRulesFor(r.Client, service.Namespace)
	to.subset = subsetOf(rules, name.Subset)
	to.policy = to.plan.mesh.policy(rules, to.subset, name.Port)
	var hasPort bool
	to.port, hasPort = portOf(service, name.Port)
	return to, hasPort && (name.Subset == "" || to.subset != nil)
}

func (r Resolver) backends(to destination) Backends {
	backends := Backends{
		Service: to.service.ServiceKey, Port: to.port.Number, PortName: to.port.Name, Subset: to.subset,
		TLS: to.plan.mesh.meshTLS(to.service, to.policy), Reach: to.plan.mesh.reach(r.Client, to.name),
	}
	if to.plan.clusterLocal {
		backends.Cluster = r.Client.Cluster()
	}
	return backends
}

func (r Resolver) cluster(name ClusterName) Variant {
	cluster := Cluster{Name: name, Proxyless: r.Client.Proxyless()}
	if !cluster.Proxyless {
		cluster.EDS = r.Client.EDS()
	}
	if name == BlackHole {
		return cluster
	}
	to, ok := r.destination(name)
	if !ok {
		return nil
	}
	cluster.Policy, cluster.Resolution, cluster.AliasFor = to.policy, to.service.Resolution, to.service.AliasFor
	cluster.Sticky = to.service.SessionCookie != ""
	byDNS := cluster.Resolution == model.DNS || cluster.Resolution == model.DNSRoundRobin
	if name.Member != "" {
		_, memberPort, _ := SplitTarget(name.Member)
		if !byDNS || !cluster.Proxyless || name.Member != IPMember && memberPort == 0 {
			return nil
		}
	}
	backends := r.backends(to)
	if mayUseTLS := backends.TLS != (MeshTLS{}) || to.policy.wantsTLS(); mayUseTLS {
		cluster.Backends, cluster.Identity = backends, to.plan.mesh.identity(to.service, to.policy)
		cluster.SystemRoots = r.Client.SystemRoots()
	} else if byDNS && name.Member == "" {
		cluster.Backends = backends
	}
	if !cluster.Proxyless {
		cluster.HTTP2 = to.port.Protocol == "GRPC" || to.port.Protocol == "HTTP2" || to.port.Protocol == "GRPC-WEB"
		cluster.WeighLocalities = to.plan.mesh.preference(r.Client, to.service, to.policy).Distribute != nil
	}
	return cluster
}

func (r Resolver) assignment(name ClusterName) Variant {
	if name == BlackHole {
		return Assignment{Name: name}
	}
	to, ok := r.destination(name)
	if !ok {
		return nil
	}
	a := Assignment{Name: name, Backends: r.backends(to), Preference: to.plan.mesh.preference(r.Client, to.service, to.policy)}
	a.NeedsTLS = to.policy.wantsTLS()
	switch balancer := to.policy.Balancer(r.Client.Proxyless()); {
	case !r.Client.Proxyless():
		a.Layout = ByLocality
	case balancer == RoundRobin || a.Preference.Distribute != nil:
		a.Layout = ByLocalityAndWeight
	case balancer == LeastRequest:
		a.Layout = ByWeight
	default:
		a.Layout = Flat
	}
	return a
}
