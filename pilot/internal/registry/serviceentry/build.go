package serviceentry

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/pilotd/pilotd/pilot/internal/model"
)

// builder gathers the shards of one service, by cluster.
type builder struct {
	key      model.ServiceKey
	shards   map[string]*model.Shard
	findings []model.Finding
}

// build makes a service's shards from the objects that exist now.
func (work *batch) build(key model.ServiceKey) (map[string]*model.Shard, []model.Finding) {
	b := &builder{key: key, shards: map[string]*model.Shard{}}
	entries := slices.SortedFunc(maps.Values(work.entries[key]), byPrecedence)
	var service *model.Service
	if len(entries) > 0 {
		service = b.define(entries)
		for _, entry := range entries {
			work.addEntryEndpoints(b, entry, service.Resolution)
		}
	}
	work.addSelectedByKubernetes(b)
	for _, shard := range b.shards {
		model.SortEndpoints(shard.Endpoints)
	}
	if service != nil && service.Resolution != model.Static {
		b.noteNames(service, entries[0])
	}
	return b.shards, model.SortFindings(b.findings)
}

// byPrecedence has the oldest first, among those that every kind of client can call.
func byPrecedence(a, b *serviceEntry) int {
	return cmp.Or(model.TrueFirst(!a.needsSidecar(), !b.needsSidecar()), a.Created.Compare(b.Created), cmp.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Ref.Cluster, b.Ref.Cluster))
}

// define takes the definition from the first entry, with the ports and addresses that only the others have.
func (b *builder) define(entries []*serviceEntry) *model.Service {
	first := entries[0]
	spec := first.Spec.(*networking.ServiceEntry)
	service := &model.Service{
		ServiceKey: b.key, Origin: first.Ref, Created: first.Created,
		Resolution: first.resolution, Selector: first.selector, ExportTo: first.exportTo, Distribution: first.Distribution,
		MeshExternal: spec.GetLocation() == networking.ServiceEntry_MESH_EXTERNAL, SubjectAltNames: model.ListOf(spec.GetSubjectAltNames()...),
	}
	var addresses []netip.Prefix
	for _, entry := range entries {
		service.Ports, addresses = append(service.Ports, entry.ports...), append(addresses, entry.addresses...)
		overruled := func(field string) {
			cause := fmt.Sprintf("ServiceEntry %s also defines %s, with another value", first.Ref.Name, b.key.Host)
			b.findings = append(b.findings, entry.Finding(model.Warning, field, cause, "that entry comes first, so its value is used"))
		}
		if entry.resolution != first.resolution {
			overruled("spec.resolution")
		}
		if !slices.Equal(entry.exportTo, first.exportTo) {
			overruled("spec.exportTo")
		}
	}
	slices.SortFunc(addresses, netip.Prefix.Compare)
	service.Ports, service.Addresses = model.SortPorts(service.Ports), slices.Compact(addresses)
	b.shard(first.Ref.Cluster).Service = service
	return service
}

func (work *batch) addEntryEndpoints(b *builder, entry *serviceEntry, resolution model.Resolution) {
	add := func(w *workload) {
		if !b.admits(w, resolution) {
			return
		}
		for _, port := range entry.ports {
			b.add(w, port.Number, cmp.Or(w.port(port.Name), port.TargetNumber, port.Number))
		}
	}
	for _, w := range entry.inline {
		add(w)
	}
	if entry.resolvesHost {
		add(&workload{
			Workload: &model.Workload{Name: entry.Ref.Name}, address: model.Address{Hostname: b.key.Host},
			cluster: entry.Ref.Cluster, origin: entry.Object, addressField: "spec.hosts",
		})
	}
	if !entry.selects {
		return
	}
	for _, w := range slices.Concat(work.selectedEntries(b.key.Namespace, entry.selector), work.selectedPods(b.key.Namespace, entry.selector)) {
		add(w)
	}
}

// addSelectedByKubernetes adds the WorkloadEntries that a Service selects. The
// Service is that of the workload's own cluster, or else of the first that has one.
func (work *batch) addSelectedByKubernetes(b *builder) {
	var fallback *model.Service
	selected := map[*workload]bool{}
	for _, cluster := range slices.Sorted(maps.Keys(work.kubeServices)) {
		if service := work.kubeServices[cluster][b.key.Namespace][b.key]; service != nil {
			fallback = cmp.Or(fallback, service)
			for _, w := range work.selectedEntries(b.key.Namespace, service.Selector) {
				selected[w] = true
			}
		}
	}
	for w := range selected {
		service := cmp.Or(work.kubeServices[w.cluster][b.key.Namespace][b.key], fallback)
		if !w.Labels.Contains(service.Selector) || !b.admits(w, model.Static) {
			continue
		}
		for _, port := range service.Ports {
			if port.TargetName == "" {
				b.add(w, port.Number, cmp.Or(w.port(port.Name), port.TargetNumber, port.Number))
			} else if target := w.port(port.TargetName); target != 0 {
				b.add(w, port.Number, target)
			} else {
				b.findings = append(b.findings, w.origin.Finding(model.Warning, "spec.ports",
					fmt.Sprintf("there is no port %q, the targetPort of %s:%d", port.TargetName, b.key.Host, port.Number),
					"the workload gets no traffic for that port"))
			}
		}
	}
}

// noteNames deals with a DNS name that has other endpoints beside it, since a gRPC cluster holds one name or only IPs.
func (b *builder) noteNames(service *model.Service, entry *serviceEntry) {
	byCluster, byPort, named, most := map[string][]model.Endpoint{}, map[uint16]int{}, false, 0
	for cluster, shard := range b.shards {
		byCluster[cluster] = shard.Endpoints
		for _, endpoint := range shard.Endpoints {
			byPort[endpoint.ServicePort]++
			named, most = named || endpoint.Hostname != "", max(most, byPort[endpoint.ServicePort])
		}
	}
	if !named || most < 2 {
		return
	}
	service.DNSEndpoints = byCluster
	effect := "routes divide gRPC calls by weight among the nearest, or with consistentHash give all to one, and they fail over to the others in turn"
	if most > model.MaxBalancedNames {
		effect += fmt.Sprintf("; no more than %d names share calls", model.MaxBalancedNames)
	}
	b.findings = append(b.findings, entry.Finding(model.Warning, "spec.endpoints", "gRPC cannot balance between a DNS name and other endpoints", effect))
}

// admits keeps DNS names out of a service whose endpoints must be IP addresses.
func (b *builder) admits(w *workload, resolution model.Resolution) bool {
	if w.address.Hostname == "" || resolution != model.Static {
		return true
	}
	b.findings = append(b.findings, w.origin.Finding(model.Warning, w.addressField,
		fmt.Sprintf("%q is a DNS name, but %s takes only IP addresses (names need resolution DNS)", w.address.Hostname, b.key.Host),
		skippedEndpoint))
	return false
}

func (b *builder) add(w *workload, servicePort, port uint16) {
	shard, health := b.shard(w.cluster), w.health
	if w.Draining() {
		health = model.Unready
	}
	shard.Endpoints = append(shard.Endpoints, model.Endpoint{
		Address: w.address, ServicePort: servicePort, Port: port, Health: health, Workload: w.Workload,
	})
}

func (b *builder) shard(cluster string) *model.Shard {
	if b.shards[cluster] == nil {
		b.shards[cluster] = &model.Shard{}
	}
	return b.shards[cluster]
}
