package config

import (
	"strings"
	"time"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/translate/istio"
)

// report collects the findings of an object while it is being read.
type report struct {
	istio.Report
	object *Object
	// lostTLS means that a part which could not be read asks for TLS.
	lostTLS bool
	// asksForTLS is set for a DestinationRule in a file that does so anywhere.
	asksForTLS bool
	// root is the object as it is written.
	root *node
}

func newReport(object *Object) *report {
	return &report{Report: istio.Report{Locate: object.Finding}, object: object}
}

func (r *report) unknownField(field string, m member, known func() []string) {
	// The field may be from a later Istio, and make up for whatever else seems to be missing.
	r.OwnRules = r.OwnRules || strings.HasPrefix(field, "spec.")
	switch {
	case r.guardsAccess(field, m):
		r.CannotServe(field, "unknown field%s", r.Hint(m.key, known))
	case r.Warnings < istio.MaxFindings:
		r.Warn(field, "unknown field"+r.Hint(m.key, known), "it is ignored")
	}
}

// locate notes the line of a field.
func (r *report) locate(field string, line int) {
	if r.object.lines != nil {
		r.object.lines[field] = line
	}
}

func (r *report) result() Result {
	result := Result{Ref: r.object.Ref, Findings: r.Findings, Invalid: r.Invalid, revision: revisionOf(r.root)}
	if r.Errors == 0 {
		result.Object = r.object.translated(false)
	} else if spec, effect := r.fallback(); spec != nil {
		fallback := *r.object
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
