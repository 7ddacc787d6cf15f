package istio

import (
	"fmt"

	"github.com/pilotd/pilotd/pilot/internal/model"
	"github.com/pilotd/pilotd/pilot/internal/suggest"
)

// MaxFindings bounds the warnings, and likewise the errors, of one object.
const MaxFindings = 20

// RefusedEffect is what an error leads to, unless a fallback takes the object's place.
const RefusedEffect = "the object is refused, and its last valid version, if any, stays in force"

// Report collects the Findings of one object, from its decoding on.
type Report struct {
	// Locate makes a Finding about one of the object's fields.
	Locate           func(severity model.Severity, field, cause, effect string) model.Finding
	Findings         []model.Finding
	Errors, Warnings int
	// Faults holds the fields of all errors, also those past MaxFindings.
	Faults []string
	// Invalid is set by an error for which Istio refuses the object too. While OwnRules is set, no error is of that sort.
	Invalid, PastIstioRules bool
	// regexCost adds up the cost of the object's regular expressions.
	regexCost int
	notes     int
}

// Refuse reports an error.
func (r *Report) Refuse(field, format string, args ...any) {
	r.Faults, r.Invalid = append(r.Faults, field), r.Invalid || !r.PastIstioRules
	r.Errors++
	if r.Errors <= MaxFindings {
		r.Findings = append(r.Findings, r.Locate(model.Error, field, fmt.Sprintf(format, args...), RefusedEffect))
	}
}

// BeyondIstio runs checks that Istio does not make. What fails only those is not served, but must be admitted.
func (r *Report) BeyondIstio(checks func()) {
	before := r.PastIstioRules
	r.PastIstioRules = true
	checks()
	r.PastIstioRules = before
}

// CannotServe refuses what Istio may accept.
func (r *Report) CannotServe(field, format string, args ...any) {
	r.BeyondIstio(func() { r.Refuse(field, format, args...) })
}

// Warn reports something that does not keep the object from being served.
func (r *Report) Warn(field, cause, effect string) {
	r.Warnings++
	if r.Warnings <= MaxFindings {
		r.Findings = append(r.Findings, r.Locate(model.Warning, field, cause, effect))
	}
}

// maxNotes is far above MaxFindings, since notes are not about typos that get fixed a screenful at a time.
const maxNotes = 500

// note is Warn for what is written as it was meant, but has another effect than it seems to.
func (r *Report) note(field, cause, effect string) {
	r.notes++
	if r.notes <= maxNotes {
		r.Findings = append(r.Findings, r.Locate(model.Warning, field, cause, effect))
	} else if r.notes == maxNotes+1 {
		r.Findings = append(r.Findings, r.Locate(model.Warning, "", "more fields have another effect than they seem to", "they are not listed"))
	}
}

// Hint is suggest.Hint, for as long as Findings are kept.
func (r *Report) Hint(name string, known func() []string) string {
	if r.Errors >= MaxFindings {
		return ""
	}
	return suggest.Hint(name, known())
}
