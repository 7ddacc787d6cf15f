package resolve

import (
	"cmp"
	"net/netip"

	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/xds"
)

// OwnCluster is a sidecar's cluster that stands for no port of a service: the black hole, a passthrough, or a port of its own application.
type OwnCluster struct {
	readsNoEndpoints
	Name xds.ClusterName
	// Service is the first that has the port, if any has.
	Service  model.ServiceKey
	Protocol model.Protocol
	Pool     ir.ConnectionPool
	// Endpoint and Socket are as in ir.Ingress.
	Endpoint netip.AddrPort
	Socket   string
	// Families is set for an inbound cluster, whose connections must come from an address that is not captured.
	Families model.Families
}

// IsInbound reports whether the cluster leads to the sidecar's own application.
func (c OwnCluster) IsInbound() bool { return c.Name.Host == "" || c.Name == xds.InboundPassthrough }

func (r Resolver) ownClusterNames() []string {
	names := []string{xds.BlackHole.String()}
	if r.Client.IsSidecar() {
		names = append(names, xds.Passthrough.String(), xds.InboundPassthrough.String())
		for _, in := range r.ingresses() {
			names = append(names, xds.Inbound(in.Port.Number).String())
		}
	}
	for _, cluster := range r.providerClusters() {
		names = append(names, cluster.String())
	}
	return names
}

func (r Resolver) ownCluster(name xds.ClusterName) ResourceSpec {
	if r.Client.IsGateway() && name != xds.BlackHole {
		return nil
	}
	cluster := OwnCluster{Name: name}
	if cluster.IsInbound() {
		cluster.Families, cluster.Pool = r.Client.Families(), r.scope().InboundPool.Get()
	}
	if name.Port != 0 {
		in, found := r.ingressOn(name.Port)
		if !found {
			return nil
		}
		pool := cmp.Or(in.Pool, r.scope().InboundPool)
		if in.service.DescribedService != nil {
			to, _ := r.Destination(in.service.cluster())
			cluster.Service, pool = in.service.ServiceKey, cmp.Or(pool, to.policy.ConnectionPool)
		}
		// A rule's choice of protocol is for the way between sidecars.
		cluster.Protocol, cluster.Endpoint, cluster.Socket, cluster.Pool = in.Port.Speaks(), in.Endpoint, in.Socket, pool.Get()
		cluster.Pool.HTTP.UpgradeToHTTP2, cluster.Pool.HTTP.UseClientProtocol = ir.Some(false), false
	}
	if cluster.Protocol == model.Sniffed {
		cluster.Pool.HTTP.UseClientProtocol = true
	}
	cluster.Pool.TCP.ConnectTimeout = cmp.Or(cluster.Pool.TCP.ConnectTimeout, r.Catalog.Mesh().Config.Sidecars.ConnectTimeout)
	return cluster
}

// forSidecar gives a cluster the defaults of Istio's sidecars and gateways, where no rule says otherwise.
func (r Resolver) forSidecar(cluster Cluster, to Destination) Cluster {
	settings, policy := to.Host.Mesh.Config.Sidecars, &cluster.Policy
	cluster.Sidecar, cluster.Service, cluster.Protocol = true, to.Service.ServiceKey, to.port.Speaks()
	balancer := policy.LoadBalancer.Get()
	if balancer.Algorithm == ir.RoundRobin && !balancer.RoundRobinChosen {
		balancer.Algorithm = ir.LeastRequest
	}
	atGateway := r.Client.IsGateway() // What was dialled there is the gateway itself, and its callers' protocol says nothing of the backend's.
	if (to.Service.Headless || balancer.Algorithm == ir.Passthrough) && !atGateway {
		cluster.Resolution = model.Passthrough
	}
	if cluster.Resolution == model.Passthrough && !to.Service.Headless && to.port.TargetNumber != to.port.Number && takesWholePort(to.Service) {
		cluster.TargetPort = to.port.TargetNumber
	}
	if cluster.Resolution != model.Static && cluster.Resolution != model.Passthrough {
		cluster.Families = r.Client.Families()
	}
	pool := policy.ConnectionPool.Get()
	pool.TCP.ConnectTimeout, pool.TCP.Keepalive = cmp.Or(pool.TCP.ConnectTimeout, settings.ConnectTimeout), cmp.Or(pool.TCP.Keepalive, settings.Keepalive)
	upgrades := cluster.Protocol.MayBeHTTP() && pool.HTTP.UpgradeToHTTP2.Or(settings.UpgradeToHTTP2 && cluster.Protocol == model.HTTP)
	// A TCP or TLS port gets HTTP/1.1 from a tunnel or an HTTP route, as in Istio.
	pool.HTTP.UseClientProtocol = pool.HTTP.UseClientProtocol || cluster.Protocol == model.Sniffed && !upgrades && !atGateway
	cluster.HTTP2 = (cluster.HTTP2 || upgrades) && !pool.HTTP.UseClientProtocol
	policy.LoadBalancer, policy.ConnectionPool = ir.Some(balancer), ir.Some(pool)
	cluster.AgentReadsCRL = policy.TLS.Get().CRLFile != "" && r.Client.Telemetry().NamedInEnvironment
	// Nothing hands a sidecar Secrets, and it would reject a cluster that names one.
	if to.closed || atGateway && cluster.Resolution == model.Passthrough || !atGateway && policy.TLS.Get().NamesSecret() {
		return cluster.WithoutEndpoints()
	}
	return cluster
}
