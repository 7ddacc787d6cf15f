package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const distributionAnnotationField = "metadata.annotations[" + model.DistributionAnnotation + "]"

// namespaceFacts is what matters of a Namespace: defaults for other objects. Most have none.
type namespaceFacts struct {
	network      string
	distribution distributionChoice
}

func slimNamespace(object *corev1.Namespace) namespaceFacts {
	return namespaceFacts{
		network:      object.Labels[model.NetworkLabel],
		distribution: distributionChoice{annotation: object.Annotations[model.DistributionAnnotation]},
	}
}

// distributionChoice is an object's traffic distribution as it is written.
type distributionChoice struct{ field, annotation string }

// value passes over what it does not know.
func (c distributionChoice) value() model.Distribution {
	field, _ := model.ParseDistribution(c.field)
	annotation, _ := model.ParseDistribution(c.annotation)
	return cmp.Or(field, annotation)
}

func (c distributionChoice) findings() []model.Finding {
	var findings []model.Finding
	check := func(field, text string) {
		if _, known := model.ParseDistribution(text); !known {
			findings = append(findings, model.Finding{
				Severity: model.Warning, Field: field, Effect: "it is ignored",
				Cause: fmt.Sprintf("%q is not PreferSameZone, PreferSameNode or PreferClose", text),
			})
		}
	}
	check("spec.trafficDistribution", c.field)
	check(distributionAnnotationField, c.annotation)
	return findings
}

func (s *state) applyNamespaces(update kubeclient.Update[namespaceFacts]) {
	s.listed.namespaces = s.listed.namespaces || update.Complete
	network := s.network()
	redistributed := set[string]{}
	put := func(key kubeclient.Key, next namespaceFacts) {
		old := s.namespaces[key]
		if old.distribution != next.distribution {
			redistributed.add(key.Name)
			s.report(s.ref("Namespace", key), old.distribution.findings(), next.distribution.findings())
		}
		s.namespaces[key] = next
		if next == (namespaceFacts{}) {
			delete(s.namespaces, key)
		}
	}
	for _, key := range removed(update, s.namespaces) {
		put(key, namespaceFacts{})
	}
	for key, next := range update.Objects {
		put(key, next)
	}

	// These defaults change so seldom that a scan is cheaper than an index.
	if network != s.network() {
		s.reassignNetworks()
	} else if len(redistributed) > 0 {
		for key := range s.services.Keys() {
			if _, affected := redistributed[key.Namespace]; affected {
				s.stale.add(key)
			}
		}
	}
}

// definition completes a service's definition with its namespace's defaults.
func (s *state) definition(service *service) *model.Service {
	inherited := s.namespaces[kubeclient.Key{Name: service.definition.Namespace}].distribution.value()
	if service.definition.Distribution != model.AnyEndpoint || inherited == model.AnyEndpoint {
		return &service.definition
	}
	definition := service.definition
	definition.Distribution = inherited
	return &definition
}

// watchNamespaces differs from the other watches in that a refusal neither
// holds up the cluster nor counts against its health: Namespaces only supply defaults.
func (r *registry) watchNamespaces(ctx context.Context) {
	client, changed := r.Client.Aside(), make(chan struct{}, 1)
	client.OnHealthChange(func() { notify(changed) })
	var watch sync.WaitGroup
	defer watch.Wait()
	watch.Go(func() {
		kubeclient.Watch(ctx, client, namespaceResource, slimNamespace, feed(r, r.state.applyNamespaces))
	})

	owner := r.findingsOwner + "namespaces"
	excuse := feed(r, func(kubeclient.Update[namespaceFacts]) { r.state.listed.namespaces = true })
	for {
		var again <-chan time.Time
		switch health := client.Health(); {
		case health.Good:
			r.Findings.Set(owner)
		case health.Status() == http.StatusForbidden:
			r.Findings.Set(owner, model.Finding{
				Severity: model.Warning, Object: model.ObjectRef{Kind: "Namespace", Cluster: r.Cluster}, Cause: health.Err.Error(),
				Effect: "the cluster is served without following its Namespaces' traffic distribution and network",
			})
			excuse(kubeclient.Update[namespaceFacts]{})
		default:
			// Another failure can turn into a refusal with no change of health.
			again = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-again:
		}
	}
}
