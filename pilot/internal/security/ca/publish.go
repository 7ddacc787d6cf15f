package ca

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

const (
	// RootConfigMap holds the mesh's roots in every namespace.
	RootConfigMap    = "istio-ca-root-cert"
	defaultNamespace = "istio-system"

	writesPerSecond = 50
	// Writes to one namespace are spaced further and further, in case something undoes them.
	firstRewritePause, maxRewritePause = 100 * time.Millisecond, time.Minute
	// headStart is how long another CA, if there is one, gets to fill a new namespace first.
	headStart = 5 * time.Second

	foreignRootAdvice = "give pilotd that CA in the Secret cacerts, or once its publisher is gone, start pilotd with --replaceForeignRoots"
)

func configMapsIn(namespace string) kubeclient.Resource {
	return kubeclient.Resource{Version: "v1", Plural: "configmaps", Namespace: namespace}
}

// attempt is the last write to a namespace.
type attempt struct {
	at    time.Time
	pause time.Duration
	err   error
}

// publisher keeps the roots in every namespace. Replicas need no leader: they
// want the same content, and write only what differs.
type publisher struct {
	*Authority
	cluster string
	client  *kubeclient.Client
	// publishDue wakes its loop.
	publishDue signal
	writes     *rate.Limiter
	attempts   map[string]attempt
	// emptySince has the namespaces that had no root at the last pass.
	emptySince map[string]time.Time

	mu sync.Mutex
	// Each map is nil until it has been listed.
	active     map[kubeclient.Key]bool
	configMaps map[kubeclient.Key]published
}

// Publish keeps the roots in a cluster's selected namespaces until ctx ends.
func (a *Authority) Publish(ctx context.Context, cluster string, client *kubeclient.Client) {
	p := &publisher{
		Authority: a, cluster: cluster, client: client.Aside(), publishDue: make(signal, 1),
		writes: rate.NewLimiter(writesPerSecond, writesPerSecond), attempts: map[string]attempt{},
	}
	a.publishers.Store(cluster, p)
	defer a.publishers.CompareAndDelete(cluster, p)
	defer a.options.Findings.Set(p.owner())
	p.run(ctx)
}

func (p *publisher) owner() string { return "ca/publish/" + p.cluster }

// Unpublished says where a pod that starts now would lack one of the roots, or that this is not known.
func (a *Authority) Unpublished() (places []string) {
	for _, p := range a.publishers.Range {
		if place := p.(*publisher).unpublished(); place != "" {
			places = append(places, "in cluster "+p.(*publisher).cluster+", "+place)
		}
	}
	return places
}

func (p *publisher) unpublished() string {
	bundle, _ := p.CurrentRoots() // The caller reports a CA that has not loaded.
	roots := RootSetOf(bundle)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active == nil || p.configMaps == nil {
		return "the ConfigMaps " + RootConfigMap + " are not listed yet"
	}
	for _, namespace := range p.namespaces() {
		// One with only other roots is another mesh's.
		if have := p.configMaps[kubeclient.Key{Namespace: namespace, Name: RootConfigMap}].roots; !have.trustsAll(roots) && !have.Excludes(roots) {
			return "the ConfigMap " + namespace + "/" + RootConfigMap + " lacks a root"
		}
	}
	return ""
}

