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
	if k.newResource != nil {
		return k.decodeResource(data, ref)
	}
	// With a Spec, even a policy that cannot be decoded gets its fallback.
	d := newDecoder(&Object{Ref: ref, Spec: k.newSpec()})
	var stored *Stored
	documents, err := parseJSON(data)
	if len(documents) == 1 {
		stored = storedOf(k, documents[0])
	}
	switch {
	case err != nil:
		d.CannotServe("", "%s", err.cause)
	case len(documents) != 1:
		d.Refuse("", "expected one JSON object, found %d", len(documents))
	case k.ignored:
		d.silence(silenceOf(documents[0]))
		return Result{Ref: ref, Findings: append(d.Findings, ignoredObject(ref, k.Name)), revision: revisionOf(documents[0]), stored: stored}
	default:
		d.read(k, documents[0])
	}
	result := d.result()
	result.stored = stored
	return result
}

// read fills in the report's object, all but its Ref, and validates it.
func (d *decoder) read(kind *Kind, root *node) {
	d.object.Spec, d.root = kind.newSpec(), root
	d.asksForTLS = kind == DestinationRule && d.object.Ref.File != "" && asksForTLS(root)
	for field, m := range d.members("", root) {
		switch m.key {
		case "apiVersion":
			d.apiVersion(kind, m.value)
		case "metadata":
			d.metadata(m.value)
		case "spec":
			d.message(field, m.value, d.object.Spec.ProtoReflect())
		case "kind", "status":
		default:
			d.unknownField(field, m, func() []string { return objectFields })
		}
	}
	// An AuthorizationPolicy without a spec is the usual way to allow nothing.
	if root.get("spec").typ == nullNode && kind.Group == networkingGroup {
		d.Refuse("spec", "it is missing")
	}
	// Istio checks less in what it has itself derived from the Gateway API.
	d.PastIstioRules = d.PastIstioRules || root.get("metadata").get("annotations").get(routeSemanticsAnnotation).text != ""
	d.object.Unhealthy = kind == WorkloadEntry && unhealthy(root)
	if kind == AuthorizationPolicy {
		d.object.DryRun, _ = strconv.ParseBool(root.get("metadata").get("annotations").get(dryRunAnnotation).text)
	}
	if kind == ServiceEntry {
		d.distribution(root.get("metadata").get("annotations").get(model.DistributionAnnotation))
	}
	// A field that could not be read would be reported again, as missing.
	if d.Errors == 0 {
		istio.Validate(&d.Report, d.object.Spec)
	}
}

func (d *decoder) apiVersion(kind *Kind, n *node) {
	if group, version, _ := strings.Cut(n.text, "/"); group != kind.Group || !slices.Contains(kind.Versions, version) {
		d.CannotServe("apiVersion", "expected %s/%s, found %s", kind.Group, strings.Join(kind.Versions, " or "), n.describe())
	}
}

func (d *decoder) metadata(n *node) {
	for field, m := range d.members("metadata", n) {
		switch m.key {
		case "namespace":
			if name := d.text(field, m.value); name != "" && !istio.IsNamespace(name) {
				d.Refuse(field, "%s is not a namespace name", m.value.describe())
			} else {
				istio.WarnOfCapitals(&d.Report, field, name)
			}
		case "labels":
			labels := map[string]string{}
			for path, label := range d.members(field, m.value) {
				labels[label.key] = d.text(path, label.value)
			}
			istio.ValidateLabels(&d.Report, field, labels)
			d.object.Labels = model.NewLabels(labels)
		case "creationTimestamp":
			var err error
			if d.object.Created, err = time.Parse(time.RFC3339, m.value.text); err != nil && m.value.typ != nullNode {
				d.Refuse(field, "expected a time such as 2006-01-02T15:04:05Z, found %s", m.value.describe())
			}
		default:
			if !slices.Contains(metadataFields, m.key) {
				d.unknownField(field, m, func() []string { return metadataFields })
			}
		}
	}
}

func (d *decoder) distribution(n *node) {
	var known bool
	d.object.Distribution, known = model.ParseDistribution(n.text)
	if !known {
		d.Warn(model.ChildPath("metadata.annotations", model.DistributionAnnotation),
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

func silenceOf(root *node) string {
	if root == nil {
		return ""
	}
	return root.get("metadata").get("annotations").get(model.SilenceAnnotation).text
}
