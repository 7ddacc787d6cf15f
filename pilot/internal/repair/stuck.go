package repair

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/webhook"
)

// These are Istio's.
const (
	brokenLabel = "cni.istio.io/uninitialized"
	// captureMissing is the exit code of the container that validates capture.
	captureMissing = 126
)

// stuckPod is one version of a pod that needs repair.
type stuckPod struct {
	uid           types.UID
	version, node string
}

// needing returns nil for a pod that the mode leaves alone.
func (m Mode) needing(pod *corev1.Pod) *stuckPod {
	_, injected := pod.Annotations[webhook.StatusAnnotation]
	handled := pod.DeletionTimestamp != nil || m == Label && pod.Labels[brokenLabel] == "true"
	if !injected || handled || !slices.ContainsFunc(pod.Status.InitContainerStatuses, foundNoCapture) {
		return nil
	}
	return &stuckPod{uid: pod.UID, version: pod.ResourceVersion, node: pod.Spec.NodeName}
}

// foundNoCapture goes by the latest run that has ended, so a pass undoes earlier failures.
func foundNoCapture(status corev1.ContainerStatus) bool {
	latest := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	return status.Name == webhook.ValidationContainer && latest != nil && latest.ExitCode == captureMissing
}

// stuckPods is safe for concurrent use.
type stuckPods struct {
	mu   sync.Mutex
	pods map[kubeclient.Key]*stuckPod
}

// apply returns the update's pods that are stuck.
func (s *stuckPods) apply(update kubeclient.Update[*stuckPod]) (keys []kubeclient.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if update.Complete {
		s.pods = map[kubeclient.Key]*stuckPod{}
	}
	for _, key := range update.Deleted {
		delete(s.pods, key)
	}
	for key, pod := range update.Objects {
		if pod == nil {
			delete(s.pods, key)
			continue
		}
		s.pods[key], keys = pod, append(keys, key)
	}
	return keys
}

func (s *stuckPods) get(key kubeclient.Key) *stuckPod {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pods[key]
}
