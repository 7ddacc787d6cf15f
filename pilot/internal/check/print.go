package check

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"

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
		text.WriteString(printable(place+string(finding.Severity)+": "+finding.String()) + "\n")
	}
	_, err := fmt.Fprintf(w, "%s%s checked: %s, %s\n", &text,
		counted(r.Objects, "object"), counted(r.Errors(), "error"), counted(len(r.Findings)-r.Errors(), "warning"))
	return err
}

// WriteJSON writes the findings as /debug/findings does.
func (r Report) WriteJSON(w io.Writer) error {
	data, err := json.MarshalIndent(r.Findings, "", "  ")
	if err != nil {
		return err
	}
	var text strings.Builder
	for line := range strings.SplitSeq(string(data), "\n") {
		text.WriteString(printable(line) + "\n")
	}
	_, err = io.WriteString(w, text.String())
	return err
}

// printable escapes, as JSON does, what a terminal would act on or hide.
func printable(text string) string {
	var out strings.Builder
	for _, char := range text {
		if strconv.IsPrint(char) {
			out.WriteRune(char)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return strconv.Itoa(count) + " " + noun
}
