package xdslint

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	aggregatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/aggregate/v3"
	ringhashv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/ring_hash/v3"
	roundrobinv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/round_robin/v3"
	wrrlocalityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/wrr_locality/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
)

const (
	maxAggregateDepth = 16
	maxRingSize       = 8 << 20
)

func (w *walk) followCluster(name string, depth int) {
	cluster := w.Cluster(name)
	w.visit("cluster", name, cluster, func() {
		w.require(cluster.GetName() == name, "it is named %q", cluster.GetName())
		w.require(cluster.GetLrsServer() == nil || cluster.GetLrsServer().GetSelf() != nil, "lrs_server is not self")
		thresholds := cluster.GetCircuitBreakers().GetThresholds()
		w.require(len(thresholds) > 0 && thresholds[0].GetMaxRequests().GetValue() > 0, "max_requests is 0, or left at gRPC's 1,024")
		w.discovery(cluster, depth)
		w.balancer(cluster)
		w.transport(cluster)
	})
}

func (w *walk) discovery(cluster *clusterv3.Cluster, depth int) {
	switch aggregate := (&aggregatev3.ClusterConfig{}); {
	case cluster.GetType() == clusterv3.Cluster_EDS:
		w.require(fromSameServer(cluster.GetEdsClusterConfig().GetEdsConfig()), "the source of endpoints is neither ads nor self")
		w.followEDS(cluster)
	case cluster.GetType() == clusterv3.Cluster_LOGICAL_DNS:
		localities := cluster.GetLoadAssignment().GetEndpoints()
		w.require(len(localities) == 1 && len(localities[0].GetLbEndpoints()) == 1 &&
			localities[0].GetLbEndpoints()[0].GetEndpoint().GetAddress().GetSocketAddress().GetPortValue() > 0,
			"LOGICAL_DNS needs exactly one endpoint, with a port")
	case cluster.GetClusterType().GetTypedConfig().UnmarshalTo(aggregate) == nil:
		w.require(depth < maxAggregateDepth, "aggregates nest too deeply")
		for _, member := range aggregate.GetClusters() {
			w.followCluster(member, depth+1)
		}
	default:
		w.require(false, "gRPC lacks the type %v", cluster.GetType())
	}
}

func (w *walk) balancer(cluster *clusterv3.Cluster) {
	policy, ring := cluster.GetLbPolicy(), cluster.GetRingHashLbConfig()
	w.require(policy == clusterv3.Cluster_ROUND_ROBIN || policy == clusterv3.Cluster_RING_HASH, "not every client has the lb_policy %v", policy)
	w.require(ring.GetHashFunction() == clusterv3.Cluster_RingHashLbConfig_XX_HASH, "the ring's hash is not XX_HASH")
	w.require(ring.GetMinimumRingSize().GetValue() <= cmp.Or(ring.GetMaximumRingSize().GetValue(), maxRingSize), "the ring's minimum is above its maximum")
	w.require(cluster.GetLoadBalancingPolicy() == nil || hasCommonPolicy(cluster.GetLoadBalancingPolicy()), "load_balancing_policy lists none that every client has")
}

func hasCommonPolicy(list *clusterv3.LoadBalancingPolicy) bool {
	for _, policy := range list.GetPolicies() {
		config, _ := policy.GetTypedExtensionConfig().GetTypedConfig().UnmarshalNew()
		switch config := config.(type) {
		case *roundrobinv3.RoundRobin:
			return true
		case *ringhashv3.RingHash:
			return config.GetHashFunction() == ringhashv3.RingHash_XX_HASH
		case *wrrlocalityv3.WrrLocality:
			return hasCommonPolicy(config.GetEndpointPickingPolicy())
		}
	}
	return false
}

func (w *walk) transport(cluster *clusterv3.Cluster) {
	w.require(len(cluster.GetTransportSocketMatches()) == 0, "it has transport_socket_matches")
	socket, tls := cluster.GetTransportSocket(), &tlsv3.UpstreamTlsContext{}
	if socket == nil {
		return
	}
	w.require(socket.GetName() == "envoy.transport_sockets.tls" && socket.GetTypedConfig().UnmarshalTo(tls) == nil, "its transport socket is not TLS")
	common := tls.GetCommonTlsContext()
	roots := cmp.Or(common.GetValidationContext(), common.GetCombinedValidationContext().GetDefaultValidationContext())
	w.require(common.GetTlsParams() == nil && common.GetCustomHandshaker() == nil, "it has tls_params or a custom handshaker")
	w.require(len(common.GetTlsCertificates())+len(common.GetTlsCertificateSdsSecretConfigs()) == 0, "its certificate is not from a provider")
	w.require(roots.GetCaCertificateProviderInstance() != nil, "its roots are not from a provider")
	w.require(len(roots.GetVerifyCertificateSpki())+len(roots.GetVerifyCertificateHash()) == 0 && roots.GetCrl() == nil, "it has pins or a CRL")
}

func (w *walk) followEDS(cluster *clusterv3.Cluster) {
	name := cmp.Or(cluster.GetEdsClusterConfig().GetServiceName(), cluster.GetName())
	assignment := w.Endpoints(name)
	w.visit("endpoints", name, assignment, func() {
		w.require(assignment.GetClusterName() == name, "it is named %q", assignment.GetClusterName())
		w.localities(assignment.GetEndpoints())
	})
}

func (w *walk) localities(groups []*endpointv3.LocalityLbEndpoints) {
	seen, weights := map[string]bool{}, map[uint32]uint64{}
	once := func(what string) {
		w.require(!seen[what], "%s comes twice", what)
		seen[what] = true
	}
	for _, group := range groups {
		l, weight := group.GetLocality(), group.GetLoadBalancingWeight().GetValue()
		w.require(l != nil && weight > 0, "a locality is unset or has no weight")
		once(fmt.Sprintf("locality %q at priority %d", []string{l.GetRegion(), l.GetZone(), l.GetSubZone()}, group.GetPriority()))
		weights[group.GetPriority()] += uint64(weight)
		var total uint64
		for _, e := range group.GetLbEndpoints() {
			total += uint64(e.GetLoadBalancingWeight().GetValue())
			addresses := []*corev3.Address{e.GetEndpoint().GetAddress()}
			for _, more := range e.GetEndpoint().GetAdditionalAddresses() {
				addresses = append(addresses, more.GetAddress())
			}
			for _, address := range addresses {
				ip, err := netip.ParseAddr(address.GetSocketAddress().GetAddress())
				w.require(err == nil, "%v", err)
				once(fmt.Sprintf("address %v port %d", ip, address.GetSocketAddress().GetPortValue()))
			}
		}
		w.require(total <= math.MaxUint32, "endpoint weights add up to %d", total)
	}
	for priority := range uint32(len(weights)) {
		total, present := weights[priority]
		w.require(present, "priority %d is skipped", priority)
		w.require(total <= math.MaxUint32, "locality weights add up to %d", total)
	}
}
