package kube

import (
	"iter"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/keyed"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// state holds a cluster's slim records, and works out which shards an update
// touches. It does no I/O, and is not safe for concurrent use.
type state struct {
	cluster, domain, systemNamespace string
	listed                           struct{ services, slices, pods, nodes, namespaces bool }
	flushed                          bool
	networks                         model.Networks

	services   keyed.Set[kubeclient.Key, *service]
	slices     map[kubeclient.Key]*slice
	pods       keyed.Set[kubeclient.Key, *pod]
	nodes      map[kubeclient.Key]model.Locality
	namespaces map[kubeclient.Key]namespaceFacts

	slicesByService index[keyHash, slice]
	slicesByPod     index[keyHash, slice]
	slicesByNode    index[string, slice]
	podsByNode      index[string, pod]

	// shards holds what was last flushed, by service.
	shards keyed.Set[kubeclient.Key, *flushedShard]
	// stale holds the services whose shards the next flush rebuilds.
	stale set[kubeclient.Key]
	next  changes
}

// pod is a Pod joined with its Node. It keeps none of the facts that its view has.
type pod struct {
	namespace string
	uid       uidHash
	view      *model.Pod
}

func (p *pod) Key() kubeclient.Key {
	return kubeclient.Key{Namespace: p.namespace, Name: p.view.Workload.Name}
}

type flushedShard model.Shard

func (s *flushedShard) Key() kubeclient.Key { return keyOf(s.Service) }

// changes is what one flush has to publish. A nil value removes its key.
type changes struct {
	complete bool
	shards   map[model.ServiceKey]*model.Shard
	pods     map[model.PodKey]*model.Pod
	findings map[model.ObjectRef][]model.Finding
}

func newChanges() changes {
	return changes{
		shards:   map[model.ServiceKey]*model.Shard{},
		pods:     map[model.PodKey]*model.Pod{},
		findings: map[model.ObjectRef][]model.Finding{},
	}
}

func newState(cluster, domain, systemNamespace string) *state {
	return &state{
		cluster:         cluster,
		domain:          domain,
		systemNamespace: systemNamespace,
		namespaces:      map[kubeclient.Key]namespaceFacts{},
		slices:          map[kubeclient.Key]*slice{},
		nodes:           map[kubeclient.Key]model.Locality{},
		slicesByService: index[keyHash, slice]{},
		slicesByPod:     index[keyHash, slice]{},
		slicesByNode:    index[string, slice]{},
		podsByNode:      index[string, pod]{},
		stale:           set[kubeclient.Key]{},
		next:            newChanges(),
	}
}

// pending reports whether a flush may have something to publish.
func (s *state) pending() bool {
	synced := s.listed.services && s.listed.slices && s.listed.pods && s.listed.nodes && s.listed.namespaces
	return synced && (!s.flushed || len(s.stale)+len(s.next.pods)+len(s.next.findings) > 0)
}

// flush returns what has changed since the last one: nothing until every kind has listed, and then everything.
func (s *state) flush() changes {
	if !s.pending() {
		return changes{}
	}
	changed := s.next
	changed.complete = !s.flushed
	for key := range s.stale {
		shard := s.buildShard(key)
		if shard.Equal((*model.Shard)(s.shards.Get(key))) {
			continue
		}
		if shard == nil {
			changed.shards[model.KubeServiceKey(key.Name, key.Namespace, s.domain)] = nil
			s.shards.Delete(key)
		} else {
			changed.shards[shard.Service.ServiceKey] = shard
			s.shards.Put((*flushedShard)(shard))
		}
	}
	// New maps, because walking a cleared one costs as much as its largest size.
	s.flushed, s.stale, s.next = true, set[kubeclient.Key]{}, newChanges()
	return changed
}

func (s *state) applyServices(update kubeclient.Update[*service]) {
	s.listed.services = s.listed.services || update.Complete
	for _, key := range removedFrom(update, &s.services) {
		s.report(s.ref("Service", key), s.services.Get(key).findings.Slice(), nil)
		s.services.Delete(key)
		s.stale.add(key)
	}
	for key, next := range update.Objects {
		next.definition.ServiceKey = model.KubeServiceKey(key.Name, key.Namespace, s.domain)
		next.definition.Origin = s.ref("Service", key)
		var reported []model.Finding
		if old := s.services.Get(key); old != nil {
			if old.equal(next) {
				continue
			}
			reported = old.findings.Slice()
		}
		s.report(next.definition.Origin, reported, next.findings.Slice())
		s.services.Put(next)
		s.stale.add(key)
	}
}

func (s *state) applySlices(update kubeclient.Update[*slice]) {
	s.listed.slices = s.listed.slices || update.Complete
	for _, key := range removed(update, s.slices) {
		s.link(s.slices[key], false)
		s.report(s.ref("EndpointSlice", key), s.slices[key].findings, nil)
		delete(s.slices, key)
	}
	for key, next := range update.Objects {
		old := s.slices[key]
		if old == nil {
			s.report(s.ref("EndpointSlice", key), nil, next.findings)
			s.link(next, true)
			s.slices[key] = next
		} else if !old.equal(next) {
			s.report(s.ref("EndpointSlice", key), old.findings, next.findings)
			s.overwrite(old, next)
		}
	}
}

// overwrite changes a slice in place, so that the indexes need work only if its keys differ.
func (s *state) overwrite(old, next *slice) {
	if old.linksLike(next) {
		*old = *next
		s.stale.add(old.service)
		return
	}
	s.link(old, false)
	*old = *next
	s.link(old, true)
}

// link enters a slice in the indexes, or takes it out.
func (s *state) link(slice *slice, present bool) {
	s.stale.add(slice.service)
	s.slicesByService.put(hashOf(slice.service), slice, present)
	for _, member := range slice.members {
		s.slicesByPod.put(hashOf(slice.podKey(member)), slice, present)
		s.slicesByNode.put(member.place.Value().node, slice, present)
	}
}

// report queues the findings of an object in place of its old ones.
func (s *state) report(object model.ObjectRef, old, findings []model.Finding) {
	if len(old)+len(findings) == 0 {
		return
	}
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Object = object
	}
	s.next.findings[object] = findings
}

