package model

import (
	"strings"
	"sync"
)

// PodKey identifies a pod within its cluster.
type PodKey struct {
	Namespace, Name string
}

// Pod is a pod as ServiceEntries select it and as its own xDS client is known.
type Pod struct {
	// Address is unset until the pod has an IP.
	Address
	Health   Health
	Workload *Workload
	Ports    List[ContainerPort]
}

// ContainerPort is a TCP port that a pod has a name for.
type ContainerPort struct {
	Name   string
	Number uint16
}

// PodUpdate replaces some or all of one cluster's pods.
type PodUpdate struct {
	Cluster string
	// Pods holds the new pods. A nil one is removed.
	Pods map[PodKey]*Pod
	// Complete marks a full listing: the cluster's other pods are removed.
	Complete bool
}

// PodSink receives pods. UpdatePods is safe for concurrent use.
type PodSink interface {
	UpdatePods(PodUpdate)
}

// PodChange is one pod before and after an update. Old or New may be nil.
type PodChange struct {
	Cluster string
	PodKey
	Old, New *Pod
}

// PodIndex holds the pods of every cluster. The zero value is ready for use.
type PodIndex struct {
	mu        sync.RWMutex
	pods      map[string]map[string]map[string]*Pod // by cluster, namespace and name
	observers []func([]PodChange)
}

// Observe calls notify after each update that changes something, with no lock
// held. It must be called before the first update.
func (x *PodIndex) Observe(notify func([]PodChange)) {
	x.observers = append(x.observers, notify)
}

// Get returns one pod, or nil.
func (x *PodIndex) Get(cluster string, key PodKey) *Pod {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.pods[cluster][key.Namespace][key.Name]
}

// Select returns, by cluster, the pods in namespace that have selector's labels.
func (x *PodIndex) Select(namespace string, selector Labels) map[string][]*Pod {
	x.mu.RLock()
	defer x.mu.RUnlock()
	selected := map[string][]*Pod{}
	for cluster, namespaces := range x.pods {
		for _, pod := range namespaces[namespace] {
			if pod.Workload.Labels.Contains(selector) {
				selected[cluster] = append(selected[cluster], pod)
			}
		}
	}
	return selected
}

// Each calls visit with every pod. visit must not call the index.
func (x *PodIndex) Each(visit func(cluster, namespace string, pod *Pod)) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for cluster, namespaces := range x.pods {
		for namespace, pods := range namespaces {
			for _, pod := range pods {
				visit(cluster, namespace, pod)
			}
		}
	}
}

// UpdatePods implements PodSink.
func (x *PodIndex) UpdatePods(update PodUpdate) {
	if changes := x.apply(update); len(changes) > 0 {
		for _, notify := range x.observers {
			notify(changes)
		}
	}
}

func (x *PodIndex) apply(update PodUpdate) []PodChange {
	x.mu.Lock()
	defer x.mu.Unlock()
	namespaces := x.pods[update.Cluster]
	var changes []PodChange
	if update.Complete {
		for namespace, pods := range namespaces {
			for name, old := range pods {
				key := PodKey{namespace, name}
				if _, listed := update.Pods[key]; !listed {
					changes = append(changes, PodChange{update.Cluster, key, old, nil})
				}
			}
		}
	}
	for key, pod := range update.Pods {
		if old := namespaces[key.Namespace][key.Name]; old != pod {
			changes = append(changes, PodChange{update.Cluster, key, old, pod})
		}
	}
	for _, change := range changes {
		x.set(change)
	}
	return changes
}

func (x *PodIndex) set(change PodChange) {
	namespaces := x.pods[change.Cluster]
	pods := namespaces[change.Namespace]
	if change.New == nil {
		delete(pods, change.Name)
		if len(pods) == 0 {
			delete(namespaces, change.Namespace)
		}
		if len(namespaces) == 0 {
			delete(x.pods, change.Cluster)
		}
		return
	}
	if x.pods == nil {
		x.pods = map[string]map[string]map[string]*Pod{}
	}
	if namespaces == nil {
		namespaces = map[string]map[string]*Pod{}
		x.pods[change.Cluster] = namespaces
	}
	if pods == nil {
		pods = map[string]*Pod{}
		namespaces[change.Namespace] = pods
	}
	pods[change.Name] = change.New
}

// ParsePodKey reads POD.NAMESPACE, or a bare POD. A pod's name may hold dots, and a namespace's may not.
func ParsePodKey(text string) PodKey {
	dot := strings.LastIndexByte(text, '.')
	if dot < 0 {
		return PodKey{Name: text}
	}
	return PodKey{Name: text[:dot], Namespace: text[dot+1:]}
}
