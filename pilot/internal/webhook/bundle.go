package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// rewriteInterval paces retries, and the writes of replicas that disagree about the roots.
const rewriteInterval = time.Second

// Bundles keeps the mesh's roots in the caBundle of the mutating and the
// validating webhook configuration of one name. Either may be absent.
type Bundles struct {
	Client *kubeclient.Client
	Name   string
	// Remote is the ID of a cluster with no control plane, which has only the mutating one. It is empty for the local cluster.
	Remote string
	// Roots returns PEM, or an error if this replica may be behind the others.
	Roots    func() ([]byte, error)
	Findings *model.Findings
}

var (
	mutatingConfigs   = kubeclient.Resource{Group: registrationv1.GroupName, Version: "v1", Plural: "mutatingwebhookconfigurations"}
	validatingConfigs = kubeclient.Resource{Group: registrationv1.GroupName, Version: "v1", Plural: "validatingwebhookconfigurations"}
)

func (b Bundles) resources() []kubeclient.Resource {
	if b.Remote != "" {
		return []kubeclient.Resource{mutatingConfigs}
	}
	return []kubeclient.Resource{mutatingConfigs, validatingConfigs}
}

// Check says why the API server might not trust one of the roots.
func (b Bundles) Check(ctx context.Context) error {
	roots, err := b.Roots()
	if err != nil {
		return err
	}
	for _, resource := range b.resources() {
		var config registrationv1.ValidatingWebhookConfiguration // The other kind has these fields too.
		if err := b.Client.Get(ctx, resource, b.Name, &config); err != nil && !kubeclient.IsNotFound(err) {
			return err
		}
		for _, hook := range config.Webhooks {
			if !bytes.Equal(hook.ClientConfig.CABundle, roots) {
				return fmt.Errorf("%s/%s has another caBundle", resource.Plural, b.Name)
			}
		}
	}
	return nil
}

// WriteOnce makes one attempt at both configurations, if there are roots.
func (b Bundles) WriteOnce(ctx context.Context) {
	roots, err := b.Roots()
	if err != nil {
		return
	}
	var both sync.WaitGroup
	for _, resource := range b.resources() {
		both.Go(func() { _ = writeBundles(ctx, b.Client, resource, b.Name, roots) }) // Run retries, and reports a failure.
	}
	both.Wait()
}

// Run returns when ctx ends. Replicas need no leader, since they write only what differs.
func (b Bundles) Run(ctx context.Context) {
	var both sync.WaitGroup
	both.Go(func() {
		keep(ctx, b, "MutatingWebhookConfiguration", mutatingConfigs, func(c *registrationv1.MutatingWebhookConfiguration) (bundles []string) {
			for _, hook := range c.Webhooks {
				bundles = append(bundles, string(hook.ClientConfig.CABundle))
			}
			return bundles
		})
	})
	if b.Remote == "" {
		both.Go(func() {
			keep(ctx, b, "ValidatingWebhookConfiguration", validatingConfigs, func(c *registrationv1.ValidatingWebhookConfiguration) (bundles []string) {
				for _, hook := range c.Webhooks {
					bundles = append(bundles, string(hook.ClientConfig.CABundle))
				}
				return bundles
			})
		})
	}
	both.Wait()
}

func keep[A any, P kubeclient.Object[A]](ctx context.Context, b Bundles, kind string, resource kubeclient.Resource, bundlesOf func(P) []string) {
	client, named := b.Client.Aside(), resource
	named.FieldSelector = "metadata.name=" + b.Name
	updates := make(chan []string)
	go func() {
		defer close(updates)
		kubeclient.Watch(ctx, client, named, bundlesOf, func(u kubeclient.Update[[]string]) { updates <- u.Objects[kubeclient.Key{Name: b.Name}] })
	}()

	tick := time.NewTicker(rewriteInterval)
	defer tick.Stop()
	var (
		bundles   []string
		lastWrite time.Time
		failure   error
	)
	for open := true; open; {
		select {
		case bundles, open = <-updates:
		case <-tick.C:
		}
		roots, err := b.Roots()
		if health := client.Health(); health.Status() != 0 {
			failure = health.Err // An API server that is out of reach has its own check, and so has the CA.
		} else if err != nil || allEqual(bundles, string(roots)) {
			failure = nil
		} else if time.Since(lastWrite) > rewriteInterval/2 {
			failure, lastWrite = writeBundles(ctx, client, resource, b.Name, roots), time.Now()
		}
		var findings []model.Finding
		if failure != nil && ctx.Err() == nil {
			findings = append(findings, model.Finding{
				Severity: model.Warning, Object: model.ObjectRef{Kind: kind, Name: b.Name, Cluster: b.Remote},
				Cause: failure.Error(), Effect: "the API server may not trust the webhook until a retry succeeds",
			})
		}
		b.Findings.Set("webhook/"+b.Remote+"/"+resource.Plural, findings...)
	}
}

func allEqual(bundles []string, roots string) bool {
	for _, bundle := range bundles {
		if bundle != roots {
			return false
		}
	}
	return true
}

// writeBundles goes without the API types, which would drop fields that are newer than they are.
func writeBundles(ctx context.Context, client *kubeclient.Client, resource kubeclient.Resource, name string, roots []byte) error {
	var object unstructured.Unstructured
	err := client.Get(ctx, resource, name, &object)
	hooks, _ := object.Object["webhooks"].([]any)
	for _, hook := range hooks {
		if fields, ok := hook.(map[string]any); ok && err == nil {
			err = unstructured.SetNestedField(fields, base64.StdEncoding.EncodeToString(roots), "clientConfig", "caBundle")
		}
	}
	if err == nil {
		err = client.Replace(ctx, resource, &object)
	}
	if kubeclient.IsConflict(err) || kubeclient.IsNotFound(err) {
		return nil // The watch will tell what became of it.
	}
	return err
}
