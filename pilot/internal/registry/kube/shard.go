package kube

import (
	"cmp"
	"slices"
	"unique"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// buildShard makes a service's shard from the records that exist now. It is nil if there is no such Service.
func (s *state) buildShard(key kubeclient.Key) *model.Shard {
	service := s.services.Get(key)
	if service == nil {
		return nil
	}
	shard := &model.Shard{Service: s.withDeclaredGateway(s.definition(service), service)}
	if service.definition.Resolution == model.Alias {
		return shard
	}
	var primary, secondary []candidate
	for slice := range s.slicesByService.under(hashOf(key)) {
		if slice.service != key {
			continue
		}
		if service.isPrimary(slice.family) {
			primary = s.appendCandidates(primary, service, slice)
		} else if service.takes(slice.family) {
			secondary = s.appendCandidates(secondary, service, slice)
		}
	}
	shard.Endpoints = endpointsOf(primary, secondary)
	if service.definition.Headless {
		shard.ByHostname = byHostname(primary, secondary)
	}
	if service.definition.NodeLocal {
		shard.ByNode = map[string][]model.Endpoint{}
		for _, e := range shard.Endpoints {
			shard.ByNode[e.Workload.Node] = append(shard.ByNode[e.Workload.Node], e)
		}
	}
	return shard
}

func endpointsOf(primary, secondary []candidate) []model.Endpoint {
	endpoints := joinFamilies(primary, secondary)
	model.SortEndpoints(endpoints)
	// While the controller moves a pod it is in two slices. The healthier copy sorts first, and stays.
	return slices.CompactFunc(endpoints, func(a, b model.Endpoint) bool {
		a.Health = b.Health
		return a.Equal(b)
	})
}

func byHostname(primary, secondary []candidate) map[string][]model.Endpoint {
	named := map[string][2][]candidate{}
	for family, candidates := range [...][]candidate{primary, secondary} {
		for _, c := range candidates {
			if hostname := c.place.Value().hostname; hostname != "" {
				families := named[hostname]
				families[family] = append(families[family], c)
				named[hostname] = families
			}
		}
	}
	endpoints := make(map[string][]model.Endpoint, len(named))
	for hostname, families := range named {
		endpoints[hostname] = endpointsOf(families[0], families[1])
	}
	return endpoints
}

// candidate is an endpoint of one family, with the pod that it stands for.
type candidate struct {
	model.Endpoint
	pod   podRef
	place unique.Handle[place]
}

func (s *state) appendCandidates(candidates []candidate, service *service, slice *slice) []candidate {
	candidates = slices.Grow(candidates, len(slice.members)*len(slice.ports))
	for _, member := range slice.members {
		endpoint := model.Endpoint{Address: model.Address{IP: member.ip}, Health: member.health, Workload: s.workload(slice, member)}
		if service.allReady {
			endpoint.Health = model.Ready
		}
		if endpoint.Workload.Draining() {
			endpoint.Health = model.Unready
		}
		for _, port := range slice.ports {
			if number, ok := service.portNamed(port.name); ok {
				endpoint.ServicePort, endpoint.Port = number, port.number
				candidates = append(candidates, candidate{endpoint, member.pod, member.place})
			}
		}
	}
	return candidates
}

// workload describes a member by its pod. If that is unknown, or is another pod
// of the same name, what the slice says has to do.
func (s *state) workload(slice *slice, m member) *model.Workload {
	var described model.Workload
	at := m.place.Value()
	if p := s.pods.Get(slice.podKey(m)); p != nil && (m.pod.uid == 0 || m.pod.uid == p.uid) {
		described = *p.view.Workload
		if (described.Locality != model.Locality{} || at.zone == "") && (described.Node != "" || at.node == "") {
			return p.view.Workload
		}
		described.Node = cmp.Or(described.Node, at.node)
		described.Locality = cmp.Or(described.Locality, model.Locality{Zone: at.zone})
	} else {
		described = model.Workload{Name: m.pod.name, Node: at.node, Locality: s.locality(at.node), Network: s.networkOf(m.ip)}
		described.Locality.Zone = cmp.Or(described.Locality.Zone, at.zone)
	}
	return new(described)
}

// joinFamilies makes one endpoint of a pod that is listed in both families, so
// that it has one share of the traffic. The primary family decides its health.
func joinFamilies(primary, secondary []candidate) []model.Endpoint {
	type listener struct {
		pod               podRef
		servicePort, port uint16
	}
	type partner struct {
		model.Endpoint
		joined bool
	}
	listenerOf := func(c candidate) listener { return listener{c.pod, c.ServicePort, c.Port} }

	partners := make(map[listener]partner, len(secondary))
	for _, c := range secondary {
		best, found := partners[listenerOf(c)]
		if c.pod.name != "" && (!found || cmp.Or(cmp.Compare(c.Health, best.Health), c.IP.Compare(best.IP)) < 0) {
			partners[listenerOf(c)] = partner{Endpoint: c.Endpoint}
		}
	}
	endpoints := make([]model.Endpoint, 0, len(primary))
	for _, c := range primary {
		if other, found := partners[listenerOf(c)]; found {
			c.SecondIP = other.IP
			partners[listenerOf(c)] = partner{other.Endpoint, true}
		}
		endpoints = append(endpoints, c.Endpoint)
	}
	for _, c := range secondary {
		if !partners[listenerOf(c)].joined {
			endpoints = append(endpoints, c.Endpoint)
		}
	}
	return endpoints
}
