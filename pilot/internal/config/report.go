package config

import (
	"fmt"
	"strings"
	"time"

	security "istio.io/api/security/v1beta1"

	"github.com/pilotd/pilotd/pilot/internal/model"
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
}

func (r *report) refuse(field, format string, args ...any) {
	r.faults = append(r.faults, field)
	if r.errors++; r.errors <= maxFindings {
		r.findings = append(r.findings, r.object.Finding(model.Error, field, fmt.Sprintf(format, args...), refusedEffect))
	}
}

func (r *report) warn(field, cause, effect string) {
	if r.warnings++; r.warnings <= maxFindings {
		r.findings = append(r.findings, r.object.Finding(model.Warning, field, cause, effect))
	}
}

func (r *report) unknownField(field string, m member, known []string) {
	if r.guardsAccess(field, m.value) {
		r.refuse(field, "unknown field%s", suggest(m.key, known))
		return
	}
	r.warn(field, "unknown field"+suggest(m.key, known), "it is ignored")
}

// locate notes the line of a field.
func (r *report) locate(field string, line int) {
	if r.object.lines != nil {
		r.object.lines[field] = line
	}
}

func (r *report) result() Result {
	result := Result{Ref: r.object.Ref, Findings: r.findings}
	if r.errors == 0 {
		result.Object = r.object
	} else if spec, effect := r.standIn(); spec != nil {
		standIn := *r.object
		standIn.Spec, result.StandIn = spec, &standIn
		if _, rivals := spec.(*security.PeerAuthentication); rivals {
			// Only the oldest of them counts, and this one may have lost the selector that set it apart.
			standIn.Created = time.Time{}.Add(-1)
		}
		for i, finding := range result.Findings {
			if finding.Severity == model.Error {
				result.Findings[i].Effect += "; without one, " + effect
			}
		}
	}
	return result
}

// suggest returns a hint at the known name that is nearest to name, or "" if none is near.
func suggest(name string, known []string) string {
	hint, limit := "", min(len(name)/3+2, 6)
	for _, candidate := range known {
		if len(name) >= len(candidate)+limit {
			continue
		}
		if distance := editDistance(strings.ToLower(name), strings.ToLower(candidate)); distance < limit {
			hint, limit = fmt.Sprintf(" (did you mean %q?)", candidate), distance
		}
	}
	return hint
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
