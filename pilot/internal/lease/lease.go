// Package lease elects one replica for a job.
package lease

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/sleep"
)

const (
	// The holder stops at renewDeadline, well before another replica may take over at leaseDuration.
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	// Each renewal is a write to the cluster's etcd. These leave the holder three attempts.
	renewPeriod = 4 * time.Second
	retryPeriod = 2 * time.Second
)

// Lease elects one replica as client-go's leaderelection does. That package would link in every API group, and their informers.
type Lease struct {
	// name is that of the object, and without says what this replica then does not do.
	name, without string
	client        *kubeclient.Client
	resource      kubeclient.Resource
	identity      string
	findings      *model.Findings

	// seen is the Lease's last version, and seenAt when it first appeared. Clocks of other nodes are never compared.
	seen   string
	seenAt time.Time
	// own is the Lease as this replica last wrote it, unless that failed. It spares a renewal the reading.
	own *coordinationv1.Lease
}

// New takes the effect that it has if the Lease cannot be written.
func New(client *kubeclient.Client, namespace, name, without string, findings *model.Findings) *Lease {
	host, _ := os.Hostname() // it only helps a reader
	return &Lease{
		name: name, without: without,
		client: client, identity: host + "_" + rand.Text(), findings: findings,
		resource: kubeclient.Resource{Group: coordinationv1.GroupName, Version: "v1", Plural: "leases", Namespace: namespace},
	}
}

// WhileHeld runs lead each time that this replica gets the Lease, with a context that ends before it can be lost.
func (l *Lease) WhileHeld(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		if began := time.Now(); l.claim(ctx) {
			l.hold(ctx, began, lead)
		}
		sleep.For(ctx, retryPeriod)
	}
	l.release(context.WithoutCancel(ctx))
}

// hold counts each deadline from before the request, since others count from after it.
func (l *Lease) hold(ctx context.Context, claimed time.Time, lead func(context.Context)) {
	term, end := context.WithCancel(ctx)
	deadline := time.AfterFunc(time.Until(claimed.Add(renewDeadline)), end)
	defer deadline.Stop()
	var leading sync.WaitGroup
	defer leading.Wait()
	leading.Go(func() { lead(term) })
	for pause := sleep.NextTick(renewPeriod); sleep.For(term, pause); {
		pause = retryPeriod
		if began := time.Now(); l.claim(term) {
			pause = sleep.NextTick(renewPeriod)
			deadline.Reset(time.Until(began.Add(renewDeadline)))
		}
	}
}

// claim takes or renews the Lease, and reports whether it did.
func (l *Lease) claim(ctx context.Context) bool {
	remembered := l.own != nil
	held, err := l.write(ctx)
	if remembered && (kubeclient.IsConflict(err) || kubeclient.IsNotFound(err)) {
		held, err = l.write(ctx) // Somebody has changed or deleted it. This time it is read.
	}
	var findings []model.Finding
	if err != nil && !kubeclient.IsConflict(err) && !kubeclient.IsOutage(err) {
		findings = append(findings, model.Finding{
			Severity: model.Warning, Object: model.ObjectRef{Kind: "Lease", Namespace: l.resource.Namespace, Name: l.name},
			Cause: err.Error(), Effect: l.without,
		})
	}
	l.findings.Set("lease/"+l.name, findings...)
	return held && err == nil
}

func (l *Lease) write(ctx context.Context) (held bool, err error) {
	stored := l.own
	if l.own = nil; stored == nil {
		stored = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}}
		err = l.client.Get(ctx, l.resource, l.name, stored)
	}
	write := l.client.Replace
	if kubeclient.IsNotFound(err) {
		write = l.client.Create
	} else if err != nil {
		return false, err
	}
	if stored.ResourceVersion != l.seen {
		l.seen, l.seenAt = stored.ResourceVersion, time.Now()
	}
	now, spec := metav1.NowMicro(), &stored.Spec
	if holder := ptr.Deref(spec.HolderIdentity, ""); holder != l.identity {
		if holder != "" && time.Since(l.seenAt) < leaseDuration {
			return false, nil
		}
		spec.AcquireTime = &now
	}
	spec.HolderIdentity, spec.RenewTime, spec.LeaseDurationSeconds = &l.identity, &now, new(int32(leaseDuration.Seconds()))
	if err = write(ctx, l.resource, stored); err == nil {
		l.own = stored
	}
	return true, err
}

// release lets another replica take over at once. If it fails, the Lease runs out.
func (l *Lease) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retryPeriod)
	defer cancel()
	var stored coordinationv1.Lease
	if l.client.Get(ctx, l.resource, l.name, &stored) == nil && ptr.Deref(stored.Spec.HolderIdentity, "") == l.identity {
		stored.Spec.HolderIdentity = nil
		_ = l.client.Replace(ctx, l.resource, &stored)
	}
}
