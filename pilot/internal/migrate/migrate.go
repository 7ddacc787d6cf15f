// Package migrate says, of a cluster that istiod may run, which namespaces can move to pilotd. It only reads.
package migrate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/pilotd/pilotd/pilot/internal/config"
	"github.com/pilotd/pilotd/pilot/internal/ir"
	"github.com/pilotd/pilotd/pilot/internal/kubeclient"
	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/server"
)

type checker struct {
	server.Survey
	cluster, revision, rootNamespace string

	objects      int
	anyProxyless bool
	namespaces   map[string]*Namespace
	// meshWide holds what concerns every namespace.
	meshWide Namespace
	// exports is by object, for those that other namespaces may see. lost holds the objects that pilotd would go without.
	exports map[model.ObjectRef]model.ExportTo
	lost    map[model.ObjectID]bool
}

func newChecker(options server.Options, survey server.Survey) *checker {
	return &checker{
		Survey: survey, cluster: options.ClusterID, revision: cmp.Or(options.Revision, config.DefaultRevision),
		rootNamespace: cmp.Or(survey.Mesh.Config().GetRootNamespace(), options.Namespace), namespaces: map[string]*Namespace{},
		exports: map[model.ObjectRef]model.ExportTo{}, lost: map[model.ObjectID]bool{},
	}
}

// Check reads the cluster of a kubeconfig.
func Check(ctx context.Context, options server.Options) (report Report, err error) {
	err = server.RunSurvey(ctx, options, func(survey server.Survey) error {
		c := newChecker(options, survey)
		if err := errors.Join(c.listObjects(ctx), c.listNamespaces(ctx), c.listPods(ctx)); err != nil {
			return err
		}
		report = c.conclude()
		return nil
	})
	return report, err
}

// conclude must follow the inventory.
func (c *checker) conclude() Report {
	// To silence a finding changes nothing of what a move does.
	for _, finding := range c.WithSilenced {
		c.judgeFinding(finding)
	}
	for _, object := range c.Objects {
		c.compareWithIstiod(object.IR)
	}
	c.judgeExports()
	return c.report()
}

func (c *checker) namespace(name string) *Namespace {
	if c.namespaces[name] == nil {
		c.namespaces[name] = &Namespace{Name: name}
	}
	return c.namespaces[name]
}

// concerned returns where something about an object belongs. The root namespace's config holds for the whole mesh.
func (c *checker) concerned(ref model.ObjectRef) *Namespace {
	if ref.Namespace == "" || ref.Namespace == c.rootNamespace && ref.Kind != "Pod" && ref.Kind != "Service" {
		return &c.meshWide
	}
	return c.namespace(ref.Namespace)
}

func blocker(ref model.ObjectRef, field, cause, effect string) model.Finding {
	return model.Finding{Severity: model.Error, Object: ref, Field: field, Cause: cause, Effect: effect}
}

func (c *checker) block(ref model.ObjectRef, field, cause, effect string) {
	c.concerned(ref).block(blocker(ref, field, cause, effect))
}

func (c *checker) change(finding model.Finding) {
	n := c.concerned(finding.Object)
	n.Changes = append(n.Changes, finding)
}

// judgeFinding leaves out what is as wrong under istiod, such as a route to nowhere.
func (c *checker) judgeFinding(finding model.Finding) {
	if finding.Code == model.CodeUnusable {
		c.lost[finding.Object.ID()] = true
	}
	switch finding.Code {
	case model.CodeUnusable, model.CodeUnsupportedKind, model.CodeTLSMismatch, model.CodeSourceFailing:
		c.concerned(finding.Object).block(finding)
	case model.CodeUnsupportedByGRPC, model.CodeIdentityWithoutTLS:
		if c.anyProxyless {
			c.change(finding)
		}
	case model.CodeIgnored, model.CodeUnsupportedByEnvoy:
		c.change(finding)
	}
}

// compareWithIstiod notes the rules that istiod keeps from gRPC, and that pilotd enforces.
func (c *checker) compareWithIstiod(object ir.Object) {
	note := func(field, cause, effect string) {
		c.change(object.Origin().Finding(model.Warning, field, cause, effect))
	}
	if !c.anyProxyless {
		return
	}
	switch object := object.(type) {
	case *ir.RouteSet:
		for i, route := range object.HTTP {
			if object.Gateways.IncludeMesh() && (route.Timeout.IsSet() || route.Retry.IsSet() || route.Fault.IsSet()) {
				note(model.ItemPath("spec.http", i), "istiod may drop a timeout, retries or a fault for gRPC clients", "with pilotd they apply")
			}
		}
	case *ir.BackendPolicy:
		if object.Policy != nil && object.Policy.Outlier.IsSet() {
			note("spec.trafficPolicy.outlierDetection", "istiod may drop it for gRPC clients", "with pilotd it applies")
		}
	case *ir.Authorization:
		if n := c.concerned(object.Ref); object.Action == ir.Allow && len(object.Rules) == 0 && (n == &c.meshWide || n.Proxyless > 0) {
			note("spec.rules", "istiod lets calls to gRPC servers pass a policy without rules", "with pilotd, only what another policy allows passes")
		}
	}
}

func (c *checker) report() Report {
	r := Report{Objects: c.objects, Findings: c.Findings, MeshWide: c.meshWide.concluded(Namespace{}), Namespaces: []Namespace{}}
	for _, name := range slices.Sorted(maps.Keys(c.namespaces)) {
		r.Namespaces = append(r.Namespaces, c.namespaces[name].concluded(r.MeshWide))
	}
	return r
}

func sortedKeys[T any](objects map[kubeclient.Key]T) []kubeclient.Key {
	return slices.SortedFunc(maps.Keys(objects), func(a, b kubeclient.Key) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}
