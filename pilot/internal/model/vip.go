package model

import "net/netip"

// VIP is an address, or a block of them, that applications dial to reach a service.
type VIP struct {
	netip.Prefix
	// Cluster is the only one in which the address means this. It is empty for a ServiceEntry's.
	Cluster string
}

func (s KeyedShard) vips() (vips []VIP) {
	if s.Service == nil {
		return nil
	}
	for _, address := range s.Service.Addresses {
		vip := VIP{Prefix: address}
		if s.Key.Provider == Kubernetes {
			vip.Cluster = s.Key.Cluster
		}
		vips = append(vips, vip)
	}
	return vips
}

// PodIP is an address of a headless Service, which applications of one cluster dial directly.
type PodIP struct {
	IP      netip.Addr
	Cluster string
	// Unmeshed marks a pod that takes only plaintext, among others that take mutual TLS.
	Unmeshed bool
}

// PodIPs returns those of a headless Service, ready or not. Any other service has none.
func (s EndpointShards) PodIPs() (pods []PodIP) {
	anyMeshed, listed := false, map[PodIP]bool{}
	for _, shard := range s {
		if shard.Service == nil || !shard.Service.Headless {
			continue
		}
		for _, e := range shard.Endpoints {
			anyMeshed = anyMeshed || e.Workload.OffersTLS()
			for _, ip := range [...]netip.Addr{e.IP, e.SecondIP} {
				if pod := (PodIP{IP: ip, Cluster: shard.Key.Cluster}); ip.IsValid() && !listed[pod] {
					listed[pod] = true
					pod.Unmeshed = !e.Workload.OffersTLS() && e.Workload.Dataplane == NoDataplane
					pods = append(pods, pod)
				}
			}
		}
	}
	for i := range pods {
		pods[i].Unmeshed = pods[i].Unmeshed && anyMeshed
	}
	return pods
}
