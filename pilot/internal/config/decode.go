package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

const (
	healthChecksAnnotation   = "proxy.istio.io/health-checks-enabled"
	dryRunAnnotation         = "istio.io/dry-run"
	routeSemanticsAnnotation = "internal.istio.io/route-semantics"
)

var (
	objectFields   = []string{"apiVersion", "kind", "metadata", "spec", "status"}
	metadataFields = []string{
		"name", "namespace", "labels", "annotations", "creationTimestamp", "generateName", "uid", "resourceVersion",
		"generation", "selfLink", "deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences", "finalizers",
		"managedFields", "clusterName",
	}
)

// Decode reads and validates one object of this kind, in the JSON that the API
// server sends. The caller names the object, so even unreadable JSON has an owner.
func (k *Kind) Decode(data []byte, ref model.ObjectRef) Result {
	ref.Kind = k.Name
	// With a Spec, even a policy that cannot be decoded gets its fallback.
	r := newReport(&Object{Ref: ref, Spec: k.newSpec()})
	switch documents, err := parseJSON(data); {
	case err != nil:
		r.CannotServe("", "%s", err.cause)
	case len(documents) != 1:
		r.Refuse("", "expected one JSON object, found %d", len(documents))
	default:
		r.read(k, documents[0])
	}
	return r.result()
}

// read fills in the report's object, all but its Ref, and validates it.
func (r *report) read(kind *Kind, root *node) {
	r.object.Spec, r.root = kind.newSpec(), root
	r.asksForTLS = kind == DestinationRule && r.object.Ref.File != "" && asksForTLS(root)
	for field, m := range r.members("", root) {
		switch m.key {
		case "apiVersion":
			r.apiVersion(kind, m.value)
		case "metadata":
			r.metadata(m.value)
		case "spec":
			r.message(field, m.value, r.object.Spec.ProtoReflect())
		case "kind", "status":
		default:
			r.unknownField(field, m, func() []string { return objectFields })
		}
	}
	// An AuthorizationPolicy without a spec is the usual way to allow nothing.
	if root.get("spec").typ == nullNode && kind.Group != securityGroup {
		r.Refuse("spec", "it is missing")
	}
	// Istio checks less in what it has itself derived from the Gateway API.
	r.OwnRules = r.OwnRules || root.get("metadata").get("annotations").get(routeSemanticsAnnotation).text != ""
	r.object.Unhealthy = kind == WorkloadEntry && unhealthy(root)
	if kind == AuthorizationPolicy {
		r.object.DryRun, _ = strconv.ParseBool(root.get("metadata").get("annotations").get(dryRunAnnotation).text)
	}
	if kind == ServiceEntry {
		r.distribution(root.get("metadata").get("annotations").get(model.DistributionAnnotation))
	}
	// A field that could not be read would be reported again, as missing.
	if r.Errors == 0 {
		istio.Validate(&r.Report, r.object.Spec)
	}
}

func (r *report) apiVersion(kind *Kind, n *node) {
	if group, version, _ := strings.Cut(n.text, "/"); group != kind.Group || !slices.Contains(kind.Versions, version) {
		r.CannotServe("apiVersion", "expected %s/%s, found %s", kind.Group, strings.Join(kind.Versions, " or "), n.describe())
	}
}

func (r *report) metadata(n *node) {
	for field, m := range r.members("metadata", n) {
		switch m.key {
		case "namespace":
			if name := r.text(field, m.value); name != "" && !istio.IsNamespace(name) {
				r.Refuse(field, "%s is not a namespace name", m.value.describe())
			} else {
				istio.WarnOfCapitals(&r.Report, field, name)
			}
		case "labels":
			labels := map[string]string{}
			for path, label := range r.members(field, m.value) {
				labels[label.key] = r.text(path, label.value)
			}
			istio.ValidateLabels(&r.Report, field, labels)
			r.object.Labels = model.NewLabels(labels)
		case "creationTimestamp":
			var err error
			if r.object.Created, err = time.Parse(time.RFC3339, m.value.text); err != nil && m.value.typ != nullNode {
				r.Refuse(field, "expected a time such as 2006-01-02T15:04:05Z, found %s", m.value.describe())
			}
		default:
			if !slices.Contains(metadataFields, m.key) {
				r.unknownField(field, m, func() []string { return metadataFields })
			}
		}
	}
}

func (r *report) distribution(n *node) {
	var known bool
	r.object.Distribution, known = model.ParseDistribution(n.text)
	if !known {
		r.Warn(model.ChildPath("metadata.annotations", model.DistributionAnnotation),
			"expected PreferClose, PreferSameZone or PreferSameNode, found "+n.describe(), "no endpoint is preferred")
	}
}

// unhealthy reads the Healthy condition. Until there is one, a workload that
// asked for health checks counts as unhealthy, and any other as healthy.
func unhealthy(root *node) bool {
	checked, _ := strconv.ParseBool(root.get("metadata").get("annotations").get(healthChecksAnnotation).text)
	for _, condition := range root.get("status").get("conditions").items {
		if condition.get("type").text != "Healthy" {
			continue
		}
		if healthy, err := strconv.ParseBool(condition.get("status").text); err == nil {
			return !healthy
		}
	}
	return checked
}

func namespaceOf(root *node) string {
	return cmp.Or(root.get("metadata").get("namespace").text, "default")
}
