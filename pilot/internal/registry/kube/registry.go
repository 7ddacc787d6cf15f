// Package kube turns one cluster's Services, EndpointSlices, Pods, Nodes and Namespaces into shards.
package kube

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/live"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Options says which cluster to read and where the results go. All fields but Networks and Flush are required.
type Options struct {
	Client *kubeclient.Client
	// Cluster is the cluster's ID, and Domain its DNS suffix, such as cluster.local.
	Cluster, Domain string
	// SystemNamespace is the one whose label gives the network of workloads that name none.
	SystemNamespace string
	Networks        *live.Value[model.Networks]
	Shards          model.ShardSink
	Pods            model.PodSink
	Findings        *model.Findings
	// Flush takes a channel, which is closed once all that the client had delivered is published.
	Flush <-chan chan<- struct{}
}

var (
	serviceResource   = kubeclient.Resource{Version: "v1", Plural: "services", Scoped: true}
	namespaceResource = kubeclient.Resource{Version: "v1", Plural: "namespaces"}
	nodeResource      = kubeclient.Resource{Version: "v1", Plural: "nodes"}
	sliceResource     = kubeclient.Resource{
		Group: discoveryv1.GroupName, Version: "v1", Plural: "endpointslices", Scoped: true,
		LabelSelector: discoveryv1.LabelServiceName,
	}
	// PodResource leaves out finished pods. Such a pod still shows an IP, which may be another pod's by now.
	PodResource = kubeclient.Resource{
		Version: "v1", Plural: "pods", Scoped: true,
		FieldSelector: "status.phase!=" + string(corev1.PodSucceeded) + ",status.phase!=" + string(corev1.PodFailed),
	}
)

// Resources returns the kinds that Run lists and watches.
func Resources() []kubeclient.Resource {
	return []kubeclient.Resource{serviceResource, PodResource, nodeResource, namespaceResource, sliceResource}
}

// Run publishes the cluster until ctx ends. Once all kinds have listed, it
// sends one Complete update to each sink and calls synced. After that it sends
// only what changes.
//
// On exit it withdraws its findings but leaves its shards and pods, so that a
// successor can take them over without a gap.
func Run(ctx context.Context, options Options, synced func()) {
	r := &registry{Options: options, state: newState(options.Cluster, options.Domain, options.SystemNamespace), wake: make(chan struct{}, 1)}
	// A successor may overlap with this run, so the owner is the run and not the cluster.
	r.findingsOwner = fmt.Sprintf("kube/%p/", r)
	defer r.Findings.Clear(r.findingsOwner)

	redeclared := r.takeNetworks()
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() { kubeclient.Watch(ctx, r.Client, serviceResource, slimService, feed(r, r.state.applyServices)) })
	watches.Go(func() { kubeclient.Watch(ctx, r.Client, sliceResource, slimSlice, feed(r, r.state.applySlices)) })
	watches.Go(func() { kubeclient.Watch(ctx, r.Client, PodResource, slimPod, feed(r, r.state.applyPods)) })
	watches.Go(func() { kubeclient.Watch(ctx, r.Client, nodeResource, slimNode, feed(r, r.state.applyNodes)) })
	watches.Go(func() { r.watchNamespaces(ctx) })

	for {
		var flushed chan<- struct{}
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-redeclared:
			redeclared = r.takeNetworks()
		case flushed = <-r.Flush:
		}
		if r.publish() {
			synced()
		}
		if flushed != nil {
			close(flushed)
		}
	}
}

type registry struct {
	Options
	findingsOwner string
	// wake tells the publisher that there may be changes. Those that arrive
	// while it is busy go out together, so a burst needs no timer.
	wake chan struct{}

	mu    sync.Mutex
	state *state
}

// feed wraps one of the state's apply methods for use by a watch.
func feed[T any](r *registry, apply func(kubeclient.Update[T])) func(kubeclient.Update[T]) {
	return func(update kubeclient.Update[T]) {
		r.mu.Lock()
		apply(update)
		pending := r.state.pending()
		r.mu.Unlock()
		if pending {
			notify(r.wake)
		}
	}
}

// notify leaves a signal, unless one is waiting already.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// publish sends what has changed, and reports whether that was the first, complete view.
func (r *registry) publish() bool {
	r.mu.Lock()
	changed := r.state.flush()
	r.mu.Unlock()

	for object, findings := range changed.findings {
		r.Findings.Set(r.findingsOwner+object.String(), findings...)
	}
	if changed.complete || len(changed.pods) > 0 {
		r.Pods.UpdatePods(model.PodUpdate{Cluster: r.Cluster, Pods: changed.pods, Complete: changed.complete})
	}
	if changed.complete || len(changed.shards) > 0 {
		key := model.ShardKey{Provider: model.Kubernetes, Cluster: r.Cluster}
		r.Shards.UpdateShards(model.ShardUpdate{Key: key, Shards: changed.shards, Complete: changed.complete})
	}
	return changed.complete
}
