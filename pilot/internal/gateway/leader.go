package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/lease"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/referent"
	"github.com/pilotd/pilotd/pilot/internal/translate/gatewayapi"
)

var ownClass = model.ObjectID{Kind: gatewayapi.ClassKind, Name: gatewayapi.ClassName}

// Lead writes to the cluster whenever this replica holds the Lease, until ctx ends. Call it once all config
// has been read. It asks for the Lease only in a cluster that has the Gateway API.
func (c *Controller) Lead(ctx context.Context, client *kubeclient.Client, namespace string) {
	classes := config.GatewayKind(gatewayapi.ClassKind)
	if client.AwaitServed(ctx, kubeclient.CustomResource{Group: classes.Group, Plural: classes.Plural, Versions: classes.Versions}) != nil {
		return
	}
	lease.New(client, namespace, "pilotd-gateway", "this replica writes no status, and provisions no gateway", c.Findings).WhileHeld(ctx, func(term context.Context) {
		c.Log.Info("this replica writes the Gateway API's status")
		defer c.Findings.Clear("gatewayapi/writing/")
		l := &leader{
			Controller: c, client: client, recounts: map[model.ObjectID]time.Time{}, applied: map[model.ObjectID][]appliedWorkload{}, seed: maphash.MakeSeed(),
			queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[*unit](100*time.Millisecond, time.Minute)),
		}
		l.run(term)
	})
}

// leader makes one request at a time, so a burst of routes takes little from serving, and their Gateway's status is written seldom.
type leader struct {
	*Controller
	client *kubeclient.Client
	queue  workqueue.TypedRateLimitingInterface[*unit]
	// recounts has the time of each Gateway's or ListenerSet's latest, which may be yet to come. The mutex guards it.
	recounts map[model.ObjectID]time.Time
	// applied is by Gateway.
	applied map[model.ObjectID][]appliedWorkload
	seed    maphash.Seed
}

type appliedWorkload struct {
	id     model.ObjectID
	digest uint64
	// stored is the API server's answer.
	stored metav1.Object
}

func (l *leader) run(ctx context.Context) {
	queue := l.queue
	context.AfterFunc(ctx, queue.ShutDown)
	queue.Add(&unit{id: ownClass})
	l.mu.Lock()
	l.leader = l
	for u := range l.units.All() {
		queue.Add(u)
	}
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.leader = nil
	}()
	for u, ended := queue.Get(); !ended && ctx.Err() == nil; u, ended = queue.Get() {
		id, findings := u.id, []model.Finding(nil)
		if err := l.write(ctx, id); err == nil {
			queue.Forget(u)
		} else {
			queue.AddRateLimited(u)
			if !kubeclient.IsOutage(err) && !kubeclient.IsConflict(err) {
				object := model.ObjectRef{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}
				findings = append(findings, model.Finding{Severity: model.Error, Object: object, Cause: err.Error(), Effect: "pilotd keeps trying"})
			}
		}
		l.Findings.Set("gatewayapi/writing/"+path.Join(id.Kind, id.Namespace, id.Name), findings...)
		queue.Done(u)
	}
}

// Routes that come one by one share a write of their number, of which all that watch their Gateway hear.
// The more a listener has, the less one more matters.
const recountPausePerRoute, longestRecountPause = 2 * time.Millisecond, 10 * time.Second

// recount has the number of a parent's routes written at once, unless that has just been done. The mutex must be held.
func (l *leader) recount(parent *unit, routes int32) {
	now, due := time.Now(), l.recounts[parent.id]
	if !due.After(now) {
		pause := min(time.Duration(routes)*recountPausePerRoute, longestRecountPause)
		due = now.Add(max(0, due.Add(pause).Sub(now)))
		l.recounts[parent.id] = due
	}
	l.queue.AddAfter(parent, due.Sub(now)) // Even if one was due: the queue forgets that for an earlier retry.
}

// write goes by id, since another object may have taken the name of the one that was queued.
func (l *leader) write(ctx context.Context, id model.ObjectID) error {
	l.mu.Lock()
	u := l.units.Get(id)
	if u == nil {
		delete(l.recounts, id)
		l.mu.Unlock()
		delete(l.applied, id) // The garbage collector removes what a Gateway owned.
		if id == ownClass {
			return l.createClass(ctx)
		}
		return nil
	}
	read, wanted, gateway := u.object, l.withStatus(u), u.gateway
	l.mu.Unlock()
	return errors.Join(l.provision(ctx, id, gateway), l.writeStatus(ctx, u, read, wanted))
}

