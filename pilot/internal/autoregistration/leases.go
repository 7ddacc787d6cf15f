package autoregistration

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	ownerPrefix = "pilotd-vms-"
	leaseLabel  = "pilotd.io/registers-vms"
	renewPeriod = 5 * time.Second
	// lostAfter is how long a replica must be silent before its entries go. Its VMs have long reconnected by then.
	lostAfter = 30 * time.Second
)

func (c *Controller) leases() kubeclient.Resource {
	return kubeclient.Resource{Group: coordinationv1.GroupName, Version: "v1", Plural: "leases", Namespace: c.Namespace, LabelSelector: leaseLabel}
}

// followLeases goes by when a renewal arrives. Clocks of other nodes are not compared.
func (c *Controller) followLeases(ctx context.Context) {
	kubeclient.Watch(ctx, c.Client, c.leases(), func(*coordinationv1.Lease) struct{} { return struct{}{} }, func(update kubeclient.Update[struct{}]) {
		c.mu.Lock()
		defer c.mu.Unlock()
		for key := range update.Objects {
			c.seen[key.Name] = time.Now()
		}
	})
}

// isLost is never so for an istiod, or a pilotd of another namespace, which clear up after their own. It needs the mutex.
func (c *Controller) isLost(owner string) bool {
	seen, known := c.seen[owner]
	return known && owner != c.name && time.Since(seen) > lostAfter && c.Client.Health().Good
}

// patrol shows that this replica lives, and looks for those that do not, until ctx ends.
func (c *Controller) patrol(ctx context.Context) {
	for {
		if !sleep.For(ctx, renewPeriod) {
			return
		}
		health := c.Client.Health()
		failure := cmp.Or(c.renew(ctx), health.Err)
		for _, name := range c.survey(health.Good && c.Serving()) {
			lease := &coordinationv1.Lease{}
			if c.Client.Get(ctx, c.leases(), name, lease) == nil {
				_ = c.Client.DeleteUnchanged(ctx, c.leases(), lease) // One that stays does no harm.
			}
		}
		var findings []model.Finding
		if failure != nil && !kubeclient.IsOutage(failure) {
			findings = append(findings, model.Finding{
				Severity: model.Warning, Code: model.CodeSourceFailing, Object: model.ObjectRef{Kind: "WorkloadGroup", Cluster: c.Cluster},
				Cause: failure.Error(), Effect: "VMs may not be registered, or cleared up, until a retry succeeds",
			})
		}
		c.Findings.Set("autoregistration/access", findings...)
	}
}

// survey queues the entries of lost replicas, and returns those of them that have none left.
func (c *Controller) survey(current bool) (forgotten []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !current { // The others could not be heard, or their VMs had nowhere to go.
		for owner := range c.seen {
			c.seen[owner] = time.Now()
		}
		return nil
	}
	owners := map[string]bool{}
	for key, e := range c.entries {
		owner := e.owner()
		if _, known := c.seen[owner]; !known && strings.HasPrefix(owner, ownerPrefix) && strings.HasSuffix(owner, "."+c.Namespace) {
			c.seen[owner] = time.Now()
		}
		if owners[owner] = true; c.isLost(owner) {
			c.queue.Add(key)
		}
	}
	for owner := range maps.Keys(c.seen) {
		if !owners[owner] && c.isLost(owner) {
			delete(c.seen, owner)
			forgotten = append(forgotten, owner)
		}
	}
	return forgotten
}

func (c *Controller) renew(ctx context.Context) error {
	return c.Client.Apply(ctx, c.leases(), &coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: map[string]string{leaseLabel: "true"}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &c.name, RenewTime: new(metav1.NowMicro()), LeaseDurationSeconds: new(int32(lostAfter.Seconds()))},
	})
}
