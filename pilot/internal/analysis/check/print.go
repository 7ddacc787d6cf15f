package check

import (
	"fmt"
	"io"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Errors counts the findings that are errors.
func (r Report) Errors() int {
	count := 0
	for _, finding := range r.Findings {
		if finding.Severity == model.Error {
			count++
		}
	}
	return count
}

// WriteText writes a line for each finding, in the form that editors know from compilers, and then the totals.
func (r Report) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, finding := range r.Findings {
		place := model.ObjectRef{File: finding.Object.File, Line: finding.Object.Line}.String()
		if place != "" {
			place += ": "
		}
		finding.Object.File, finding.Object.Line = "", 0
		text.WriteString(report.Printable(place+string(finding.Severity)+": "+finding.Tagged()) + "\n")
	}
	_, err := fmt.Fprintf(w, "%s%s checked: %s, %s\n", &text,
		report.Counted(r.Objects, "object"), report.Counted(r.Errors(), "error"), report.Counted(len(r.Findings)-r.Errors(), "warning"))
	return err
}

// WriteJSON writes the findings as /debug/findings does.
func (r Report) WriteJSON(w io.Writer) error { return report.WriteJSON(w, r.Findings) }
