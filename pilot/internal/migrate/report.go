package migrate

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/pilotd/pilotd/pilot/internal/analysis/check"
	"github.com/pilotd/pilotd/pilot/internal/analysis/report"
	"github.com/pilotd/pilotd/pilot/internal/model"
)

// Verdict says whether a namespace can move.
type Verdict string

// The verdicts.
const (
	Safe    Verdict = "safe"
	Changes Verdict = "changes"
	Blocked Verdict = "blocked"
)

// Namespace is one that has mesh objects, pods in the mesh, or a label for injection.
type Namespace struct {
	Name string `json:"name,omitempty"`
	// Verdict takes in what holds for the whole mesh.
	Verdict   Verdict         `json:"verdict"`
	Objects   int             `json:"objects,omitempty"`
	Sidecars  int             `json:"sidecars,omitempty"`
	Proxyless int             `json:"proxyless,omitempty"`
	Blockers  []model.Finding `json:"blockers,omitempty"`
	Changes   []model.Finding `json:"changes,omitempty"`
}

func (n *Namespace) block(finding model.Finding) { n.Blockers = append(n.Blockers, finding) }

func (n Namespace) concluded(meshWide Namespace) Namespace {
	n.Blockers, n.Changes = model.SortFindings(n.Blockers), model.SortFindings(n.Changes)
	// A policy of another revision has a finding, and is in the inventory too.
	blocking := map[string]bool{}
	for _, finding := range n.Blockers {
		blocking[finding.String()] = true
	}
	n.Changes = slices.DeleteFunc(n.Changes, func(finding model.Finding) bool { return blocking[finding.String()] })
	switch {
	case len(n.Blockers)+len(meshWide.Blockers) > 0:
		n.Verdict = Blocked
	case len(n.Changes)+len(meshWide.Changes) > 0:
		n.Verdict = Changes
	default:
		n.Verdict = Safe
	}
	return n
}

// Report is the outcome of a check.
type Report struct {
	// Objects counts those of Istio's kinds and the Gateway API's.
	Objects int `json:"objects"`
	// Findings are those that a server would give.
	Findings   []model.Finding `json:"findings"`
	MeshWide   Namespace       `json:"meshWide"`
	Namespaces []Namespace     `json:"namespaces"`
}

func (r Report) ofServer() check.Report {
	return check.Report{Findings: r.Findings, Objects: r.Objects}
}

// Passes reports whether there is no error, and nothing is blocked.
func (r Report) Passes() bool {
	return r.ofServer().Errors() == 0 && r.MeshWide.Verdict != Blocked && !slices.ContainsFunc(r.Namespaces, func(n Namespace) bool { return n.Verdict == Blocked })
}

var headings = map[Verdict]string{Safe: "safe to move", Changes: "moves with changes in behaviour", Blocked: "blocked"}

// WriteText writes the findings, and then each namespace's verdict.
func (r Report) WriteText(w io.Writer) error {
	if err := r.ofServer().WriteText(w); err != nil {
		return err
	}
	var text strings.Builder
	line := func(format string, args ...any) {
		text.WriteString(report.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	reasons := func(n Namespace) {
		for _, finding := range n.Blockers {
			line("  blocked by  %s", finding)
		}
		for _, finding := range n.Changes {
			line("  changes     %s", finding)
		}
	}
	if r.MeshWide.Verdict != Safe {
		line("The whole mesh: %s", headings[r.MeshWide.Verdict])
		reasons(r.MeshWide)
	}
	for _, n := range r.Namespaces {
		line("Namespace %s: %s (%s, %s, %d proxyless)", n.Name, headings[n.Verdict], report.Counted(n.Objects, "object"), report.Counted(n.Sidecars, "sidecar"), n.Proxyless)
		reasons(n)
		if n.Verdict == r.MeshWide.Verdict && n.Verdict != Safe {
			line("  see also the whole mesh, above")
		}
	}
	if len(r.Namespaces) == 0 {
		line("No namespace has a mesh object, a pod in the mesh or a label for injection.")
	}
	if slices.ContainsFunc(r.Namespaces, func(n Namespace) bool { return n.Sidecars > 0 }) {
		line("Every sidecar becomes stock Envoy, whose metrics name a peer by its identity and not by its workload.")
	}
	_, err := io.WriteString(w, "\n"+text.String())
	return err
}

// WriteJSON writes the whole report.
func (r Report) WriteJSON(w io.Writer) error { return report.WriteJSON(w, r) }