// namespaces returns those to publish in, sorted. It needs the mutex.
func (p *publisher) namespaces() (names []string) {
	selected, _ := p.client.Selection()
	for namespace, active := range p.active {
		if active && selected.Has(namespace.Name) {
			names = append(names, namespace.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (p *publisher) run(ctx context.Context) {
	p.client.OnHealthChange(p.publishDue.raise)
	var watches sync.WaitGroup
	defer watches.Wait()
	watches.Go(func() {
		isActive := func(namespace *corev1.Namespace) bool { return namespace.DeletionTimestamp == nil }
		kubeclient.Watch(ctx, p.client, kubeclient.Resource{Version: "v1", Plural: "namespaces"}, isActive, mirror(p, &p.active))
	})
	watches.Go(func() {
		named := kubeclient.Resource{Version: "v1", Plural: "configmaps", FieldSelector: "metadata.name=" + RootConfigMap}
		kubeclient.Watch(ctx, p.client, named, publishedIn, mirror(p, &p.configMaps))
	})
	for {
		var again <-chan time.Time
		_, reloaded := p.Wanted()
		_, rescoped := p.client.Selection()
		if !p.publish(ctx) {
			again = time.After(2 * firstRewritePause)
		}
		select {
		case <-ctx.Done():
			return
		case <-p.publishDue:
		case <-reloaded:
		case <-rescoped:
		case <-again:
		}
	}
}

func mirror[T any](p *publisher, objects *map[kubeclient.Key]T) func(kubeclient.Update[T]) {
	return func(update kubeclient.Update[T]) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if update.Complete {
			*objects = map[kubeclient.Key]T{}
		}
		maps.Copy(*objects, update.Objects)
		for _, key := range update.Deleted {
			delete(*objects, key)
		}
		p.publishDue.raise()
	}
}

// publish makes one pass, and reports whether there was nothing to do.
func (p *publisher) publish(ctx context.Context) (settled bool) {
	maps.DeleteFunc(p.attempts, func(_ string, last attempt) bool { return time.Since(last.at) > 2*maxRewritePause })
	stale, foreign := p.survey()
	due := slices.DeleteFunc(slices.Clone(stale), func(namespace string) bool {
		last := p.attempts[namespace]
		return time.Since(last.at) < last.pause || len(foreign) > 0 && time.Since(p.emptySince[namespace]) < headStart
	})
	if len(due) > 0 {
		// What looks wrong may be a new root, which another replica saw first.
		p.load(ctx)
	}
	for _, namespace := range due {
		if p.writes.Wait(ctx) != nil {
			return true
		}
		pause := min(max(2*p.attempts[namespace].pause, firstRewritePause), maxRewritePause)
		p.attempts[namespace] = attempt{err: p.write(ctx, namespace), at: time.Now(), pause: pause}
	}
	p.report(stale, foreign)
	return len(stale) == 0
}

// survey returns the namespaces to write to, and those where a foreign ConfigMap lacks one of the mesh's roots.
func (p *publisher) survey() (stale, foreign []string) {
	bundle, err := p.CurrentRoots()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil || p.configMaps == nil {
		return nil, nil
	}
	roots, emptySince := RootSetOf(bundle), map[string]time.Time{}
	for _, namespace := range p.namespaces() {
		switch have := p.configMaps[kubeclient.Key{Namespace: namespace, Name: RootConfigMap}]; {
		case p.mustWrite(namespace, have, roots):
			stale = append(stale, namespace)
			if len(have.roots) == 0 {
				emptySince[namespace] = cmp.Or(p.emptySince[namespace], time.Now())
			}
		// An earlier certificate for the same key will not do for long, since it expires.
		case have.foreign && !have.roots.hasAll(roots):
			foreign = append(foreign, namespace)
		}
	}
	p.emptySince = emptySince
	return stale, foreign
}

// shutOutOf reports whether a namespace has none of the mesh's roots, and will get none.
func (p *publisher) shutOutOf(namespace string) bool {
	bundle, err := p.CurrentRoots()
	roots := RootSetOf(bundle)
	p.mu.Lock()
	defer p.mu.Unlock()
	have := p.configMaps[kubeclient.Key{Namespace: namespace, Name: RootConfigMap}]
	return err == nil && !slices.ContainsFunc(roots, have.roots.trusts) && !p.mustWrite(namespace, have, roots)
}

// mustWrite also settles which of two pilotds with different roots has
// a namespace: the one that lives there, else that of istio-system, else the first.
func (p *publisher) mustWrite(namespace string, have published, roots RootSet) bool {
	own := p.options.Store.Namespace
	switch {
	case slices.Equal(have.roots, roots):
		return false
	case have.foreign:
		return p.options.ReplaceForeignRoots
	case len(have.roots) == 0, have.writer == own, namespace == own:
		return true
	default:
		return own == defaultNamespace && have.writer != namespace
	}
}

func (p *publisher) write(ctx context.Context, namespace string) error {
	resource := configMapsIn(namespace)
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: RootConfigMap}}
	save := p.client.Replace
	if err := p.client.Get(ctx, resource, RootConfigMap, configMap); kubeclient.IsNotFound(err) {
		save = p.client.Create
	} else if err != nil {
		return err
	}
	bundle, err := p.CurrentRoots()
	if err != nil || !p.mustWrite(namespace, publishedIn(configMap), RootSetOf(bundle)) {
		return nil //nolint:nilerr // the CA has a finding of its own
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[istioLayout.roots] = string(bundle)
	delete(configMap.BinaryData, istioLayout.roots)
	metav1.SetMetaDataLabel(&configMap.ObjectMeta, "istio.io/config", "true")
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, writerAnnotation, p.options.Store.Namespace)
	if err := save(ctx, resource, configMap); !kubeclient.IsConflict(err) && !kubeclient.IsNotFound(err) {
		return err
	}
	return nil // The watch will tell what became of it.
}

// report raises one finding of each kind, however many namespaces it concerns.
func (p *publisher) report(stale, foreign []string) {
	var cause error
	if health := p.client.Health(); health.Status() != 0 {
		cause = health.Err // An API server that is out of reach has its own check.
	}
	if i := slices.IndexFunc(stale, func(namespace string) bool { return p.attempts[namespace].err != nil }); i >= 0 {
		cause = fmt.Errorf("namespace %s: %w", stale[i], p.attempts[stale[i]].err)
	}
	var findings []model.Finding
	if cause != nil {
		findings = append(findings, model.Finding{
			Severity: model.Warning, Object: model.ObjectRef{Kind: "ConfigMap", Name: RootConfigMap, Cluster: p.cluster},
			Cause: cause.Error(), Effect: "workloads may lack the mesh's root until a retry succeeds",
		})
	}
	if len(foreign) > 0 {
		const shown = 5
		names := strings.Join(foreign[:min(len(foreign), shown)], ", ")
		if len(foreign) > shown {
			names += " and other namespaces"
		}
		findings = append(findings, model.Finding{
			Severity: model.Warning, Code: model.CodeRootMismatch, Object: model.ObjectRef{Kind: "ConfigMap", Name: RootConfigMap, Cluster: p.cluster},
			Cause:  "in " + names + " it holds another CA's root and lacks one of pilotd's",
			Effect: "it is left alone, and workloads there may not trust pilotd; " + foreignRootAdvice,
		})
	}
	p.options.Findings.Set(p.owner(), findings...)
}
