// Package repair finds sidecar pods that started before their node's CNI plugin could set the capture rules.
// Such a pod never recovers, since the plugin runs only when a pod's network is made.
package repair

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/lease"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Mode is what is done to a stuck pod.
type Mode string

// The modes.
const (
	Off    Mode = ""
	Label  Mode = "label"
	Delete Mode = "delete"
)

const (
	requestTimeout = 10 * time.Second
	// requestsPerSecond keeps a node whose plugin stays broken from flooding the API server with replacements.
	requestsPerSecond = 5
)

// Options configure a [Controller].
type Options struct {
	Mode Mode
	// Cluster and Client lead to the same API server.
	Cluster *rest.Config
	Client  *kubeclient.Client
	// Namespace holds the Lease.
	Namespace string
	Findings  *model.Findings
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Controller labels or deletes stuck pods.
type Controller struct {
	Options
	pods     dynamic.NamespaceableResourceInterface
	repaired *prometheus.CounterVec
	leading  prometheus.Gauge
}

// New registers the metrics, and starts nothing.
func New(options Options) (*Controller, error) {
	config := rest.CopyConfig(options.Cluster)
	config.QPS, config.Burst, config.Timeout = requestsPerSecond, 2*requestsPerSecond, requestTimeout
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	register := promauto.With(options.Metrics)
	c := &Controller{
		Options: options, pods: client.Resource(corev1.SchemeGroupVersion.WithResource("pods")),
		repaired: register.NewCounterVec(prometheus.CounterOpts{
			Name: "istio_cni_repair_pods_repaired_total", Help: "Attempts to label or delete a pod that has no capture rules.",
			ConstLabels: prometheus.Labels{"type": string(options.Mode)},
		}, []string{"result"}),
		leading: register.NewGauge(prometheus.GaugeOpts{Name: "pilotd_repair_leader", Help: "1 on the replica that repairs pods."}),
	}
	for _, result := range []string{"success", "skip", "fail"} {
		c.repaired.WithLabelValues(result)
	}
	return c, nil
}

// Run repairs pods whenever this replica holds the Lease, until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	lease.New(c.Client, c.Namespace, "pilotd-repair", "this replica repairs no pods", c.Findings).WhileHeld(ctx, c.lead)
}

// lead has its own watch, so that the other replicas pay nothing.
func (c *Controller) lead(ctx context.Context) {
	c.Log.Info("this replica repairs pods", "mode", c.Mode)
	c.leading.Set(1)
	defer c.leading.Set(0)

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[kubeclient.Key](time.Second, 5*time.Minute))
	var (
		stuck    stuckPods
		watching sync.WaitGroup
	)
	defer watching.Wait()
	watching.Go(func() {
		defer queue.ShutDown()
		// After its node restarts, a pod can be stuck in the phase Running.
		unfinished := kubeclient.Resource{Version: "v1", Plural: "pods", FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
		kubeclient.Watch(ctx, c.Client.Aside(), unfinished, c.Mode.needing, func(update kubeclient.Update[*stuckPod]) {
			for _, key := range stuck.apply(update) {
				queue.Add(key)
			}
		})
	})
	for {
		key, closed := queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		if pod := stuck.get(key); pod == nil || c.repair(ctx, key, pod) {
			queue.Forget(key)
		} else {
			queue.AddRateLimited(key)
		}
		queue.Done(key)
	}
}

// repair reports whether there is nothing to try again.
func (c *Controller) repair(ctx context.Context, key kubeclient.Key, pod *stuckPod) bool {
	act, reason, outcome := c.label, "LabelBrokenPod", "labelled it "+brokenLabel+"=true"
	if c.Mode == Delete {
		act, reason, outcome = c.delete, "DeleteBrokenPod", "deleted it"
	}
	err := act(ctx, key, pod)
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		c.repaired.WithLabelValues("skip").Inc()
		return true // The watch will tell what became of it.
	case err != nil && ctx.Err() != nil:
		return true
	case err != nil:
		c.repaired.WithLabelValues("fail").Inc()
		outcome = fmt.Sprintf("could not %s it: %v", c.Mode, err)
	default:
		c.repaired.WithLabelValues("success").Inc()
	}
	message := "The pod has no capture rules from the CNI plugin; pilotd " + outcome
	c.Log.Warn("a pod has no capture rules", "namespace", key.Namespace, "pod", key.Name, "node", pod.node, "outcome", outcome)
	if err := c.record(ctx, key, pod, reason, message); err != nil {
		c.Log.Warn("cannot record an event", "namespace", key.Namespace, "pod", key.Name, "err", err)
	}
	return err == nil
}

// delete spares a new pod of the same name, and this one if it has changed since it was seen.
func (c *Controller) delete(ctx context.Context, key kubeclient.Key, pod *stuckPod) error {
	return c.pods.Namespace(key.Namespace).Delete(ctx, key.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &pod.uid, ResourceVersion: &pod.version},
	})
}

// label has the same guards: the API server refuses a patch with another UID or version.
func (c *Controller) label(ctx context.Context, key kubeclient.Key, pod *stuckPod) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{UID: pod.uid, ResourceVersion: pod.version, Labels: map[string]string{brokenLabel: "true"}},
	})
	if err == nil {
		_, err = c.pods.Namespace(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

func (c *Controller) record(ctx context.Context, key kubeclient.Key, pod *stuckPod, reason, message string) error {
	now := metav1.Now()
	return c.Client.Create(ctx, kubeclient.Resource{Version: "v1", Plural: "events", Namespace: key.Namespace}, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "pilotd-repair-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: key.Namespace, Name: key.Name, UID: pod.uid},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message, Source: corev1.EventSource{Component: "pilotd"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	})
}
