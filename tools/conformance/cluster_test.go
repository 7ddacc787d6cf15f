//go:build conformance

package conformance

import (
	"cmp"
	"context"
	"path"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/tools/internal/lab"
)

// usableAddress is the only one that the load balancer gives on request.
const usableAddress = "192.0.2.1"

// cluster stands in for the controllers of Deployments, load balancers, namespaces and garbage. A Deployment gets one pod.
// An object may go at any moment, so a write that fails is left to the test that needed it.
type cluster struct {
	*lab.Release
	t       *testing.T
	ctx     context.Context
	client  kubernetes.Interface
	working sync.WaitGroup

	mu sync.Mutex
	// stops is by Deployment, and pods by NAMESPACE/NAME.
	stops map[types.UID]context.CancelFunc
	pods  map[string]*pod
}

func startCluster(t *testing.T, release *lab.Release, config *rest.Config) {
	ctx, stop := context.WithCancel(context.Background())
	config = rest.CopyConfig(config)
	config.QPS = -1
	c := &cluster{Release: release, t: t, ctx: ctx, client: kubernetes.NewForConfigOrDie(config), stops: map[types.UID]context.CancelFunc{}, pods: map[string]*pod{}}
	c.serveKubeletAPI()
	all := func(client cache.Getter, plural string) cache.ListerWatcher {
		return cache.NewListWatchFromClient(client, plural, metav1.NamespaceAll, fields.Everything())
	}
	gateways := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersion(v1.GroupVersion).WithResource("gateways"))
	follow(c, all(c.client.AppsV1().RESTClient(), "deployments"), &appsv1.Deployment{}, c.runDeployment)
	follow(c, all(c.client.CoreV1().RESTClient(), "services"), &corev1.Service{}, c.serveService)
	follow(c, all(c.client.CoreV1().RESTClient(), "namespaces"), &corev1.Namespace{}, c.finalize)
	follow(c, &cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return gateways.List(ctx, o) },
		WatchFuncWithContext: gateways.Watch,
	}, &unstructured.Unstructured{}, c.collect)
	t.Cleanup(func() {
		stop()
		c.working.Wait()
	})
}

// follow calls react with each version of an object. old is nil for a new one, and now for one that is gone.
func follow[A any, P interface {
	*A
	runtime.Object
}](c *cluster, source cache.ListerWatcher, example P, react func(old, now P)) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{ListerWatcher: source, ObjectType: example, Handler: cache.ResourceEventHandlerFuncs{
		AddFunc:    func(now any) { react(nil, now.(P)) },
		UpdateFunc: func(old, now any) { react(old.(P), now.(P)) },
		DeleteFunc: func(old any) {
			if missed, ok := old.(cache.DeletedFinalStateUnknown); ok {
				old = missed.Obj
			}
			react(old.(P), nil)
		},
	}})
	c.working.Go(func() { informer.RunWithContext(c.ctx) })
}

func (c *cluster) namespace(name string) *lab.Namespace { return c.System.Cluster.Existing(c.t, name) }

func (c *cluster) runDeployment(old, now *appsv1.Deployment) {
	if old != nil && now != nil && old.UID == now.UID && old.Generation == now.Generation {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if old != nil && c.stops[old.UID] != nil {
		c.stops[old.UID]()
	}
	// The suite's DNS server is for UDPRoutes, which pilotd does not have.
	if now == nil || now.Namespace == c.System.Name || path.Base(now.Spec.Template.Spec.Containers[0].Image) == "coredns:v1.12.2" {
		return
	}
	ctx, stop := context.WithCancel(c.ctx)
	c.stops[now.UID] = stop
	c.working.Go(func() { c.runPod(ctx, now) })
}

func (c *cluster) runPod(ctx context.Context, deployment *appsv1.Deployment) {
	manifest := corev1.Pod{ObjectMeta: *deployment.Spec.Template.ObjectMeta.DeepCopy(), Spec: *deployment.Spec.Template.Spec.DeepCopy()}
	manifest.GenerateName, manifest.Spec.NodeName = deployment.Name+"-0-", nodeName
	if strings.HasPrefix(deployment.Namespace, "gateway-conformance-mesh") {
		manifest.Labels["sidecar.istio.io/inject"] = "true"
		manifest.Annotations = map[string]string{"inject.istio.io/templates": "sidecar"}
	}
	p := &pod{RunningPod: c.CreatePod(c.namespace(deployment.Namespace), manifest)}
	c.mu.Lock()
	c.pods[p.Namespace+"/"+p.Name] = p
	c.mu.Unlock()
	if err := p.Start(); err != nil {
		c.t.Error(err)
		return
	}
	const available = `{"status": {"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}}`
	_, _ = c.client.AppsV1().Deployments(deployment.Namespace).Patch(ctx, deployment.Name, types.MergePatchType, []byte(available), metav1.PatchOptions{}, "status")
	<-ctx.Done()
	if manifest.Spec.Containers[0].Name == "istio-proxy" {
		for line := range strings.Lines(p.Log("istio-proxy")) {
			if strings.Contains(line, "rejected") || strings.Contains(line, "initial fetch timed out") {
				c.t.Errorf("gateway %s: %s", p.Name, line)
			}
		}
	}
	if c.ctx.Err() == nil {
		_ = p.Delete() // The suite's backends do not exit cleanly.
	}
}

// serveService gives a load balancer its cluster address, which the lab can reach.
func (c *cluster) serveService(_, now *corev1.Service) {
	if now == nil {
		return
	}
	c.SyncServices(c.namespace(now.Namespace))
	ip, assigned := cmp.Or(now.Spec.LoadBalancerIP, now.Spec.ClusterIP), now.Status.LoadBalancer.Ingress
	if now.Spec.Type == corev1.ServiceTypeLoadBalancer && (ip == usableAddress || ip == now.Spec.ClusterIP) && (len(assigned) == 0 || assigned[0].IP != ip) {
		now = now.DeepCopy()
		now.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}}
		_, _ = c.client.CoreV1().Services(now.Namespace).UpdateStatus(c.ctx, now, metav1.UpdateOptions{})
	}
}

// finalize counts on the suite, which deletes a namespace's objects itself.
func (c *cluster) finalize(_, now *corev1.Namespace) {
	if now != nil && now.DeletionTimestamp != nil && len(now.Spec.Finalizers) > 0 {
		now = now.DeepCopy()
		now.Spec.Finalizers = nil
		_, _ = c.client.CoreV1().Namespaces().Finalize(c.ctx, now, metav1.UpdateOptions{})
	}
}

func (c *cluster) collect(gateway, now *unstructured.Unstructured) {
	if now != nil {
		return
	}
	namespace, options := gateway.GetNamespace(), metav1.DeleteOptions{}
	owned := metav1.ListOptions{LabelSelector: v1.GatewayNameLabelKey + "=" + gateway.GetName()}
	_ = c.client.AppsV1().Deployments(namespace).DeleteCollection(c.ctx, options, owned)
	_ = c.client.CoreV1().RESTClient().Delete().Namespace(namespace).Resource("services").Param("labelSelector", owned.LabelSelector).Do(c.ctx)
}
