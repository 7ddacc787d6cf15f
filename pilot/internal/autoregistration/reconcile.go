package autoregistration

import (
	"context"
	"maps"
	"reflect"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// step is the next write to an entry. It names the version that it is based on, so a stale view only leads to a conflict.
type step struct {
	entry                  *entry
	create, status, remove bool
}

// reconcile makes one write at most. Its event brings the key back for the next.
func (c *Controller) reconcile(ctx context.Context, key kubeclient.Key) {
	c.mu.Lock()
	next, findings := c.plan(key)
	c.mu.Unlock()

	if err := c.write(ctx, next); err == nil {
		c.queue.Forget(key)
	} else if c.queue.AddRateLimited(key); !kubeclient.IsConflict(err) && ctx.Err() == nil {
		c.failures.Inc()
		if !kubeclient.IsOutage(err) && !kubeclient.IsNotFound(err) {
			findings = append(findings, model.Finding{
				Severity: model.Warning, Object: model.ObjectRef{Kind: "WorkloadEntry", Namespace: key.Namespace, Name: key.Name, Cluster: c.Cluster},
				Cause: err.Error(), Effect: "it does not follow its VM until a retry succeeds",
			})
		}
	}
	c.Findings.Set("autoregistration/"+key.Namespace+"/"+key.Name, findings...)
}

func (c *Controller) write(ctx context.Context, next step) error {
	if next.entry == nil {
		return nil
	}
	name, entries := next.entry.Name, kubeclient.Resource{Group: apiGroup, Version: apiVersion, Plural: "workloadentries", Namespace: next.entry.Namespace}
	counted := func(err error, count func(), message string) error {
		if err == nil {
			count()
			c.Log.Info(message, "namespace", entries.Namespace, "entry", name)
		}
		return err
	}
	switch {
	case next.create:
		return counted(c.Client.Create(ctx, entries, next.entry), c.created.Inc, "registered a VM")
	case next.remove:
		return counted(c.Client.DeleteUnchanged(ctx, entries, next.entry), c.deleted.Inc, "deregistered a VM")
	case next.status:
		return c.Client.ReplaceStatus(ctx, entries, next.entry)
	default:
		return c.Client.Replace(ctx, entries, next.entry)
	}
}

// plan needs the mutex.
func (c *Controller) plan(key kubeclient.Key) (step, []model.Finding) {
	stored, streams := c.entries[key], c.streams[key]
	if len(streams) == 0 {
		return c.planWithoutVM(key, stored), nil
	}
	delete(c.departures, key)
	r := streams[len(streams)-1]
	finding := func(cause error, effect string) []model.Finding {
		if cause == nil {
			return nil
		}
		return []model.Finding{{
			Severity: model.Warning, Object: model.ObjectRef{Kind: "WorkloadGroup", Namespace: r.Namespace, Name: r.Group, Cluster: c.Cluster}, Cause: cause.Error(), Effect: effect,
		}}
	}
	g, err := c.admit(r)
	switch {
	case err != nil && stored != nil && stored.owner() == c.name:
		return step{entry: stored, remove: true}, nil
	case err != nil:
		return step{}, finding(err, "a connected VM has no WorkloadEntry")
	case stored != nil && stored.owner() != c.name && stored.connectedAt().After(r.connected) && !c.isLost(stored.owner()):
		return step{}, nil // The VM has moved on, and this stream has yet to notice.
	}
	findings, wanted := finding(g.lacking(r.VM), "its WorkloadEntry does not get them"), g.entryFor(r, c.name, stored)
	switch {
	case stored == nil:
		return step{entry: wanted, create: true}, findings
	case !proto.Equal(stored.Spec, wanted.Spec) || !maps.Equal(stored.Labels, wanted.Labels) || !maps.Equal(stored.Annotations, wanted.Annotations) ||
		!reflect.DeepEqual(stored.OwnerReferences, wanted.OwnerReferences):
		return step{entry: wanted}, findings
	case r.health.Type != "":
		return step{entry: wanted.withHealth(r.health), status: true}, findings
	case !r.ReportsHealth && len(stored.Status.Conditions) > 0: // An earlier agent's verdict must not stand for ever.
		return step{entry: wanted.withHealth(condition{Type: healthCondition, Status: "True"}), status: true}, findings
	}
	return step{}, findings
}

func (c *Controller) planWithoutVM(key kubeclient.Key, stored *entry) step {
	if stored == nil || stored.owner() != c.name {
		delete(c.departures, key)
		if stored != nil && c.isLost(stored.owner()) {
			return step{entry: stored, remove: true}
		}
		return step{}
	}
	gone, known := c.departures[key]
	if !known {
		gone.at = time.Now()
		c.departures[key] = gone
	}
	if left := reconnectGrace - time.Since(gone.at); left > 0 {
		if c.queue.AddAfter(key, left); gone.health.Type == "" {
			return step{}
		}
		return step{entry: stored.withHealth(gone.health), status: true}
	}
	select {
	case <-c.Stopping:
		return step{}
	default:
		return step{entry: stored, remove: true}
	}
}
