package multicluster

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/security/ca"
)

// rootsWatch follows the roots that a cluster's workloads trust. Its failures do not count against the cluster.
type rootsWatch struct {
	*task
	client *kubeclient.Client
	roots  atomic.Pointer[ca.RootSet]
}

func (m *Manager) watchRoots(cluster *kubeclient.Client) *rootsWatch {
	w := &rootsWatch{client: cluster.Aside()}
	w.roots.Store(&ca.RootSet{})
	resource := kubeclient.Resource{Version: "v1", Plural: "configmaps", Namespace: m.options.Namespace, FieldSelector: "metadata.name=" + ca.RootConfigMap}
	w.task = m.start(func(ctx context.Context, _ func()) {
		kubeclient.Watch(ctx, w.client, resource, ca.RootsIn, func(update kubeclient.Update[ca.RootSet]) {
			w.roots.Store(new(update.Objects[kubeclient.Key{Namespace: m.options.Namespace, Name: ca.RootConfigMap}]))
			m.wake()
		})
	})
	return w
}

// known is empty while the roots are not.
func (w *rootsWatch) known() ca.RootSet {
	if w == nil {
		return nil
	}
	return *w.roots.Load()
}

// RootsDiffer reports whether two clusters are known to share no root.
func (m *Manager) RootsDiffer(a, b string) bool {
	roots := m.report.Load().roots
	return roots[a].Excludes(roots[b])
}

// rootFault says that the cluster shares no root with the local one, or is nil.
func (r *remote) rootFault() error {
	if r.active == nil || !r.localRoots.known().Excludes(r.active.roots.known()) {
		return nil
	}
	return fmt.Errorf("the clusters %s and %s share no root: their ConfigMaps %s/%s have none in common", r.options.LocalID, r.id, r.options.Namespace, ca.RootConfigMap)
}