func (l *leader) createClass(ctx context.Context) error {
	class := &v1.GatewayClass{
		TypeMeta: typeOf(v1.GroupVersion.String(), gatewayapi.ClassKind), ObjectMeta: metav1.ObjectMeta{Name: gatewayapi.ClassName},
		Spec: v1.GatewayClassSpec{ControllerName: gatewayapi.ControllerName},
	}
	if err := l.client.Create(ctx, resourceOf(ownClass, class), class); err != nil && !kubeclient.IsConflict(err) {
		return fmt.Errorf("cannot create it: %w", err)
	}
	return nil
}

func resourceOf(id model.ObjectID, object runtime.Object) kubeclient.Resource {
	version := object.GetObjectKind().GroupVersionKind().Version
	return kubeclient.Resource{Group: v1.GroupName, Version: version, Plural: config.GatewayKind(id.Kind).Plural, Namespace: id.Namespace}
}

// writeStatus leaves an object that another writer has changed, since its watch is about to bring it again.
func (l *leader) writeStatus(ctx context.Context, u *unit, read *config.Object, wanted metav1.Object) error {
	if wanted == nil {
		return nil
	}
	version := wanted.GetResourceVersion()
	err := l.client.ReplaceStatus(ctx, resourceOf(u.id, wanted.(runtime.Object)), wanted)
	if err == nil && wanted.GetResourceVersion() != version {
		l.mu.Lock()
		u.overwritten = u.object == read
		l.mu.Unlock()
	}
	if err != nil && !kubeclient.IsConflict(err) && !kubeclient.IsNotFound(err) {
		return fmt.Errorf("cannot write its status: %w", err)
	}
	return nil
}

// provision applies what is missing or has changed, on either side, and removes what a Gateway no longer needs.
func (l *leader) provision(ctx context.Context, id model.ObjectID, gateway *deployedGateway) error {
	var workloads []workload
	if gateway != nil && gateway.managed {
		workloads = gateway.workloads
		if len(workloads) == 0 || gateway.unsettled {
			return nil
		}
	}
	for _, w := range workloads {
		if err := l.apply(ctx, id, w); err != nil {
			return fmt.Errorf("cannot write its %s: %w", w.id.Kind, err)
		}
	}
	for i, old := range slices.Backward(l.applied[id]) {
		if slices.ContainsFunc(workloads, func(w workload) bool { return w.id == old.id }) {
			continue
		}
		if err := l.client.Delete(ctx, referent.Resource(old.id.Kind, id.Namespace), old.stored); err != nil && !kubeclient.IsNotFound(err) && !kubeclient.IsConflict(err) {
			return fmt.Errorf("cannot remove its %s: %w", old.id.Kind, err)
		}
		l.applied[id] = slices.Delete(l.applied[id], i, i+1)
	}
	return nil
}

func (l *leader) apply(ctx context.Context, gateway model.ObjectID, w workload) error {
	manifest, err := json.Marshal(w.wanted)
	if err != nil {
		return err
	}
	next := appliedWorkload{w.id, maphash.Bytes(l.seed, manifest), w.wanted.(runtime.Object).DeepCopyObject().(metav1.Object)}
	isSame := func(old appliedWorkload) bool { return old.id == w.id }
	if i := slices.IndexFunc(l.applied[gateway], isSame); i >= 0 && l.applied[gateway][i].digest == next.digest && !hasDrifted(l.applied[gateway][i].stored, w.stored) {
		return nil
	}
	if err := l.client.Apply(ctx, referent.Resource(w.id.Kind, w.id.Namespace), next.stored); err != nil {
		return err
	}
	l.applied[gateway] = append(slices.DeleteFunc(l.applied[gateway], isSame), next)
	return nil
}

// hasDrifted reports whether somebody else may have changed an object. To apply it again is then harmless.
func hasDrifted(applied, stored metav1.Object) bool {
	if stored == nil || stored.GetGeneration() == 0 { // Only a Deployment has generations.
		return stored == nil || stored.GetResourceVersion() != applied.GetResourceVersion()
	}
	return stored.GetGeneration() != applied.GetGeneration() || stored.GetUID() != applied.GetUID()
}
