package config

import (
	"fmt"
	"strings"
	"time"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// maxFindings bounds the warnings, and likewise the errors, of one object.
const maxFindings = 20

const refusedEffect = "the object is refused, and its last valid version, if any, stays in force"

// report collects the findings of an object while it is being read.
type report struct {
	object           *Object
	findings         []model.Finding
	errors, warnings int
	// faults holds the fields of all errors, also those past maxFindings.
	faults []string
	// lostTLS means that a part which could not be read asks for TLS.
	lostTLS bool
	// asksForTLS is set for a DestinationRule in a file that does so anywhere.
	asksForTLS bool
	// invalid is set by an error for which Istio refuses the object too. While ownRules is set, no error is of that sort.
	invalid, ownRules bool
	// root is the object as it is written.
	root *node
	// regexCost adds up the cost of the object's regular expressions.
	regexCost int
}

func (r *report) refuse(field, format string, args ...any) {
	r.faults, r.invalid = append(r.faults, field), r.invalid || !r.ownRules
	if r.errors++; r.errors <= maxFindings {
		r.findings = append(r.findings, r.object.Finding(model.Error, field, fmt.Sprintf(format, args...), refusedEffect))
	}
}

// beyondIstio runs checks that Istio does not make. What fails only those is not served, but must be admitted.
func (r *report) beyondIstio(checks func()) {
	before := r.ownRules
	r.ownRules = true
	checks()
	r.ownRules = before
}

// cannotServe refuses what Istio may accept.
func (r *report) cannotServe(field, format string, args ...any) {
	r.beyondIstio(func() { r.refuse(field, format, args...) })
}

func (r *report) warn(field, cause, effect string) {
	if r.warnings++; r.warnings <= maxFindings {
		r.findings = append(r.findings, r.object.Finding(model.Warning, field, cause, effect))
	}
}

func (r *report) unknownField(field string, m member, known func() []string) {
	// The field may be from a later Istio, and make up for whatever else seems to be missing.
	r.ownRules = r.ownRules || strings.HasPrefix(field, "spec.")
	switch {
	case r.guardsAccess(field, m):
		r.cannotServe(field, "unknown field%s", r.hint(m.key, known))
	case r.warnings < maxFindings:
		r.warn(field, "unknown field"+r.hint(m.key, known), "it is ignored")
	}
}

// hint is Suggest, for as long as findings are kept.
func (r *report) hint(name string, known func() []string) string {
	if r.errors >= maxFindings {
		return ""
	}
	return suggest.Hint(name, known())
}

// locate notes the line of a field.
func (r *report) locate(field string, line int) {
	if r.object.lines != nil {
		r.object.lines[field] = line
	}
}

func (r *report) result() Result {
	result := Result{Ref: r.object.Ref, Findings: r.findings, Invalid: r.invalid, revision: revisionOf(r.root)}
	if r.errors == 0 {
		result.Object = r.object
	} else if spec, effect := r.fallback(); spec != nil {
		fallback := *r.object
		fallback.Spec, result.Fallback = spec, &fallback
		if _, rivals := spec.(*security.PeerAuthentication); rivals {
			// Only the oldest of them counts, and this one may have lost the selector that set it apart.
			fallback.Created = time.Time{}.Add(-1)
		}
		switch {
		case !result.wasAdmitted():
			effect = refusedEffect + "; without one, " + effect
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
