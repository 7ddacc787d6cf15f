package status

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// istiodLocks are ConfigMaps that an istiod keeps renewing, wherever it runs.
var istiodLocks = []string{"istio-namespace-controller-election", "istio-leader"}

const (
	leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"
	// lockLifetime is istiod's 30 s, with room for another clock.
	lockLifetime = 2 * time.Minute
)

// sighting is the last answer to whether istiod is there.
type sighting struct {
	shared bool
	at     time.Time
}

// current looks again once the answer is retryInterval old. A long pass then notices an istiod that comes, and frequent ones cost nothing.
func (s *sighting) current(now time.Time, look func() (bool, error)) (bool, error) {
	if now.Sub(s.at) >= retryInterval {
		shared, err := look()
		if err != nil {
			return false, err
		}
		*s = sighting{shared, now}
	}
	return s.shared, nil
}

// sharedWithIstiod reports whether an istiod runs in the cluster, or holds one of its locks there. Both would write the same list of conditions.
func (w *writer) sharedWithIstiod(ctx context.Context) (shared bool, err error) {
	w.Pods.Each(func(cluster, _ string, pod *model.Pod) {
		labels := pod.Workload.Labels
		shared = shared || cluster == w.Cluster && labels.Get("app") == "istiod" && labels.Get("app.kubernetes.io/name") != "pilotd" && pod.Workload.Name != w.Pod
	})
	for _, name := range istiodLocks {
		if shared {
			break
		}
		var lock corev1.ConfigMap
		if err := w.Client.Get(ctx, kubeclient.Resource{Version: "v1", Plural: "configmaps", Namespace: w.Namespace}, name, &lock); err != nil && !kubeclient.IsNotFound(err) {
			return false, fmt.Errorf("whether istiod shares the cluster is not known: %w", err)
		}
		var record struct{ RenewTime time.Time }
		shared = json.Unmarshal([]byte(lock.Annotations[leaderAnnotation]), &record) == nil && time.Since(record.RenewTime) < lockLifetime
	}
	return shared, nil
}