func (s *state) applyPods(update kubeclient.Update[podFacts]) {
	s.listed.pods = s.listed.pods || update.Complete
	for _, key := range removedFrom(update, &s.pods) {
		old := s.pods.Get(key)
		s.podsByNode.put(old.view.Workload.Node, old, false)
		s.pods.Delete(key)
		s.touch(s.slicesByPod.under(hashOf(key)))
		if s.flushed {
			s.next.pods[model.PodKey(key)] = nil
		} else {
			delete(s.next.pods, model.PodKey(key))
		}
	}
	for key, facts := range update.Objects {
		p := s.pods.Get(key)
		switch {
		case p == nil:
			p = &pod{namespace: key.Namespace}
		case p.facts() == facts:
			continue
		default:
			s.podsByNode.put(p.view.Workload.Node, p, false)
		}
		if p.uid != facts.uid {
			s.touch(s.slicesByPod.under(hashOf(key)))
		}
		p.uid = facts.uid
		s.podsByNode.put(facts.node.Value(), p, true)
		s.refresh(p, key, facts)
		s.pods.Put(p)
	}
}

// refresh brings a pod's view up to date. Shards use only its Workload, so a
// change of address or health leaves them alone.
func (s *state) refresh(p *pod, key kubeclient.Key, facts podFacts) {
	view := model.Pod{Address: facts.address, Health: facts.health, Ports: facts.ports}
	workload := facts.workload(key.Name, s.locality(facts.node.Value()), s.networkOf(facts.address.IP))
	if p.view != nil && *p.view.Workload == workload {
		view.Workload = p.view.Workload
	} else {
		view.Workload = new(workload)
		s.touch(s.slicesByPod.under(hashOf(key)))
	}
	if p.view == nil || *p.view != view {
		p.view = new(view)
		s.next.pods[model.PodKey(key)] = p.view
	}
}

func (s *state) applyNodes(update kubeclient.Update[model.Locality]) {
	s.listed.nodes = s.listed.nodes || update.Complete
	for _, key := range removed(update, s.nodes) {
		delete(s.nodes, key)
		s.relocate(key.Name)
	}
	for key, locality := range update.Objects {
		if s.nodes[key] != locality {
			s.nodes[key] = locality
			s.relocate(key.Name)
		}
	}
}

func (s *state) relocate(node string) {
	s.touch(s.slicesByNode.under(node))
	for p := range s.podsByNode.under(node) {
		s.refresh(p, p.Key(), p.facts())
	}
}

func (s *state) locality(node string) model.Locality { return s.nodes[kubeclient.Key{Name: node}] }

func (s *state) touch(slices iter.Seq[*slice]) {
	for slice := range slices {
		s.stale.add(slice.service)
	}
}

func (s *state) ref(kind string, key kubeclient.Key) model.ObjectRef {
	return model.ObjectRef{Kind: kind, Namespace: key.Namespace, Name: key.Name, Cluster: s.cluster}
}

// removed returns the keys of held that an update does away with.
func removed[T, H any](update kubeclient.Update[T], held map[kubeclient.Key]H) []kubeclient.Key {
	if update.Complete {
		return unlisted(update, maps.Keys(held))
	}
	return slices.DeleteFunc(slices.Clone(update.Deleted), func(key kubeclient.Key) bool {
		_, known := held[key]
		return !known
	})
}

// removedFrom is removed for a set.
func removedFrom[T any, M keyed.Member[kubeclient.Key]](update kubeclient.Update[T], held *keyed.Set[kubeclient.Key, M]) []kubeclient.Key {
	if update.Complete {
		return unlisted(update, held.Keys())
	}
	var none M
	return slices.DeleteFunc(slices.Clone(update.Deleted), func(key kubeclient.Key) bool { return held.Get(key) == none })
}

func unlisted[T any](update kubeclient.Update[T], held iter.Seq[kubeclient.Key]) (keys []kubeclient.Key) {
	for key := range held {
		if _, listed := update.Objects[key]; !listed {
			keys = append(keys, key)
		}
	}
	return keys
}
