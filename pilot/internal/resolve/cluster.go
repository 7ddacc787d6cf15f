package resolve

import (
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// Destination is what a cluster name stands for.
type Destination struct {
	Name    xds.ClusterName
	Host    HostConfig
	Service *model.DescribedService
	// hostname is set if the name is that of one pod.
	hostname string
	port     model.Port
	subset   model.Labels
	// policy is not lowered.
	policy ir.TrafficPolicy
	// closed means that it must not be called.
	closed bool
}

// Hash returns the key that the destination balances by, if it does.
func (to Destination) Hash() ir.Optional[ir.HashKey] { return to.policy.LoadBalancer.Get().Hash }

// Subset returns the labels that its endpoints need.
func (to Destination) Subset() model.Labels { return to.subset }

// Destination reports false if the service, its port or the subset does not exist.
func (r Resolver) Destination(name xds.ClusterName) (Destination, bool) {
	service, hostname := r.serviceOrPod(name.Host, name.Port)
	if service == nil {
		return Destination{}, false
	}
	to := Destination{Name: name, Host: r.Host(service.Host), Service: service, hostname: hostname}
	rules := to.Host.BackendPoliciesFor(r.Client, service.Namespace)
	subset := SubsetOf(rules, name.Subset)
	if subset != nil {
		to.subset = subset.Labels
	}
	to.policy = to.Host.Mesh.Policy(rules, subset, name.Port)
	var hasPort bool
	to.port, hasPort = PortOf(service, name.Port)
	if r.Client.IsGateway() {
		to.policy.TLS = withSecretNames(to.policy.TLS)
		r.applyBackendTLS(&to)
	}
	return to, hasPort && (name.Subset == "" || subset != nil)
}

func (r Resolver) backends(to Destination) Backends {
	backends := Backends{
		Service: to.Service.ServiceKey, Port: to.port.Number, PortName: to.port.Name, Subset: to.subset,
		TLS: r.MeshTLS(to.Service, to.policy), Reach: to.Host.Mesh.reach(r.Client, to.Name),
	}
	var place Place
	if to.Host.Mesh.ClusterLocal(to.Service.Host) || to.Service.NodeLocal {
		place.Cluster = r.Client.Cluster()
	}
	if to.Service.NodeLocal {
		place.NodeLocal, place.Node = true, r.Client.Node()
	}
	if to.hostname != "" {
		place.Hostname, place.Home = to.hostname, r.Client.Cluster()
		backends.Reach.SNI = false // A gateway knows services, and not their pods.
	}
	backends.Within = ir.UnlessZero(place)
	return backends
}

// preference returns the endpoints that the client favours. There are none where the name or the node has chosen the endpoints already.
func (r Resolver) preference(to Destination) Preference {
	if to.hostname != "" || to.Service.NodeLocal {
		return Preference{}
	}
	return to.Host.Mesh.preference(r.Client, to.Service, to.policy)
}

// distribution is the part of preference that leaves endpoints out. It looks at the client only if a rule has one.
func (r Resolver) distribution(to Destination) Preference {
	if to.policy.LoadBalancer.Get().Locality.Get().Distribute.Empty() && to.Host.Mesh.Config.Locality.Get().Distribute.Empty() {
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
	to, ok := r.Destination(name)
	if !ok {
		return nil
	}
	cluster.Policy, cluster.Resolution, cluster.AliasFor = r.Lowering.Policy(to.policy), to.Service.Resolution, to.Service.AliasFor
	cluster.Sticky, cluster.ReportsLoad = to.Service.SessionCookie != "", cluster.Proxyless && to.Host.Mesh.LoadReports
	if name.Member != "" && !r.hasMember(to) {
		return nil
	}
	byDNS, counted := name.Part() == "" && to.byDNS(), !name.HasFallback() && cluster.Proxyless && to.policy.Outlier.IsSet()
	if byDNS {
		cluster.Preference = ir.UnlessZero(r.preference(to))
	} else if counted {
		cluster.Preference = ir.UnlessZero(r.distribution(to))
	}
	backends := r.backends(to)
	if mayUseTLS := backends.TLS != (MeshTLS{}) || to.policy.RequiresTLS(); mayUseTLS {
		cluster.Backends, cluster.Identity = backends, to.identity()
		cluster.SystemRoots = r.Client.SystemRoots()
	} else if byDNS || counted {
		cluster.Backends = backends
	}
	if !cluster.Proxyless {
		cluster.HTTP2 = to.port.Protocol == "GRPC" || to.port.Protocol == "HTTP2" || to.port.Protocol == "GRPC-WEB"
		cluster.WeighLocalities = !r.distribution(to).Distribute.Empty()
	}
	if r.Client.IsManaged() {
		return r.forSidecar(cluster, to)
	}
	return cluster
}

// identity returns whom the client expects. A pod's own certificate may name the pod, where it could name the service.
func (to Destination) identity() Identity {
	identity := to.Host.Mesh.identity(to.Service, to.policy)
	if to.hostname != "" && identity.ExtraNames == model.ListOf(to.Service.Host) {
		identity.ExtraNames = model.ListOf(to.Service.Host, to.hostname+"."+to.Service.Host)
	}
	return identity
}

func (to Destination) byDNS() bool {
	return to.Service.Resolution == model.DNS || to.Service.Resolution == model.DNSRoundRobin
}

// hasMember does not ask whether the service has such an endpoint, so that a part outlives the aggregates that list it.
func (r Resolver) hasMember(to Destination) bool {
	return to.byDNS() && r.Client.Proxyless() && to.Name.HasValidMember()
}

func (r Resolver) assignment(name xds.ClusterName) ResourceSpec {
	if name == xds.BlackHole {
		return Assignment{Name: name, Java: r.Client.Java()}
	}
	to, ok := r.Destination(name)
	if !ok || name.Member != "" {
		return nil
	}
	a := Assignment{Name: name, Backends: r.backends(to), Preference: ir.UnlessZero(r.preference(to))}
	a.NeedsTLS, a.Java = to.policy.RequiresTLS(), r.Client.Java()
	if a.Java {
		a.Families = r.Client.Families()
	}
	switch balancer := r.Lowering.Policy(to.policy).Algorithm(); {
	case !r.Client.Proxyless():
		a.Layout = ByLocality
	case balancer == ir.RoundRobin || !a.Preference.Get().Distribute.Empty():
		a.Layout = ByLocalityAndWeight
	case balancer == ir.LeastRequest:
		a.Layout = ByWeight
	default:
		a.Layout = Flat
	}
	return a
}
