package resolve

import (
	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// destination is what a cluster name stands for.
type destination struct {
	name    xds.ClusterName
	host    HostConfig
	service *model.Service
	// hostname is set if the name is that of one pod.
	hostname string
	port     model.Port
	subset   *networking.Subset
	policy   Policy
}

// destination reports false if the service, its port or the subset does not exist.
func (r Resolver) destination(name xds.ClusterName) (destination, bool) {
	service, hostname := r.serviceOrPod(name.Host, name.Port)
	if service == nil {
		return destination{}, false
	}
	to := destination{name: name, host: r.Catalog.HostConfig(service.Host), service: service, hostname: hostname}
	rules := to.host.destinationRulesFor(r.Client, service.Namespace)
	to.subset = subsetOf(rules, name.Subset)
	to.policy = to.host.mesh.policy(rules, to.subset, name.Port)
	var hasPort bool
	to.port, hasPort = portOf(service, name.Port)
	return to, hasPort && (name.Subset == "" || to.subset != nil)
}

func (r Resolver) backends(to destination) Backends {
	backends := Backends{
		Service: to.service.ServiceKey, Port: to.port.Number, PortName: to.port.Name, Subset: to.subset,
		TLS: to.host.mesh.meshTLS(to.service, to.policy), Reach: to.host.mesh.reach(r.Client, to.name),
	}
	if to.host.clusterLocal || to.service.NodeLocal {
		backends.Cluster = r.Client.Cluster()
	}
	if to.service.NodeLocal {
		backends.NodeLocal, backends.Node = true, r.Client.Node()
	}
	if to.hostname != "" {
		backends.Hostname, backends.Home = to.hostname, r.Client.Cluster()
		backends.Reach.SNI = false // A gateway knows services, and not their pods.
	}
	return backends
}

// preference is none where the name or the node has chosen the endpoints already.
func (r Resolver) preference(to destination) Preference {
	if to.hostname != "" || to.service.NodeLocal {
		return Preference{}
	}
	return to.host.mesh.preference(r.Client, to.service, to.policy)
}

// distribution is the part of preference that leaves endpoints out. It looks at the client only if a rule has one.
func (r Resolver) distribution(to destination) Preference {
	if len(to.policy.LoadBalancer.GetLocalityLbSetting().GetDistribute())+len(to.host.mesh.config.GetLocalityLbSetting().GetDistribute()) == 0 {
		return Preference{}
	}
	return Preference{Distribute: r.preference(to).Distribute}
}

func (r Resolver) cluster(name xds.ClusterName) ResourceSpec {
	cluster := Cluster{Name: name, Proxyless: r.Client.Proxyless(), Java: r.Client.Java()}
	if !cluster.Proxyless {
		cluster.EDS, cluster.SDS = r.Client.EDS(), r.Client.SDS()
	}
	if name == xds.BlackHole {
		return cluster
	}
	to, ok := r.destination(name)
	if !ok {
		return nil
	}
	cluster.Policy, cluster.Resolution, cluster.AliasFor = to.policy, to.service.Resolution, to.service.AliasFor
	cluster.Sticky = to.service.SessionCookie != ""
	if name.Member != "" && !r.hasMember(to) {
		return nil
	}
	byDNS, counted := name.Part() == "" && to.byDNS(), !name.HasFallback() && cluster.Proxyless && to.policy.Outlier != nil
	if byDNS {
		cluster.Preference = r.preference(to)
	} else if counted {
		cluster.Preference = r.distribution(to)
	}
	backends := r.backends(to)
	if mayUseTLS := backends.TLS != (MeshTLS{}) || to.policy.wantsTLS(); mayUseTLS {
		cluster.Backends, cluster.Identity = backends, to.identity()
		cluster.SystemRoots = r.Client.SystemRoots()
	} else if byDNS || counted {
		cluster.Backends = backends
	}
	if !cluster.Proxyless {
		cluster.HTTP2 = to.port.Protocol == "GRPC" || to.port.Protocol == "HTTP2" || to.port.Protocol == "GRPC-WEB"
		cluster.WeighLocalities = r.distribution(to).Distribute != nil
	}
	return cluster
}

// identity lets a pod's own certificate name the pod, where it could name the service.
func (to destination) identity() Identity {
	identity := to.host.mesh.identity(to.service, to.policy)
	if to.hostname != "" && identity.ExtraNames == model.ListOf(to.service.Host) {
		identity.ExtraNames = model.ListOf(to.service.Host, to.hostname+"."+to.service.Host)
	}
	return identity
}

func (to destination) byDNS() bool {
	return to.service.Resolution == model.DNS || to.service.Resolution == model.DNSRoundRobin
}

// hasMember does not ask whether the service has such an endpoint, so that a part outlives the aggregates that list it.
func (r Resolver) hasMember(to destination) bool {
	return to.byDNS() && r.Client.Proxyless() && to.name.HasValidMember()
}

func (r Resolver) assignment(name xds.ClusterName) ResourceSpec {
	if name == xds.BlackHole {
		return Assignment{Name: name, Java: r.Client.Java()}
	}
	to, ok := r.destination(name)
	if !ok || name.Member != "" {
		return nil
	}
	a := Assignment{Name: name, Backends: r.backends(to), Preference: r.preference(to)}
	a.NeedsTLS, a.Java = to.policy.wantsTLS(), r.Client.Java()
	if a.Java {
		a.Families = r.Client.Families()
	}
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
