package config

import (
	"strings"
	"time"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// decoder reads one object, and collects its findings.
type decoder struct {
	istio.Report
	object *Object
	// lostTLS means that a part which could not be read asks for TLS.
	lostTLS bool
	// lostRegistryOnly is the same for a Sidecar's REGISTRY_ONLY.
	lostRegistryOnly bool
	// asksForTLS is set for a DestinationRule in a file that does so anywhere.
	asksForTLS bool
	// root is the object as it is written.
	root *node
}

func newDecoder(object *Object) *decoder {
	return &decoder{Report: istio.Report{Locate: object.Finding}, object: object}
}

func (d *decoder) unknownField(field string, m member, known func() []string) {
	// The field may be from a later Istio, and make up for whatever else seems to be missing.
	d.PastIstioRules = d.PastIstioRules || strings.HasPrefix(field, "spec.")
	switch {
	case d.guardsAccess(field, m):
		d.CannotServe(field, "unknown field%s", d.Hint(m.key, known))
	case d.Warnings < istio.MaxFindings:
		d.Warn(field, "unknown field"+d.Hint(m.key, known), "it is ignored")
	}
}

// locate notes the line of a field.
func (d *decoder) locate(field string, line int) {
	if d.object.lines != nil {
		d.object.lines[field] = line
	}
}

// silence puts the annotation for that into effect.
func (d *decoder) silence(annotation string) {
	for _, f := range model.Silences(annotation) {
		d.Findings = append(d.Findings, d.object.Finding(f.Severity, f.Field, f.Cause, f.Effect).Coded(f.Code))
	}
}

func (d *decoder) result() Result {
	d.silence(silenceOf(d.root))
	result := Result{Ref: d.object.Ref, Findings: d.Findings, Invalid: d.Invalid, revision: revisionOf(d.root)}
	if d.Errors == 0 {
		result.Object = d.object.translated(false)
	} else if spec, effect := d.fallback(); spec != nil {
		fallback := *d.object
		fallback.Spec = spec
		if _, rivals := spec.(*security.PeerAuthentication); rivals {
			// Only the oldest of them counts, and this one may have lost the selector that set it apart.
			fallback.Created = time.Time{}.Add(-1)
		}
		result.Fallback = fallback.translated(true)
		switch {
		case !result.wasAdmitted():
			effect = istio.RefusedEffect + "; without one, " + effect
		case result.Ref.Kind == DestinationRule.Name:
			effect = "the object is refused; unless its last valid version asks for the same TLS, " + effect
		default:
			effect = "the object is refused, and " + effect
		}
		for i, finding := range result.Findings {
			if finding.Severity == model.Error {
				result.Findings[i].Effect = effect
			}
		}
	}
	return result
}
